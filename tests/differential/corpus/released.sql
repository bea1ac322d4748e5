-- how many groups have any row
SELECT count(*) FROM (SELECT age FROM customers WHERE "Tier" = 'Gold' GROUP BY age) t;

-- the mean over the days that had orders
SELECT avg(n), min(n) FROM (SELECT placed_at::date, count(*) AS n FROM orders GROUP BY 1) t;

-- the smallest daily revenue
SELECT min(revenue), avg(revenue) FROM (SELECT placed_at::date, sum(total) AS revenue FROM orders GROUP BY 1) t;

-- how many days had how many orders
SELECT n, count(*) FROM (SELECT count(*) AS n FROM orders GROUP BY placed_at::date) t GROUP BY n ORDER BY n;

-- the median day
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY n) FROM (SELECT count(*) AS n FROM orders WHERE channel = 'app' GROUP BY placed_at::date) t;

-- the rarest groups that exist
SELECT age, count(*) FROM customers WHERE "Tier" = 'Gold' GROUP BY age ORDER BY count(*), age LIMIT 5;

-- the highest means, where empty groups must not come first
SELECT age, avg(o.total) FROM customers c JOIN orders o ON o.customer_id = c.id WHERE "Tier" = 'Gold' AND is_gift GROUP BY age ORDER BY 2 DESC LIMIT 5;

-- the latest days with orders
SELECT placed_at::date AS day, count(*) FROM orders WHERE coupon = 'vip_5' GROUP BY 1 ORDER BY 1 DESC LIMIT 7;

-- the latest month in which anything shipped by gift
SELECT date_trunc('month', shipped_on) AS month, sum(total) FROM orders WHERE is_gift AND shipped_on < '2024-06-01' GROUP BY 1 ORDER BY 1 DESC LIMIT 1;

-- HAVING that an empty group would pass
SELECT age FROM customers WHERE "Tier" = 'Gold' GROUP BY age HAVING count(*) < 2;

-- the values that occur under a filter
SELECT DISTINCT country_code FROM customers WHERE age = 40 OR age = 41;

-- GROUP BY with no aggregate, under a filter
SELECT status FROM orders WHERE shipped_on IS NOT NULL GROUP BY status;

-- dividing by each group's count
SELECT age, sum(o.total) / count(*) FROM customers c JOIN orders o ON o.customer_id = c.id WHERE "Tier" = 'Gold' GROUP BY age;

-- a percentage of each group, some of them empty
SELECT status, 100 * count(coupon) / count(*) AS pct FROM orders WHERE shipped_on IS NOT NULL GROUP BY status;

-- the logarithm of each group's count
SELECT placed_at::date, ln(count(*)) FROM orders WHERE placed_at < '2023-03-01' GROUP BY 1;

-- the previous day that had orders
SELECT day, day - lag(day) OVER (ORDER BY day) AS gap FROM (SELECT placed_at::date AS day, count(*) FROM orders WHERE placed_at < '2023-04-01' GROUP BY 1) t ORDER BY day;

-- ranks from the bottom
SELECT age, rank() OVER (ORDER BY count(*)) FROM customers WHERE "Tier" = 'Gold' GROUP BY age ORDER BY age;

-- each group beside the mean of all groups
SELECT age, count(*) - avg(count(*)) OVER () AS excess FROM customers WHERE "Tier" = 'Gold' GROUP BY age;

-- products that nobody bought as a gift in bulk
SELECT name FROM products WHERE id NOT IN (SELECT product_id FROM order_items i JOIN orders o ON o.id = i.order_id WHERE is_gift AND quantity = 5 AND channel = 'app') ORDER BY 1;

-- countries that have an old customer
SELECT name FROM countries k WHERE EXISTS (SELECT 1 FROM customers c WHERE c.country_code = k.code AND age >= 78) ORDER BY 1;

-- public rows with no released partner
SELECT p.name FROM products p LEFT JOIN (SELECT product_id, sum(quantity) AS units FROM order_items WHERE quantity = 5 AND line_no = 3 GROUP BY 1) s ON s.product_id = p.id
WHERE s.product_id IS NULL ORDER BY 1;

