-- IN with a subquery
SELECT count(*) FROM customers WHERE id IN (SELECT customer_id FROM orders WHERE total > 600);

-- IN with a subquery on the parent
SELECT status, sum(total) FROM orders WHERE customer_id IN (SELECT id FROM customers WHERE "Tier" = 'Gold') GROUP BY 1;

-- IN with a public subquery
SELECT sum(quantity) FROM order_items WHERE product_id IN (SELECT id FROM products WHERE 'eco' = ANY (tags));

-- IN with a grouped subquery
SELECT "Tier", count(*) FROM customers WHERE id IN (SELECT customer_id FROM orders GROUP BY customer_id HAVING count(*) >= 5) GROUP BY 1;

-- NOT IN over a column that is never NULL
SELECT count(*) FROM orders WHERE id NOT IN (SELECT order_id FROM payments);

-- NOT IN with the NULLs filtered out
SELECT count(*) FROM customers WHERE id NOT IN (SELECT customer_id FROM orders WHERE customer_id IS NOT NULL);

-- NOT IN with a nullable left side
SELECT count(*) FROM customers WHERE country_code NOT IN (SELECT code FROM countries WHERE eu);

-- EXISTS
SELECT country_code, count(*) FROM customers c WHERE EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.id AND o.is_gift) GROUP BY 1;

-- NOT EXISTS
SELECT count(*) AS churned FROM customers c WHERE NOT EXISTS (SELECT FROM orders o WHERE o.customer_id = c.id AND o.placed_at >= '2024-07-01');

-- EXISTS within EXISTS
SELECT count(*) FROM customers c WHERE EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.id
    AND EXISTS (SELECT 1 FROM payments p WHERE p.order_id = o.id AND p.amount < 0));

-- EXISTS under OR
SELECT count(*) FROM customers c WHERE c.newsletter OR EXISTS (SELECT 1 FROM analytics.events e WHERE e.customer_id = c.id AND e.event_type = 'purchase');

-- EXISTS as a group
SELECT EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.id) AS has_ordered, count(*) FROM customers c GROUP BY 1;

-- IN within CASE
SELECT avg(CASE WHEN id IN (SELECT "customerId" FROM analytics."Sessions" WHERE platform = 'ios') THEN 1 ELSE 0 END) AS ios_share FROM customers;

-- first orders, by NOT EXISTS on the same table
SELECT channel, count(*) FROM orders o WHERE customer_id IS NOT NULL
AND NOT EXISTS (SELECT 1 FROM orders e WHERE e.customer_id = o.customer_id AND e.placed_at < o.placed_at) GROUP BY 1;

-- a correlated count in WHERE
SELECT count(*) FROM customers c WHERE (SELECT count(*) FROM orders o WHERE o.customer_id = c.id) < 2;

-- a correlated sum inside an aggregate
SELECT avg((SELECT sum(quantity) FROM order_items i WHERE i.order_id = o.id)) AS basket FROM orders o;

-- orders above their own customer's mean
SELECT count(*) FROM orders o WHERE total > (SELECT avg(total) FROM orders p WHERE p.customer_id = o.customer_id);

-- a look-up by scalar subquery
SELECT (SELECT region FROM countries k WHERE k.code = c.country_code) AS region, count(*) FROM customers c GROUP BY 1;

-- a public scalar subquery in a filter
SELECT count(*) FROM order_items WHERE unit_price > (SELECT avg(price) FROM products);

-- ALL over a public subquery
SELECT count(*) FROM order_items WHERE unit_price > ALL (SELECT price FROM products WHERE category_id = 3 AND price < 150);

-- orders above the overall mean
SELECT channel, count(*) FROM orders WHERE total > (SELECT avg(total) FROM orders) GROUP BY 1;

-- orders above their channel's mean
SELECT o.channel, count(*) FROM orders o JOIN (SELECT channel, avg(total) AS mean FROM orders GROUP BY 1) m USING (channel) WHERE o.total > m.mean GROUP BY 1;

-- a ratio of two subqueries
SELECT (SELECT count(*) FROM orders WHERE status = 'cancelled')::numeric / (SELECT count(*) FROM orders) AS cancel_rate;

-- a row of unrelated figures
SELECT (SELECT count(*) FROM customers) AS customers, (SELECT sum(total) FROM orders) AS revenue, (SELECT count(*) FROM products) AS products;

-- each group's share of the total
SELECT channel, sum(total) / (SELECT sum(total) FROM orders) AS share FROM orders GROUP BY channel ORDER BY share DESC;

-- HAVING against an overall figure
SELECT status, avg(total) FROM orders GROUP BY status HAVING avg(total) > (SELECT avg(total) FROM orders);

