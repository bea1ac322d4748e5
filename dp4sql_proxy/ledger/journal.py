"""Group commit: the charges that arrive during one fsync share the next."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from dp4sql_proxy.errors import Refusal, Unavailable
from dp4sql_proxy.ledger import audit
from dp4sql_proxy.ledger.audit import Entry
from dp4sql_proxy.ledger.books import Books, load_books, save_spending
from dp4sql_proxy.ledger.store import Store, T, Transaction
from dp4sql_proxy.ledger.tables import write_live
from dp4sql_proxy.release.ports import Balance

# Free entries wait this long for company. A crash can lose those still waiting, but never a charge.
LINGER_SECONDS = 0.05
RETRY_SECONDS = 1.0
MAX_WAITING_ENTRIES = 2000


@dataclass(frozen=True, slots=True)
class _Charge:
    entry: Entry
    entities: Mapping[str, str]  # of the protections in the policy that priced it
    settled: asyncio.Future[Sequence[Balance]]


class Journal:
    """One task does the writing, so that cancelling a caller cannot interrupt a transaction."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._charges: list[_Charge] = []
        self._free: list[Entry] = []
        self._flushes: list[asyncio.Future[None]] = []
        self._writer: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def charge(self, entry: Entry, entities: Mapping[str, str]) -> Sequence[Balance]:
        charge = _Charge(entry, entities, asyncio.get_running_loop().create_future())
        self._charges.append(charge)
        self._start()
        return await charge.settled

    async def note(self, entry: Entry) -> None:
        """Returns before the entry is stored, unless so many are waiting that it must wait too."""
        if len(self._free) >= MAX_WAITING_ENTRIES:
            await self.flush()
        self._free.append(entry)
        self._start_after(LINGER_SECONDS)

    async def flush(self) -> None:
        flushed = asyncio.get_running_loop().create_future()
        self._flushes.append(flushed)
        self._start()
        await flushed

    async def close(self) -> None:
        with suppress(Unavailable):
            await self.flush()
        if self._timer:
            self._timer.cancel()

    def _start(self) -> None:
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain())

    def _start_after(self, seconds: float) -> None:
        def ring() -> None:
            self._timer = None
            self._start()

        self._timer = self._timer or asyncio.get_running_loop().call_later(seconds, ring)

    async def _drain(self) -> None:
        written = await self._write_group()
        while self._charges or self._flushes:
            written = await self._write_group()
        if self._free:
            self._start_after(LINGER_SECONDS if written else RETRY_SECONDS)

    async def _write_group(self) -> bool:
        # A caller that has already gone is not charged. One that goes from here on is, in full.
        charges = [charge for charge in self._charges if not charge.settled.done()]
        free, flushes = self._free[:], self._flushes
        self._charges, self._flushes = [], []
        results: Sequence[Sequence[Balance] | Exception] = []
        failure = None
        try:
            if charges or free:
                commit = partial(_commit, free, charges)
                results = await write_live(self._store, commit, durable=bool(charges))
            del self._free[: len(free)]
        except Exception as error:
            results, failure = [error] * len(charges), error
        for charge, result in zip(charges, results, strict=True):
            _settle(charge.settled, result)
        for flushed in flushes:
            _settle(flushed, failure)
        return failure is None


async def _commit(
    free: Sequence[Entry], charges: Sequence[_Charge], transaction: Transaction
) -> list[Sequence[Balance] | Exception]:
    entries = list(free)
    results: list[Sequence[Balance] | Exception] = []
    if charges:
        books = await load_books(transaction, {charge.entry.analyst for charge in charges})
        for charge in charges:
            try:
                results.append(_apply(charge, books))
                entries.append(charge.entry)
            except Refusal as refusal:
                results.append(refusal)
        await save_spending(transaction, books)
    await audit.append(transaction, entries)
    return results


def _apply(charge: _Charge, books: Books) -> Sequence[Balance]:
    # A protection that this proxy does not know of would go unpaid.
    entities = {account.name: account.entity for account in books.accounts.values()}
    if entities != charge.entities or not charge.entry.costs.keys() <= entities.keys():
        raise Unavailable(
            "the ledger's protections are no longer those of this proxy's policy",
            "The curator must reload the policy, or restart the proxy.",
        )
    books.charge(charge.entry.analyst, charge.entry.costs)
    return books.balances(charge.entry.analyst)


def _settle(future: asyncio.Future[T], result: T | Exception) -> None:
    if future.done():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
