"""Trino gives no snapshot across statements, so each statement checks the premises that it rests on."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Self, TypeVar
from urllib.parse import parse_qs, unquote, urlsplit
from zoneinfo import available_timezones

from trino import auth, dbapi, exceptions

from dp4sql_proxy.algebra.ir import Select
from dp4sql_proxy.algebra.query import Query
from dp4sql_proxy.engines.base import Collation, failed, unreachable
from dp4sql_proxy.engines.drift import require_support
from dp4sql_proxy.engines.threads import Workers
from dp4sql_proxy.engines.translation.printing import Source, translate_select, vetting
from dp4sql_proxy.engines.translation.terms import Vocabulary, literal
from dp4sql_proxy.engines.translation.zones import read_zone
from dp4sql_proxy.engines.trino.catalog import COLUMNS_QUERY, read_columns
from dp4sql_proxy.engines.trino.vocabulary import MOST_BRANCHES, TEMPLATES, TYPES
from dp4sql_proxy.errors import LimitExceeded, SetupError
from dp4sql_proxy.planner.hardening import Dialect
from dp4sql_proxy.planner.ties import reads_private_table
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import Schema, TableName
from dp4sql_proxy.release.answer import TextRow
from dp4sql_proxy.release.ports import GivenRows
from dp4sql_proxy.release.premises import Proviso

log = logging.getLogger(__name__)

T = TypeVar("T")

_FAULTS = (exceptions.Error, exceptions.HttpError, OSError)
_CHUNK_ROWS = 2048
_REMEDY = "Write trino://USER[:PASSWORD]@HOST:PORT/CATALOG[/SCHEMA], with ?secure=true for HTTPS."
_MAX_STAGES = 1000
_SESSION = {
    # Dynamic filters skip rows by what other rows hold, so the time taken would hinge on one entity.
    "enable_dynamic_filtering": "false",
    # Each premise adds up to three stages to a statement, so the default of 150 serves few tables.
    "query_max_stage_count": str(_MAX_STAGES),
}
# Trino meets these limits in a statement's text and plan, where no row has a say.
_LIMITS = {
    "COMPILER_ERROR": ("an expression is too large for Trino to compile", "Nest fewer functions in it."),
    "QUERY_TEXT_TOO_LARGE": (
        "the statement is longer than Trino's query.max-length",
        "Ask for fewer groups, or ask the curator to raise that limit.",
    ),
    "QUERY_HAS_TOO_MANY_STAGES": (
        f"the query and the policy's premises need more than {_MAX_STAGES:,} stages in Trino",
        "Join fewer tables, or ask the curator to expose fewer.",
    ),
}


class TrinoEngine:
    collation = Collation("C", "C.UTF-8")

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        catalog, _, schema = unquote(parts.path).strip("/").lower().partition("/")
        if not (parts.hostname and parts.username and catalog):
            raise SetupError("The Trino URL lacks a user, a host or a catalog.", _REMEDY)
        user, self._home = unquote(parts.username), schema or None
        secure = parts.password is not None or parse_qs(parts.query).get("secure") == ["true"]
        self._options = {
            "host": parts.hostname,
            "port": parts.port or (443 if secure else 8080),
            "user": user,
            "catalog": catalog,
            "source": "dp4sql",
            "timezone": "UTC",
            "session_properties": _SESSION,
            "http_scheme": "https" if secure else "http",
            "auth": auth.BasicAuthentication(user, unquote(parts.password)) if parts.password else None,
        }
        names = literal(" ".join(name for name in available_timezones() if "/" in name))
        zones = self._rows(
            f"SELECT name FROM UNNEST(split({names}, ' ')) AS t (name)"
            " WHERE TRY(with_timezone(TIMESTAMP '2000-01-01', name)) IS NOT NULL"
        )
        self.vocabulary = Vocabulary(
            "Trino", TYPES, TEMPLATES, frozenset(name for (name,) in zones), MOST_BRANCHES
        )
        self.dialect = Dialect(vetting(self.vocabulary), runs_as_written=False)
        self.workers = Workers()

    @classmethod
    async def connect(cls, url: str) -> Self:
        try:
            return await asyncio.to_thread(cls, url)
        except (*_FAULTS, ValueError) as error:
            raise SetupError(f"Cannot connect to Trino: {error}", _REMEDY) from error

    async def introspect(self) -> Schema:
        wanted = (
            f"table_schema = {literal(self._home)}" if self._home else "table_schema <> 'information_schema'"
        )
        try:
            return read_columns(
                await asyncio.to_thread(self._rows, COLUMNS_QUERY.format(wanted)), self._home
            )[0]
        except _FAULTS as error:
            raise SetupError(f"Cannot read Trino's tables: {error}", _REMEDY) from error

    @asynccontextmanager
    async def snapshot(self, policy: Policy, time_zone: str) -> AsyncIterator["TrinoSnapshot"]:
        zone = read_zone(time_zone, self.vocabulary)
        schemas = ", ".join({literal(self._home or table.schema) for table in policy.tables})
        names = ", ".join(literal(table.name) for table in policy.tables)
        query = COLUMNS_QUERY.format(f"table_schema IN ({schemas}) AND table_name IN ({names})")
        try:
            schema, sources = read_columns(await asyncio.to_thread(self._rows, query), self._home)
        except _FAULTS as error:
            log.error("Cannot read Trino's tables: %s", error)
            raise unreachable() from None
        require_support(schema, policy)
        yield TrinoSnapshot(self, policy, sources, zone)

    async def close(self) -> None:
        self.workers.close()

    def connection(self) -> dbapi.Connection:
        """One for each statement, since it holds an HTTP session that threads may not share."""
        return dbapi.connect(**self._options)  # type: ignore[no-untyped-call, no-any-return]

    def _rows(self, sql: str) -> list[list[Any]]:
        with self.connection() as connection:
            return connection.cursor().execute(sql).fetchall()  # type: ignore[no-any-return]


@dataclass(frozen=True, slots=True)
class TrinoSnapshot:
    engine: TrinoEngine
    policy: Policy
    sources: dict[TableName, Source]
    zone: tzinfo
    provisos: list[Proviso] = field(default_factory=list)
    version: None = None

    def provided(self, proviso: Proviso) -> None:
        self.provisos.append(proviso)

    async def fetch(self, select: Select, given: GivenRows) -> Sequence[Sequence[Any]]:
        return [row async for rows in self._chunks(select, given, as_text=False) for row in rows]

    def stream(self, select: Select | Query, given: GivenRows) -> AsyncGenerator[Sequence[TextRow], None]:
        assert isinstance(select, Select), "the dialect does not run a query as it is written"
        return self._chunks(select, given, as_text=True)

    async def _chunks(
        self, select: Select, given: GivenRows, as_text: bool
    ) -> AsyncGenerator[Sequence[Sequence[Any]], None]:
        proviso = (
            self.provisos[-1] if self.provisos and reads_private_table(select.relation, self.policy) else None
        )
        select = proviso.attach(select) if proviso else select
        sql = await asyncio.to_thread(
            translate_select, select, self.engine.vocabulary, self.sources, given, self.zone, as_text
        )
        async with aclosing(self._run(sql)) as chunks:
            async for rows in chunks:
                yield proviso.detach(rows) if proviso else list(map(tuple, rows))

    async def _run(self, sql: str) -> AsyncGenerator[list[list[Any]], None]:
        with self.engine.connection() as connection:
            cursor = connection.cursor()

            def cancel() -> None:
                with suppress(*_FAULTS):
                    cursor.cancel()

            async def step(work: Callable[[], T]) -> T:
                return await self.engine.workers.run(work, cancel, self.policy)

            try:
                await step(lambda: cursor.execute(sql))
                while rows := await step(lambda: cursor.fetchmany(_CHUNK_ROWS)):
                    yield rows
            except _FAULTS as error:
                log.error("Trino failed: %s", error)
                if limit := _LIMITS.get(getattr(error, "error_name", "")):
                    raise LimitExceeded(*limit) from None
                raise failed() from None
            finally:
                await asyncio.to_thread(cancel)
