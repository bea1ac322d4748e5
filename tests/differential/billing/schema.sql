-- A SaaS firm's billing: UUID and composite keys, arrays and JSON.

CREATE TYPE sub_status AS ENUM ('trialing', 'active', 'past_due', 'canceled');
CREATE TABLE plans (code text PRIMARY KEY, tier varchar(20) NOT NULL, monthly_cents bigint NOT NULL, features text[] NOT NULL);
CREATE TABLE fx_rates (currency char(3), month date, usd double precision NOT NULL, PRIMARY KEY (currency, month));
CREATE TABLE accounts (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    country char(2),
    created_at timestamptz NOT NULL,
    referred_by uuid REFERENCES accounts,
    tags text[],
    attrs jsonb NOT NULL,
    deleted_at timestamptz
);
CREATE TABLE members (
    account_id uuid REFERENCES accounts,
    seat smallint,
    email text NOT NULL UNIQUE,
    role text NOT NULL CHECK (role IN ('owner', 'admin', 'viewer')),
    last_seen timestamptz,
    PRIMARY KEY (account_id, seat)
);
CREATE TABLE subscriptions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts,
    plan_code text NOT NULL REFERENCES plans,
    status sub_status NOT NULL,
    seats integer NOT NULL CHECK (seats BETWEEN 1 AND 500),
    started_on date NOT NULL,
    ended_on date,
    discount real
);
CREATE TABLE invoices (
    id bigint PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts,
    subscription_id bigint REFERENCES subscriptions,
    currency char(3) NOT NULL,
    total numeric(12, 2) NOT NULL CHECK (total >= 0),
    issued_at timestamptz NOT NULL,
    paid_at timestamptz
);
CREATE TABLE invoice_lines (
    invoice_id bigint REFERENCES invoices,
    line smallint,
    kind text NOT NULL,
    quantity integer NOT NULL,
    unit_price numeric NOT NULL,
    PRIMARY KEY (invoice_id, line)
);
CREATE TABLE events (
    id bigint PRIMARY KEY,
    account_id uuid NOT NULL,
    seat smallint NOT NULL,
    name text NOT NULL,
    at timestamptz NOT NULL,
    seconds double precision,
    flags integer[],
    props jsonb,
    FOREIGN KEY (account_id, seat) REFERENCES members
);

INSERT INTO plans VALUES ('free', 'free', 0, '{}'), ('team', 'paid', 1200, '{sso}'), ('scale', 'paid', 4900, '{sso,audit}'), ('legacy', 'paid', 900, '{audit}');
INSERT INTO fx_rates SELECT c, m, r + extract(month FROM m) / 128 FROM (VALUES ('USD', 1.0), ('EUR', 1.125), ('GBP', 1.25)) v (c, r), generate_series(date '2024-01-01', date '2024-12-01', '1 month') m;
INSERT INTO accounts
SELECT md5(n::text)::uuid, 'firm ' || n, (ARRAY['US', 'DE', 'US', 'GB', 'NO', NULL, 'US'])[1 + n % 7], timestamptz '2024-01-01 00:00+00' + n * 37 % 120 * interval '1 day' + n % 24 * interval '1 hour',
    CASE WHEN n % 5 = 0 THEN md5((n / 5)::text)::uuid END,
    CASE n % 6 WHEN 0 THEN NULL WHEN 1 THEN '{}' WHEN 2 THEN '{beta}' WHEN 3 THEN '{beta,vip}' WHEN 4 THEN '{vip,partner,vip}' ELSE '{partner,NULL}' END::text[],
    jsonb_strip_nulls(jsonb_build_object('source', (ARRAY['ads', 'organic', 'sales', NULL])[1 + n % 11 % 4], 'size', 1 + n * 7 % 200, 'tools', (ARRAY['["crm"]', '["crm", "chat"]', '[]'])[1 + n % 3]::jsonb)),
    CASE WHEN n % 13 = 0 THEN timestamptz '2024-07-01 00:00+00' + n % 40 * interval '1 day' END
FROM generate_series(1, 600) n;
INSERT INTO members
SELECT md5(n::text)::uuid, s, 'u' || n || '.' || s || (ARRAY['@mail.example', '@corp.example', '@Post.example'])[1 + n % 3], CASE s WHEN 1 THEN 'owner' WHEN 2 THEN 'admin' ELSE 'viewer' END,
    CASE WHEN (n + s) % 6 > 0 THEN timestamptz '2024-05-01 00:00+00' + n * s % 90 * interval '1 day' END
FROM generate_series(1, 600) n, generate_series(1, 1 + n % 4) s;
INSERT INTO subscriptions (account_id, plan_code, status, seats, started_on, ended_on, discount)
SELECT md5((1 + (n - 1) % 520)::text)::uuid, (ARRAY['free', 'team', 'scale', 'team'])[1 + n % 9 % 4], (enum_range(NULL::sub_status))[1 + n % 7 % 4], 1 + n * n % 31, date '2024-02-01' + n % 100,
    CASE WHEN n % 7 = 3 THEN date '2024-02-01' + n % 100 + 20 + n % 90 END, nullif(n % 5, 0) / 8.0
FROM generate_series(1, 700) n;
INSERT INTO invoices
SELECT 5000000000 + s.id * 10 + k, s.account_id, CASE WHEN (s.id + k) % 17 > 0 THEN s.id END, (ARRAY['USD', 'EUR', 'GBP'])[1 + s.id % 3], s.seats * 12.25 + k,
    (s.started_on + k * 30)::timestamp AT TIME ZONE 'UTC' + s.id % 24 * interval '1 hour',
    CASE WHEN (s.id + k) % 8 > 0 THEN (s.started_on + k * 30 + 1 + (s.id % 45)::int)::timestamp AT TIME ZONE 'UTC' END
FROM subscriptions s, generate_series(0, s.id::int % 4) k WHERE s.plan_code <> 'free';
INSERT INTO invoice_lines SELECT id, l, (ARRAY['seats', 'usage', 'credit'])[l], 1 + id % 9, CASE l WHEN 3 THEN -2.5 ELSE 0.125 * (id % 70) END FROM invoices, generate_series(1, 1 + (id % 3)::int) l;
INSERT INTO events
SELECT n, a.id, 1, (ARRAY['visit', 'visit', 'signup', 'visit', 'invite', 'upgrade', 'export'])[1 + n % 23 % 7], a.created_at + n % 59 * interval '1 day' + n * interval '1 second', nullif(n % 97, 5) * 0.75,
    (ARRAY['{1}', '{1,2}', '{}', NULL, '{2,3,3}'])[1 + n % 5]::int[], CASE WHEN n % 10 > 0 THEN jsonb_build_object('os', (ARRAY['mac', 'win', 'linux'])[1 + n % 13 % 3], 'ms', n % 400) END
FROM generate_series(1, 3000) n JOIN accounts a ON a.id = md5((1 + n * n / 7 % 560)::text)::uuid;
