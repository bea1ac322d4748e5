"""A read-only DuckDB that can reach the one file or folder, and nothing else."""

import asyncio
import glob
import hashlib
import logging
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any, Self, TypeVar

import duckdb

from dp4sql_proxy.algebra.ir import Select
from dp4sql_proxy.algebra.query import Query
from dp4sql_proxy.engines.base import Collation, failed, unreachable
from dp4sql_proxy.engines.drift import require_support
from dp4sql_proxy.engines.duckdb.catalog import Catalog, parquet_files, read_database, read_folder
from dp4sql_proxy.engines.duckdb.vocabulary import TEMPLATES, TYPES
from dp4sql_proxy.engines.threads import Workers
from dp4sql_proxy.engines.translation.printing import translate_select, vetting
from dp4sql_proxy.engines.translation.terms import Vocabulary
from dp4sql_proxy.engines.translation.zones import read_zone
from dp4sql_proxy.errors import SetupError, Unavailable
from dp4sql_proxy.planner.hardening import Dialect
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import Schema
from dp4sql_proxy.release.answer import TextRow
from dp4sql_proxy.release.ports import GivenRows

log = logging.getLogger(__name__)

T = TypeVar("T")

_CHUNK_ROWS = 2048
_REMEDY = "Write duckdb:PATH, where PATH is a DuckDB file or a folder of Parquet files."
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_SETTINGS = (
    "SET GLOBAL TimeZone = 'UTC'",
    # These skip rows by what other rows hold, so the time taken would hinge on one entity.
    "SET GLOBAL disabled_optimizers = 'join_filter_pushdown,top_n,statistics_propagation'",
    "SET GLOBAL enable_external_access = false",
    "SET GLOBAL lock_configuration = true",
)


class DuckDBEngine:
    collation = Collation("C", "C.UTF-8")

    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_folder = path.is_dir()
        self.workers = Workers()
        self._spill = tempfile.TemporaryDirectory(prefix="dp4sql-duckdb-")
        config = {**_CONFIG, "temp_directory": self._spill.name}
        if self._is_folder:
            self._database = duckdb.connect(config=config)
            # DuckDB takes each path as a pattern, and checks it both before and after expanding it.
            self._database.execute("SET allowed_directories = ?", [[str(path), glob.escape(str(path))]])
        else:
            # While it is open, DuckDB's lock keeps any other process from writing to the file.
            self._database = duckdb.connect(path, read_only=True, config=config)
        for setting in _SETTINGS:
            self._database.execute(setting)
        zones = self._database.execute("SELECT name FROM pg_timezone_names()").fetchall()
        self.vocabulary = Vocabulary("DuckDB", TYPES, TEMPLATES, frozenset(name for (name,) in zones))
        self.dialect = Dialect(vetting(self.vocabulary), runs_as_written=False)
        self._known: tuple[str, Catalog] | None = None

    @classmethod
    async def connect(cls, url: str) -> Self:
        path = Path(url.removeprefix("duckdb:")).expanduser().resolve()
        if url == "duckdb:" or not path.exists():
            raise SetupError(f"There is no {url.removeprefix('duckdb:') or 'path'}.", _REMEDY)
        try:
            return await asyncio.to_thread(cls, path)
        except duckdb.Error as error:
            raise SetupError(f"Cannot open {path}: {error}", _REMEDY) from error

    async def introspect(self) -> Schema:
        try:
            return (await asyncio.to_thread(self._catalog))[1].schema
        except (duckdb.Error, OSError) as error:
            raise SetupError(f"Cannot read the tables of {self._path}: {error}") from error

    @asynccontextmanager
    async def snapshot(self, policy: Policy, time_zone: str) -> AsyncIterator["DuckDBSnapshot"]:
        zone = read_zone(time_zone, self.vocabulary)
        try:
            state, catalog = await asyncio.to_thread(self._catalog)
        except (duckdb.Error, OSError) as error:
            log.error("Cannot read the tables of %s: %s", self._path, error)
            raise unreachable() from None
        require_support(catalog.schema, policy)
        yield DuckDBSnapshot(self, policy, catalog, state, zone)

    async def close(self) -> None:
        self.workers.close()
        self._database.close()
        self._spill.cleanup()

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self._database.cursor()

    def state(self) -> str:
        """Changes when any file is written, replaced, added or removed."""
        files = parquet_files(self._path).values() if self._is_folder else [[self._path]]
        stats = ((path, path.stat()) for paths in files for path in paths)
        marks = [(str(path), s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats]
        return hashlib.sha256(repr(marks).encode()).hexdigest()

    def _catalog(self) -> tuple[str, Catalog]:
        state, known = self.state(), self._known
        if known is None or known[0] != state:
            with self.cursor() as cursor:
                found = (
                    read_folder(cursor, parquet_files(self._path))
                    if self._is_folder
                    else read_database(cursor)
                )
            self._known = known = (state, found)
        return known


@dataclass(frozen=True, slots=True)
class DuckDBSnapshot:
    engine: DuckDBEngine
    policy: Policy
    catalog: Catalog
    state: str
    zone: tzinfo

    @property
    def version(self) -> str | None:
        # A view may read the clock.
        return self.state if self.catalog.views.isdisjoint(self.policy.tables) else None

    async def fetch(self, select: Select, given: GivenRows) -> Sequence[Sequence[Any]]:
        with self.engine.cursor() as cursor:
            return await self._run(
                cursor, lambda: cursor.execute(self._sql(select, given, as_text=False)).fetchall()
            )

    async def stream(
        self, select: Select | Query, given: GivenRows
    ) -> AsyncGenerator[Sequence[TextRow], None]:
        assert isinstance(select, Select), "the dialect does not run a query as it is written"
        with self.engine.cursor() as cursor:
            await self._run(cursor, lambda: cursor.execute(self._sql(select, given, as_text=True)))
            while rows := await self._run(cursor, lambda: cursor.fetchmany(_CHUNK_ROWS)):
                yield rows

    def _sql(self, select: Select, given: GivenRows, as_text: bool) -> str:
        return translate_select(
            select, self.engine.vocabulary, self.catalog.sources, given, self.zone, as_text
        )

    async def _run(self, cursor: duckdb.DuckDBPyConnection, work: Callable[[], T]) -> T:
        try:
            return await self.engine.workers.run(
                lambda: self._on_one_state(work), cursor.interrupt, self.policy
            )
        except (duckdb.Error, OSError) as error:
            log.error("DuckDB failed: %s: %s", type(error).__name__, error)
            raise failed() from None

    def _on_one_state(self, work: Callable[[], T]) -> T:
        """Files have no snapshots. What was read while one changed is thrown away."""
        result = work()
        if self.engine.state() != self.state:
            raise Unavailable("the data changed while it was being read", "Try again.")
        return result
