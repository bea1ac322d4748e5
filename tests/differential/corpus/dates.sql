-- revenue by month
SELECT date_trunc('month', placed_at) AS month, sum(total) FROM orders GROUP BY 1 ORDER BY 1;

-- orders by day in one month
SELECT placed_at::date AS day, count(*) FROM orders WHERE placed_at >= '2024-03-01' AND placed_at < '2024-04-01' GROUP BY 1 ORDER BY 1;

-- the date function
SELECT date(ts), count(*) FROM analytics.events GROUP BY date(ts) ORDER BY date(ts);

-- weekly active users
SELECT date_trunc('week', ts)::date AS week, count(DISTINCT customer_id) AS wau FROM analytics.events GROUP BY week ORDER BY week;

-- quarters of a timestamp with no zone
SELECT date_trunc('quarter', paid_at) AS quarter, method, sum(amount) FROM payments GROUP BY 1, 2 ORDER BY 1, 2;

-- date_trunc of a date gives a timestamp with zone
SELECT date_trunc('month', shipped_on), count(*) FROM orders GROUP BY 1 ORDER BY 1;

-- EXTRACT of year and month
SELECT extract(year FROM placed_at) AS y, extract(month FROM placed_at) AS m, count(*) FROM orders GROUP BY y, m ORDER BY y, m;

-- date_part in GROUP BY and WHERE
SELECT date_part('quarter', placed_at), avg(total) FROM orders WHERE date_part('year', placed_at) = 2024 GROUP BY 1 ORDER BY 1;

-- EXTRACT in WHERE
SELECT count(*) FROM orders WHERE extract(isodow FROM placed_at) IN (6, 7);

-- date_trunc in WHERE
SELECT channel, count(*) FROM orders WHERE date_trunc('month', placed_at) = '2024-02-01' GROUP BY 1;

-- a heat map of weekday and hour
SELECT extract(dow FROM ts)::int AS dow, extract(hour FROM ts)::int AS hour, count(*) FROM analytics.events GROUP BY 1, 2 ORDER BY 1, 2;

-- ISO weeks
SELECT extract(isoyear FROM ts) AS y, extract(week FROM ts) AS w, count(*) FROM analytics.events GROUP BY 1, 2 ORDER BY 1, 2;

-- months as text
SELECT to_char(placed_at, 'YYYY-MM') AS month, count(*) FROM orders GROUP BY 1 ORDER BY 1;

-- weekday names in weekday order
SELECT to_char(placed_at, 'Dy') AS day, count(*) FROM orders GROUP BY 1, extract(isodow FROM placed_at) ORDER BY extract(isodow FROM placed_at);

-- formatting a truncated date
SELECT to_char(date_trunc('quarter', placed_at), 'YYYY "Q"Q') AS quarter, sum(total) FROM orders GROUP BY date_trunc('quarter', placed_at) ORDER BY date_trunc('quarter', placed_at);

-- fortnights by date_bin
SELECT date_bin('14 days', ts, timestamptz '2024-01-01') AS fortnight, count(*) FROM analytics.events GROUP BY 1 ORDER BY 1;

-- weeks that start on Sunday
SELECT date_trunc('week', ts + interval '1 day') - interval '1 day' AS week, count(*) FROM analytics.events GROUP BY 1 ORDER BY 1;

-- days in a named zone
SELECT (ts AT TIME ZONE 'America/Los_Angeles')::date AS day, count(*) FROM analytics.events GROUP BY 1 ORDER BY 1;

-- hours in a zone with a half-hour offset
SELECT extract(hour FROM placed_at AT TIME ZONE 'Asia/Kolkata') AS hour, count(*) FROM orders GROUP BY 1 ORDER BY 1;

