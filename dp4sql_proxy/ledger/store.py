"""What the ledger needs of a database. Its SQL is written once, in what SQLite and PostgreSQL share."""

import logging
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol, TypeVar

from dp4sql_proxy.errors import Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")
Row = Sequence[Any]

# How long to wait for a connection, a lock or a statement before calling the store unavailable.
PATIENCE_SECONDS = 10


class Transaction(Protocol):
    """Parameters are written $1, $2, ..."""

    async def fetch(self, sql: str, /, *parameters: Any) -> Sequence[Row]: ...

    async def execute(self, sql: str, /, *parameters: Any) -> object: ...

    async def executemany(self, sql: str, rows: Sequence[Row], /) -> None: ...


# It may await its transaction and nothing else, since SQLite runs it outside the event loop.
Work = Callable[[Transaction], Coroutine[Any, Any, T]]


class Store(Protocol):
    """Each method raises Unavailable if the database fails, and may be called again afterwards."""

    async def fetch(self, sql: str, /, *parameters: Any) -> Sequence[Row]:
        """One query on the latest committed state. It never waits for a writer."""

    async def glance(self, sql: str, /, *parameters: Any) -> Sequence[Row]:
        """As `fetch`, for a few rows that are read so often that they never leave memory."""

    async def write(self, work: Work[T], *, durable: bool = True) -> T:
        """Runs `work` as a whole or not at all, while no other process writes."""

    async def close(self) -> None: ...


def placeholders(count: int) -> str:
    return ", ".join(f"${number + 1}" for number in range(count))


def unavailable(cause: Exception) -> Unavailable:
    """The cause may name hosts and paths, so it goes to the curator's log and not to the analyst."""
    log.error("the ledger failed: %s", describe(cause))
    return Unavailable(
        "the privacy ledger is unavailable, so nothing can be released",
        "Try again shortly. The curator will find the cause in the proxy's log.",
    )


def describe(cause: BaseException) -> str:
    return str(cause) or type(cause).__name__
