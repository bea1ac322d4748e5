-- VALUES at the start of a join
SELECT k, n FROM (VALUES ('visit'), ('nope')) v (k) LEFT JOIN (SELECT name, count(*) n FROM events GROUP BY 1) e ON name = k;

-- VALUES as a CTE
WITH bands (label, low, high) AS (VALUES ('small', 1, 9), ('large', 10, 500))
SELECT label, count(*) FROM subscriptions JOIN bands ON seats BETWEEN low AND high GROUP BY 1;

-- VALUES with an order and a limit
SELECT n, count(*) FROM (VALUES (1), (2), (5) ORDER BY 1 DESC LIMIT 2) v (n) JOIN subscriptions ON seats = n GROUP BY 1;

-- VALUES in a set operation
SELECT count(*) FROM subscriptions WHERE seats IN (SELECT 1 UNION VALUES (2), (NULL));

-- the top and the bottom, each in parentheses
(SELECT role, count(*) FROM members GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1) UNION ALL (SELECT role, count(*) FROM members GROUP BY 1 ORDER BY 2, 1 LIMIT 1);

-- a limit after operands in parentheses
(SELECT count(*) FROM events LIMIT 1) UNION ALL SELECT count(*) FROM accounts ORDER BY 1 LIMIT 1;

-- a CTE that holds for one operand
WITH t AS (SELECT id FROM events) (WITH t AS (SELECT id FROM invoices) SELECT count(*) FROM t) UNION ALL SELECT count(*) FROM t;

-- ANY over an array of a subquery
SELECT count(*) FROM subscriptions WHERE plan_code = ANY (ARRAY(SELECT code FROM plans WHERE tier = 'paid'));

-- several percentiles in one call
SELECT p[1], p[2] FROM (SELECT percentile_cont(ARRAY[0.5, 0.9]) WITHIN GROUP (ORDER BY seats) AS p FROM subscriptions) t;

-- a range between two columns
SELECT count(*) FROM subscriptions WHERE daterange(started_on, ended_on) @> date '2024-04-01';

-- a range's NULL end is open
SELECT count(*) FROM subscriptions WHERE NOT daterange(started_on, ended_on, '(]') @> date '2024-04-01';

-- a label made with format
SELECT format('%s/%s', plan_code, status), count(*) FROM subscriptions GROUP BY 1;

-- a count of the fields that are filled in
SELECT num_nonnulls(country, referred_by, tags) > 1, count(*) FROM accounts GROUP BY 1;

-- the first group of a regular expression
SELECT (regexp_match(email, '@(.*)$'))[1], count(*) FROM members GROUP BY 1;

-- a list given as one string
SELECT name, count(*) FROM events WHERE name = ANY (string_to_array('visit,signup', ',')) GROUP BY 1 ORDER BY array_position(ARRAY['visit', 'signup'], name);

-- every label of an enum
SELECT st, count(s.id) FROM unnest(enum_range(NULL::sub_status)) st LEFT JOIN subscriptions s ON s.status = st GROUP BY 1 ORDER BY 1;

-- the elements of an array
SELECT tag, count(*) FROM accounts, unnest(tags) WITH ORDINALITY t (tag, n) WHERE n <= 100 GROUP BY 1 ORDER BY 2 DESC;

-- unnest in the select list, where nothing can bound it
-- unsupported: 0A000
SELECT unnest(tags) tag, count(*) FROM accounts GROUP BY 1;

-- elements that an outer query bounds
SELECT tag, count(*) FROM (SELECT id, tag, n FROM accounts, unnest(tags) WITH ORDINALITY t (tag, n)) t WHERE tag IN ('vip', 'beta') AND n < 3 GROUP BY 1;

-- distinct elements
SELECT DISTINCT tag FROM accounts, unnest(tags) WITH ORDINALITY t (tag, n) WHERE n <= 10;

-- a left join keeps the rows with no elements
SELECT t.tag, count(DISTINCT a.id) FROM accounts a LEFT JOIN LATERAL unnest(a.tags) WITH ORDINALITY t (tag, n) ON n <= 10 GROUP BY 1;

