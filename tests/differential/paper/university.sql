-- U1
SELECT e.student_id, count(*) FROM (SELECT section_id, count(*) n FROM enrollment GROUP BY 1) s
JOIN enrollment e USING (section_id) WHERE n < 10 GROUP BY 1;

-- U2
SELECT e.review, count(*) FROM (SELECT section_id, count(*) n FROM enrollment GROUP BY 1) s
JOIN enrollment e USING (section_id) WHERE n > 15 GROUP BY 1;

-- U3
SELECT count(*) FROM (SELECT student_id, count(*) n FROM enrollment GROUP BY 1) e
JOIN scholarship USING (student_id) WHERE n > 4;

-- U4-sum
SELECT faculty_id, sum(review) FROM section s JOIN enrollment e ON e.section_id = s.id GROUP BY 1;

-- U4-count
SELECT faculty_id, count(review) FROM section s JOIN enrollment e ON e.section_id = s.id GROUP BY 1;
