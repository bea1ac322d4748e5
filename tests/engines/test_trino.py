import asyncio
import json

import pytest

from dp4sql_proxy.algebra.build import FALSE, scan
from dp4sql_proxy.algebra.ir import Filter, Select
from dp4sql_proxy.errors import LimitExceeded, PremiseBroken, SetupError, Unavailable
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.release.premises import Premises
from tests.support import trino
from tests.support.copies import introspect
from tests.support.elsewhere import chosen_engines
from tests.support.harness import Harness

needs_trino = pytest.mark.skipif("trino" not in chosen_engines(), reason="`make test-trino` runs it")

POLICY = """
version: 1
tables:
  users: {columns: {id: {}, code: {}}, primary_key: [id]}
protect:
  people: {entity: users, budget: {epsilon: 1}, labels: {users: DEL}}
"""


def run(sql):
    return trino.run(trino.trino_port(), sql)


@pytest.fixture
def harness():
    run("CREATE SCHEMA IF NOT EXISTS copy7.home")
    run("DROP TABLE IF EXISTS copy7.home.users")
    run("CREATE TABLE copy7.home.users AS SELECT 1 AS id, CAST('a' AS CHAR(3)) AS code, ARRAY[1] AS list")
    with Harness(f"trino://tests@127.0.0.1:{trino.trino_port()}/copy7/home", POLICY) as harness:
        yield harness


@pytest.mark.parametrize("url", ["trino://127.0.0.1/hive", "trino://me:hunter2@127.0.0.1"])
def test_an_incomplete_url_is_a_setup_error(url):
    with pytest.raises(SetupError, match="lacks a user, a host or a catalog") as caught:
        introspect(url)
    assert "hunter2" not in str(caught.value)


@needs_trino
def test_a_premise_that_breaks_after_its_check_stops_the_statement_even_if_it_has_no_rows(harness):
    rows, premises = scan(harness.policy.tables[TableName("public", "users")]), Premises(harness.policy)
    everyone, nobody = Select(rows, rows.columns), Select(Filter(rows, FALSE), rows.columns)

    async def scenario():
        async with harness.engine.snapshot(harness.policy, "UTC") as snapshot:
            await premises.check(snapshot, frequencies=False)
            assert await snapshot.fetch(everyone, {}) == [(1, "a", "[1]")]
            assert await snapshot.fetch(nobody, {}) == []
            await asyncio.to_thread(run, "INSERT INTO copy7.home.users (id) VALUES (1)")
            with pytest.raises(PremiseBroken):
                await snapshot.fetch(nobody, {})
            with pytest.raises(PremiseBroken):
                await premises.check(snapshot, frequencies=False)

    harness.run(scenario())


@needs_trino
def test_a_table_that_has_gone_is_refused(harness):
    rows = scan(harness.policy.tables[TableName("public", "users")])
    run("DROP TABLE copy7.home.users")
    with pytest.raises(Unavailable, match="schema no longer matches"):
        harness.fetch(Select(rows, rows.columns))


@needs_trino
def test_the_premises_of_forty_tables_fit_in_one_statement():
    run("CREATE SCHEMA IF NOT EXISTS copy7.wide")
    names = [f"t{n}" for n in range(40)]
    for name in names:
        run(f"CREATE TABLE IF NOT EXISTS copy7.wide.{name} AS SELECT 1 AS id, 1 AS owner")
    tables = {
        name: {"columns": ["id"], "primary_key": "id", "foreign_keys": {"owner": "t0"}} for name in names
    }
    tables["t0"].pop("foreign_keys")
    people = {"entity": "t0", "budget": {"epsilon": 10**6}, "labels": dict.fromkeys(names, "DEL")}
    policy = {
        "version": 1,
        "tables": tables,
        "protect": {"people": people},
        "queries": {"max_epsilon": 10**6},
    }
    with Harness(f"trino://tests@127.0.0.1:{trino.trino_port()}/copy7/wide", json.dumps(policy)) as harness:
        assert harness.ask("SELECT count(*) FROM t0", 1e6).rows == [(1,)]


@needs_trino
def test_an_expression_too_large_to_compile_is_refused_before_the_charge(harness):
    def ask(terms):
        days = " + ".join(f"(date '2000-01-01' + id + {n} - date '2000-01-01')" for n in range(terms))
        return harness.ask(f"SELECT count(*) FROM users WHERE {days} > 0", 0.5)

    with pytest.raises(LimitExceeded, match="too large for the backing database"):
        ask(150)
    assert [balance.spent.epsilon for balance in harness.run(harness.ledger.balances("ann"))] == [0]
    assert len(ask(8).rows) == 1
