-- Generated rows: 4,000 students, unless `university.students` is set. A student has at most 6 enrollments
-- and 2 scholarships, a section at most 20 enrollments, and a faculty member at most 3 sections.

DO $$ BEGIN PERFORM setseed(0.42); END $$;

INSERT INTO student
SELECT id, 'Student ' || id,
       (ARRAY['cs', 'biology', 'economics', 'maths', 'history', 'art'])[1 + floor(6 * random() ^ 1.5)]
FROM generate_series(1, coalesce(nullif(current_setting('university.students', true), '')::int, 4000)) id;

INSERT INTO course
SELECT row_number() OVER (ORDER BY subject, level), subject || ' ' || level * 100 + 1, 2 + level
FROM unnest(ARRAY['Algorithms', 'Genetics', 'Markets', 'Algebra', 'Antiquity', 'Drawing']) subject,
     generate_series(1, 4) level;

-- Students take seats in turn, round after round, in sections of 5 to 20 seats.
CREATE TEMP TABLE seating AS
WITH load AS MATERIALIZED (
    SELECT id, major, 6 - floor(6 * random() ^ 1.6)::int AS courses, random() AS ability FROM student
), wanted AS (
    SELECT row_number() OVER (ORDER BY round, random()) AS seat, id AS student_id, major, ability
    FROM load, generate_series(1, courses) round
), room AS MATERIALIZED (
    SELECT id, 5 + floor(16 * random())::int AS size, random() AS quality
    FROM generate_series(1, 2 * (SELECT count(*)::int FROM student)) id
), offered AS (
    SELECT row_number() OVER (ORDER BY id, chair) AS seat, id AS section_id, quality
    FROM room, generate_series(1, size) chair
)
SELECT * FROM wanted JOIN offered USING (seat);

INSERT INTO faculty
SELECT id, 'Professor ' || id, 1000 * floor(60 + 160 * random() ^ 2)
FROM generate_series(1, (SELECT 1 + (max(section_id) - 1) * 2 / 5 FROM seating)) id;

INSERT INTO section
SELECT id, 1 + (id - 1) * 2 / 5, 1 + floor(24 * random())
FROM generate_series(1, (SELECT max(section_id) FROM seating)) id;

-- Numbered by section and at random within it, since `id` may be public while `student_id` is not.
INSERT INTO enrollment
SELECT row_number() OVER (ORDER BY section_id, random()), student_id, section_id,
       CASE WHEN random() < 0.95 THEN floor(42 + 30 * ability + 20 * random() + length(major)) END,
       CASE WHEN random() < 0.8 THEN 1 + floor(2.5 * quality + 2.5 * sqrt(random())) END
FROM seating;

INSERT INTO scholarship
SELECT row_number() OVER (ORDER BY random()), id, 500 * (1 + floor(20 * random() ^ 2))
FROM (SELECT id, floor(1.5 * random() + 0.7 * random() ^ 4)::int AS awards FROM student OFFSET 0) chosen,
     generate_series(1, awards);

DROP TABLE seating;
ANALYZE student, faculty, course, section, enrollment, scholarship;