-- elements with their positions
SELECT tag, n, count(*) FROM accounts, unnest(tags) WITH ORDINALITY t (tag, n) WHERE n <= 3 GROUP BY 1, 2;

-- a written array with its positions
SELECT step, n, count(DISTINCT e.account_id) FROM unnest(ARRAY['visit', 'signup', 'upgrade']) WITH ORDINALITY s (step, n) LEFT JOIN events e ON e.name = step GROUP BY 1, 2 ORDER BY n;

-- a test of the elements
SELECT count(*) FROM accounts WHERE EXISTS (SELECT 1 FROM unnest(tags) WITH ORDINALITY t (tag, n) WHERE tag LIKE 'v%' AND n <= 10);

-- pairs of elements
SELECT a, b, count(*) FROM accounts, unnest(tags) WITH ORDINALITY x (a, i), unnest(tags) WITH ORDINALITY y (b, j) WHERE a < b AND i <= 10 AND j <= 10 GROUP BY 1, 2;

-- elements joined to other private rows
SELECT t.tag, sum(i.total) FROM accounts a CROSS JOIN LATERAL unnest(a.tags) WITH ORDINALITY t (tag, n) JOIN invoices i ON i.account_id = a.id WHERE n <= 10 GROUP BY 1;

-- a sum of elements
SELECT sum(f), avg(f) FROM events, unnest(flags) WITH ORDINALITY t (f, n) WHERE n <= 10;

-- the elements of a JSON array
SELECT tool, count(*) FROM accounts, jsonb_array_elements_text(attrs->'tools') WITH ORDINALITY t (tool, n) WHERE n <= 10 GROUP BY 1;

-- JSON elements with their positions
SELECT ordinality, count(*) FROM accounts, jsonb_array_elements_text(attrs->'tools') WITH ORDINALITY t WHERE ordinality <= 2 GROUP BY 1;

-- the elements of a released array
SELECT q, n FROM (SELECT percentile_disc(ARRAY[0.25, 0.75]) WITHIN GROUP (ORDER BY seats) p FROM subscriptions) t, unnest(p) WITH ORDINALITY u (q, n);

-- elements that are not aggregated
-- refused: 42501
SELECT tag FROM accounts, unnest(tags) WITH ORDINALITY t (tag, n) WHERE n <= 10;

-- an aggregate of each row's elements
-- unsupported: 0A000
SELECT avg((SELECT sum(f) FROM unnest(flags) WITH ORDINALITY t (f, n) WHERE n <= 10)) FROM events;

-- an ordinary function in FROM
SELECT m, count(*) FROM invoices CROSS JOIN LATERAL date_trunc('quarter', issued_at) m GROUP BY 1;

-- a calendar made in a select list
WITH c AS (SELECT generate_series(date '2024-02-01', date '2024-02-10', interval '1 day')::date d) SELECT d, count(s.id) FROM c LEFT JOIN subscriptions s ON s.started_on = c.d GROUP BY 1 ORDER BY 1;

-- a calendar's bounds from a CTE
WITH p AS (SELECT date '2024-02-01' AS first_day), q AS (SELECT first_day, first_day + 6 AS last_day FROM p)
SELECT d, count(s.id) FROM q CROSS JOIN generate_series(first_day, last_day, '1 day') d LEFT JOIN subscriptions s ON s.started_on = d::date GROUP BY 1;

-- a calendar's bounds and a limit from subqueries
WITH p AS (SELECT 3 AS n) SELECT g, count(s.id) FROM generate_series(1, (SELECT 2 * n FROM p)) g LEFT JOIN subscriptions s ON seats = g GROUP BY 1 ORDER BY 1 LIMIT (SELECT n FROM p);

-- a constant that an outer join pads is no constant
-- unsupported: 0A000
WITH p AS (SELECT 3 n) SELECT count(*), count(g) FROM subscriptions s LEFT JOIN p ON s.seats > 9 LEFT JOIN LATERAL generate_series(1, p.n) g ON true;

-- a subquery with no row is no constant
SELECT count(*) FROM subscriptions WHERE seats > (SELECT 9 WHERE false);

