-- A shop and its event log, with the awkward parts of real schemas: NULLs, guest orders that nobody owns,
-- UUID keys, enums, mixed-case names, a second schema, and two paths from an event to its customer.

CREATE TYPE order_status AS ENUM ('pending', 'paid', 'shipped', 'delivered', 'cancelled');
CREATE TYPE "Tier" AS ENUM ('Free', 'Silver', 'Gold');

CREATE TABLE countries (code char(2) PRIMARY KEY, name text NOT NULL, region text NOT NULL, eu boolean NOT NULL);
CREATE TABLE categories (id integer PRIMARY KEY, name text NOT NULL, parent_id integer REFERENCES categories);
CREATE TABLE products (
    id integer PRIMARY KEY,
    category_id integer NOT NULL REFERENCES categories,
    name varchar(40) NOT NULL,
    price numeric(8, 2) NOT NULL,
    weight real,
    active boolean NOT NULL,
    launched_on date NOT NULL,
    tags text[] NOT NULL
);
CREATE TABLE customers (
    id uuid PRIMARY KEY,
    email text NOT NULL UNIQUE,
    password_hash text NOT NULL,
    country_code char(2) REFERENCES countries,
    city text,
    "Tier" "Tier" NOT NULL,
    age integer,
    birth_date date,
    newsletter boolean,
    "signedUpAt" timestamptz NOT NULL
);
CREATE TABLE orders (
    id bigint PRIMARY KEY,
    customer_id uuid REFERENCES customers,
    status order_status NOT NULL,
    channel varchar(10) NOT NULL,
    placed_at timestamptz NOT NULL,
    shipped_on date,
    total numeric(10, 2) NOT NULL,
    discount numeric(3, 2),
    coupon text,
    is_gift boolean NOT NULL
);
CREATE TABLE order_items (
    order_id bigint REFERENCES orders,
    line_no smallint,
    product_id integer NOT NULL REFERENCES products,
    quantity smallint NOT NULL,
    unit_price numeric(8, 2) NOT NULL,
    PRIMARY KEY (order_id, line_no)
);
CREATE TABLE payments (
    id integer PRIMARY KEY,
    order_id bigint NOT NULL REFERENCES orders,
    method text NOT NULL,
    amount numeric(10, 2) NOT NULL,
    paid_at timestamp NOT NULL
);
CREATE TABLE reviews (
    id integer PRIMARY KEY,
    customer_id uuid NOT NULL REFERENCES customers,
    product_id integer NOT NULL REFERENCES products,
    stars smallint NOT NULL,
    written_on date NOT NULL,
    would_rebuy boolean
);
CREATE TABLE employees (
    id integer PRIMARY KEY,
    name text NOT NULL,
    department text NOT NULL,
    hired_on date NOT NULL,
    salary integer NOT NULL
);

CREATE SCHEMA analytics;
CREATE TYPE analytics.platform AS ENUM ('web', 'ios', 'android');
CREATE TABLE analytics."Sessions" (
    "sessionId" uuid PRIMARY KEY,
    "customerId" uuid NOT NULL REFERENCES customers,
    "startedAt" timestamptz NOT NULL,
    platform analytics.platform NOT NULL,
    "utmSource" text,
    "durationSeconds" double precision NOT NULL
);
CREATE TABLE analytics.events (
    id bigint PRIMARY KEY,
    customer_id uuid NOT NULL REFERENCES customers,
    session_id uuid NOT NULL REFERENCES analytics."Sessions",
    event_type text NOT NULL,
    ts timestamptz NOT NULL,
    path text NOT NULL,
    load_ms integer,
    properties jsonb NOT NULL
);

CREATE INDEX ON orders (customer_id);
CREATE INDEX ON payments (order_id);
CREATE INDEX ON analytics.events (customer_id);
CREATE INDEX ON analytics.events (session_id);
