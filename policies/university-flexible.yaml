# The DP4SQL paper's university, flexible: class sizes, reviews and the number of scholarships are public.
version: 1

tables:
  student:
    columns:
      id: {}
      name: {}
      major: {values: [art, biology, cs, economics, history, maths]}
  faculty:
    columns: {id: {}, name: {}, salary: {}}
  course:
    columns: {id: {}, title: {}, credits: {}}
  section:
    columns: {id: {}, faculty_id: {}, course_id: {}}
    max_frequency: {faculty_id: 3}
  enrollment:
    columns:
      id: {}
      student_id: {range: [0, 1000]}
      section_id: {}
      grade: {range: [0, 100]}
      review: {range: [1, 5]}
    max_frequency: {student_id: 6, section_id: 20}
  scholarship:
    columns: {id: {}, student_id: {}, amount: {}}
    max_frequency: {student_id: 2}

public: [faculty, course, section]

protect:
  students:
    entity: student
    budget: {epsilon: 100, delta: 1.0e-6}
    labels:
      student: DEL
      enrollment: {REP: [student_id, grade]}
      scholarship: {REP: [student_id, amount]}