-- a series for each row
-- unsupported: 0A000
SELECT m::date, count(*) FROM subscriptions s, generate_series(date_trunc('month', s.started_on), coalesce(s.ended_on, date '2024-08-01'), interval '1 month') m GROUP BY 1 ORDER BY 1;

-- a top N of means is not filled with empty groups
SELECT plan_code, round(avg(discount)::numeric, 3) FROM subscriptions GROUP BY 1 ORDER BY 2 DESC LIMIT 1;

-- nor is that of a rollup
SELECT plan_code, status, avg(discount) FROM subscriptions GROUP BY ROLLUP (1, 2) ORDER BY 3 DESC LIMIT 2;

-- a sum of positive values tells an empty group
SELECT plan_code FROM subscriptions GROUP BY 1 HAVING sum(seats) < 2500;

-- so does a sum of floats
SELECT plan_code FROM subscriptions GROUP BY 1 ORDER BY sum(seats::float8) LIMIT 1;

-- and a maximum
SELECT plan_code, max(seats) FROM subscriptions GROUP BY 1 ORDER BY 1 LIMIT 2;

-- a calendar keeps the groups that a threshold would withhold
SELECT m, coalesce(n, 0) FROM generate_series(timestamp '2024-03-01', '2024-03-02', '1 minute') m
LEFT JOIN (SELECT date_trunc('minute', at) AS minute, count(*) AS n FROM events GROUP BY 1) e ON minute = m::timestamptz ORDER BY 1;

-- a calendar joined by a function that only the mirror may run
SELECT g, n FROM generate_series(1, 2) g LEFT JOIN (SELECT name, count(*) AS n FROM events GROUP BY 1) e ON name = repeat('visit', g);

-- the maximum of a label that the key determines
SELECT p.code, max(p.tier), count(*) FROM subscriptions s JOIN plans p ON p.code = s.plan_code GROUP BY 1 HAVING count(*) > 0;

-- the maximum of a private label
-- refused: 42501
SELECT max(name), count(*) FROM accounts WHERE id = md5('1')::uuid GROUP BY country;

-- a row of NULLs is not a NULL
-- unsupported: 0A000
SELECT num_nulls(ROW(country, deleted_at)), count(*) FROM accounts GROUP BY 1;

-- a row among an array of rows
-- unsupported: 0A000
SELECT count(*) FROM subscriptions WHERE (seats, 1) = ANY (ARRAY(SELECT (1, 1)));

-- a label that only a private row determines would repeat its key
-- refused: 42501
SELECT status, max(plan_code), count(*) FROM subscriptions WHERE id = 7 GROUP BY 1;

-- a label of a public table, by the foreign key
SELECT s.plan_code, min(upper(p.tier)), count(*) FROM subscriptions s JOIN plans p ON p.code = s.plan_code GROUP BY 1 HAVING count(*) > 0;

-- the text of a key that has several spellings
-- unsupported: 42501
SELECT max(x::text), count(*) FROM (SELECT CASE WHEN seats > 3 THEN 1.0 ELSE 2.50 END x FROM subscriptions) t GROUP BY x;

-- a group whose values are all NULL comes first
SELECT plan_code, avg(discount) FROM subscriptions WHERE plan_code <> 'team' OR discount IS NULL GROUP BY 1 ORDER BY 2 DESC LIMIT 1;

-- and so does a NULL that the query makes of a sum
SELECT plan_code, nullif(sum(discount) > 60, true) FROM subscriptions GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1;

-- a top N of ratios is not filled with empty groups
SELECT plan_code FROM subscriptions GROUP BY 1 ORDER BY sum(discount * seats) / nullif(sum(discount), 0) DESC LIMIT 1;

-- an array as one label
SELECT array_to_string(tags, ', '), count(*) FROM accounts GROUP BY 1;

-- an array of numbers as text
SELECT count(*) FROM events WHERE array_to_string(flags, '-') = '2-3-3';

-- a sample by hash
SELECT abs(hashtext(email) % 4), count(*) FROM members GROUP BY 1;
