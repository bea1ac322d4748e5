# The policy of `dp4sql demo`. Students may deny that they attend at all; professors, only what they earn.
version: 1

tables:
  student:
    columns:
      id: {}
      name: {}
      major: {values: [art, biology, cs, economics, history, maths]}
  faculty:
    columns: {id: {}, name: {}, salary: {range: [0, 250000]}}
  course:
    columns: [id, title, credits]
  section:
    columns: [id, faculty_id, course_id]
    max_frequency: {faculty_id: 3}
  enrollment:
    columns:
      id: {}
      student_id: {}
      section_id: {}
      grade: {range: [0, 100]}
      review: {range: [1, 5]}
    max_frequency: {student_id: 6, section_id: 20}
  scholarship:
    columns: {id: {}, student_id: {}, amount: {range: [0, 10000]}}
    max_frequency: {student_id: 2}

public: [course, section]

protect:
  students:
    entity: student
    budget: {epsilon: 100, delta: 1e-5}
    labels:
      student: DEL
      scholarship: DEL
      enrollment: {REP: [student_id, grade]}   # class sizes and reviews are published
  pay:
    entity: faculty
    budget: {epsilon: 20}
    max_query_epsilon: 0.25
    labels:
      faculty: {REP: [salary]}
      section: PUB
      enrollment: PUB
