import asyncio

import pytest

from dp4sql_proxy.errors import PremiseBroken
from dp4sql_proxy.release.premises import Premises
from tests.support.harness import Harness

SCHEMA = """
CREATE TABLE customer (id int, mail text UNIQUE, card int, town text DEFAULT 'x');
CREATE TABLE rental (id int PRIMARY KEY, customer_id int NOT NULL, shop int, day int);
CREATE TABLE payment (
    id int PRIMARY KEY, mail text NOT NULL REFERENCES customer (mail), rental_id int REFERENCES rental);
"""
ROWS = """
TRUNCATE customer, rental, payment;
INSERT INTO customer VALUES (1, 'a'), (2, 'b'), (3, NULL);
INSERT INTO rental VALUES (1, 1, 1, 1), (2, 1, 1, NULL), (3, 2, 1, NULL), (4, 3, 1, NULL);
INSERT INTO payment VALUES (1, 'a', 1), (2, 'b', 3), (3, 'b', NULL), (4, 'a', NULL);
"""
POLICY = """
version: 1
tables:
  customer: {columns: {id: {}}, primary_key: [id], unique: [card], not_null: [town]}
  rental:
    columns: {id: {}, customer_id: {}, shop: {}, day: {}}
    foreign_keys: {customer_id: customer}
    max_frequency: {customer_id: 2, "shop, day": 1}
  payment: {columns: {id: {}}, same_owner: [mail, rental_id], max_frequency: {rental_id: 1}}
protect:
  people: {entity: customer, budget: {epsilon: 1}, labels: {customer: DEL, rental: DEL, payment: DEL}}
"""


class Counting:
    """A real snapshot that counts its statements."""

    def __init__(self, snapshot, statements, versioned):
        self._snapshot, self._statements = snapshot, statements
        self.version = snapshot.version if versioned else None

    async def fetch(self, select, given):
        self._statements.append(select)
        return await self._snapshot.fetch(select, given)


@pytest.fixture(scope="module")
def shared(postgres):
    with Harness(postgres.create_database(SCHEMA), POLICY) as harness:
        yield harness


@pytest.fixture
def harness(shared):
    shared.database.execute(ROWS)
    return shared


async def check(harness, premises, frequencies=True, statements=None, versioned=True):
    async with harness.engine.snapshot(harness.policy, "UTC") as snapshot:
        await premises.check(
            Counting(snapshot, [] if statements is None else statements, versioned), frequencies
        )


async def violations(harness):
    async with harness.engine.snapshot(harness.policy, "UTC") as snapshot:
        return list(map(str, await Premises(harness.policy).violations(snapshot)))


def test_null_is_bounded_by_no_frequency_and_names_no_owner(harness):
    assert harness.run(violations(harness)) == []


@pytest.mark.parametrize(
    ("change", "violation"),
    [
        (
            "INSERT INTO customer VALUES (3)",
            'customer: "id is unique" is false for 1 value, with up to 2 rows',
        ),
        ("INSERT INTO customer VALUES (NULL), (NULL)", 'customer: "id is never NULL" is false for 2 rows'),
        (
            "UPDATE customer SET card = 1",
            'customer: "card is unique" is false for 1 value, with up to 3 rows',
        ),
        ("UPDATE customer SET town = NULL WHERE id = 2", 'customer: "town is never NULL" is false for 1 row'),
        (
            "INSERT INTO rental VALUES (5, 9)",
            'rental: "customer_id names a row of customer" is false for 1 row',
        ),
        (
            "INSERT INTO payment VALUES (5, 'b', 2), (6, 'a', 4)",
            'payment: "mail and rental_id lead to the same customer" is false for 2 rows',
        ),
        (
            "INSERT INTO rental VALUES (5, 1), (6, 1)",
            'rental: "at most 2 rows share one customer_id" is false for 1 value, with up to 4 rows',
        ),
        (
            "INSERT INTO rental VALUES (5, 2, 1, 1)",
            'rental: "at most 1 rows share one (day, shop)" is false for 1 value, with up to 2 rows',
        ),
    ],
)
def test_a_broken_premise_refuses_and_only_the_curator_learns_which(harness, caplog, change, violation):
    premises = Premises(harness.policy)
    harness.run(check(harness, premises))
    harness.database.execute(change)
    with pytest.raises(PremiseBroken):
        harness.run(check(harness, premises))
    assert violation in caplog.text
    assert harness.run(violations(harness)) == [violation]
    harness.database.execute(ROWS)
    harness.run(check(harness, premises))


def test_frequencies_matter_only_to_a_bound_that_uses_one(harness):
    harness.database.execute("INSERT INTO rental VALUES (5, 1)")
    premises = Premises(harness.policy)
    for _ in range(2):
        harness.run(check(harness, premises, frequencies=False))
        with pytest.raises(PremiseBroken):
            harness.run(check(harness, premises, frequencies=True))


@pytest.mark.parametrize(("versioned", "runs"), [(True, 1), (False, 8)])
def test_racing_queries_share_a_check_only_if_they_provably_read_the_same_data(harness, versioned, runs):
    premises, statements = Premises(harness.policy), []

    async def race():
        await asyncio.gather(*(check(harness, premises, True, statements, versioned) for _ in range(8)))

    harness.run(race())
    assert len(statements) == runs * len(set(statements))
