import asyncio
import csv
import io
import json
from fractions import Fraction

import pytest

from dp4sql_proxy.ledger.ledger import Ledger
from dp4sql_proxy.policy.model import Cost, Policy, Protection, QueryRules
from dp4sql_proxy.policy.schema import TableName
from tests.support.commands import dp4sql

HOSTILE = '=HYPERLINK("x")\n9  2030-01-01 ann exact\x1b[2J'


@pytest.fixture
def run(tmp_path):
    """Runs a command on a ledger in which ann has spent a quarter of the budget."""

    async def spend():
        people = Protection("people", TableName("public", "users"), Cost(Fraction(1)), {})
        async with await Ledger.open(tmp_path) as ledger:
            await ledger.adopt(Policy({}, (people,), QueryRules(), "fingerprint"))
            await ledger.add_analyst("ann", "verifier")
            await ledger.charge("ann", {"people": Cost(Fraction(1, 4))}, "SELECT count(*) FROM users")
            await ledger.record("ann", HOSTILE, "refused", "no")

    asyncio.run(spend())
    return lambda *words, **options: dp4sql(*words, env={"DP4SQL_STATE": str(tmp_path)}, **options)


def rows(result):
    return [line.split() for line in result.stdout.splitlines()[2:]]


def test_analysts_are_listed_with_allowance_and_spending(run):
    assert (
        "secret"
        not in run(
            "analyst", "add", "[bold]", "--epsilon", "1e-1", "--password-stdin", input="secret\n"
        ).output
    )
    run("analyst", "allowance", "ann", "2")
    assert sorted(rows(run("analyst", "list"))) == [["[bold]", "0.1", "0"], ["ann", "2", "0.25"]]
    run("analyst", "remove", "[bold]")
    run("analyst", "allowance", "ann", "none")
    assert rows(run("analyst", "list")) == [["ann", "-", "0.25"]]


def test_spending_follows_a_renamed_protection(run):
    run("protection", "rename", "people", "persons")
    assert rows(run("budget")) == [["persons", "users", "0.25", "0.75", "0", "0"]]
    assert json.loads(run("budget", "--json").stdout)[0]["epsilon_left"] == 0.75
    run("protection", "remove", "persons")
    assert json.loads(run("budget", "--json").stdout) == []


def test_an_analysts_text_stays_text_in_the_audit_trail(run):
    text = run("audit").stdout
    assert len(text.splitlines()) == 2
    assert "\x1b" not in text
    assert "charged (people epsilon=0.25)" in text
    charged, refused = csv.DictReader(io.StringIO(run("audit", "--format", "csv").stdout))
    assert charged["statement"] == "SELECT count(*) FROM users"
    assert refused["statement"].startswith("'=HYPERLINK")
    assert json.loads(run("audit", "--format", "json", "--last", 1).stdout)["statement"] == HOSTILE


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("analyst add ann", "already exists"),
        ("analyst add bob --epsilon lots", "is not an ε"),
        ("analyst add bob --epsilon -1", "is not an ε"),
        ("analyst add bob --password-stdin", "holds no password"),
        ("analyst password bob", 'no analyst "bob"'),
        ("budget --ledger postgresql:///other", "two ledgers"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(run, words, message):
    assert message in run(*words.split(), status=1, input="").stderr
    assert rows(run("analyst", "list")) == [["ann", "-", "0.25"]]


def test_a_mistyped_folder_does_not_become_an_empty_ledger(tmp_path):
    assert "typo" in dp4sql("budget", "--state", tmp_path / "typo", status=1).stderr
    assert not (tmp_path / "typo").exists()
