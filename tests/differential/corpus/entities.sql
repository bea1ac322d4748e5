-- mean spend for each customer
SELECT avg(spent) FROM (SELECT customer_id, sum(total) AS spent FROM orders WHERE customer_id IS NOT NULL GROUP BY 1) c;

-- per-customer totals with the guests left in as one group
SELECT count(*) FROM (SELECT customer_id, sum(total) AS spent FROM orders GROUP BY 1) c WHERE spent > 1000;

-- the distribution of orders for each customer
SELECT n, count(*) FROM (SELECT c.id, count(o.id) AS n FROM customers c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY c.id) t GROUP BY n ORDER BY n;

-- the repeat rate
SELECT count(*) FILTER (WHERE n > 1)::float / count(*) AS repeat_rate FROM (SELECT count(*) AS n FROM orders WHERE customer_id IS NOT NULL GROUP BY customer_id) t;

-- lifetime value by tier
WITH value AS (SELECT c.id, c."Tier", coalesce(sum(o.total), 0) AS ltv FROM customers c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY c.id)
SELECT "Tier", avg(ltv), stddev(ltv), count(*) FROM value GROUP BY 1 ORDER BY 1;

-- the median customer's spend
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY spent) FROM (SELECT sum(total) AS spent FROM orders JOIN customers c ON c.id = customer_id GROUP BY c.id) t;

-- recency, frequency and money
WITH rfm AS (SELECT customer_id, max(placed_at) AS last_at, count(*) AS n, sum(total) AS spent FROM orders WHERE customer_id IS NOT NULL GROUP BY 1)
SELECT CASE WHEN last_at >= '2024-10-01' AND n >= 4 THEN 'champion' WHEN last_at >= '2024-10-01' THEN 'recent' WHEN spent > 1000 THEN 'at risk' ELSE 'lapsed' END AS segment,
    count(*), avg(spent)
FROM rfm GROUP BY 1 ORDER BY 1;

-- basket sizes
SELECT lines, count(*) FROM (SELECT order_id, count(*) AS lines FROM order_items GROUP BY order_id) b GROUP BY 1 ORDER BY 1;

-- totals for each order, then for each customer
SELECT avg(biggest) FROM (SELECT customer_id, max(gross) AS biggest FROM (
    SELECT o.customer_id, o.id, sum(quantity * unit_price) AS gross FROM orders o JOIN order_items i ON i.order_id = o.id WHERE o.customer_id IS NOT NULL GROUP BY 1, 2
) baskets GROUP BY 1) customers;

-- orders that were not paid in full
SELECT count(*) FROM orders o JOIN (SELECT order_id, sum(amount) AS paid FROM payments GROUP BY 1) p ON p.order_id = o.id WHERE p.paid < o.total;

-- how many channels each customer uses
SELECT channels, count(*) FROM (SELECT count(DISTINCT channel) AS channels FROM orders WHERE customer_id IS NOT NULL GROUP BY customer_id) t GROUP BY 1 ORDER BY 1;

-- new customers by the month of their first order
SELECT date_trunc('month', first_at) AS month, count(*) FROM (SELECT min(placed_at) AS first_at FROM orders WHERE customer_id IS NOT NULL GROUP BY customer_id) f GROUP BY 1 ORDER BY 1;

-- days from signing up to the first order
SELECT avg(first_at::date - "signedUpAt"::date) FROM customers c JOIN (SELECT customer_id, min(placed_at) AS first_at FROM orders GROUP BY 1) f ON f.customer_id = c.id;

-- revenue by sign-up cohort and year
SELECT date_trunc('quarter', c."signedUpAt") AS cohort, extract(year FROM o.placed_at) AS year, sum(o.total), count(DISTINCT c.id)
FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY 1, 2 ORDER BY 1, 2;

-- a monthly retention triangle
WITH firsts AS (SELECT customer_id, date_trunc('month', min(ts)) AS cohort FROM analytics.events GROUP BY 1),
    activity AS (SELECT DISTINCT customer_id, date_trunc('month', ts) AS month FROM analytics.events)
SELECT cohort, extract(month FROM age(month, cohort)) AS months_later, count(*) AS users FROM firsts JOIN activity USING (customer_id) GROUP BY 1, 2 ORDER BY 1, 2;

-- weekly retention by days since the first visit
WITH firsts AS (SELECT "customerId", min("startedAt")::date AS day0 FROM analytics."Sessions" GROUP BY 1)
SELECT (s."startedAt"::date - f.day0) / 7 AS week, count(DISTINCT s."customerId") AS users FROM analytics."Sessions" s JOIN firsts f USING ("customerId") GROUP BY 1 ORDER BY 1;

-- retention as a share of the cohort
WITH firsts AS (SELECT customer_id, date_trunc('month', min(ts)) AS cohort FROM analytics.events GROUP BY 1),
    sizes AS (SELECT cohort, count(*) AS size FROM firsts GROUP BY 1),
    kept AS (SELECT cohort, count(DISTINCT e.customer_id) AS users FROM firsts f JOIN analytics.events e ON e.customer_id = f.customer_id WHERE e.ts >= '2024-03-01' GROUP BY 1)
SELECT cohort, size, users, users::numeric / nullif(size, 0) AS retained FROM sizes JOIN kept USING (cohort) ORDER BY 1;

-- who came back the next month
WITH active AS (SELECT DISTINCT customer_id, date_trunc('month', ts) AS month FROM analytics.events)
SELECT a.month, count(*) AS users, count(b.customer_id) AS returned FROM active a LEFT JOIN active b ON b.customer_id = a.customer_id AND b.month = a.month + interval '1 month' GROUP BY 1 ORDER BY 1;