-- a correlated count for each public row
SELECT k.name, (SELECT count(*) FROM customers c WHERE c.country_code = k.code) AS customers FROM countries k ORDER BY 1;

-- a chain of CTEs
WITH paid AS (SELECT * FROM orders WHERE status <> 'pending'), recent AS (SELECT * FROM paid WHERE placed_at >= '2024-01-01')
SELECT channel, sum(total) FROM recent GROUP BY channel;

-- a CTE within a CTE, with column names
WITH totals (kind, amount) AS (WITH gifts AS MATERIALIZED (SELECT channel, total FROM orders WHERE is_gift) SELECT channel, sum(total) FROM gifts GROUP BY 1)
SELECT kind, amount FROM totals ORDER BY amount;

-- a released CTE used twice
WITH monthly AS (SELECT date_trunc('month', placed_at) AS month, sum(total) AS revenue FROM orders GROUP BY 1)
SELECT a.month, a.revenue - b.revenue AS growth FROM monthly a JOIN monthly b ON a.month = b.month + interval '1 year' ORDER BY 1;

-- a CTE that hides a table's name
WITH orders AS (SELECT * FROM orders WHERE channel = 'app') SELECT count(*) FROM orders;

-- a CTE of report settings
WITH settings AS (SELECT date '2024-01-01' AS since, 200 AS floor) SELECT count(*) FROM orders, settings WHERE placed_at >= since AND total > floor;

-- two aggregates joined on their group
WITH visits AS (SELECT date_trunc('month', "startedAt") AS month, count(*) AS sessions FROM analytics."Sessions" GROUP BY 1),
    sales AS (SELECT date_trunc('month', placed_at) AS month, count(*) AS orders FROM orders GROUP BY 1)
SELECT month, sessions, orders, orders::float / nullif(sessions, 0) AS conversion FROM visits JOIN sales USING (month) ORDER BY month;

-- released values joined to a public table
SELECT p.name, s.units, s.units * p.price AS at_list_price
FROM (SELECT product_id, sum(quantity) AS units FROM order_items GROUP BY 1) s JOIN products p ON p.id = s.product_id ORDER BY s.units DESC, p.name LIMIT 5;

-- a trend for the top three products
WITH top AS (SELECT product_id FROM order_items GROUP BY 1 ORDER BY sum(quantity * unit_price) DESC LIMIT 3)
SELECT i.product_id, extract(year FROM o.placed_at) AS year, sum(i.quantity) FROM order_items i JOIN top USING (product_id) JOIN orders o ON o.id = i.order_id GROUP BY 1, 2;

-- IN a top-N
SELECT "Tier", count(*) FROM customers WHERE country_code IN (SELECT country_code FROM customers WHERE country_code IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 2) GROUP BY 1;

-- the mean and peak of daily counts
SELECT avg(n) AS mean_dau, max(n) AS peak_dau FROM (SELECT ts::date, count(DISTINCT customer_id) AS n FROM analytics.events GROUP BY 1) daily;

-- how many products sell well
SELECT count(*) FROM (SELECT product_id FROM order_items GROUP BY 1 HAVING sum(quantity) > 240) good;

-- a union of counts
SELECT 'customers' AS what, count(*) FROM customers UNION ALL SELECT 'orders', count(*) FROM orders UNION ALL SELECT 'products', count(*) FROM products ORDER BY 1;

-- groups and a total row
SELECT channel::text, sum(total) FROM orders GROUP BY 1 UNION ALL SELECT 'all', sum(total) FROM orders ORDER BY 2;

-- counting a union of rows
SELECT kind, count(*), count(DISTINCT customer_id) FROM (SELECT customer_id, 'order' AS kind FROM orders UNION ALL SELECT "customerId", 'visit' FROM analytics."Sessions") a GROUP BY kind;

-- customers active in either way
SELECT count(*) FROM (SELECT customer_id FROM orders WHERE customer_id IS NOT NULL UNION SELECT customer_id FROM analytics.events) active;

-- customers active in both ways
SELECT count(*) FROM (SELECT customer_id FROM orders INTERSECT SELECT customer_id FROM analytics.events WHERE event_type = 'purchase') both_ways;

-- customers who browsed and did not buy
SELECT count(*) FROM (SELECT customer_id FROM analytics.events EXCEPT SELECT customer_id FROM analytics.events WHERE event_type = 'purchase') browsers;

-- a difference of two released sets
SELECT product_id FROM order_items GROUP BY 1 HAVING count(*) > 75 EXCEPT SELECT id FROM products WHERE NOT active ORDER BY 1;
