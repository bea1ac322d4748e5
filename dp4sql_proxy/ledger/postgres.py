"""The ledger in a schema of a PostgreSQL database, which replicas share."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.ledger.store import PATIENCE_SECONDS, Row, T, Transaction, Work, describe, unavailable

SCHEMA = "dp4sql_ledger"

_FAULTS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

# Under READ COMMITTED, each statement after the lock sees all that the lock's last holder wrote. The time-out
# frees the lock of a replica that has frozen or lost its network.
_BEGIN = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '{PATIENCE_SECONDS // 2}s';
    SELECT pg_advisory_xact_lock({int.from_bytes(b"dp4sql")});
"""
# Any setting but `off` flushes the commit, and the curator may have chosen one that waits for standbys too.
_DURABLE = (
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
)
_NOT_DURABLE = "SET LOCAL synchronous_commit = off"


class PostgresStore:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool

    @classmethod
    async def open(cls, url: str, *, create: bool) -> "PostgresStore":
        settings = {"search_path": SCHEMA, "application_name": "dp4sql ledger"}
        try:
            pool = await asyncpg.create_pool(
                url,
                min_size=1,
                max_size=4,
                timeout=PATIENCE_SECONDS,
                command_timeout=PATIENCE_SECONDS,
                server_settings=settings,
                reset=_leave_as_is,
            )
        except (*_FAULTS, ValueError) as error:
            raise SetupError(
                f"cannot connect to the ledger: {describe(error)}",
                "--ledger must be the URL of a running PostgreSQL: postgresql://user@host/database",
            ) from error
        store = cls(pool)
        try:
            await store.write(lambda transaction: _find_schema(transaction, create))
        except BaseException:
            await store.close()
            raise
        return store

    async def fetch(self, sql: str, /, *parameters: Any) -> Sequence[Row]:
        async with self._connection() as connection:
            return await connection.fetch(sql, *parameters)

    glance = fetch

    async def write(self, work: Work[T], *, durable: bool = True) -> T:
        async with self._connection() as connection:
            await connection.execute(_BEGIN + (_DURABLE if durable else _NOT_DURABLE))
            result = await work(connection)
            await connection.execute("COMMIT")
            return result

    async def close(self) -> None:
        self._pool.terminate()

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Transaction]:
        try:
            connection: Any = await self._pool.acquire(timeout=PATIENCE_SECONDS)
            try:
                yield connection
            except BaseException:
                # Hanging up rolls back, and unlike ROLLBACK it cannot hang on a dead network.
                with suppress(asyncpg.InterfaceError):
                    connection.terminate()
                raise
            finally:
                await self._pool.release(connection)
        except _FAULTS as error:
            raise unavailable(error) from error


async def _find_schema(transaction: Transaction, create: bool) -> None:
    """Looks before it creates, so that a role which owns the schema needs no right on the database."""
    if await transaction.fetch("SELECT 1 FROM pg_namespace WHERE nspname = $1", SCHEMA):
        return
    if not create:
        raise SetupError("that database holds no ledger", "Check --ledger.")
    await transaction.execute(f"CREATE SCHEMA {SCHEMA}")


async def _leave_as_is(connection: object) -> None:
    """No setting outlives a transaction, so the pool's reset would be a wasted round trip."""
