"""The audit trail: who asked what, and what it cost."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from typing import Literal

from dp4sql_proxy.ledger.store import Row, Store, Transaction
from dp4sql_proxy.policy.model import Cost
from dp4sql_proxy.release.ports import Outcome

# Free statements are not rationed, so what each may add to the disk is. A charged one is kept whole.
MAX_FREE_CHARACTERS = 16_384
PAGE_ENTRIES = 500


@dataclass(frozen=True, slots=True)
class Entry:
    at: datetime
    analyst: str
    outcome: Outcome | Literal["charged"]
    costs: Mapping[str, Cost]  # by the name that each protection had then
    detail: str
    statement: str
    id: int = 0  # rises from 1, without gaps, as entries are stored


def charged_entry(analyst: str, statement: str, costs: Mapping[str, Cost]) -> Entry:
    return Entry(datetime.now(UTC), analyst, "charged", costs, "", statement)


def free_entry(analyst: str, statement: str, outcome: Outcome, detail: str) -> Entry:
    return Entry(datetime.now(UTC), analyst, outcome, {}, _shorten(detail), _shorten(statement))


async def append(transaction: Transaction, entries: Sequence[Entry]) -> None:
    await transaction.executemany(
        "INSERT INTO audit VALUES ((SELECT coalesce(max(id), 0) + 1 FROM audit), $1, $2, $3, $4, $5, $6)",
        [_write_entry(entry) for entry in entries],
    )


async def read(store: Store, after: int, analyst: str | None, last: int | None) -> AsyncIterator[Entry]:
    """Oldest first, a page at a time, up to the newest entry at the time of the call."""
    whose, name = ("", ()) if analyst is None else ("AND analyst = $3", (analyst,))
    ((end,),) = await store.fetch("SELECT coalesce(max(id), 0) FROM audit")
    if last is not None:
        skipped = f"SELECT id FROM audit WHERE id <= $1 {whose} ORDER BY id DESC LIMIT 1 OFFSET $2"
        after = max([after, *(row[0] for row in await store.fetch(skipped, end, last, *name))])
    page = f"SELECT * FROM audit WHERE id > $1 AND id <= $2 {whose} ORDER BY id LIMIT {PAGE_ENTRIES}"
    while rows := await store.fetch(page, after, end, *name):
        for row in rows:
            yield _read_entry(row)
        after = rows[-1][0]


def _write_entry(entry: Entry) -> Row:
    costs = json.dumps({name: [str(cost.epsilon), str(cost.delta)] for name, cost in entry.costs.items()})
    analyst, detail, statement = map(_storable, (entry.analyst, entry.detail, entry.statement))
    return entry.at.timestamp(), analyst, entry.outcome, costs, detail, statement


def _read_entry(row: Row) -> Entry:
    number, at, analyst, outcome, costs, detail, statement = row
    amounts = {name: Cost(*map(Fraction, pair)) for name, pair in json.loads(costs).items()}
    return Entry(datetime.fromtimestamp(at, UTC), analyst, outcome, amounts, detail, statement, number)


def _storable(text: str) -> str:
    """A NUL or a lone surrogate would fail the commit that this entry shares with other analysts' charges."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _shorten(text: str) -> str:
    excess = len(text) - MAX_FREE_CHARACTERS
    return text if excess <= 0 else f"{text[:MAX_FREE_CHARACTERS]} [{excess} more characters]"
