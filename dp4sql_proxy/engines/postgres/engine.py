"""A pool of read-only, repeatable-read snapshots."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from dp4sql_proxy.algebra.build import as_columns
from dp4sql_proxy.algebra.ir import Cast, Column, Join, Scan, Select
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.algebra.printing import Printed, Printer
from dp4sql_proxy.algebra.query import Query
from dp4sql_proxy.algebra.walk import nodes, scans
from dp4sql_proxy.engines.base import POOL_SIZE, Collation, SqlError, failed, timed_out, unreachable
from dp4sql_proxy.engines.drift import require_support
from dp4sql_proxy.engines.postgres.catalog import CATALOG_QUERY, STAMP_QUERY, Catalog, read_catalog
from dp4sql_proxy.engines.postgres.plans import remedies
from dp4sql_proxy.engines.postgres.public import public_sql
from dp4sql_proxy.engines.postgres.sharing import share_operands
from dp4sql_proxy.engines.postgres.streaming import copy_rows
from dp4sql_proxy.engines.tokens import replace_parameters
from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.planner.encodings import postgres_dialect
from dp4sql_proxy.planner.hardening import Dialect
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import Schema
from dp4sql_proxy.policy.types import BOOL, TEXT, quote_name, quote_text
from dp4sql_proxy.release.answer import TextRow
from dp4sql_proxy.release.ports import GivenRows

log = logging.getLogger(__name__)

_OLDEST_VERSION = 14
_CONNECT_SECONDS = 10

# Set in each transaction, so that neither the role's defaults nor a connection pooler can change an answer.
_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;" + "".join(
    f"SET LOCAL {setting};"
    for setting in (
        "search_path = pg_catalog",
        "DateStyle = 'ISO, MDY'",
        "IntervalStyle = postgres",
        "extra_float_digits = 3",
        "bytea_output = hex",
        "lc_monetary = 'C'",
        "standard_conforming_strings = on",
        "array_nulls = on",
        "transform_null_equals = off",
        "join_collapse_limit = 12",  # the printer nests joins in pairs, for the planner to reorder
        "from_collapse_limit = 12",
        "enable_mergejoin = off",  # it stops at the end of its shorter side, which one entity can move
        "plan_cache_mode = force_custom_plan",  # a generic plan takes any array of groups for ten
        "jit = off",  # compiling guarded expressions takes longer than it saves
    )
)

# A tally keeps a total for each entity, and would spill to disk in PostgreSQL's default of 4 MB.
_MORE_MEMORY = "SET LOCAL work_mem = '64MB'"
_REMEMBERED_STATEMENTS = 512

# Two equal snapshots of one running server see the same committed transactions. A standby's snapshot
# does not list the transactions in progress, so it tells only when there are none.
_VERSION = """
    SELECT CASE WHEN NOT pg_is_in_recovery() OR pg_snapshot_xmin(s) = pg_snapshot_xmax(s)
                THEN extract(epoch FROM pg_postmaster_start_time()) || ' ' || s END
    FROM pg_current_snapshot() s
"""

_DATABASE = """
    SELECT to_json(d), current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
           (SELECT source = 'default' FROM pg_catalog.pg_settings WHERE name = 'work_mem')
    FROM pg_catalog.pg_database d WHERE datname = current_database()
