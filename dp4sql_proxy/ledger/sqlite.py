"""The ledger in a SQLite file, which any number of processes on one host may share."""

import asyncio
import fcntl
import os
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.ledger.store import PATIENCE_SECONDS, Row, T, Work, unavailable

FILE_NAME = "ledger.sqlite"


class SqliteStore:
    """Reads and writes have a thread each, so that a read never queues behind an fsync."""

    def __init__(self, reader: "_Connection", glancer: "_Connection", writer: "_Connection") -> None:
        self._reader = reader
        self._glancer = glancer
        self._writer = writer

    @classmethod
    async def open(cls, directory: Path, *, create: bool) -> "SqliteStore":
        path = directory / FILE_NAME
        try:
            if not create and not path.exists():
                raise SetupError(f"there is no ledger in {directory}", "Check --state.")
            return cls(*await asyncio.to_thread(_connect, path))
        except (OSError, sqlite3.Error) as error:
            raise SetupError(
                f"cannot open the ledger {path}: {error}",
                "--state must be a directory that this user can write to, on a disk with room.",
            ) from error

    async def fetch(self, sql: str, /, *parameters: Any) -> Sequence[Row]:
        return await self._reader.on_thread(lambda: self._reader.run(sql, parameters))

    async def glance(self, sql: str, /, *parameters: Any) -> Sequence[Row]:
        """On the event loop, as the read takes less than a hand-over to a thread. It waits for no lock."""
        try:
            return self._glancer.run(sql, parameters)
        except sqlite3.Error:
            return await self.fetch(sql, *parameters)

    async def write(self, work: Work[T], *, durable: bool = True) -> T:
        return await self._writer.on_thread(lambda: self._writer.transact(work, durable))

    async def close(self) -> None:
        for connection in (self._reader, self._glancer, self._writer):
            await connection.close()


class _Connection:
    """A connection and its thread. As a Transaction, its methods finish without ever suspending."""

    def __init__(self, path: Path, patience: float = PATIENCE_SECONDS) -> None:
        self._sqlite = sqlite3.connect(path, patience, isolation_level=None, check_same_thread=False)
        self._thread = ThreadPoolExecutor(1, "ledger")

    async def on_thread(self, call: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, call)
        except sqlite3.Error as error:
            raise unavailable(error) from error

    def run(self, sql: str, parameters: Row = ()) -> Sequence[Row]:
        return self._sqlite.execute(sql.replace("$", "?"), parameters).fetchall()

    def transact(self, work: Work[T], durable: bool) -> T:
        self.run(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self.run("BEGIN IMMEDIATE")
        with self._sqlite:  # commits, or rolls back
            try:
                work(self).send(None)
            except StopIteration as finished:
                return cast(T, finished.value)
            raise RuntimeError("ledger work awaited something other than its transaction")

    async def fetch(self, sql: str, /, *parameters: Any) -> Sequence[Row]:
        return self.run(sql, parameters)

    execute = fetch

    async def executemany(self, sql: str, rows: Sequence[Row], /) -> None:
        self._sqlite.executemany(sql.replace("$", "?"), rows)

    async def close(self) -> None:
        await self.on_thread(self._sqlite.close)
        self._thread.shutdown()


def _connect(path: Path) -> tuple[_Connection, _Connection, _Connection]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        # SQLite fails, rather than waits, when two processes turn on its write-ahead log at once.
        fcntl.flock(directory, fcntl.LOCK_EX)
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
        path.chmod(0o600)  # SQLite gives its side files the same mode
        writer = _Connection(path)
        writer.run("PRAGMA journal_mode = WAL")
        writer.run("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        return _Connection(path), _Connection(path, patience=0), writer
    finally:
        os.close(directory)
