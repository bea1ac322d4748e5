-- how many orders
SELECT count(*) FROM orders;

-- total revenue
SELECT sum(total) FROM orders;

-- average order value
SELECT avg(total) AS aov FROM orders WHERE status <> 'cancelled';

-- headline figures in one row
SELECT count(*) AS orders, count(DISTINCT customer_id) AS buyers, sum(total) AS revenue, avg(total) AS aov FROM orders;

-- counting a nullable column skips NULL
SELECT count(*), count(coupon), count(shipped_on), count(customer_id) FROM orders;

-- orders by an enum, in the enum's order
SELECT status, count(*) FROM orders GROUP BY status ORDER BY status;

-- revenue by a declared set of values
SELECT channel, sum(total) AS revenue FROM orders GROUP BY channel ORDER BY revenue DESC;

-- two grouping columns
SELECT channel, status, count(*), avg(total) FROM orders GROUP BY 1, 2 ORDER BY 1, 2;

-- a nullable boolean has three groups
SELECT newsletter, count(*) FROM customers GROUP BY newsletter ORDER BY newsletter NULLS FIRST;

-- a mixed-case column of a mixed-case enum
SELECT "Tier", count(*) AS "Customers", avg(age) AS "Mean Age" FROM customers GROUP BY "Tier" ORDER BY "Tier" DESC;

-- a nullable foreign key to a public table
SELECT country_code, count(*) FROM customers GROUP BY country_code ORDER BY count(*) DESC;

-- groups with no public set are chosen privately
SELECT city, count(*) FROM customers GROUP BY city ORDER BY city;

-- privately chosen groups, several to an entity
SELECT coupon, count(*), sum(total) FROM orders WHERE coupon IS NOT NULL GROUP BY coupon;

-- a public and a private grouping column together
SELECT city, "Tier", count(*) FROM customers GROUP BY city, "Tier";

-- an integer range as groups
SELECT quantity, count(*) FROM order_items GROUP BY quantity ORDER BY quantity;

-- HAVING on a count
SELECT country_code, count(*) FROM customers GROUP BY 1 HAVING count(*) > 40;

-- HAVING on an aggregate that is not selected
SELECT channel FROM orders GROUP BY channel HAVING sum(total) > 80000 AND avg(total) > 100;

-- ORDER BY the default name of an aggregate
SELECT status, count(*) FROM orders GROUP BY status ORDER BY count DESC;

-- ORDER BY an aggregate that is not selected
SELECT status FROM orders GROUP BY status ORDER BY sum(total) DESC LIMIT 2;

-- a page of groups
SELECT product_id, sum(quantity) AS units FROM order_items GROUP BY 1 ORDER BY units DESC, product_id LIMIT 5 OFFSET 5;

-- FETCH FIRST
SELECT country_code, avg(age) FROM customers GROUP BY 1 ORDER BY 2 DESC NULLS LAST FETCH FIRST 3 ROWS ONLY;

-- grouping by a column that is not selected
SELECT count(*) FROM orders GROUP BY channel ORDER BY 1;

-- FILTER as a pivot
SELECT channel, count(*) FILTER (WHERE status = 'delivered') AS delivered,
    count(*) FILTER (WHERE status = 'cancelled') AS cancelled, sum(total) FILTER (WHERE is_gift) AS gifts
FROM orders GROUP BY channel;

-- CASE as a pivot
SELECT status, sum(CASE WHEN channel = 'web' THEN total ELSE 0 END) AS web,
    sum(CASE WHEN channel = 'app' THEN total END) AS app, count(CASE WHEN is_gift THEN 1 END) AS gifts
FROM orders GROUP BY status;

-- a rate as the mean of an indicator
SELECT channel, avg(CASE WHEN status = 'cancelled' THEN 1.0 ELSE 0 END) AS cancel_rate FROM orders GROUP BY 1;

-- a rate from a boolean cast
SELECT avg(is_gift::int), sum((total > 500)::int) FROM orders;

