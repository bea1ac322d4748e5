-- Metabase: may I read this table
SELECT TRUE AS "_" FROM "public"."orders" WHERE 1 <> 1 LIMIT 0;

-- Metabase: three-part column names
SELECT "public"."orders"."status" AS "status", COUNT(*) AS "count" FROM "public"."orders" GROUP BY "public"."orders"."status" ORDER BY "public"."orders"."status" ASC;

-- Metabase: a time series with casts
SELECT DATE_TRUNC('month', CAST("public"."orders"."shipped_on" AS timestamp)) AS "shipped_on", SUM("public"."orders"."total") AS "sum" FROM "public"."orders"
WHERE "public"."orders"."shipped_on" >= date '2024-01-01' AND "public"."orders"."shipped_on" < date '2025-01-01'
GROUP BY DATE_TRUNC('month', CAST("public"."orders"."shipped_on" AS timestamp)) ORDER BY DATE_TRUNC('month', CAST("public"."orders"."shipped_on" AS timestamp)) ASC;

-- Metabase: weeks from Sunday
SELECT CAST((DATE_TRUNC('week', ("analytics"."events"."ts" + INTERVAL '1 day')) + INTERVAL '-1 day') AS date) AS "ts", COUNT(DISTINCT "analytics"."events"."customer_id") AS "count"
FROM "analytics"."events" GROUP BY 1 ORDER BY 1 ASC;

-- Metabase: an implicit join and an enum filter
SELECT "customers__via__customer_id"."Tier" AS "customers__via__customer_id__Tier", AVG("public"."orders"."total") AS "avg" FROM "public"."orders"
LEFT JOIN "public"."customers" AS "customers__via__customer_id" ON "public"."orders"."customer_id" = "customers__via__customer_id"."id"
WHERE "public"."orders"."status" = CAST('delivered' AS "order_status") GROUP BY "customers__via__customer_id"."Tier" ORDER BY "customers__via__customer_id"."Tier" ASC;

-- Metabase: automatic bins
SELECT FLOOR(("public"."orders"."total" / 125.0)) * 125.0 AS "total", COUNT(*) AS "count" FROM "public"."orders"
GROUP BY FLOOR(("public"."orders"."total" / 125.0)) * 125.0 ORDER BY FLOOR(("public"."orders"."total" / 125.0)) * 125.0 ASC;

-- Metabase: a custom column
SELECT "source"."channel" AS "channel", CAST(SUM("source"."net") AS float) / NULLIF(CAST(COUNT(*) AS float), 0.0) AS "per order"
FROM (SELECT "public"."orders"."id" AS "id", "public"."orders"."channel" AS "channel", "public"."orders"."total" * 0.8 AS "net" FROM "public"."orders") AS "source" GROUP BY "source"."channel";

-- Metabase: the values for a filter
SELECT "public"."orders"."channel" AS "channel" FROM "public"."orders" GROUP BY "public"."orders"."channel" ORDER BY "public"."orders"."channel" ASC LIMIT 1000;

-- Metabase: a sample of rows
-- refused: 42501
SELECT "source"."total" AS "total", "source"."substring1" AS "substring1"
FROM (SELECT "public"."orders"."total" AS "total", SUBSTRING("public"."orders"."coupon", 1, 1234) AS "substring1" FROM "public"."orders") AS "source" LIMIT 10000;

-- Superset: a bar chart of a virtual table
SELECT channel AS channel, sum(total) AS "SUM(total)" FROM (SELECT * FROM orders WHERE status <> 'cancelled') AS virtual_table GROUP BY channel ORDER BY "SUM(total)" DESC LIMIT 10000;

-- Superset: a time series within bounds
SELECT DATE_TRUNC('day', ts) AS ts, COUNT(*) AS count FROM analytics.events
WHERE ts >= TO_TIMESTAMP('2024-02-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') AND ts < TO_TIMESTAMP('2024-03-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US')
GROUP BY DATE_TRUNC('day', ts) ORDER BY count DESC LIMIT 10000;

-- Superset: a limit on series
SELECT DATE_TRUNC('quarter', placed_at) AS placed_at, status AS status, sum(total) AS "SUM(total)" FROM public.orders
JOIN (SELECT status AS status__, sum(total) AS mme_inner__ FROM public.orders GROUP BY status ORDER BY mme_inner__ DESC LIMIT 2) AS series_limit ON status = status__
GROUP BY DATE_TRUNC('quarter', placed_at), status ORDER BY "SUM(total)" DESC LIMIT 10000;

-- Superset: a big number
SELECT COUNT(DISTINCT "customerId") AS "COUNT_DISTINCT(customerId)" FROM analytics."Sessions" WHERE platform IN ('ios', 'android') LIMIT 50000;

-- Superset: the values for a filter
SELECT DISTINCT "utmSource" AS column_values FROM analytics."Sessions" LIMIT 10000;

-- Superset: the row count of a table chart
SELECT COUNT(*) AS rowcount FROM (SELECT channel AS channel, status AS status, COUNT(*) AS count FROM public.orders GROUP BY channel, status ORDER BY count DESC) AS rowcount_qry;

-- Superset: the columns of a virtual table
SELECT * FROM (SELECT o.*, c."Tier" FROM orders o JOIN customers c ON c.id = o.customer_id) AS virtual_table LIMIT 0;

-- Tableau: the number of records
SELECT SUM(1) AS "sum:Number of Records:ok" FROM "public"."orders" "orders" HAVING (COUNT(1) > 0);

