"""Moving a SQLite ledger to PostgreSQL. At no moment can both take charges."""

from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.ledger.store import Store, Transaction, placeholders
from dp4sql_proxy.ledger.tables import TABLES, open_store

_PAGE_ROWS = 200


async def move_ledger(directory: Path, url: str) -> None:
    """Freezes the source, then copies it in one transaction. If interrupted, it can be run again."""
    async with AsyncExitStack() as stack:
        source = await open_store(directory, create=False)
        stack.push_async_callback(source.close)
        ((secret, state),) = await source.fetch("SELECT secret, state FROM ledger")
        if state == "moved":
            raise SetupError(f"the ledger in {directory} has already been moved", "Use --ledger URL.")
        target = await open_store(url, create=True)
        stack.push_async_callback(target.close)
        # The secret identifies a ledger: a target that has it holds the copy of an interrupted run.
        if state == "live" or not await target.fetch("SELECT 1 FROM ledger WHERE secret = $1", secret):
            await target.write(_require_empty)
            await source.write(
                lambda transaction: transaction.fetch("UPDATE ledger SET state = 'being moved'")
            )
            await target.write(partial(_copy, source))
        await source.write(lambda transaction: transaction.fetch("UPDATE ledger SET state = 'moved'"))


async def _require_empty(target: Transaction) -> None:
    if await target.fetch("SELECT 1 FROM protection UNION ALL SELECT 1 FROM analyst"):
        raise SetupError("that database already holds a ledger", "Move this one to a database of its own.")


async def _copy(source: Store, target: Transaction) -> None:
    await _require_empty(target)
    await target.execute("DELETE FROM ledger")
    for table, columns in TABLES.items():
        key = columns.split()[0]
        rows = await source.fetch(f"SELECT * FROM {table} ORDER BY {key} LIMIT {_PAGE_ROWS}")
        while rows:
            await target.executemany(f"INSERT INTO {table} VALUES ({placeholders(len(rows[0]))})", rows)
            rows = await source.fetch(
                f"SELECT * FROM {table} WHERE {key} > $1 ORDER BY {key} LIMIT {_PAGE_ROWS}", rows[-1][0]
            )
    await target.execute("UPDATE ledger SET state = 'live'")