-- a rounded percentage with a guarded divisor
SELECT channel, round(100.0 * count(coupon) / nullif(count(*), 0), 1) AS pct FROM orders GROUP BY 1 ORDER BY 1;

-- integer division of two counts
SELECT count(*) / count(DISTINCT customer_id) AS orders_each, count(*) % 7 AS remainder FROM orders;

-- a ratio in floating point
SELECT sum(quantity)::float / count(DISTINCT order_id) AS basket FROM order_items;

-- the sum of a product
SELECT sum(quantity * unit_price) AS gross FROM order_items;

-- the sum of an expression over a nullable column
SELECT sum(total * (1 - coalesce(discount, 0))) AS net, sum(total * discount) AS given_away FROM orders;

-- a weighted mean
SELECT sum(unit_price * quantity) / sum(quantity) AS mean_price FROM order_items;

-- a sum with negative values
SELECT method, sum(amount), sum(abs(amount)), count(*) FILTER (WHERE amount < 0) AS refunds FROM payments GROUP BY 1;

-- sums keep PostgreSQL's result types
SELECT sum(quantity), avg(quantity), sum(quantity::bigint), sum(unit_price::float8), sum(1) FROM order_items;

-- floating-point columns in another schema
SELECT platform, sum("durationSeconds"), avg("durationSeconds" / 60) AS minutes FROM analytics."Sessions" GROUP BY 1;

-- the mean of a nullable integer
SELECT event_type, avg(load_ms), count(load_ms) FROM analytics.events GROUP BY event_type;

-- spread
SELECT stddev(total), variance(total), stddev_pop(total), var_pop(total) FROM orders;

-- spread by group
SELECT "Tier", avg(age), stddev_samp(age) FROM customers GROUP BY 1;

-- correlation and covariance
SELECT corr(total, discount), covar_samp(total, discount), covar_pop(total, discount) FROM orders;

-- median
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY total) AS median FROM orders;

-- percentiles by group
SELECT event_type, percentile_disc(0.5) WITHIN GROUP (ORDER BY load_ms) AS p50,
    percentile_cont(0.95) WITHIN GROUP (ORDER BY load_ms) AS p95
FROM analytics.events GROUP BY 1;

-- youngest and oldest
SELECT min(age), max(age) FROM customers;

-- the span of dates
SELECT min(shipped_on), max(shipped_on) FROM orders;

-- distinct buyers by group
SELECT channel, count(DISTINCT customer_id) FROM orders GROUP BY channel;

-- distinct values that many entities share
SELECT count(DISTINCT product_id) FROM order_items;

-- distinct with a filter
SELECT count(DISTINCT customer_id) FILTER (WHERE event_type = 'purchase') AS buyers, count(DISTINCT session_id) AS sessions
FROM analytics.events;

-- a label computed from a count
SELECT status, CASE WHEN count(*) > 300 THEN 'common' ELSE 'rare' END AS kind FROM orders GROUP BY status;

-- formatting an aggregate
SELECT upper(channel) AS channel, count(*) || ' orders' AS label, coalesce(sum(total), 0)::int AS revenue FROM orders GROUP BY channel;

-- the values of an enum column
SELECT DISTINCT status FROM orders ORDER BY status;

-- the pairs of two public value sets
SELECT DISTINCT channel, is_gift FROM orders;

-- constants beside an aggregate
SELECT 'orders' AS metric, 2024 AS year, NULL AS note, count(*) AS value FROM orders;

-- no row matches
SELECT count(*), sum(total), avg(total) FROM orders WHERE total > 999.99 AND is_gift AND coupon = 'NONE';

-- parameters in a filter
-- parameters: ["web", 100]
SELECT status, count(*) FROM orders WHERE channel = $1 AND total > $2 GROUP BY status;

-- an array parameter, and a parameter as the limit
-- parameters: [["web", "app"], 1]
SELECT channel, count(*) FROM orders WHERE channel = ANY($1) GROUP BY 1 ORDER BY 2 DESC LIMIT $2;
