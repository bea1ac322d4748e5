-- a calendar table keeps its empty days
SELECT d.day, count(t.id), sum(t.fee), avg(t.minutes) FROM days d LEFT JOIN tickets t ON t.opened_at::date = d.day GROUP BY 1 ORDER BY 1;

-- a generated calendar
SELECT d::date AS day, coalesce(sum(i.net), 0) AS net, count(DISTINCT i.user_id) FROM generate_series(date '2024-03-01', date '2024-03-10', '1 day') d
LEFT JOIN invoices i ON i.issued_on = d::date GROUP BY 1 ORDER BY 1;

-- a calendar joined by a range
SELECT h, count(t.id) FROM generate_series(timestamptz '2024-03-01', timestamptz '2024-03-05', '12 hours') h
LEFT JOIN tickets t ON t.opened_at >= h AND t.opened_at < h + interval '12 hours' GROUP BY h ORDER BY h;

-- a running total over a calendar
SELECT d.day, sum(sum(i.net)) OVER (ORDER BY d.day) FROM days d LEFT JOIN invoices i ON i.issued_on = d.day GROUP BY 1 ORDER BY 1;

-- a calendar grouped more coarsely than its rows
SELECT is_holiday, count(DISTINCT d.day) AS days, count(t.id) FROM days d LEFT JOIN tickets t ON t.opened_at::date = d.day GROUP BY 1;

-- a calendar crossed with a dimension
SELECT d.day, q.name, count(t.id) FROM days d CROSS JOIN queues q LEFT JOIN tickets t ON t.opened_at::date = d.day AND t.queue_id = q.id GROUP BY 1, 2;

-- count(*) counts a padded row
SELECT q.id, q.name, count(*) FROM queues q LEFT JOIN tickets t ON t.queue_id = q.id GROUP BY q.id ORDER BY 1;

-- count(t.*) does not
SELECT q.name, count(t.*) FROM queues q LEFT JOIN tickets t ON t.queue_id = q.id AND t.priority = 'high' GROUP BY 1;

-- count(t.*) of one table, and of a subquery
SELECT count(tickets.*), (SELECT count(s.*) FROM users u LEFT JOIN (SELECT user_id FROM invoices) s ON s.user_id = u.id) AS billed FROM tickets;

-- sums with a default for the padded rows
SELECT q.name, sum(CASE WHEN t.priority = 'high' THEN 1 ELSE 0 END) AS high, sum(coalesce(t.fee, 0)) AS fees, count(*) FILTER (WHERE t.minutes > 30) AS slow
FROM queues q LEFT JOIN tickets t ON t.queue_id = q.id GROUP BY 1;

-- a default that is not zero counts the padded rows, which have no owner
-- unsupported: 42501
SELECT q.team_id, sum(coalesce(t.fee, 5)) FROM queues q LEFT JOIN tickets t ON t.queue_id = q.id GROUP BY 1;

-- a chain of left joins from a dimension
SELECT m.name, count(DISTINCT q.id) AS queues, count(DISTINCT t.id) AS tickets, sum(r.words) FROM teams m LEFT JOIN queues q ON q.team_id = m.id
LEFT JOIN tickets t ON t.queue_id = q.id LEFT JOIN replies r ON r.ticket_id = t.id GROUP BY 1;

-- a dimension joined after the left join
SELECT m.name, count(t.id) FROM queues q LEFT JOIN tickets t ON t.queue_id = q.id JOIN teams m ON m.id = q.team_id GROUP BY 1;

-- a right join to a dimension
SELECT p.name, count(u.id), count(u.id) * max(p.price) AS revenue FROM users u RIGHT JOIN plans p ON p.id = u.plan_id GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3;

-- the dimension's rows that nothing matches, by HAVING
SELECT q.name FROM queues q LEFT JOIN tickets t ON t.queue_id = q.id GROUP BY 1 HAVING count(t.id) = 0;

-- the same by IS NULL
SELECT q.name FROM queues q LEFT JOIN tickets t ON t.queue_id = q.id WHERE t.id IS NULL;

-- the same by NOT EXISTS
SELECT name FROM plans p WHERE NOT EXISTS (SELECT 1 FROM users u WHERE u.plan_id = p.id);

-- the same by EXCEPT
SELECT id FROM plans EXCEPT SELECT plan_id FROM users;

-- a ROLLUP over a dimension
SELECT q.name, count(t.id) FROM queues q LEFT JOIN tickets t ON t.queue_id = q.id GROUP BY ROLLUP (q.name);

-- EXISTS with an inequality on the public row
SELECT name FROM plans p WHERE EXISTS (SELECT 1 FROM invoices i WHERE i.net > p.price * 3) ORDER BY 1;

-- how many public rows have a match
SELECT is_holiday, count(*) FROM days WHERE day IN (SELECT issued_on FROM invoices) GROUP BY 1;

-- EXISTS as a column of a public table
SELECT name, EXISTS (SELECT 1 FROM tickets t WHERE t.queue_id = q.id) AS used FROM queues q ORDER BY 1;

-- a full join on the owner
SELECT count(*), count(u.id) AS with_user, count(t.id) AS with_ticket, sum(t.fee) FROM users u FULL JOIN tickets t ON t.user_id = u.id;

