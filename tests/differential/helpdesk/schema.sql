-- A helpdesk as a curator first meets it: nullable foreign keys, views, and a table with no key.

CREATE TYPE priority AS ENUM ('low', 'normal', 'high');
CREATE TABLE plans (id integer PRIMARY KEY, name text NOT NULL, price numeric(6, 2) NOT NULL);
CREATE TABLE teams (id integer PRIMARY KEY, name text NOT NULL);
CREATE TABLE queues (id integer PRIMARY KEY, team_id integer REFERENCES teams, name text NOT NULL);
CREATE TABLE days (day date PRIMARY KEY, is_holiday boolean NOT NULL);
CREATE TABLE users (id integer PRIMARY KEY, plan_id integer REFERENCES plans, country text, joined_on date NOT NULL, is_admin boolean);
CREATE TABLE tickets (
    id integer PRIMARY KEY,
    user_id integer REFERENCES users,
    queue_id integer REFERENCES queues,
    priority priority,
    opened_at timestamptz NOT NULL,
    minutes integer,
    fee numeric(8, 2)
);
CREATE TABLE replies (id integer PRIMARY KEY, ticket_id integer NOT NULL REFERENCES tickets, words integer NOT NULL);
CREATE TABLE raw_invoices (number integer, user_id integer, issued_on date, net numeric(8, 2), tax numeric(8, 2));
CREATE VIEW invoices AS SELECT * FROM raw_invoices;
CREATE TABLE refunds (number integer, invoice integer, amount numeric(8, 2));

INSERT INTO plans VALUES (1, 'free', 0), (2, 'team', 20), (3, 'business', 90), (4, 'legacy', 15);
INSERT INTO teams VALUES (1, 'front'), (2, 'back'), (3, 'idle');
INSERT INTO queues VALUES (1, 1, 'billing'), (2, 1, 'login'), (3, 2, 'bugs'), (4, 2, 'unused'), (5, NULL, 'other');
INSERT INTO days SELECT date '2024-03-01' + n, n % 7 = 2 FROM generate_series(0, 19) n;
INSERT INTO users
SELECT n, nullif(n % 4, 0), (ARRAY['de', 'fr', 'no', NULL])[1 + n % 7 % 4], date '2024-01-01' + n % 50, nullif(n % 5, 4) = 0
FROM generate_series(1, 120) n;
INSERT INTO tickets
SELECT n, nullif(1 + n * n % 101, 2), (ARRAY[1, 2, 3, 5, 1, NULL, 1])[1 + n % 7], (enum_range(NULL::priority))[1 + n % 11 % 4],
    timestamptz '2024-03-02 00:00+00' + n % 7 * interval '2 days' + n % 23 * interval '1 hour', nullif(n * 7 % 90, 14), nullif(n % 13, 3) * 1.25
FROM generate_series(1, 400) n;
INSERT INTO replies SELECT n, 1 + n * 3 % 310, 5 + n % 40 FROM generate_series(1, 600) n;
INSERT INTO raw_invoices SELECT n, 1 + n * 7 % 90, date '2024-03-01' + n % 9 * 2, 10 + n % 60, nullif(n % 6, 0) FROM generate_series(1, 250) n;
INSERT INTO refunds SELECT n, n * 4, n % 9 FROM generate_series(1, 50) n;
