-- age bands by integer division
SELECT age / 10 * 10 AS decade, count(*) FROM customers GROUP BY 1 ORDER BY 1;

-- a histogram by width_bucket
SELECT width_bucket(total, 0, 1000, 10) AS bucket, count(*) FROM orders GROUP BY bucket ORDER BY bucket;

-- a histogram by floor
SELECT floor(total / 100) * 100 AS low, count(*) FROM orders GROUP BY 1 ORDER BY 1;

-- a histogram by rounding
SELECT round(total, -2) AS about, count(*) FROM orders GROUP BY 1 ORDER BY 1;

-- a histogram of a float
SELECT ceil("durationSeconds" / 600)::int AS ten_minutes, count(*) FROM analytics."Sessions" GROUP BY 1 ORDER BY 1;

-- named bands
SELECT CASE WHEN age < 30 THEN 'young' WHEN age < 60 THEN 'middle' WHEN age >= 60 THEN 'senior' ELSE 'unknown' END AS band, count(*)
FROM customers GROUP BY band ORDER BY band;

-- a simple CASE with no ELSE
SELECT CASE status WHEN 'pending' THEN 'open' WHEN 'paid' THEN 'open' WHEN 'cancelled' THEN 'lost' END AS state, sum(total)
FROM orders GROUP BY 1;

-- a name for the NULL group
SELECT coalesce("utmSource", '(direct)') AS source, count(*) FROM analytics."Sessions" GROUP BY 1 ORDER BY 2 DESC;

-- grouping by a condition
SELECT customer_id IS NULL AS guest, total >= 250 AS large, count(*) FROM orders GROUP BY 1, 2 ORDER BY 1, 2;

-- a top-coded count
SELECT least(quantity, 3) AS quantity, count(*) FROM order_items GROUP BY 1 ORDER BY 1;

-- an IN list gives the groups
SELECT coupon, count(*) FROM orders WHERE coupon IN ('WELCOME10', 'vip_5') GROUP BY coupon;

-- an equality gives the group
SELECT city, avg(age) FROM customers WHERE city = 'São Bento' GROUP BY city;

-- a filter narrows a range of groups
SELECT age, count(*) FROM customers WHERE age BETWEEN 30 AND 39 GROUP BY age ORDER BY age;

-- joined labels as one group
SELECT channel || '/' || status::text AS segment, count(*) FROM orders GROUP BY 1 ORDER BY 1;

-- text functions of a declared set
SELECT initcap(replace(event_type, '_', ' ')) AS step, count(*) FROM analytics.events GROUP BY 1;

-- the domain of an address
SELECT lower(split_part(email, '@', 2)) AS domain, count(*) FROM customers GROUP BY 1 ORDER BY 2 DESC;

-- the first part of a path
SELECT split_part(path, '/', 2) AS section, count(*) FROM analytics.events GROUP BY 1;

-- a prefix in an IN list
SELECT left(coupon, 3) AS prefix, count(*) FROM orders WHERE left(coupon, 3) IN ('WEL', 'SUM') GROUP BY 1;

-- LIKE and its relatives
SELECT count(*) FILTER (WHERE email LIKE '%.com') AS com, count(*) FILTER (WHERE email ILIKE '%@EXAMPLE.NET') AS net,
    count(*) FILTER (WHERE email NOT LIKE 'user1%') AS others
FROM customers;

-- an escaped underscore in LIKE
SELECT count(*) FROM orders WHERE coupon LIKE '%\_%';

-- a regular expression
SELECT count(*) FROM analytics.events WHERE path ~ '^/products/[0-9]+$';

-- searching within text
SELECT count(*) FROM analytics.events WHERE position('?' IN path) > 0 OR starts_with(path, '/cart') OR substring(path FROM 2 FOR 4) = 'prod';

-- the length of trimmed text
SELECT count(*) FROM customers WHERE length(trim(city)) > 8 AND upper(city) <> 'RIVERSIDE';

-- concat skips NULL
SELECT count(*) FROM customers WHERE concat(city, '-', country_code) IN ('-DE', 'Fairview-', 'Fairview-US');

-- a field of a JSON document in a filter
SELECT event_type, count(*) FROM analytics.events WHERE properties ->> 'variant' = 'b' GROUP BY 1;

-- an experiment's arms from a JSON document
SELECT properties ->> 'variant' AS variant, count(DISTINCT session_id) FROM analytics.events GROUP BY 1 ORDER BY 1;

-- a number from a JSON document
SELECT count(*) FROM analytics.events WHERE (properties ->> 'items')::int >= 2;

-- three-valued logic
SELECT count(*) FILTER (WHERE NOT newsletter) AS no, count(*) FILTER (WHERE newsletter IS NOT TRUE) AS not_yes,
    count(*) FILTER (WHERE city IS DISTINCT FROM 'Fairview') AS elsewhere, count(*) FILTER (WHERE city <> 'Fairview') AS known_elsewhere
FROM customers;

-- NOT IN a list skips NULL
SELECT count(*) FROM orders WHERE coupon NOT IN ('WELCOME10', 'SUMMER-24');

-- enums compare in their own order
SELECT status, count(*) FROM orders WHERE status >= 'shipped' GROUP BY 1 ORDER BY 1;

-- a row comparison
SELECT count(*) FROM orders WHERE (channel, is_gift) IN (('web', true), ('store', false));

-- a literal with a quote in it
SELECT count(*) FROM customers c JOIN countries k ON k.code = c.country_code WHERE k.name = 'Côte d''Ivoire';

-- a sample by modulus
SELECT count(*), avg(total) FROM orders WHERE id % 10 = 3;

-- logarithms and roots
SELECT avg(ln(total + 1)), avg(sqrt(total)), sum(power(total / 100, 2)) FROM orders;

-- winsorising by hand
SELECT avg(least(greatest(total, 50), 500)) FROM orders;

-- rounding each row before the sum
SELECT sum(round(total)), sum(trunc(total)), sum(total::int), sum(sign(total - 200)) FROM orders;

-- division by a column
SELECT avg(unit_price / quantity) FROM order_items;

-- a nullif in the mean
SELECT avg(nullif(discount, 0)) FROM orders;
