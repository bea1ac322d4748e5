-- a correlated count of no rows is zero
SELECT (SELECT count(*) FROM orders o WHERE o.customer_id = c.id AND is_gift) AS gifts, count(*) FROM customers c GROUP BY 1 ORDER BY 1;

-- a correlated expression over no rows keeps its value
SELECT avg((SELECT count(*) + 1 FROM orders o WHERE o.customer_id = c.id)), sum((SELECT coalesce(max(total), 7) FROM orders o WHERE o.customer_id = c.id)) FROM customers c;

-- a correlated aggregate with HAVING
SELECT count((SELECT count(*) FROM orders o WHERE o.customer_id = c.id HAVING count(*) <> 1)) FROM customers c;

-- EXISTS over an aggregate always holds
SELECT count(*) FROM customers c WHERE EXISTS (SELECT count(*) FROM orders o WHERE o.customer_id = c.id);

-- EXISTS over groups
SELECT count(*) FROM customers c WHERE EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.id GROUP BY channel HAVING count(*) > 3);

-- EXISTS with LIMIT and OFFSET
SELECT count(*) FROM customers c WHERE EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.id LIMIT 1 OFFSET 2);

-- a correlated aggregate with an inequality
SELECT avg((SELECT count(*) FROM orders e WHERE e.customer_id = o.customer_id AND e.placed_at < o.placed_at)) AS earlier FROM orders o;

-- the latest order by a correlated maximum
SELECT status, count(*) FROM orders o WHERE placed_at = (SELECT max(placed_at) FROM orders e WHERE e.customer_id = o.customer_id) GROUP BY 1;

-- the latest order by a scalar subquery with LIMIT
SELECT avg((SELECT total FROM orders o WHERE o.customer_id = c.id ORDER BY placed_at DESC LIMIT 1)) FROM customers c;

-- the last session before each order
SELECT s."utmSource", sum(o.total) FROM orders o
JOIN LATERAL (SELECT "utmSource" FROM analytics."Sessions" WHERE "customerId" = o.customer_id AND "startedAt" < o.placed_at ORDER BY "startedAt" DESC LIMIT 1) s ON true GROUP BY 1;

-- each customer's two largest orders
SELECT sum(t.total) FROM customers c, LATERAL (SELECT total FROM orders WHERE customer_id = c.id ORDER BY total DESC LIMIT 2) t;

-- a reference two levels up
SELECT count(*) FROM customers c WHERE EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.id
    AND EXISTS (SELECT 1 FROM order_items i WHERE i.order_id = o.id AND i.unit_price > c.age * 4));

-- IN with two columns
SELECT channel, count(*) FROM orders WHERE (customer_id, placed_at) IN (SELECT customer_id, min(placed_at) FROM orders GROUP BY 1) GROUP BY 1;

-- ALL within one customer
SELECT count(*) FROM orders o WHERE total >= ALL (SELECT total FROM orders e WHERE e.customer_id = o.customer_id);

-- NOT IN a public column that holds NULL
SELECT count(*) FROM order_items i JOIN products p ON p.id = i.product_id WHERE p.category_id NOT IN (SELECT parent_id FROM categories);

-- NOT IN an empty set passes NULL too
SELECT count(*) FROM customers WHERE country_code NOT IN (SELECT code FROM countries WHERE region = 'Atlantis');

-- IN as a value has three outcomes
SELECT country_code IN (SELECT code FROM countries WHERE eu) AS in_eu, count(*) FROM customers GROUP BY 1;

-- EXISTS in a FILTER
SELECT "Tier", count(*) FILTER (WHERE EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.id)) AS buyers, count(*) FROM customers c GROUP BY 1;

-- a subquery in an outer join's condition
SELECT count(*), count(o.id) FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND o.id IN (SELECT order_id FROM payments WHERE method = 'paypal');

-- a subquery on the group's key
SELECT country_code, (SELECT name FROM countries k WHERE k.code = c.country_code) AS name, count(*) FROM customers c GROUP BY country_code;

-- a private subquery on the group's key
SELECT channel, count(*), (SELECT count(*) FROM orders g WHERE g.channel = o.channel AND g.is_gift) AS gifts FROM orders o GROUP BY channel;