-- a stored UTC timestamp moved to local time
SELECT date_trunc('month', paid_at AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Berlin') AS month, sum(amount) FROM payments GROUP BY 1 ORDER BY 1;

-- date_trunc with a zone argument
SELECT date_trunc('month', ts, 'Australia/Sydney') AS month, count(*) FROM analytics.events GROUP BY 1 ORDER BY 1;

-- the session's zone moves the days, across a change of clocks
SET TIME ZONE 'America/New_York';
SELECT date_trunc('day', ts) AS day, count(*) FROM analytics.events WHERE ts >= '2024-03-05' AND ts < '2024-03-15' GROUP BY 1 ORDER BY 1;

-- the session's zone reads the literals
SET TIME ZONE 'Asia/Tokyo';
SELECT count(*) FROM analytics.events WHERE ts BETWEEN '2024-02-01 09:00' AND '2024-02-03 17:30';

-- the session's zone moves a cast to date
SET TIME ZONE 'Pacific/Auckland';
SELECT "startedAt"::date, count(*) FROM analytics."Sessions" GROUP BY 1 ORDER BY 1;

-- DateStyle reads the literals
SET DateStyle = 'ISO, DMY';
SELECT count(*) FROM orders WHERE shipped_on < '02/03/2024';

-- the search path finds the tables
SET search_path = analytics, public;
SELECT platform, count(*) FROM "Sessions" JOIN customers ON id = "customerId" WHERE newsletter GROUP BY 1;

-- a window that ends now
SELECT count(*) FROM orders WHERE placed_at > now() - interval '40 years' AND placed_at <= current_timestamp;

-- older than a number of years today
SELECT count(*) FROM customers WHERE birth_date < current_date - interval '50 years';

-- before the start of this year
SELECT channel, sum(total) FROM orders WHERE placed_at < date_trunc('year', current_date) GROUP BY 1;

-- age from the date of birth
SELECT floor(extract(year FROM age(date '2025-01-01', birth_date)) / 20) * 20 AS band, count(*) FROM customers GROUP BY 1 ORDER BY 1;

-- days to ship
SELECT channel, avg(shipped_on - placed_at::date) AS days FROM orders WHERE shipped_on IS NOT NULL GROUP BY 1;

-- the distribution of days to ship
SELECT shipped_on - placed_at::date AS days, count(*) FROM orders WHERE shipped_on - placed_at::date BETWEEN 0 AND 7 GROUP BY 1 ORDER BY 1;

-- seconds between two timestamps
SELECT avg(extract(epoch FROM e.ts - s."startedAt")) AS seconds
FROM analytics.events e JOIN analytics."Sessions" s ON s."sessionId" = e.session_id WHERE e.event_type = 'purchase';

-- the mean of an interval
SELECT avg(o.placed_at - c."signedUpAt") AS since_signup FROM orders o JOIN customers c ON c.id = o.customer_id;

-- an interval of days and hours
SELECT count(*) FROM orders WHERE shipped_on > placed_at + interval '1 day 02:00';

-- office hours
SELECT count(*) FROM analytics.events WHERE ts::time BETWEEN '09:00' AND '17:00';

-- dates built from parts
SELECT count(*) FROM orders WHERE shipped_on >= make_date(2024, 6, 1) AND shipped_on < to_date('2024-09-01', 'YYYY-MM-DD');

-- this year beside last year
SELECT extract(month FROM placed_at) AS month, sum(total) FILTER (WHERE extract(year FROM placed_at) = 2024) AS this_year,
    sum(total) FILTER (WHERE extract(year FROM placed_at) = 2023) AS last_year
FROM orders GROUP BY 1 ORDER BY 1;

-- a calendar joined to daily counts
SELECT d::date AS day, coalesce(n, 0) AS orders
FROM generate_series(date '2024-05-01', date '2024-05-31', interval '1 day') d
LEFT JOIN (SELECT placed_at::date AS day, count(*) AS n FROM orders GROUP BY 1) o ON o.day = d::date ORDER BY 1;

-- a calendar joined to the rows
SELECT m.month, count(o.id)
FROM generate_series(timestamptz '2024-01-01', '2024-12-01', '1 month') AS m (month)
LEFT JOIN orders o ON date_trunc('month', o.placed_at) = m.month GROUP BY 1 ORDER BY 1;

-- dates as parameters
-- parameters: ["2024-02-01", "2024-02-15"]
SELECT ts::date, count(*) FROM analytics.events WHERE ts >= $1 AND ts < $2 GROUP BY 1 ORDER BY 1;