"""

_FAULTS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_DISCONNECTS = (
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
    asyncpg.CannotConnectNowError,
    asyncpg.TooManyConnectionsError,
    asyncpg.InterfaceError,
    OSError,
)


@dataclass(frozen=True, slots=True)
class _Verified:
    """The last state of the catalogs that was found to support a policy."""

    policy: Policy
    catalog: Catalog
    stamp: str
    version: str | None


class PostgresEngine:
    def __init__(
        self, pool: "asyncpg.Pool", collation: Collation, dialect: Dialect, default_memory: bool
    ) -> None:
        self._pool = pool
        self._memory = _MORE_MEMORY if default_memory else ""
        self.collation = collation
        self.dialect = dialect
        self._verified: _Verified | None = None

    @classmethod
    async def connect(cls, url: str) -> Self:
        try:
            pool = await asyncpg.create_pool(
                url,
                min_size=1,
                max_size=POOL_SIZE,
                timeout=_CONNECT_SECONDS,
                reset=_no_reset,
                server_settings={"application_name": "dp4sql"},
            )
            ((row, version, encoding, default_memory),) = await pool.fetch(_DATABASE)
        except (*_FAULTS, ValueError) as error:
            raise SetupError(
                f"Cannot connect to the backing database: {str(error) or 'no reply'}",
                "Check that it is running, and the host, port, user, password and database in its URL.",
            ) from error
        database = json.loads(row)
        if version < _OLDEST_VERSION:
            pool.terminate()
            raise SetupError(
                f"The backing database is PostgreSQL {version}; dp4sql needs {_OLDEST_VERSION} or later."
            )
        provider = {"i": "icu", "b": "builtin"}.get(database.get("datlocprovider"), "libc")
        locale = database.get("datlocale") or database.get("daticulocale")
        collation = Collation(database["datcollate"], database["datctype"], provider, locale)
        return cls(pool, collation, postgres_dialect(encoding), default_memory)

    async def introspect(self) -> Schema:
        try:
            async with self._pool.acquire() as connection:
                await connection.execute(_BEGIN)
                document = await connection.fetchval(CATALOG_QUERY, None, None)
                await connection.execute("ROLLBACK")
        except _FAULTS as error:
            raise SetupError(f"Cannot read the backing database's schema: {error}") from error
        return read_catalog(document).schema

    @asynccontextmanager
    async def snapshot(self, policy: Policy, time_zone: str) -> AsyncIterator["PostgresSnapshot"]:
        with _hiding_errors(policy):
            snapshot = await self._open(policy, time_zone)
        try:
            yield snapshot
        finally:
            await self._release(snapshot.connection)

    async def close(self) -> None:
        self._pool.terminate()

    async def _open(self, policy: Policy, time_zone: str) -> "PostgresSnapshot":
        # A pooled connection may have died, or a table to lock have gone, since we last looked.
        with suppress(*_DISCONNECTS, asyncpg.SyntaxOrAccessError, asyncpg.InvalidSchemaNameError):
            return await self._try_open(policy, time_zone)
        self._verified = None
        await self._pool.expire_connections()
        return await self._try_open(policy, time_zone)

    async def _try_open(self, policy: Policy, time_zone: str) -> "PostgresSnapshot":
        milliseconds = min(policy.queries.timeout_seconds * 1000, 2**31 - 1)
        begin = (
            f"{_BEGIN} SET LOCAL TimeZone = {quote_text(time_zone)};"
            f"SET LOCAL statement_timeout = {milliseconds};"
            f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds};"
        )
        connection = await self._pool.acquire(timeout=policy.queries.timeout_seconds)
        try:
            verified = self._verified
            if verified is None or verified.policy is not policy:
                await connection.execute(begin)
                verified = await self._verify(connection, policy, None)
                await connection.execute("ROLLBACK")
            # Locks come first: to an older snapshot, a table looks empty after TRUNCATE or a rewrite.
            tables = ", ".join(table.sql for table in verified.catalog.lockable)
            lock = f"LOCK {tables} IN ACCESS SHARE MODE;" if tables else ""
            await connection.execute(f"{begin}{lock} SAVEPOINT frugal; {self._memory}")
            version = await connection.fetchval(_VERSION)
            if version is None or version != verified.version:
                verified = await self._verify(connection, policy, version)
        except BaseException:
            await self._release(connection)
            raise
        catalog = verified.catalog
        return PostgresSnapshot(connection, policy, catalog, time_zone, version if catalog.steady else None)

    async def _verify(
        self, connection: "PoolConnectionProxy", policy: Policy, version: str | None
    ) -> _Verified:
        last = self._verified
        if (
            last
            and last.policy is policy
            and last.stamp == await connection.fetchval(STAMP_QUERY, last.catalog.sources)
        ):
            catalog, stamp = last.catalog, last.stamp
        else:
            schemas, names = [t.schema for t in policy.tables], [t.name for t in policy.tables]
            catalog = read_catalog(await connection.fetchval(CATALOG_QUERY, schemas, names))
            require_support(catalog.schema, policy)
            stamp = await connection.fetchval(STAMP_QUERY, catalog.sources)
        self._verified = _Verified(policy, catalog, stamp, version)
        return self._verified

    async def _release(self, connection: "PoolConnectionProxy") -> None:
        """asyncpg cancels the query of a cancelled task, and ROLLBACK waits for that to take effect."""

        async def roll_back() -> None:
            with suppress(*_FAULTS):
                try:
                    async with asyncio.timeout(_CONNECT_SECONDS):
                        await connection.execute("ROLLBACK")
                except _FAULTS:
                    connection.terminate()
            await self._pool.release(connection)

        await asyncio.shield(roll_back())


@dataclass(frozen=True, slots=True)
class PostgresSnapshot:
    connection: "PoolConnectionProxy"
    policy: Policy
    catalog: Catalog
    time_zone: str
    version: str | None

    async def fetch(self, select: Select, given: GivenRows) -> Sequence[Sequence[Any]]:
        statement = _statement(select, self.catalog)
        arrays = statement.printed.parameters(given)
        with _hiding_errors(self.policy):
            try:
                return await self._fetch(statement, arrays)
            except asyncpg.DiskFullError:  # in a container, a parallel hash table can outgrow /dev/shm
                await self.connection.execute("ROLLBACK TO frugal")
                return await self._fetch(statement, arrays)

    async def _fetch(self, statement: "_Statement", arrays: Sequence[TextRow]) -> Sequence[Sequence[Any]]:
        sql, sizes = statement.printed.sql, tuple(len(array).bit_length() for array in arrays)
        if statement.joins and sizes not in statement.settings:
            plan = await self.connection.fetchval(f"EXPLAIN (FORMAT JSON) {sql}", *arrays)
            statement.settings[sizes] = remedies(json.loads(plan)[0]["Plan"])
        if settings := statement.settings.get(sizes, {}):
            await self.connection.execute("".join(f"SET LOCAL {k} = {v};" for k, v in settings.items()))
        if statement.zoned:
            await self.connection.execute("SET LOCAL TimeZone = 'UTC'")
        records = await self.connection.fetch(sql, *arrays)
        if statement.zoned:
            await self.connection.execute(f"SET LOCAL TimeZone = {quote_text(self.time_zone)}")
        if settings:
            await self.connection.execute("".join(f"SET LOCAL {name} TO DEFAULT;" for name in settings))
        return list(map(tuple, records))

    async def stream(
        self, select: Select | Query, given: GivenRows
    ) -> AsyncGenerator[Sequence[TextRow], None]:
        if isinstance(select, Query):
            sql = public_sql(select, self.policy, self.catalog.select)
        else:
            printed = _Printer(self.catalog).statement(select)
            arrays = printed.parameters(given)  # COPY takes no parameters
            sql = replace_parameters(printed.sql, lambda number: _array_literal(arrays[number - 1]))
        with _hiding_errors(self.policy, public=isinstance(select, Query)):
            async with aclosing(copy_rows(self.connection, sql)) as chunks:
                async for chunk in chunks:
                    yield chunk


@dataclass(frozen=True, slots=True)
class _Statement:
    printed: Printed
    joins: bool
    # It reads a view that depends on the time zone. A query can do that in UTC alone, and so must the check
    # of a premise, or an analyst could search for the zones in which it fails.
    zoned: bool
    settings: dict[tuple[int, ...], dict[str, str]]  # that its plan needs, by its parameters' rough sizes


@memoised(_REMEMBERED_STATEMENTS)
def _statement(select: Select, catalog: Catalog) -> _Statement:
    plain = [
        c if c.type.is_number or c.type.is_text or c.type == BOOL else Cast(c, TEXT) for c in select.columns
    ]
    relation = share_operands(select.relation)
    printed = _Printer(catalog).statement(Select(*as_columns(relation, plain), select.order))
    joins = any(isinstance(node, Join) for node in nodes(select.relation))
    zoned = any(catalog.schema[scan.table].zoned for scan in scans(select.relation))
    return _Statement(printed, joins, zoned, {})


class _Printer(Printer):
    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog.schema)
        self._conversions = catalog.conversions

    def stored(self, scan: Scan, column: Column) -> str:
        return self._conversions[scan.table].get(column.name) or quote_name(column.name)


@contextmanager
def _hiding_errors(policy: Policy, public: bool = False) -> Iterator[None]:
    try:
        yield
    except (asyncpg.QueryCanceledError, asyncpg.IdleInTransactionSessionTimeoutError):
        raise timed_out(policy) from None
    except _FAULTS as error:
        if public and isinstance(error, asyncpg.DataError | asyncpg.CardinalityViolationError):
            raise SqlError(error.sqlstate, error.args[0]) from None
        log.error("The backing database failed: %s: %s", type(error).__name__, error)
        raise (unreachable() if isinstance(error, _DISCONNECTS) else failed()) from None


async def _no_reset(connection: object) -> None:
    """A transaction of ours leaves nothing to reset."""


def _array_literal(values: TextRow) -> str:
    items = ("NULL" if v is None else '"' + v.replace("\\", "\\\\").replace('"', '\\"') + '"' for v in values)
    return f"CAST({quote_text('{' + ','.join(items) + '}')} AS text[])"