-- a constant on the padded side of an outer join
SELECT flag, count(*) FROM customers c LEFT JOIN (SELECT DISTINCT customer_id, 1 AS flag FROM orders) o ON o.customer_id = c.id GROUP BY flag;

-- a coalesce on the padded side of an outer join
SELECT count(o.d), sum(o.d) FROM customers c LEFT JOIN (SELECT customer_id, coalesce(discount, 1) AS d FROM orders) o ON o.customer_id = c.id;

-- an outer join's condition on its kept side narrows no group
SELECT c."Tier", count(o.id), count(*) FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND c."Tier" = 'Gold' GROUP BY 1;

-- an outer join's condition on its kept side narrows no range
SELECT sum(o.total) FROM orders o LEFT JOIN customers c ON c.id = o.customer_id AND o.total < 10;

-- OR narrows no range
SELECT sum(total), count(*) FROM orders WHERE total < 50 OR is_gift;

-- NOT turns a range round
SELECT age, count(*) FROM customers WHERE NOT (age > 25 AND age < 75) GROUP BY 1;

-- nested outer joins
SELECT count(*), count(o.id), count(p.id) FROM customers c LEFT JOIN (orders o JOIN payments p ON p.order_id = o.id AND p.amount < 0) ON o.customer_id = c.id;

-- a full join merges its USING column
SELECT count(customer_id), count(a.n), count(b.n) FROM (SELECT customer_id, count(*) AS n FROM orders WHERE customer_id IS NOT NULL GROUP BY 1) a
FULL JOIN (SELECT customer_id, count(*) AS n FROM analytics.events GROUP BY 1) b USING (customer_id);

-- two children multiply each other's rows
SELECT sum(p.amount), sum(i.quantity), sum(o.total) FROM orders o JOIN payments p ON p.order_id = o.id JOIN order_items i ON i.order_id = o.id;

-- the guests are one group of orders
-- inferred: 42501
SELECT count(*), sum(n), max(n) > 0 AS any FROM (SELECT customer_id, count(*) AS n FROM orders GROUP BY 1) t;

-- the guests are one partition of orders
-- inferred: 42501
SELECT count(*) FROM (SELECT row_number() OVER (PARTITION BY customer_id ORDER BY placed_at) AS nth FROM orders) t WHERE nth = 1;

-- the guests are one row of a DISTINCT ON
-- inferred: 42501
SELECT channel, count(*) FROM (SELECT DISTINCT ON (customer_id) channel FROM orders ORDER BY customer_id, placed_at) t GROUP BY 1;

-- the guests are one distinct value
SELECT count(*) FROM (SELECT DISTINCT customer_id FROM orders) t;

-- the guests in a histogram of orders
SELECT CASE WHEN n = 1 THEN 'once' WHEN n < 50 THEN 'again' ELSE 'crowd' END AS kind, count(*) FROM (SELECT count(*) AS n FROM orders GROUP BY customer_id) t GROUP BY 1;

-- the spending of everybody with over a thousand, guests too
-- inferred: 42501
SELECT sum(spent) FROM (SELECT sum(total) AS spent FROM orders GROUP BY customer_id) t WHERE spent > 1000;

-- a union of different types
SELECT sum(x), count(x) FROM (SELECT quantity AS x FROM order_items UNION ALL SELECT amount FROM payments UNION ALL SELECT NULL FROM customers) t;

-- a union of private and public rows
SELECT kind, sum(price) FROM (SELECT 'sold' AS kind, unit_price AS price FROM order_items UNION ALL SELECT 'listed', price FROM products) t GROUP BY 1;

-- a union across two protections
SELECT sum(x) FROM (SELECT total AS x FROM orders UNION ALL SELECT -salary FROM employees) t;

-- EXCEPT ALL keeps the surplus
SELECT count(*) FROM (SELECT customer_id FROM analytics.events EXCEPT ALL SELECT "customerId" FROM analytics."Sessions") t;

-- unpivoting by LATERAL VALUES
SELECT v.metric, sum(v.amount) FROM orders o, LATERAL (VALUES ('gross', o.total), ('discount', o.total * o.discount)) v (metric, amount) GROUP BY 1;

