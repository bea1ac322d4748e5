"""What a release needs of the world: an engine that holds the data, and a ledger that holds the accounts."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, Protocol

from dp4sql_proxy.algebra.ir import Select
from dp4sql_proxy.algebra.query import Query
from dp4sql_proxy.planner.hardening import Dialect
from dp4sql_proxy.policy.model import Cost, Policy
from dp4sql_proxy.policy.schema import Schema
from dp4sql_proxy.release.answer import TextRow

# The rows of each Given, by its name.
GivenRows = Mapping[str, Sequence[TextRow]]


class Snapshot(Protocol):
    """One read-only state of the data. The database's own errors never pass through here."""

    @property
    def version(self) -> str | None:
        """Equal for two snapshots only if they provably hold the same data."""

    async def fetch(self, select: Select, given: GivenRows) -> Sequence[Sequence[Any]]:
        """Rows of Python values: int, Decimal, float, bool, str or None."""

    def stream(self, select: Select | Query, given: GivenRows) -> AsyncGenerator[Sequence[TextRow], None]:
        """Rows as text, in bounded memory. A Query must read wholly public tables alone."""


class Engine(Protocol):
    @property
    def dialect(self) -> Dialect: ...

    async def introspect(self) -> Schema: ...

    def snapshot(self, policy: Policy, time_zone: str) -> AbstractAsyncContextManager[Snapshot]:
        """Refuses if the schema no longer supports the policy."""

    async def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Balance:
    """One protection's account, and what one analyst has spent of it."""

    protection: str
    spent: Cost
    left: Cost
    analyst_spent: Fraction
    allowance_left: Fraction | None  # None: the analyst has no allowance of their own


@dataclass(frozen=True, slots=True)
class Replay:
    payload: str
    age_seconds: float


Outcome = Literal["exact", "replayed", "refused"]


class Accounts(Protocol):
    async def charge(self, analyst: str, costs: Mapping[str, Cost], statement: str) -> Sequence[Balance]:
        """Takes all of `costs`, durably and with an audit entry, or raises BudgetSpent and takes none."""

    async def balances(self, analyst: str) -> Sequence[Balance]: ...

    async def record(self, analyst: str, statement: str, outcome: Outcome, detail: str = "") -> None:
        """An audit entry for a statement that cost nothing."""

    async def recall(self, key: str, max_age_seconds: int) -> Replay | None: ...

    async def remember(self, key: str, payload: str) -> None: ...