-- a full join on the owner, grouped
SELECT u.is_admin, t.priority, count(*) FROM tickets t FULL JOIN users u ON t.user_id = u.id GROUP BY 1, 2;

-- a full join's unmatched rows
SELECT count(*) FROM users u FULL JOIN invoices i ON i.user_id = u.id WHERE u.id IS NULL OR i.number IS NULL;

-- a declared key on a view, under NOT IN
SELECT count(*) FROM refunds WHERE invoice NOT IN (SELECT number FROM invoices WHERE net > 40);

-- a view joined to a table with no key
SELECT count(*), sum(i.net - coalesce(r.amount, 0)) FROM invoices i LEFT JOIN refunds r ON r.invoice = i.number;

-- unpivoting a view
SELECT part, sum(amount), count(amount) FROM invoices i CROSS JOIN LATERAL (VALUES ('net', i.net), ('tax', i.tax), ('flat', 1)) v (part, amount) GROUP BY 1;

-- buckets from an array
SELECT step, count(*) FROM unnest(ARRAY[10, 30, 60]) step JOIN tickets t ON t.minutes >= step GROUP BY 1 ORDER BY 1;

-- distinct pairs beside other aggregates
SELECT priority, count(*), count(DISTINCT (user_id, queue_id)) AS pairs, count(DISTINCT (user_id, opened_at::date)) FILTER (WHERE fee > 5) AS paid_days
FROM tickets WHERE user_id IS NOT NULL GROUP BY 1;

-- distinct pairs that many share, NULLs included
SELECT count(DISTINCT (queue_id, priority)) FROM tickets;

-- distinct pairs within each user
SELECT avg(n) FROM (SELECT count(DISTINCT (queue_id, priority)) AS n FROM tickets WHERE user_id IS NOT NULL GROUP BY user_id) t;

-- the commonest value in each group, beside a count
SELECT priority, mode() WITHIN GROUP (ORDER BY queue_id), count(*) FROM tickets GROUP BY 1;

-- the commonest value, from the top and under a filter
SELECT mode() WITHIN GROUP (ORDER BY plan_id DESC) AS plan, mode() WITHIN GROUP (ORDER BY is_admin) FILTER (WHERE country = 'de') AS admin FROM users;

-- the commonest value of a column with no public set
-- refused: 42501
SELECT mode() WITHIN GROUP (ORDER BY country) FROM users;

-- an array of percentiles in each group
SELECT priority, percentile_disc(ARRAY[0.5, 0.9]) WITHIN GROUP (ORDER BY minutes) FROM tickets WHERE minutes BETWEEN 0 AND 100 GROUP BY 1;

-- z-scores within each queue
SELECT priority, count(*) FROM (SELECT priority, (minutes - avg(minutes) OVER w) / stddev(minutes) OVER w AS z FROM tickets WINDOW w AS (PARTITION BY queue_id)) t
WHERE z > 1 GROUP BY 1;

-- each row's share of the whole
SELECT priority, sum(share) FROM (SELECT priority, fee / sum(fee) OVER () AS share FROM tickets) t GROUP BY 1;

-- a GROUP BY written with DISTINCT and a window
SELECT DISTINCT priority, count(*) OVER (PARTITION BY priority) FROM tickets;

-- a page whose size is computed
-- parameters: [2]
SELECT queue_id, count(*) FROM tickets GROUP BY 1 ORDER BY 1 LIMIT least($1::int, 50) + 1 OFFSET 1;

-- a divisor that a parameter makes NULL
-- parameters: [0]
SELECT count(minutes / nullif($1::int, 0)), count(fee / nullif($1::int, 0)) AS fees, count(*) AS total FROM tickets;

-- users by how many tickets they opened
SELECT least(n, 5) AS tickets, count(*) FROM (SELECT u.id, count(t.id) AS n FROM users u LEFT JOIN tickets t ON t.user_id = u.id GROUP BY 1) s GROUP BY 1 ORDER BY 1;

-- revenue per user of each plan
SELECT p.name, sum(i.net) / count(DISTINCT u.id) AS per_user FROM plans p JOIN users u ON u.plan_id = p.id LEFT JOIN invoices i ON i.user_id = u.id GROUP BY 1;

-- days from joining to the first ticket
SELECT avg(first_on - joined_on) FROM users u JOIN (SELECT user_id, min(opened_at)::date AS first_on FROM tickets GROUP BY 1) f ON f.user_id = u.id;

-- two private children of one dimension, each counted by itself
SELECT d.day, (SELECT count(*) FROM tickets WHERE opened_at::date = d.day) AS tickets, (SELECT count(*) FROM invoices WHERE issued_on = d.day) AS invoices FROM days d ORDER BY 1;

-- a calendar joined to a grouped subquery
SELECT day, coalesce(n, 0) AS n FROM days LEFT JOIN (SELECT opened_at::date AS day, count(*) AS n FROM tickets GROUP BY 1) t USING (day) ORDER BY 1;