-- Tableau: years as integers
SELECT CAST(TRUNC(EXTRACT(YEAR FROM "orders"."placed_at")) AS INTEGER) AS "yr:placed_at:ok", SUM("orders"."total") AS "sum:total:ok" FROM "public"."orders" "orders" GROUP BY 1;

-- Tableau: a dimension cast to text
SELECT CAST("customers"."Tier" AS TEXT) AS "Tier", AVG(CAST("orders"."total" AS DOUBLE PRECISION)) AS "avg:total:ok"
FROM "public"."orders" "orders" INNER JOIN "public"."customers" "customers" ON ("orders"."customer_id" = "customers"."id")
WHERE (CASE WHEN ("orders"."channel" IN ('store')) THEN FALSE ELSE TRUE END) GROUP BY 1;

-- Tableau: weekdays
SELECT (1 + CAST(EXTRACT(DOW FROM "events"."ts") AS INTEGER)) AS "wd:ts:ok", COUNT(DISTINCT "events"."session_id") AS "ctd:session_id:ok" FROM "analytics"."events" "events" GROUP BY 1 ORDER BY 1 ASC NULLS FIRST;

-- Tableau: a top-N filter
SELECT "customers"."country_code" AS "country_code", COUNT("customers"."id") AS "cnt:id:ok" FROM "public"."customers" "customers"
INNER JOIN (SELECT "customers"."country_code" AS "country_code", SUM(1) AS "$__alias__0" FROM "public"."customers" "customers" GROUP BY 1 ORDER BY 2 DESC NULLS LAST, 1 LIMIT 3) "t0"
ON ("customers"."country_code" IS NOT DISTINCT FROM "t0"."country_code") GROUP BY 1;

-- Tableau: a level-of-detail expression
SELECT "orders"."channel" AS "channel", AVG("t0"."__measure__0") AS "avg:Customer Spend:ok" FROM "public"."orders" "orders"
INNER JOIN (SELECT "orders"."customer_id" AS "customer_id", SUM("orders"."total") AS "__measure__0" FROM "public"."orders" "orders" GROUP BY 1) "t0"
ON ("orders"."customer_id" = "t0"."customer_id") GROUP BY 1;

-- Tableau: the columns of a table
SELECT * FROM "analytics"."Sessions" "Sessions" WHERE 1=0;

-- Tableau: a temporary table
-- refused: 25006
CREATE LOCAL TEMPORARY TABLE "#Tableau_1_Connect" ("COL" INTEGER) ON COMMIT PRESERVE ROWS;

-- Power BI: projections round one aggregate
select "_"."channel", "_"."a0" from (
    select "rows"."channel" as "channel", sum("rows"."total") as "a0" from (select "_"."channel", "_"."total" from "public"."orders" "_" where "_"."is_gift") "rows" group by "channel"
) "_" where not "_"."a0" is null limit 1000001;

-- Power BI: a card
select sum(cast("rows"."quantity" as decimal)) as "a0", count(1) as "a1" from (select "quantity" from "public"."order_items" "$Table") "rows";

-- Power BI: a distinct count that counts NULL
select count(distinct("rows"."customer_id")) + max(case when "rows"."customer_id" is null then 1 else 0 end) as "a0" from "public"."orders" "rows";

-- Power BI: a related table
select "_"."region", "_"."a0" from (
    select "rows"."region" as "region", count("rows"."id") as "a0" from (
        select "OTBL"."id", "ITBL"."region" from "public"."customers" "OTBL" left outer join "public"."countries" "ITBL" on ("OTBL"."country_code" = "ITBL"."code")
    ) "rows" group by "region"
) "_" where not "_"."a0" is null order by "_"."a0" desc, "_"."region" limit 1001;

-- DBeaver: browsing a public table
SELECT x.* FROM public.categories x;

-- DBeaver: browsing a private table
-- refused: 42501
SELECT x.* FROM public.customers x;

-- DBeaver: the row count
SELECT COUNT(*) FROM analytics."Sessions" x;

-- DBeaver: the keywords
SELECT word FROM pg_catalog.pg_get_keywords() WHERE word LIKE 'sel%';

-- Grafana: six-hour buckets
SELECT floor(extract(epoch from ts)/21600)*21600 AS "time", count(*) AS "events" FROM analytics.events
WHERE ts BETWEEN '2024-02-01T00:00:00Z' AND '2024-02-08T00:00:00Z' GROUP BY 1 ORDER BY 1;

-- Grafana: a series for each metric
SELECT floor(extract(epoch from "startedAt")/86400)*86400 AS "time", platform::text AS metric, avg("durationSeconds") AS "value" FROM analytics."Sessions"
WHERE "startedAt" BETWEEN '2024-01-10T08:15:30.123Z' AND '2024-01-24T08:15:30.123Z' GROUP BY 1, 2 ORDER BY 1, 2;

-- Grafana: buckets turned back into timestamps
SELECT to_timestamp(floor(extract(epoch from paid_at)/604800)*604800) AS "time", sum(amount) FROM payments
WHERE extract(epoch from paid_at) >= 1704067200 AND extract(epoch from paid_at) <= 1711929600 GROUP BY 1 ORDER BY 1;

-- SQLAlchemy: counting a query
SELECT count(*) AS count_1 FROM (SELECT orders.id AS orders_id, orders.coupon AS orders_coupon FROM orders WHERE orders.total > 100 ORDER BY orders.id) AS anon_1;
