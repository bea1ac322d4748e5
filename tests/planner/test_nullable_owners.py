"""Rows with two keys to their owner that may both be NULL, as in any Parquet file."""

import pytest

from dp4sql_proxy.errors import WouldReveal
from tests.support.harness import Harness
from tests.support.postgres import create_database

DATA = """
CREATE TABLE users (id int PRIMARY KEY);
CREATE TABLE events (id int PRIMARY KEY, user_id int REFERENCES users, by_id int REFERENCES users);
INSERT INTO users SELECT generate_series(1, 50);
INSERT INTO events SELECT i, 1 + i % 50, 1 + i % 50 FROM generate_series(1, 500) i;
"""
POLICY = """
version: 1
tables:
  users: {columns: [id]}
  events:
    columns: [user_id, by_id]
    max_frequency: {user_id: 10, by_id: 10}
    same_owner: [user_id, by_id]
protect:
  users: {entity: users, budget: {epsilon: 1.0e+12, delta: 0.001}, labels: {users: DEL, events: DEL}}
queries: {max_epsilon: 1.0e+9}
"""
BUSY = "SELECT sum(n) FROM (SELECT user_id, max(by_id) AS n FROM events GROUP BY 1) each"


@pytest.mark.parametrize("sql", [BUSY, "SELECT user_id, count(*) FROM events GROUP BY 1"])
def test_a_group_for_each_owner_is_refused_and_not_withheld_by_a_threshold(sql):
    with Harness(create_database(DATA), POLICY) as harness, pytest.raises(WouldReveal):
        harness.ask(sql, 10**9)
