-- a table named by a reserved word, grouped by part of its key
SELECT site, count(*) FROM "user" GROUP BY site ORDER BY site;

-- names with spaces and umlauts
SELECT sex, avg("weight (kg)"), avg("weight (kg)" / "größe" ^ 2) AS bmi FROM "user" GROUP BY sex;

-- the sum of a real is a real
SELECT sum("weight (kg)"), max("größe"), min("weight (kg)") FROM "user";

-- citext compares without case
-- unsupported: 0A000
SELECT count(*) FROM "user" WHERE insurer = 'ACME';

-- citext as the group
SELECT insurer::text, count(*) FROM "user" GROUP BY 1;

-- a network address in a filter
SELECT count(*) FROM "user" WHERE address << inet '10.0.1.0/24';

-- a join on a composite key
SELECT u.sex, count(*), sum(v.cents) FROM visit v JOIN "user" u USING (site, number) GROUP BY 1;

-- a join on a row of columns
SELECT count(*) FROM visit v JOIN "user" u ON (u.site, u.number) = (v.site, v.number) WHERE u.sex = 'f';

-- part of a composite key leads to a public table
SELECT s."group", avg(v.cents / 100.0) FROM visit v JOIN site s ON s.code = v.site GROUP BY 1;

-- totals for each composite key
SELECT n, count(*) FROM (SELECT count(*) AS n FROM visit GROUP BY site, number) t GROUP BY n;

-- distinct patients of each site
SELECT site, count(DISTINCT number) FROM visit GROUP BY site;

-- distinct values of part of a key
SELECT count(DISTINCT number) FROM visit;

-- a window on a composite key
SELECT avg(gap) FROM (SELECT day - lag(day) OVER (PARTITION BY site, number ORDER BY day) AS gap FROM visit) t;

-- NOT EXISTS on a composite key
SELECT count(*) FROM "user" u WHERE NOT EXISTS (SELECT 1 FROM visit v WHERE v.site = u.site AND v.number = u.number);

-- months across partitions
SELECT date_trunc('month', day)::date AS month, count(*) FROM visit GROUP BY 1 ORDER BY 1;

-- a domain as the group and in aggregates
SELECT pain, count(*), sum(pain) FROM visit GROUP BY pain ORDER BY pain;

-- the median of a domain
SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY pain), max(pain), avg(pain) FROM visit;

-- the hour of a time
SELECT extract(hour FROM starts) AS hour, count(*) FROM visit GROUP BY 1 ORDER BY 1;

-- intervals in aggregates
SELECT site, sum(lasts), avg(lasts), max(lasts) FROM visit GROUP BY site;

-- an interval in minutes
SELECT avg(extract(epoch FROM lasts) / 60) FROM visit WHERE starts + lasts > time '12:00';

-- a date plus a time
SELECT count(*) FROM visit WHERE day + starts >= timestamp '2024-06-01 12:00';

-- a private array in a filter
SELECT count(*) FILTER (WHERE 'Z1' = ANY (codes)), count(*) FILTER (WHERE codes && ARRAY['K0', 'K1']), count(*) FILTER (WHERE codes[1] = 'Z2' AND cardinality(codes) = 2) FROM visit;

-- a key to a unique, padded column
SELECT u.sex, count(*) FROM "order" o JOIN "user" u USING (card) GROUP BY 1;

-- a column that two protections feel
SELECT "select", sum("count"), count("count"), count(*) FROM "order" GROUP BY "select";

-- a public column of the other entity
SELECT d.specialty, count(*), count(DISTINCT o.card) FROM "order" o JOIN doctor d ON d.id = o.doctor_id GROUP BY 1;

-- private columns of both entities
SELECT sum(d.fee::float8 * o."count") FROM "order" o JOIN doctor d ON d.id = o.doctor_id;

-- two children by different keys
SELECT count(*), sum(v.cents) FROM "order" o JOIN "user" u USING (card) JOIN visit v USING (site, number) WHERE o."select";

-- a table with no key and duplicate rows
SELECT kind, count(*), avg(value), stddev(value) FROM reading GROUP BY kind;

-- half of a declared foreign key is NULL
SELECT u.sex, count(*) FROM reading r LEFT JOIN "user" u USING (site, number) GROUP BY 1;

-- the NULL half as a group
SELECT site, count(*) FROM reading GROUP BY site;

-- duplicates removed within one patient
SELECT count(*) FROM (SELECT DISTINCT * FROM reading WHERE site IS NOT NULL) t;

-- a correlated subquery on rows with no key
SELECT count(*) FROM reading r WHERE value > (SELECT avg(value) FROM reading o WHERE (o.site, o.number, o.kind) = (r.site, r.number, r.kind));

-- a view with declared keys
SELECT u.sex, sum(l.euros) FROM long_visit l JOIN "user" u USING (site, number) GROUP BY 1;

-- a total for each patient
-- refused: 42501
SELECT site, number, sum(cents) FROM visit GROUP BY site, number;

-- a total for each card
-- refused: 42501
SELECT card, count(*) FROM "order" GROUP BY card;
