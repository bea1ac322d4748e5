"""Generated cases, world by world. Everything about a world follows from its seed."""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

from tests.oracle.databases import draw_neighbourhood, has_neighbours
from tests.oracle.oracle import Oracle
from tests.oracle.queries import draw_statements
from tests.oracle.schemas import draw_world

WORLDS_PER_MIRROR = 40
STATEMENTS = 10  # draws of one or two, for each world
DATABASES = 3  # for each world
NEIGHBOURS = 3  # for each database


@dataclass
class Tally:
    worlds: int = 0
    statements: int = 0
    refused: int = 0
    routes: Counter = field(default_factory=Counter)
    operators: Counter = field(default_factory=Counter)
    moved: int = 0  # cases in which a noisy statistic differed between the neighbours
    tight: int = 0  # cases in which it differed by all that was claimed
    faults: dict = field(default_factory=dict)  # the first for each statement

    def add(self, case):
        self.routes[case.question.route] += 1
        self.operators.update(case.question.statement.operators)
        self.moved += case.used > 0
        self.tight += case.used > 0.999

    def __str__(self):
        def listed(counts):
            return ", ".join(f"{name} {count:,}" for name, count in counts.most_common())

        return (
            f"{self.routes.total():,} cases, from {self.worlds:,} schemas and {self.statements:,} statements "
            f"({self.refused:,} refused); {len(self.faults)} faults.\n"
            f"A noisy statistic moved in {self.moved:,}, and reached its bound in {self.tight:,}.\n"
            f"By route: {listed(self.routes)}.\nBy operator: {listed(self.operators)}."
        )


def campaign(seeds, backing, tally):
    """Yields after each world, so that the caller decides when there have been enough cases."""
    worlds = ((seed, world) for seed in seeds if (world := backing.adapted(world_of(seed))))
    while batch := dict(islice(worlds, WORLDS_PER_MIRROR)):
        with Oracle(list(batch.values()), backing) as oracle:
            for seed, world in batch.items():
                _examine(oracle.trial(world), world, seed, tally)
                yield seed


def world_of(seed):
    rng = random.Random(f"world {seed}")
    while not has_neighbours(rng, world := draw_world(rng, f"w{seed}")):
        pass
    return world


def _examine(trial, world, seed, tally):
    def note(statement, fault):
        fault.add_note(f"Replay with DP4SQL_ORACLE_SEED={seed}")
        tally.faults.setdefault((seed, statement.sql), fault)

    rng, questions = random.Random(seed), []
    statements = [statement for _ in range(STATEMENTS) for statement in draw_statements(rng, world)]
    for statement in statements:
        routes = ("inferred", "capped", "auto") if rng.random() < 0.25 else ("inferred", "capped")
        try:
            answered = trial.questions(statement, rng.choice([1, 20, 1000]), routes)
        except Exception as error:
            error.add_note(statement.sql)
            note(statement, error)
            continue
        questions += answered
        tally.refused += not answered
    tally.worlds += 1
    tally.statements += len(statements)
    for turn in range(DATABASES):
        for case in trial.cases(questions, *draw_neighbourhood(rng, world, NEIGHBOURS), seed=turn):
            tally.add(case)
            if case.fault:
                note(case.question.statement, case.fault)
