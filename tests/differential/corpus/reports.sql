-- ROLLUP
SELECT channel, status, count(*), sum(total) FROM orders GROUP BY ROLLUP (channel, status) ORDER BY 1, 2;

-- CUBE with means
SELECT channel, is_gift, avg(total) FROM orders GROUP BY CUBE (channel, is_gift) ORDER BY 1 NULLS FIRST, 2 NULLS FIRST;

-- GROUPING SETS
SELECT channel, status, count(*) FROM orders GROUP BY GROUPING SETS ((channel), (status), ());

-- GROUPING tells a total from a NULL
SELECT newsletter, grouping(newsletter) AS is_total, count(*) FROM customers GROUP BY ROLLUP (newsletter) ORDER BY 2, 1;

-- a labelled total row
SELECT CASE WHEN grouping(method) = 1 THEN 'Total' ELSE method END AS method, sum(amount) FROM payments GROUP BY ROLLUP (payments.method) ORDER BY grouping(method), 1;

-- distinct counts do not add up in a ROLLUP
SELECT channel, count(DISTINCT customer_id) FROM orders GROUP BY ROLLUP (channel) ORDER BY 1;

-- a partial ROLLUP of dates
SELECT extract(year FROM placed_at) AS y, extract(quarter FROM placed_at) AS q, sum(total) FROM orders GROUP BY 1, ROLLUP (2) ORDER BY 1, 2;

-- share of the total by a window
SELECT status, count(*), 100.0 * count(*) / sum(count(*)) OVER () AS pct FROM orders GROUP BY status ORDER BY status;

-- share within a partition
SELECT channel, status, sum(total) / sum(sum(total)) OVER (PARTITION BY channel) AS share FROM orders GROUP BY 1, 2 ORDER BY 1, 2;

-- a running total
SELECT date_trunc('month', "signedUpAt") AS month, sum(count(*)) OVER (ORDER BY date_trunc('month', "signedUpAt")) AS customers, count(*) AS joined FROM customers GROUP BY 1 ORDER BY 1;

-- growth on the month before
WITH m AS (SELECT date_trunc('month', placed_at) AS month, sum(total) AS revenue FROM orders WHERE placed_at >= '2024-01-01' GROUP BY 1)
SELECT month, revenue, revenue / nullif(lag(revenue) OVER (ORDER BY month), 0) - 1 AS growth FROM m ORDER BY month;

-- a seven-day moving mean
SELECT ts::date AS day, count(*), avg(count(*)) OVER (ORDER BY ts::date ROWS BETWEEN 6 PRECEDING AND CURRENT ROW) AS smooth FROM analytics.events GROUP BY 1 ORDER BY 1;

-- a league table
SELECT country_code, count(*), rank() OVER (ORDER BY count(*) DESC), ntile(3) OVER (ORDER BY count(*), country_code) FROM customers GROUP BY 1 ORDER BY 3, 1;

-- the best two products of each category
SELECT category, product, units FROM (
    SELECT g.name AS category, p.name AS product, sum(i.quantity) AS units, row_number() OVER (PARTITION BY g.name ORDER BY sum(i.quantity) DESC, p.name) AS place
    FROM order_items i JOIN products p ON p.id = i.product_id JOIN categories g ON g.id = p.category_id GROUP BY g.name, p.name
) ranked WHERE place <= 2 ORDER BY category, place;

-- the commonest status of each channel
SELECT DISTINCT ON (channel) channel, status, count(*) FROM orders GROUP BY 1, 2 ORDER BY channel, count(*) DESC, status;

-- released counts as JSON
SELECT jsonb_object_agg(channel, n) AS counts FROM (SELECT channel, count(*) AS n FROM orders GROUP BY 1) t;

-- released counts as a list
SELECT string_agg(status || ': ' || n, ', ' ORDER BY status) FROM (SELECT status, count(*) AS n FROM orders GROUP BY 1) t;

-- a bar chart in text
SELECT method, repeat('#', (count(*) / 20)::int) AS bar FROM payments GROUP BY 1 ORDER BY 1;
