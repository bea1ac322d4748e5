-- A second schema, awkward in other ways than the shop: composite and text keys, a key to a unique column,
-- domains, citext, partitions, a view, a table with no keys, reserved words, and rows with two owners.

CREATE EXTENSION citext;
CREATE DOMAIN score AS smallint CHECK (VALUE BETWEEN 0 AND 10);

CREATE TABLE site (code varchar(4) PRIMARY KEY, "group" text NOT NULL, opens time NOT NULL);
CREATE TABLE doctor (id smallint PRIMARY KEY, specialty text NOT NULL, fee real NOT NULL);
CREATE TABLE "user" (
    site varchar(4) REFERENCES site,
    number integer,
    card char(8) NOT NULL UNIQUE,
    insurer citext,
    sex char(1) NOT NULL,
    "weight (kg)" real,
    "größe" numeric(3, 2),
    address inet,
    PRIMARY KEY (site, number)
);
CREATE TABLE visit (
    id bigint NOT NULL,
    day date NOT NULL,
    site varchar(4) NOT NULL,
    number integer NOT NULL,
    starts time NOT NULL,
    lasts interval NOT NULL,
    pain score,
    cents bigint NOT NULL,
    codes text[] NOT NULL,
    PRIMARY KEY (id, day),
    FOREIGN KEY (site, number) REFERENCES "user"
) PARTITION BY RANGE (day);
CREATE TABLE visit_early PARTITION OF visit FOR VALUES FROM (MINVALUE) TO ('2024-07-01');
CREATE TABLE visit_late PARTITION OF visit DEFAULT;
CREATE TABLE "order" (
    id integer PRIMARY KEY,
    card char(8) NOT NULL REFERENCES "user" (card),
    doctor_id smallint NOT NULL REFERENCES doctor,
    "count" integer NOT NULL,
    "select" boolean NOT NULL
);
CREATE TABLE reading (site varchar(4), number integer, kind text NOT NULL, value double precision);
CREATE VIEW long_visit AS SELECT id, site, number, cents / 100.0 AS euros FROM visit WHERE lasts > '20 minutes';

INSERT INTO site VALUES ('N', 'north', '08:00'), ('NW', 'north', '09:00'), ('007', 'south', '07:30');
INSERT INTO doctor SELECT n, (ARRAY['heart', 'skin', 'general'])[1 + n % 3], 40.5 + n * 7 % 60 FROM generate_series(1, 12) n;
INSERT INTO "user"
SELECT (ARRAY['N', 'NW', '007'])[1 + n % 3], n / 3, 'C' || n, (ARRAY['acme', 'mutual', 'state', NULL])[1 + n % 4],
    (ARRAY['f', 'm'])[1 + n % 7 % 2], CASE WHEN n % 11 > 0 THEN 45 + n * 13 % 70 + 0.25 END, 1.5 + n * 7 % 45 / 100.0,
    inet '10.0.0.0' + n * 5
FROM generate_series(0, 119) n;
INSERT INTO visit
SELECT n, date '2024-01-01' + n * 17 % 366, (ARRAY['N', 'NW', '007'])[1 + n % 110 % 3], n % 110 / 3,
    time '08:00' + n * 7 % 36 * interval '15 minutes', (5 + n * 3 % 41) * interval '1 minute', nullif(n % 12, 11),
    n * 7919 % 20000, ARRAY['Z' || n % 3, 'K' || n % 4]
FROM generate_series(1, 500) n;
INSERT INTO "order" SELECT n, 'C' || n * 7 % 100, 1 + n * n % 23 % 12, 1 + n % 4, n % 3 = 0 FROM generate_series(1, 300) n;
INSERT INTO reading
SELECT CASE WHEN n % 25 > 0 THEN 'N' END, n % 40, (ARRAY['pulse', 'temperature'])[1 + n / 40 % 2], nullif(n % 9, 0) * 12.5
FROM generate_series(1, 200) n, generate_series(1, 2);
ANALYZE;