-- a correlated sum of no rows compares as NULL
SELECT count(*) FROM products p WHERE price > (SELECT sum(quantity) FROM order_items i WHERE i.product_id = p.id AND quantity = 5 AND line_no = 3);

-- a full join of two sparse series
SELECT day, a.n AS app, b.n AS store FROM (SELECT placed_at::date AS day, count(*) AS n FROM orders WHERE channel = 'app' GROUP BY 1) a
FULL JOIN (SELECT placed_at::date AS day, count(*) AS n FROM orders WHERE channel = 'store' GROUP BY 1) b USING (day) WHERE day < '2023-04-01' ORDER BY 1;

-- the best group by comparison with the maximum
WITH s AS (SELECT channel, sum(total) AS revenue FROM orders GROUP BY 1) SELECT channel, revenue FROM s WHERE revenue = (SELECT max(revenue) FROM s);

-- the best group by ALL
SELECT channel FROM orders GROUP BY channel HAVING count(*) >= ALL (SELECT count(*) FROM orders GROUP BY channel);

-- the top groups with ties
SELECT age, count(*) FROM customers GROUP BY age ORDER BY count(*) DESC FETCH FIRST 3 ROWS WITH TIES;

-- the top groups and the rest
WITH s AS (SELECT product_id, sum(quantity) AS units, row_number() OVER (ORDER BY sum(quantity) DESC, product_id) AS place FROM order_items GROUP BY 1)
SELECT CASE WHEN place <= 3 THEN product_id::text ELSE 'other' END AS product, sum(units) FROM s GROUP BY 1;

-- regrouping released groups
SELECT extract(quarter FROM month) AS quarter, avg(revenue), count(*) AS months FROM (SELECT date_trunc('month', placed_at) AS month, sum(total) AS revenue FROM orders GROUP BY 1) m GROUP BY 1 ORDER BY 1;

-- an ungrouped HAVING that fails
SELECT count(*) FROM orders HAVING count(*) > 100000;

-- whether any row exists
SELECT EXISTS (SELECT 1 FROM orders WHERE total > 900) AS large, EXISTS (SELECT 1 FROM orders WHERE total < 1) AS tiny;

-- whether all rows or any row pass
SELECT channel, bool_or(total > 950), bool_and(total > 1), every(is_gift) FROM orders GROUP BY 1;

-- outliers by the overall mean and deviation
WITH s AS (SELECT avg(total) AS mean, stddev(total) AS deviation FROM orders) SELECT count(*) FROM orders, s WHERE abs(total - mean) > 2 * deviation;

-- orders above the median
SELECT channel, count(*) FROM orders WHERE total > (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY total) FROM orders) GROUP BY 1;

-- the last thirty days of the data
SELECT count(*) FROM orders WHERE shipped_on > (SELECT max(shipped_on) - 30 FROM orders);

-- the first and last moment of the log
SELECT date_trunc('minute', min(ts)) AS first_at, max(ts)::date AS last_day FROM analytics.events;

-- quartiles in one call
SELECT percentile_disc(ARRAY[0.25, 0.5, 0.75]) WITHIN GROUP (ORDER BY age) FROM customers;

-- a percentile from the top
SELECT percentile_disc(0.1) WITHIN GROUP (ORDER BY age DESC) FROM customers;

-- the commonest value
SELECT mode() WITHIN GROUP (ORDER BY channel) FROM orders;

-- a line of best fit
SELECT regr_slope(total, age), regr_intercept(total, age), regr_count(total, age), regr_r2(total, age) FROM orders o JOIN customers c ON c.id = o.customer_id;

-- spending by quartile of customers
-- unsupported: 42501
SELECT quartile, sum(spent) FROM (SELECT sum(total) AS spent, ntile(4) OVER (ORDER BY sum(total), customer_id) AS quartile FROM orders WHERE customer_id IS NOT NULL GROUP BY customer_id) t GROUP BY 1;

-- rows compared with a window over everybody
SELECT count(*) FROM (SELECT total, avg(total) OVER (PARTITION BY channel) AS mean FROM orders) t WHERE total > mean;

-- a sum of distinct values
SELECT sum(DISTINCT quantity), avg(DISTINCT quantity) FROM order_items;

-- distinct pairs
SELECT count(DISTINCT (customer_id, channel)) FROM orders;