-- a calendar joined to each user's first day
SELECT d.day, count(f.user_id) FROM days d LEFT JOIN (SELECT user_id, min(issued_on) AS day FROM invoices WHERE user_id IS NOT NULL GROUP BY 1) f ON f.day = d.day GROUP BY 1;

-- the mean over all days, empty ones too
SELECT avg(n) FROM (SELECT d.day, count(t.id) AS n FROM days d LEFT JOIN tickets t ON t.opened_at::date = d.day GROUP BY 1) s;

-- users with a ticket and no invoice
SELECT plan_id, count(*) FROM users u WHERE id IN (SELECT user_id FROM tickets) AND NOT EXISTS (SELECT 1 FROM invoices WHERE user_id = u.id) GROUP BY 1;

-- the first ticket's priority, by an ordered array
SELECT first, count(*) FROM (SELECT (array_agg(priority ORDER BY opened_at, id))[1] AS first FROM tickets WHERE user_id IS NOT NULL GROUP BY user_id) t GROUP BY 1;

-- the users who have a ticket
-- refused: 42501
SELECT id FROM users u WHERE EXISTS (SELECT 1 FROM tickets t WHERE t.user_id = u.id);

-- each ticket beside its queue's mean
-- refused: 42501
SELECT minutes, avg(minutes) OVER (PARTITION BY queue_id) FROM tickets;

-- the second element of a filtered array of booleans
SELECT slow, count(*) FROM (SELECT (array_agg(minutes > 40 ORDER BY id DESC) FILTER (WHERE fee > 2))[2] AS slow FROM tickets WHERE user_id IS NOT NULL GROUP BY user_id) t GROUP BY 1;

-- an element of everybody's array
-- refused: 42501
SELECT (array_agg(minutes ORDER BY id))[1] FROM tickets;

-- the busiest queue of each priority, by an ordered array
SELECT priority, (array_agg(queue_id ORDER BY n DESC, queue_id))[1] FROM (SELECT priority, queue_id, count(*) AS n FROM tickets GROUP BY 1, 2) t GROUP BY 1;

-- a calendar with a distinct count of pairs
-- unsupported: 42501
SELECT d.is_holiday, count(DISTINCT (t.user_id, t.queue_id)) FROM days d LEFT JOIN tickets t ON t.opened_at::date = d.day GROUP BY 1;

-- a dimension with two private children, counted by their keys
SELECT d.day, count(DISTINCT t.id) AS tickets, count(DISTINCT i.number) AS invoices FROM days d
LEFT JOIN tickets t ON t.opened_at::date = d.day LEFT JOIN invoices i ON i.issued_on = d.day GROUP BY 1;

-- a calendar with a filter that keeps the padded rows
-- unsupported: 42501
SELECT d.day, count(t.id) FROM days d LEFT JOIN tickets t ON t.opened_at::date = d.day WHERE t.priority = 'high' OR t.id IS NULL GROUP BY 1;

-- a calendar grouped by a private column too
SELECT d.day, t.priority, count(t.id) FROM days d LEFT JOIN tickets t ON t.opened_at::date = d.day GROUP BY 1, 2;

-- a dimension with count(*) and a name that may repeat
SELECT q.name, count(*) FROM queues q LEFT JOIN tickets t ON t.queue_id = q.id GROUP BY 1;

-- a calendar of months, labelled
SELECT to_char(m, 'YYYY-MM') AS month, count(u.id) FROM generate_series(date '2023-12-01', date '2024-03-01', '1 month') m
LEFT JOIN users u ON date_trunc('month', u.joined_on) = m GROUP BY m ORDER BY m;

-- a calendar with no groups
SELECT count(t.id), max(d.day) FROM days d LEFT JOIN tickets t ON t.opened_at::date = d.day WHERE d.is_holiday;

-- users so far on each day
SELECT d.day, count(u.id) FROM days d LEFT JOIN users u ON u.joined_on + 40 <= d.day GROUP BY 1 ORDER BY 1;

-- a test of the keys in HAVING
SELECT priority, count(*) FROM tickets GROUP BY 1 HAVING priority <> 'low' AND count(*) > 0;

-- NOT IN from a public table, with NULLs left out
SELECT name FROM queues WHERE id NOT IN (SELECT queue_id FROM tickets WHERE queue_id IS NOT NULL);

-- EXISTS through a public table
SELECT name FROM teams m WHERE NOT EXISTS (SELECT 1 FROM queues q JOIN tickets t ON t.queue_id = q.id WHERE q.team_id = m.id);

-- a natural join of a view
SELECT count(*) FROM invoices NATURAL JOIN (SELECT id AS user_id, plan_id FROM users) u WHERE plan_id = 2;

-- the greatest of several columns, by VALUES
SELECT avg((SELECT max(v) FROM (VALUES (net), (tax * 10)) x (v))) FROM invoices;

-- count(*) over a dimension's coarser groups, beside a mean
SELECT q.team_id, count(*), avg(t.fee), max(q.name) FROM queues q LEFT JOIN tickets t ON t.queue_id = q.id GROUP BY 1;

-- count(*) of a whole calendar join
SELECT count(*), count(i.number) AS invoices FROM days d LEFT JOIN invoices i ON i.issued_on = d.day;
