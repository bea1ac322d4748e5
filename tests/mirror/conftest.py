import pytest

from tests.support.harness import Harness

SCHEMA = """
CREATE EXTENSION citext;
CREATE SCHEMA "Sales";
CREATE TYPE plan AS ENUM ('free', 'it''s paid');
CREATE TYPE hidden_enum AS ENUM ('x');
CREATE TABLE users (
    id int PRIMARY KEY, age int NOT NULL, plan plan, email citext, hidden_key text UNIQUE, h hidden_enum);
CREATE TABLE "Sales".orders (
    id int PRIMARY KEY, user_id int REFERENCES users, amount numeric(8, 2), placed timestamptz);
CREATE TABLE hidden_table (id int);
COMMENT ON TABLE users IS 'People';
COMMENT ON COLUMN users.age IS 'In years';
INSERT INTO users (id, age) SELECT i, i FROM generate_series(1, 50) i;
ANALYZE;
"""
POLICY = """
version: 1
tables:
  users: {columns: {id: {}, age: {range: [0, 90]}, plan: {}, email: {}}}
  Sales.orders: {columns: {id: {}, user_id: {}, amount: {}, placed: {}}, max_frequency: {user_id: 3}}
protect:
  people:
    entity: users
    budget: {epsilon: 10}
    labels: {users: DEL, Sales.orders: {REP: [user_id, amount]}}
"""


@pytest.fixture(scope="session")
def mirrored(postgres):
    with Harness(postgres.create_database(SCHEMA), POLICY) as harness:
        yield harness
