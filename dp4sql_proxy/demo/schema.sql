-- The university of the DP4SQL paper's experiments.

CREATE TABLE student (
    id integer PRIMARY KEY,
    name text NOT NULL,
    major text NOT NULL
);

CREATE TABLE faculty (
    id integer PRIMARY KEY,
    name text NOT NULL,
    salary integer NOT NULL
);

CREATE TABLE course (
    id integer PRIMARY KEY,
    title text NOT NULL,
    credits integer NOT NULL
);

CREATE TABLE section (
    id integer PRIMARY KEY,
    faculty_id integer NOT NULL REFERENCES faculty,
    course_id integer NOT NULL REFERENCES course
);

CREATE TABLE enrollment (
    id integer PRIMARY KEY,
    student_id integer NOT NULL REFERENCES student,
    section_id integer NOT NULL REFERENCES section,
    grade integer CHECK (grade BETWEEN 0 AND 100),
    review integer CHECK (review BETWEEN 1 AND 5)
);

CREATE TABLE scholarship (
    id integer PRIMARY KEY,
    student_id integer NOT NULL REFERENCES student,
    amount integer NOT NULL
);

CREATE INDEX ON section (faculty_id);
CREATE INDEX ON enrollment (student_id);
CREATE INDEX ON enrollment (section_id);
CREATE INDEX ON scholarship (student_id);
