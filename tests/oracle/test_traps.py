"""Ordinary queries on the paper's university for which plausible rules give too little.

Each comes with a pair of neighbours on which plain PostgreSQL's answer moves by the trap's figure.
"""

from dataclasses import replace
from typing import NamedTuple

import pytest

from tests.oracle.databases import Neighbour
from tests.oracle.neighbours import are_neighbours
from tests.oracle.oracle import Oracle
from tests.oracle.queries import Statement
from tests.oracle.world import DEL, PUB, Column, Protection, Reference, Table, World
from tests.support.postgres import create_database


def university(name, guests):
    def number(name, low=0, high=1000, nullable=False):
        return Column(name, "int", (), nullable, {"range": [low, high]})

    def table(name, columns, **most):
        references = [Reference((key,), key.removesuffix("_id"), ("id",)) for key in most]
        frequencies = {(key,): rows for key, rows in most.items()}
        return Table(name, [number("id"), *columns], ("id",), [], references, frequencies)

    marks = [number("grade", 0, 100, nullable=True), number("review", 1, 5, nullable=True)]
    keys = [number("student_id", nullable=guests), number("section_id")]
    tables = [
        table("student", [Column("major", "text", (), declared={"values": ["cs", "maths"]})]),
        table("section", []),
        table("enrollment", [*keys, *marks], student_id=6, section_id=20),
        table("scholarship", [number("student_id"), number("amount")], student_id=2),
    ]
    return World(name, tables, [UNBOUNDED])


def labels(student=PUB, enrollment=PUB, scholarship=PUB):
    return Protection(
        "students", "student", {"student": student, "enrollment": enrollment, "scholarship": scholarship}
    )


UNBOUNDED = labels(DEL, DEL, DEL)
BOUNDED = labels(("major",), ("student_id", "section_id", "grade", "review"), ("student_id", "amount"))
FLEXIBLE = labels(DEL, ("student_id", "grade"), ("student_id", "amount"))
WORLDS = {guests: university("with_guests" if guests else "university", guests) for guests in (False, True)}

# Student 1 has all the rows that the frequencies allow, at the top of their ranges. Six others have none.
BEFORE = {
    "student": [{"id": i, "major": "cs" if i == 1 else "maths"} for i in range(1, 8)],
    "section": [{"id": i} for i in range(1, 7)],
    "enrollment": [
        {"id": i, "student_id": 1, "section_id": i, "grade": 100, "review": 5} for i in range(1, 7)
    ],
    "scholarship": [{"id": i, "student_id": 1, "amount": 1000} for i in (1, 2)],
}


class Trap(NamedTuple):
    sql: str
    protection: Protection
    figure: int
    replaced: tuple = ()  # (column, value): what student 1's REP rows hold afterwards
    guests: bool = False

    def neighbour(self):
        """Unless told otherwise, rows that must leave a deleted student each go to a different one."""
        after = {}
        for table, rows in BEFORE.items():
            label = self.protection.labels.get(table, PUB)
            theirs, others = (rows[:1], rows[1:]) if table == "student" else (rows, [])
            if label == DEL:
                theirs = []
            elif label != PUB:
                wanted = [{"student_id": row["id"] + 1, **dict(self.replaced)} for row in theirs]
                theirs = [
                    row | {c: new[c] for c in new if c in label}
                    for row, new in zip(theirs, wanted, strict=True)
                ]
            after[table] = theirs + others
        return Neighbour(self.protection, ("student", 0), after)


ENROLLED = "student s JOIN enrollment e ON e.student_id = s.id"
BY_MAJOR = f"SELECT major, count(*) FROM {ENROLLED} GROUP BY 1"
TRAPS = {
    "two children multiply": Trap(
        f"SELECT count(*) FROM {ENROLLED} JOIN scholarship h ON h.student_id = s.id", UNBOUNDED, 12
    ),
    "a filtered parent filters its children": Trap(
        f"SELECT count(*) FROM {ENROLLED} WHERE major = 'cs'", FLEXIBLE, 6
    ),
    "a parent's column moves public children": Trap(BY_MAJOR, labels(("major",)), 12, (("major", "maths"),)),
    "DISTINCT loses a group for each row": Trap(
        "SELECT count(*) FROM (SELECT DISTINCT section_id FROM enrollment) d", UNBOUNDED, 6
    ),
    "an alias is as private as its column": Trap(
        "SELECT g, count(*) FROM (SELECT grade AS g FROM enrollment) r GROUP BY 1",
        FLEXIBLE,
        12,
        (("grade", 0),),
    ),
    "moved rows found new owners": Trap("SELECT count(DISTINCT student_id) FROM enrollment", FLEXIBLE, 5),
    "a counted value becomes NULL": Trap(
        "SELECT count(grade) FROM enrollment", FLEXIBLE, 6, (("grade", None),)
    ),
    "a summed value becomes NULL": Trap(
        "SELECT sum(review) FROM enrollment", BOUNDED, 30, (("review", None),)
    ),
    "a lost match leaves a padded row": Trap(
        "SELECT review, count(*) FROM section s LEFT JOIN enrollment e ON e.section_id = s.id GROUP BY 1",
        UNBOUNDED,
        12,
    ),
    "a nullable key filters a join": Trap(
        f"SELECT count(*) FROM {ENROLLED}",
        labels(PUB, ("student_id",)),
        6,
        (("student_id", None),),
        guests=True,
    ),
    "a projection empties the child's action": Trap(
        BY_MAJOR, labels(("major",), ("grade",)), 12, (("major", "maths"),)
    ),
    "an expression widens a range": Trap("SELECT sum(review * 2) FROM enrollment", UNBOUNDED, 60),
    "UNION ALL adds": Trap(
        "SELECT count(*) FROM (SELECT id FROM enrollment UNION ALL SELECT id FROM enrollment) u",
        UNBOUNDED,
        12,
    ),
}


@pytest.fixture(scope="module")
def oracle():
    with Oracle(list(WORLDS.values())) as oracle:
        yield oracle


@pytest.fixture(scope="module")
def plain():
    with create_database("\n".join(world.ddl() for world in WORLDS.values())).connect() as connection:
        yield connection


@pytest.mark.parametrize("trap", TRAPS.values(), ids=TRAPS)
def test_the_bound_covers_a_change_that_real_neighbours_reach(oracle, plain, trap):
    world, neighbour = replace(WORLDS[trap.guests], protections=[trap.protection]), trap.neighbour()
    assert are_neighbours(world, trap.protection, neighbour.entity, BEFORE, neighbour.database)
    before, after = (true_answer(plain, world, rows, trap.sql) for rows in (BEFORE, neighbour.database))
    assert sum(abs(before.get(group, 0) - after.get(group, 0)) for group in before | after) == trap.figure

    trial = oracle.trial(world)
    questions = trial.questions(Statement(trap.sql))
    assert questions[0].route == "inferred"
    assert trial.explain(questions[0]).document["sensitivity"]["students"][0] >= trap.figure
    for case in trial.cases(questions, BEFORE, [neighbour]):
        case.check()
        assert case.used > 0


def true_answer(connection, world, database, sql):
    connection.execute(f"SET search_path = {world.name}; {world.fill(database)}")
    return {row[:-1]: row[-1] or 0 for row in connection.execute(sql)}
