"""Answers already paid for. Losing one costs budget and never privacy, so they are a cache."""

import time
from collections import OrderedDict
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from dp4sql_proxy.errors import Unavailable
from dp4sql_proxy.ledger.store import Store, Transaction
from dp4sql_proxy.ledger.tables import write_live
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.release.ports import Replay

MAX_STORED_BYTES = 256 << 20
MAX_MEMORY_BYTES = 16 << 20
_ROW_BYTES = 256  # a row's key and index entries, roughly
_PRUNE_SECONDS = 60
# How long this process serves its own copy before it looks whether a replica has stored a fresher answer.
_TRUST_SECONDS = 1


class _Held(NamedTuple):
    payload: str
    released_at: float
    seen_at: float  # when this process last wrote or read it in the store


class Replays:
    """The replays of one policy: in the store, and the latest of them in memory as well."""

    def __init__(self, store: Store, policy: Policy) -> None:
        self._store = store
        self._policy = policy
        self._memory: OrderedDict[str, _Held] = OrderedDict()
        self._memory_bytes = 0
        self._pruned_at = 0.0
        self._unpruned_bytes = 0

    async def recall(self, key: str, max_age_seconds: int) -> Replay | None:
        now = time.time()
        held = self._memory.get(key)
        if held is None or not 0 <= now - held.seen_at < _TRUST_SECONDS:
            rows = await self._store.fetch("SELECT payload, at FROM replay WHERE key = $1", self._digest(key))
            if not rows:
                return None
            held = self._hold(key, *rows[0])
        age = max(now - held.released_at, 0.0)
        return Replay(held.payload, age) if age < max_age_seconds else None

    async def remember(self, key: str, payload: str) -> None:
        now, size = time.time(), len(payload) + _ROW_BYTES
        if size > MAX_STORED_BYTES // 4 or not self._policy.queries.replay_seconds:
            return
        self._hold(key, payload, now)
        self._unpruned_bytes += size
        prune = self._unpruned_bytes > MAX_STORED_BYTES // 16 or now - self._pruned_at > _PRUNE_SECONDS
        if prune:
            self._pruned_at, self._unpruned_bytes = now, 0

        async def insert(transaction: Transaction) -> None:
            await transaction.execute(
                """INSERT INTO replay VALUES ($1, $2, $3, $4) ON CONFLICT (key)
                   DO UPDATE SET at = excluded.at, size = excluded.size, payload = excluded.payload""",
                *(self._digest(key), now, size, payload),
            )
            if prune:
                await _prune(transaction, now - self._policy.queries.replay_seconds)

        # The answer is paid for, so it goes out even if it cannot be kept.
        with suppress(Unavailable):
            await write_live(self._store, insert, durable=False)

    def _digest(self, key: str) -> str:
        """With the policy in it, since a replica that has yet to reload may still be storing answers."""
        return sha256(f"{self._policy.fingerprint}\0{key}".encode()).hexdigest()

    def _hold(self, key: str, payload: str, released_at: float) -> _Held:
        if key in self._memory:
            self._drop(key)
        held = self._memory[key] = _Held(payload, released_at, time.time())
        self._memory_bytes += len(key) + len(payload) + _ROW_BYTES
        while self._memory_bytes > MAX_MEMORY_BYTES:
            self._drop(next(iter(self._memory)))
        return held

    def _drop(self, key: str) -> None:
        self._memory_bytes -= len(key) + len(self._memory.pop(key).payload) + _ROW_BYTES


async def _prune(transaction: Transaction, expired_before: float) -> None:
    """Drops what has expired, and then the oldest, leaving enough room that this is seldom needed."""
    await transaction.execute("DELETE FROM replay WHERE at < $1", expired_before)
    ((held,),) = await transaction.fetch("SELECT coalesce(sum(size), 0) FROM replay")
    if held > MAX_STORED_BYTES * 15 // 16:
        await transaction.execute(
            """DELETE FROM replay WHERE at <= (
                   SELECT max(at) FROM (SELECT at, sum(size) OVER (ORDER BY at DESC) AS held FROM replay) r
                   WHERE held > $1)""",
            MAX_STORED_BYTES * 3 // 4,
        )