-- unnesting a public array over private rows
-- inferred: 42501
SELECT tag, sum(i.quantity) FROM order_items i JOIN products p ON p.id = i.product_id, unnest(p.tags) WITH ORDINALITY t (tag, n) WHERE n <= 20 GROUP BY tag;

-- a recursive public CTE joined to private rows
-- unsupported: 0A000
WITH RECURSIVE tree AS (SELECT id, id AS root FROM categories WHERE parent_id IS NULL UNION ALL SELECT c.id, root FROM categories c JOIN tree t ON t.id = c.parent_id)
SELECT root, sum(quantity) FROM tree JOIN products p ON p.category_id = tree.id JOIN order_items i ON i.product_id = p.id GROUP BY root;

-- a public top-N joined to private rows
SELECT p.name, count(*) FROM (SELECT id, name FROM products ORDER BY price DESC, id LIMIT 3) p JOIN order_items i ON i.product_id = p.id GROUP BY 1;

-- a public window joined to private rows
SELECT p.band, sum(i.quantity) FROM (SELECT id, ntile(3) OVER (ORDER BY price, id) AS band FROM products) p JOIN order_items i ON i.product_id = p.id GROUP BY 1;

-- rolling seven-day active users
-- inferred: 42501
SELECT d::date AS day, count(DISTINCT e.customer_id) FROM generate_series(date '2024-02-01', date '2024-02-14', '1 day') d
JOIN analytics.events e ON e.ts >= d - interval '6 days' AND e.ts < d + interval '1 day' GROUP BY 1 ORDER BY 1;

-- a path of events as text
-- unsupported: 0A000
SELECT journey, count(*) FROM (SELECT string_agg(event_type, ' > ' ORDER BY ts) AS journey FROM analytics.events GROUP BY session_id) j GROUP BY 1 ORDER BY 2 DESC;

-- the first element of an ordered array
SELECT first_channel, count(*) FROM (SELECT (array_agg(channel ORDER BY placed_at))[1] AS first_channel FROM orders WHERE customer_id IS NOT NULL GROUP BY customer_id) t GROUP BY 1;

-- a window frame of time
SELECT count(*) FROM (SELECT count(*) OVER (PARTITION BY customer_id ORDER BY ts RANGE BETWEEN interval '1 day' PRECEDING AND CURRENT ROW) AS n FROM analytics.events) t WHERE n > 4;

-- each order's share of its customer's spending
SELECT channel, avg(share) FROM (SELECT channel, total / sum(total) OVER (PARTITION BY customer_id) AS share FROM orders WHERE customer_id IS NOT NULL) t GROUP BY 1;

-- the mean of each customer's ratio
SELECT avg(gifts::float / n) FROM (SELECT count(*) FILTER (WHERE is_gift) AS gifts, count(*) AS n FROM orders WHERE customer_id IS NOT NULL GROUP BY customer_id) t;

-- totals for each address
SELECT avg(spent) FROM (SELECT c.email, sum(o.total) AS spent FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.email) t;

-- negative numbers divide toward zero
SELECT amount::int / 200 AS band, amount::int % 2 AS odd, count(*) FROM payments GROUP BY 1, 2;

-- a cast that rounds
SELECT (total / 100)::int AS hundreds, discount::numeric(2, 1) AS tenths, count(*) FROM orders GROUP BY 1, 2;

-- a decimal with a declared range as the group
SELECT discount, count(*) FROM orders GROUP BY discount ORDER BY discount;

-- a float as the group
SELECT p.weight, count(*) FROM order_items i JOIN products p ON p.id = i.product_id GROUP BY 1 ORDER BY 1;

-- a padded character column against text
SELECT country_code::text || '!' AS code, count(*) FROM customers WHERE country_code IN ('DE ', 'NO') GROUP BY 1;

-- a group that is a constant
SELECT 'all' AS scope, 1 + 1 AS two, count(*) FROM orders GROUP BY 1, 2;

-- one key twice, and a key computed from another
SELECT channel, channel AS again, upper(channel) AS loud, count(*) FROM orders GROUP BY 1, 2, 3;

-- an alias that hides a column in GROUP BY and not in ORDER BY
SELECT -quantity AS quantity, count(*) FROM order_items GROUP BY quantity ORDER BY quantity;

