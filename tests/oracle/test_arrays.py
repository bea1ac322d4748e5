"""The guarantee, where one entity's array is longer than the query's bound, or has another shape."""

from dataclasses import replace

import pytest

from tests.oracle.databases import Neighbour
from tests.oracle.neighbours import are_neighbours
from tests.oracle.oracle import Oracle
from tests.oracle.queries import Statement
from tests.oracle.world import DEL, Column, Protection, Table, World

COLUMNS = [Column("id", "int", ()), Column("marks", "int[]", (), True), Column("list", "jsonb", (), True)]
DELETED, REPLACED = (Protection("users", "users", {"users": label}) for label in (DEL, ("marks", "list")))
WORLD = World("arrays", [Table("users", COLUMNS, ("id",))], [DELETED])

LONG = {"id": 1, "marks": "{1,1,1,1,1,1,1,1,1}", "list": "[1,1,1,1,1,1,1,1,1]"}
OTHERS = [{"id": i, "marks": "{1,2}", "list": "[1,2]"} for i in range(2, 6)]
SHAPES = [(None, None), ("{{2,2,2},{2,2,2}}", '{"a": 2}'), ("[-3:-2]={2,NULL}", '[2,null,"x",[2],2]')]

MARKS = "unnest(marks) WITH ORDINALITY e (x, n)"
LIST = "jsonb_array_elements_text(list) WITH ORDINALITY e (x, n)"
QUERIES = [
    f"SELECT count(*), sum(x) FROM users, {MARKS} WHERE n <= 4",
    f"SELECT x, count(*) FROM users, {MARKS} WHERE n <= 4 AND x IN (1, 2) GROUP BY 1",
    f"SELECT n, count(x) FROM users LEFT JOIN {MARKS} ON n <= 4 GROUP BY 1",
    f"SELECT count(*) FROM users WHERE EXISTS (SELECT FROM {MARKS} WHERE n <= 4 AND x = 1)",
    f"SELECT count(*), sum(x::int) FROM users, {LIST} WHERE n <= 4",
]


@pytest.fixture(scope="module")
def oracle():
    with Oracle([WORLD]) as oracle:
        yield oracle


@pytest.mark.parametrize("sql", QUERIES)
@pytest.mark.parametrize("protection", [DELETED, REPLACED], ids=["deleted", "replaced"])
def test_no_array_moves_an_answer_further_than_is_claimed(oracle, protection, sql):
    world, before = replace(WORLD, protections=[protection]), {"users": [LONG, *OTHERS]}
    theirs = [[]] if protection is DELETED else [[{"id": 1, "marks": a, "list": b}] for a, b in SHAPES]
    neighbours = [Neighbour(protection, ("users", 0), {"users": rows + OTHERS}) for rows in theirs]
    assert all(are_neighbours(world, protection, n.entity, before, n.database) for n in neighbours)

    trial = oracle.trial(world)
    cases = trial.cases(trial.questions(Statement(sql)), before, neighbours)
    for case in cases:
        case.check()
    assert any(case.used > 0 for case in cases)
