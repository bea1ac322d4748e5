"""Privately chosen groups, for keys of every type."""

import pytest

from dp4sql_proxy.errors import Unsupported
from tests.support.harness import Harness, plain
from tests.support.postgres import create_database

KEYS = {
    "flag": ("bool", "true", "false"),
    "real": ("float8", "0.1", "'NaN'"),
    "money": ("numeric", "1.50", "1e-20"),
    "code": ("char(3)", "'a'", "''"),
    "note": ("text", "E'a\"b\\\\{,}'", "repeat('é', 70000)"),
    "day": ("date", "'0044-03-15'", "'2024-02-29'"),
    "moment": ("timestamptz", "'2024-03-31 02:30:00.000001+02'", "'1900-01-01 00:00+00'"),
    "clock": ("time", "'00:00'", "'23:59:59.5'"),
    "span": ("interval", "'2 hours'", "'-3 days'"),
    "token": ("uuid", "'00000000-0000-0000-0000-000000000001'", "'ffffffff-0000-0000-0000-000000000000'"),
    "mood": ("mood", "'sad'", "'glad'"),
    "address": ("inet", "'10.0.0.1'", "'::1'"),
    "blob": ("bytea", "'\\x00ff'", "''"),
    "tags": ("text[]", "'{a,NULL}'", "'{}'"),
    "document": ("jsonb", "'{\"a\": 1}'", "'null'"),
}
NOT_CHOSEN = ("blob", "tags", "document")
SCRIPT = f"""
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE users (id uuid PRIMARY KEY DEFAULT gen_random_uuid());
CREATE TABLE events (user_id uuid NOT NULL REFERENCES users,
    {", ".join(f"{k} {v[0]}" for k, v in KEYS.items())});
INSERT INTO users SELECT FROM generate_series(1, 3);
INSERT INTO events SELECT id, {", ".join(v[1] for v in KEYS.values())} FROM users;
INSERT INTO events SELECT id, {", ".join(v[2] for v in KEYS.values())} FROM users;
INSERT INTO events SELECT id FROM users;
"""
POLICY = f"""
version: 1
tables: {{users: {{columns: [id]}}, events: {{columns: [user_id, {", ".join(KEYS)}]}}}}
protect:
  people: {{entity: users, budget: {{epsilon: 1.0e+15, delta: 0.5}}, labels: {{users: DEL, events: DEL}}}}
queries: {{max_epsilon: 1.0e+12}}
"""


@pytest.fixture(scope="module")
def harness():
    with Harness(create_database(SCRIPT), POLICY) as harness:
        yield harness


@pytest.mark.parametrize("key", [key for key in KEYS if key not in NOT_CHOSEN])
def test_chosen_keys_come_back_as_they_are_stored(harness, key):
    sql = f"SELECT {key}, count(*) FROM events GROUP BY 1 ORDER BY 1"
    ours, theirs = harness.ask(sql, 10**9).rows, plain(harness.database, sql).rows
    assert repr(ours) == repr(theirs) or ours == theirs


@pytest.mark.parametrize(
    "sql",
    [
        *(f"SELECT DISTINCT {key} FROM events" for key in NOT_CHOSEN),
        "SELECT count(DISTINCT document) FROM events",
    ],
)
def test_a_key_that_cannot_be_released_is_refused_while_planning(harness, sql):
    with pytest.raises(Unsupported):
        harness.explain(sql)


@pytest.mark.parametrize("key", [key for key in KEYS if key != "document"])
def test_distinct_values_of_any_other_type_can_be_counted(harness, key):
    assert harness.ask(f"SELECT count(DISTINCT {key}) FROM events", 10**9).rows == [(2,)]
