"""Directed cases on the shop.

The oracle has teeth: weaken any one rule, and it finds a pair of neighbours that shows the leak. Each entry
of mutants/*.yaml names a function, an expression in it, a weaker one, and a query that needs the rule. The
same pair must pass once the rule is back, so each entry is a regression test too. A `seed` only saves time.

suspects.yaml holds queries that once leaked, or looked as if they might, and that no one expression guards.
"""

import random
from pathlib import Path

import pytest
import yaml

from tests.oracle.databases import draw_neighbourhood
from tests.oracle.mutation import mutated
from tests.oracle.oracle import Oracle
from tests.oracle.queries import Statement
from tests.oracle.shop import shop
from tests.oracle.transcript import Leak

HERE = Path(__file__).parent
MUTANTS = {
    f"{path.stem}: {title}": mutant
    for path in sorted(HERE.glob("mutants/*.yaml"))
    for title, mutant in yaml.safe_load(path.read_text()).items()
}
SUSPECTS = yaml.safe_load((HERE / "suspects.yaml").read_text())
MOST_DATABASES = 300
SUSPECT_DATABASES = 4


@pytest.fixture(scope="module")
def oracle():
    with Oracle([shop(guests=False), shop(guests=True)]) as oracle:
        yield oracle


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_weakening_a_rule_is_caught(oracle, mutant):
    with mutated(mutant["in"], mutant["old"], mutant["new"]):
        cases = examine(oracle, mutant, mutant.get("seed", 0), MOST_DATABASES)
        seed, fault = next(((seed, case.fault) for seed, case in cases if case.fault), (None, None))
    assert fault, "the oracle missed it"
    if not isinstance(fault, Leak):
        raise fault
    print(f"caught at seed {seed}")
    for _, case in examine(oracle, mutant, seed, 1):
        case.check()


@pytest.mark.parametrize("suspect", SUSPECTS.values(), ids=SUSPECTS)
def test_a_suspect_query_keeps_within_its_claims(oracle, suspect):
    cases = [case for _, case in examine(oracle, suspect, suspect.get("seed", 0), SUSPECT_DATABASES)]
    assert cases, "the query was refused"
    for case in cases:
        case.check()


def examine(oracle, entry, first_seed, databases):
    world = shop(entry.get("guests", False), entry.get("labels"), entry.get("second"))
    trial = oracle.trial(world)
    questions = trial.questions(Statement(entry["sql"]), epsilon=20, routes=[entry.get("route", "inferred")])
    for seed in range(first_seed, first_seed + databases) if questions else ():
        for case in trial.cases(questions, *draw_neighbourhood(random.Random(seed), world, 3), seed):
            yield seed, case
