import asyncio
import json
import math
from fractions import Fraction
from xml.etree import ElementTree

import pytest

from dp4sql_proxy import engines
from dp4sql_proxy.algebra.query import Settings
from dp4sql_proxy.curation.evaluate import evaluate
from dp4sql_proxy.curation.workbench import Workbench
from dp4sql_proxy.policy.load import parse_policy
from tests.support.commands import dp4sql

SCHEMA = """
CREATE TABLE users (id int PRIMARY KEY, kind char(3) NOT NULL, age int NOT NULL);
INSERT INTO users SELECT i, (ARRAY['a', 'b'])[1 + i % 2], 40 FROM generate_series(1, 2000) i;
INSERT INTO users VALUES (0, 'odd', 40);
"""
POLICY = """
version: 1
tables: {users: {columns: {kind: {values: [a, b]}, age: {range: [0, 30]}}}}
protect: {people: {entity: users, budget: {epsilon: 1}, labels: {users: DEL}}}
"""


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.create_database(SCHEMA).url


@pytest.fixture(scope="module")
def measure(url):
    with asyncio.Runner() as runner:
        engine = runner.run(engines.connect(url))
        opening = Workbench.open(engine, parse_policy(POLICY, runner.run(engine.introspect())))
        bench = runner.run(opening.__aenter__())
        yield lambda sql, epsilon, trials: runner.run(
            evaluate(bench, sql, Settings(Fraction(epsilon), "inferred"), trials)
        )
        runner.run(opening.__aexit__(None, None, None))
        runner.run(engine.close())


def test_the_error_of_a_count_is_that_of_fresh_noise_and_no_budget_runs_out(measure):
    (error,) = measure("SELECT count(*) FROM users", "1/50", trials=400).errors
    # Laplace noise of scale 50. Each margin is over 6 standard errors.
    assert error.mean == pytest.approx(50, abs=17)
    assert error.median == pytest.approx(50 * math.log(2), abs=18)
    assert error.relative == pytest.approx(error.median / 2001)


def test_rows_are_matched_by_key_and_bias_and_withheld_groups_count(measure):
    sql = (
        "SELECT sum(age) / 10 AS tens, dp4sql.margin(sum(age)), kind FROM users GROUP BY kind ORDER BY 3 DESC"
    )
    (error,) = measure(sql, 10**6, trials=2).errors
    # Each declared kind loses 10 years a user to clamping. The third kind's 4 tens are not released.
    assert (error.name, error.median, error.mean) == ("tens", 1000, pytest.approx(2004 / 3))
    assert error.withheld == pytest.approx(1 / 3)


def test_the_command_compares_policies_in_a_table_a_plot_and_json(url, tmp_path):
    (tmp_path / "all.yaml").write_text(POLICY)
    (tmp_path / "ages.yaml").write_text(POLICY.replace("DEL", "{REP: [age]}"))
    queries = (
        "-- how $many$\r\nSELECT count(*) FROM users WHERE kind <> ';';\r\nSELECT age FROM users;\r\nSELEC"
    )
    (tmp_path / "q.sql").write_bytes(queries.encode("utf-8-sig"))
    command = ["evaluate", tmp_path / "q.sql", "--db", url, "--trials", 3, "--policy", tmp_path / "all.yaml"]

    table = dp4sql(*command, "--policy", tmp_path / "ages.yaml", "--plot", tmp_path / "e.svg").stdout
    rows = [line.split()[:4] for line in table.splitlines()]
    assert ["how", "$many$", "all", "inferred"] in rows
    assert ["how", "$many$", "ages", "exact"] in rows
    assert "query 3 is refused under all: syntax error" in table
    assert ElementTree.parse(tmp_path / "e.svg").getroot().tag.endswith("svg")

    counted, listed, _ = json.loads(dp4sql(*command, "--json").stdout)
    assert (counted["sensitivity"], counted["errors"][0]["name"]) == ({"people": [1]}, "count")
    assert "individual" in listed["refused"]