-- a funnel of distinct users
SELECT count(DISTINCT CASE WHEN event_type = 'page_view' THEN customer_id END) AS viewed, count(DISTINCT CASE WHEN event_type = 'add_to_cart' THEN customer_id END) AS carted,
    count(DISTINCT CASE WHEN event_type = 'purchase' THEN customer_id END) AS bought
FROM analytics.events;

-- a funnel of flags for each session
WITH steps AS (SELECT session_id, max(CASE WHEN event_type = 'add_to_cart' THEN 1 ELSE 0 END) AS carted, bool_or(event_type = 'purchase') AS bought FROM analytics.events GROUP BY 1)
SELECT count(*) AS sessions, sum(carted) AS carted, count(*) FILTER (WHERE bought) AS bought FROM steps;

-- an ordered funnel with a deadline
WITH viewed AS (SELECT customer_id, min(ts) AS at FROM analytics.events WHERE event_type = 'page_view' GROUP BY 1),
    carted AS (SELECT e.customer_id, min(e.ts) AS at FROM analytics.events e JOIN viewed v USING (customer_id) WHERE e.event_type = 'add_to_cart' AND e.ts > v.at GROUP BY 1),
    bought AS (SELECT DISTINCT e.customer_id FROM analytics.events e JOIN carted c USING (customer_id) WHERE e.event_type = 'purchase' AND e.ts BETWEEN c.at AND c.at + interval '14 days')
SELECT count(v.customer_id) AS viewed, count(c.customer_id) AS carted, count(b.customer_id) AS bought
FROM viewed v LEFT JOIN carted c ON c.customer_id = v.customer_id LEFT JOIN bought b ON b.customer_id = v.customer_id;

-- the bounce rate by platform
SELECT s.platform, avg((e.n = 1)::int) AS bounce_rate FROM analytics."Sessions" s JOIN (SELECT session_id, count(*) AS n FROM analytics.events GROUP BY 1) e ON e.session_id = s."sessionId" GROUP BY 1;

-- session length from its first and last event
SELECT avg(extract(epoch FROM last_at - first_at)) FROM (SELECT min(ts) AS first_at, max(ts) AS last_at FROM analytics.events GROUP BY session_id) s;

-- first-touch attribution by DISTINCT ON
SELECT "utmSource", count(*) FROM (SELECT DISTINCT ON ("customerId") "customerId", "utmSource" FROM analytics."Sessions" ORDER BY "customerId", "startedAt") f GROUP BY 1;

-- the last event of each session by DISTINCT ON
SELECT event_type, count(*) FROM (SELECT DISTINCT ON (session_id) event_type FROM analytics.events ORDER BY session_id, ts DESC) exits GROUP BY 1 ORDER BY 2 DESC;

-- first orders by row_number
SELECT channel, avg(total) FROM (SELECT *, row_number() OVER (PARTITION BY customer_id ORDER BY placed_at) AS nth FROM orders WHERE customer_id IS NOT NULL) o WHERE nth = 1 GROUP BY 1;

-- order value by the order's number
SELECT nth, avg(total), count(*) FROM (SELECT total, rank() OVER (PARTITION BY customer_id ORDER BY placed_at) AS nth FROM orders WHERE customer_id IS NOT NULL) o WHERE nth <= 5 GROUP BY 1 ORDER BY 1;

-- days between orders
SELECT avg(gap) FROM (SELECT placed_at::date - lag(placed_at::date) OVER (PARTITION BY customer_id ORDER BY placed_at) AS gap FROM orders WHERE customer_id IS NOT NULL) g;

-- which step follows which
SELECT event_type, next_type, count(*) FROM (SELECT event_type, lead(event_type) OVER (PARTITION BY session_id ORDER BY ts) AS next_type FROM analytics.events) t GROUP BY 1, 2;

-- sessions cut at thirty idle minutes
WITH gaps AS (SELECT customer_id, CASE WHEN ts - lag(ts) OVER w <= interval '30 minutes' THEN 0 ELSE 1 END AS starts FROM analytics.events WINDOW w AS (PARTITION BY customer_id ORDER BY ts))
SELECT sum(starts) AS sessions FROM gaps;

-- orders placed after a customer has spent a thousand
SELECT count(*) FROM (SELECT sum(total) OVER (PARTITION BY customer_id ORDER BY placed_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before FROM orders WHERE customer_id IS NOT NULL) t WHERE before > 1000;

-- revenue by the channel that won the customer
SELECT first_channel, sum(total) FROM (SELECT total, first_value(channel) OVER (PARTITION BY customer_id ORDER BY placed_at) AS first_channel FROM orders WHERE customer_id IS NOT NULL) t GROUP BY 1;

-- new and returning revenue
SELECT date_trunc('quarter', placed_at) AS quarter, placed_at = first_at AS is_new, sum(total)
FROM (SELECT o.*, min(placed_at) OVER (PARTITION BY c.id) AS first_at FROM orders o JOIN customers c ON c.id = o.customer_id) t GROUP BY 1, 2 ORDER BY 1, 2;

-- users with a streak of two days
WITH days AS (SELECT DISTINCT customer_id, ts::date AS day FROM analytics.events),
    runs AS (SELECT customer_id, day - (row_number() OVER (PARTITION BY customer_id ORDER BY day))::int AS run FROM days)
SELECT count(DISTINCT customer_id) FROM (SELECT customer_id FROM runs GROUP BY customer_id, run HAVING count(*) >= 2) streaks;