-- two outputs with one name
SELECT o.id % 2 AS id, c.age / 40 AS id, count(*) AS id FROM orders o JOIN customers c ON c.id = o.customer_id GROUP BY 1, 2;

-- an empty ROLLUP keeps its total
SELECT channel, count(*) FROM orders WHERE total < 1 GROUP BY ROLLUP (channel);

-- a median in a ROLLUP
SELECT channel, percentile_cont(0.5) WITHIN GROUP (ORDER BY total), max(total) FROM orders GROUP BY ROLLUP (channel) ORDER BY 1;

-- privately chosen groups in a ROLLUP
SELECT city, grouping(city), count(*) FROM customers GROUP BY ROLLUP (city) ORDER BY 2, 1;

-- a ROLLUP over one customer's rows
SELECT avg(n) FROM (SELECT count(*) AS n FROM analytics.events GROUP BY customer_id, ROLLUP (event_type)) t;

-- the hour that repeats when the clocks go back
SET TIME ZONE 'Australia/Lord_Howe';
SELECT date_trunc('hour', placed_at), count(*) FROM orders WHERE placed_at BETWEEN '2024-04-01' AND '2024-04-14' GROUP BY 1 ORDER BY 1;

-- a month added to the end of a month
SELECT (shipped_on + interval '1 month')::date AS due, count(*) FROM orders WHERE shipped_on BETWEEN '2024-01-25' AND '2024-02-02' GROUP BY 1;

-- the last day of each month
SELECT (date_trunc('month', paid_at) + interval '1 month - 1 day')::date AS month_end, sum(amount) FROM payments GROUP BY 1 ORDER BY 1;

-- a zone given as an offset
SET TIME ZONE -7;
SELECT ts::date, count(*) FROM analytics.events WHERE ts < '2024-01-05' GROUP BY 1 ORDER BY 1;

-- an interval as the group
SELECT date_trunc('month', o.placed_at) - date_trunc('month', c."signedUpAt") AS since, count(*) FROM orders o JOIN customers c ON c.id = o.customer_id
WHERE c."signedUpAt" < '2023-02-01' AND o.placed_at < '2023-06-01' GROUP BY 1 HAVING count(*) > 5;

-- parameters in the aggregate, the group and HAVING
-- parameters: ["quarter", 2, 30]
SELECT date_trunc($1, placed_at), sum(total * $2) FROM orders GROUP BY 1 HAVING count(*) > $3 ORDER BY 1;

-- an optional filter left NULL
-- parameters: [null]
SELECT count(*) FROM orders WHERE $1::text IS NULL OR channel = $1;

-- a collation in ORDER BY
SELECT k.name, count(*) FROM customers c JOIN countries k ON k.code = c.country_code GROUP BY 1 ORDER BY k.name COLLATE "C" DESC;

-- patterns in an array
SELECT count(*) FROM analytics.events WHERE path LIKE ANY (ARRAY['/cart%', '/help%']) AND path NOT SIMILAR TO '%(en|fr)';

-- cleaning a path with a regular expression
SELECT regexp_replace(path, '[0-9]+', ':id') AS route, count(*) FROM analytics.events GROUP BY 1;

-- containment in a JSON document
SELECT count(*) FROM analytics.events WHERE properties @> '{"variant": "a"}' AND properties ? 'items';

-- an experiment's arms from a hash
SELECT left(md5(id::text), 1) < '8' AS arm, count(*), avg(age) FROM customers GROUP BY 1;

-- periods that overlap
SELECT count(*) FROM orders WHERE (placed_at::date, shipped_on) OVERLAPS (date '2024-03-01', date '2024-03-15');

-- a range type
SELECT count(*) FROM orders WHERE placed_at <@ tstzrange('2024-01-01', '2024-02-01');

-- a difference of timestamps as the group stays in days
SELECT date_trunc('year', placed_at) - timestamptz '2022-12-01' AS since, count(*) FROM orders GROUP BY 1;

-- the text of an interval that is the group
SELECT gap::text, count(*) FROM (SELECT date_trunc('quarter', placed_at) - date_trunc('year', placed_at) AS gap FROM orders) t GROUP BY gap;
