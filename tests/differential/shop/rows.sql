-- Made-up rows, from hashes rather than random(), so that every version of PostgreSQL makes the same ones.

SET TIME ZONE 'UTC';
CREATE FUNCTION pg_temp.roll(salt text, n bigint, sides integer) RETURNS integer
    RETURN ('x' || left(md5(salt || n), 7))::bit(28)::integer % sides;
CREATE FUNCTION pg_temp.pick(salt text, n bigint, VARIADIC choices text[]) RETURNS text
    RETURN choices[1 + pg_temp.roll(salt, n, cardinality(choices))];

INSERT INTO countries VALUES
    ('DE', 'Germany', 'Europe', true), ('FR', 'France', 'Europe', true), ('NO', 'Norway', 'Europe', false),
    ('US', 'United States', 'Americas', false), ('BR', 'Brazil', 'Americas', false),
    ('CI', 'Côte d''Ivoire', 'Africa', false);
INSERT INTO categories VALUES
    (1, 'Home', NULL), (2, 'Media', NULL), (3, 'Kitchen', 1), (4, 'Garden', 1), (5, 'Books', 2), (6, 'Games', 2);
INSERT INTO products
SELECT n, 1 + n % 6, pg_temp.pick('name', n, 'Basic', 'Deluxe', 'Mini') || ' ' || n,
    2 + pg_temp.roll('price', n, 19800) / 100.0, nullif(pg_temp.roll('weight', n, 12), 0) / 4.0, n % 7 > 0,
    date '2021-01-01' + pg_temp.roll('launch', n, 700), ARRAY[pg_temp.pick('tag', n, 'new', 'sale', 'eco'), 'stock']
FROM generate_series(1, 30) n;

INSERT INTO customers
SELECT md5('customer' || n)::uuid, 'user' || n || pg_temp.pick('mail', n, '@example.com', '@example.org', '@Example.net'),
    md5('secret' || n), pg_temp.pick('country', n, 'DE', 'DE', 'FR', 'NO', 'US', 'US', 'BR', 'CI', NULL),
    pg_temp.pick('city', n, 'Springfield', 'Riverside', 'Fairview', 'São Bento', NULL),
    pg_temp.pick('tier', n, 'Free', 'Free', 'Silver', 'Gold')::"Tier",
    age, date '2024-12-31' - age * 365 - pg_temp.roll('birthday', n, 340),
    pg_temp.pick('news', n, 't', 'f', 'f', NULL)::boolean,
    timestamptz '2023-01-01' + pg_temp.roll('signup', n, 365 * 86400) * interval '1 second'
FROM generate_series(1, 300) n, LATERAL (SELECT CASE WHEN n % 13 > 0 THEN 18 + pg_temp.roll('age', n, 62) END) a (age);

-- Low-numbered customers order most, the last thirty never do, and one order in twelve is a guest's.
INSERT INTO orders
SELECT n, CASE WHEN n % 12 > 0 THEN c.id END, status,
    pg_temp.pick('channel', n, 'web', 'web', 'app', 'store'), placed_at,
    CASE WHEN status IN ('shipped', 'delivered') THEN placed_at::date + pg_temp.roll('ship', n, 9) END,
    5 + pg_temp.roll('total', n, 700) * pg_temp.roll('cents', n, 140) / 100.0,
    pg_temp.pick('discount', n, NULL, NULL, '0', '0.05', '0.10', '0.25')::numeric,
    pg_temp.pick('coupon', n, NULL, NULL, NULL, 'WELCOME10', 'SUMMER-24', 'vip_5'), pg_temp.roll('gift', n, 6) = 0
FROM generate_series(1, 1200) n
JOIN customers c ON c.id = md5('customer' || 1 + least(pg_temp.roll('who', n, 270), pg_temp.roll('else', n, 500)))::uuid,
LATERAL (SELECT
    pg_temp.pick('status', n, 'pending', 'paid', 'shipped', 'delivered', 'delivered', 'cancelled')::order_status,
    "signedUpAt" + (timestamptz '2024-12-31 23:59:59' - "signedUpAt") * (pg_temp.roll('when', n, 100000) / 1e5) ^ 1.5
) o (status, placed_at);
INSERT INTO order_items
SELECT o.id, line, p.id, 1 + pg_temp.roll('quantity', o.id * 10 + line, 5), p.price
FROM orders o, generate_series(1, 1 + pg_temp.roll('lines', o.id, 3)) line, products p
WHERE p.id = 1 + pg_temp.roll('product', o.id * 10 + line, 30);
INSERT INTO payments
SELECT id * 2 + part, id, pg_temp.pick('method', id + part, 'card', 'card', 'paypal', 'transfer'),
    CASE part WHEN 0 THEN total ELSE -round(total / 2, 2) END, placed_at + interval '7 minutes'
FROM orders, generate_series(0, (id % 9 = 0)::integer) part WHERE status <> 'pending';
INSERT INTO reviews
SELECT n, md5('customer' || 1 + pg_temp.roll('author', n, 300))::uuid, 1 + pg_temp.roll('about', n, 30),
    1 + greatest(pg_temp.roll('stars', n, 5), pg_temp.roll('mood', n, 4)), date '2024-01-01' + pg_temp.roll('written', n, 366),
    pg_temp.pick('rebuy', n, 't', 't', 'f', NULL)::boolean
FROM generate_series(1, 400) n;
INSERT INTO employees
SELECT n, 'Employee ' || n, pg_temp.pick('department', n, 'Sales', 'Support', 'Warehouse', 'IT'),
    date '2018-01-01' + pg_temp.roll('hired', n, 2190), 30000 + pg_temp.roll('salary', n, 900) * 100
FROM generate_series(1, 80) n;

INSERT INTO analytics."Sessions"
SELECT md5('session' || n)::uuid, md5('customer' || 1 + pg_temp.roll('visitor', n, 280))::uuid,
    timestamptz '2024-01-01' + pg_temp.roll('started', n, 91 * 86400 - 7200) * interval '1 second',
    pg_temp.pick('platform', n, 'web', 'web', 'ios', 'android')::analytics.platform,
    pg_temp.pick('source', n, 'search', 'social', 'email', NULL), pg_temp.roll('duration', n, 36000) / 10.0
FROM generate_series(1, 1000) n;
INSERT INTO analytics.events
SELECT n * 10 + step, "customerId", "sessionId",
    (ARRAY['page_view', 'search', 'add_to_cart', 'checkout', 'purchase'])[step],
    "startedAt" + (step * 300 - pg_temp.roll('pause', n * 10 + step, 290)) * interval '1 second',
    pg_temp.pick('path', n * 10 + step, '/', '/products/1', '/products/2', '/cart', '/help/returns?lang=en'),
    CASE WHEN (n + step) % 10 > 0 THEN 20 + pg_temp.roll('load', n * 10 + step, 2000) END,
    jsonb_build_object('variant', pg_temp.pick('variant', n, 'a', 'b'), 'items', pg_temp.roll('items', n + step, 4))
FROM generate_series(1, 1000) n
JOIN analytics."Sessions" ON "sessionId" = md5('session' || n)::uuid,
generate_series(1, 1 + least(pg_temp.roll('depth', n, 5), pg_temp.roll('patience', n, 8))) step;

ANALYZE;
