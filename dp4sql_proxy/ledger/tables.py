"""The ledger's tables, and opening a store that holds them."""

import secrets
from pathlib import Path

from dp4sql_proxy.errors import SetupError, Unavailable
from dp4sql_proxy.ledger.postgres import PostgresStore
from dp4sql_proxy.ledger.sqlite import SqliteStore
from dp4sql_proxy.ledger.store import Store, T, Transaction, Work, describe

FORMAT = 1

# Amounts of privacy are fractions written as text, so that neither database can round them. Times are
# seconds since the epoch. Each table's first column is its key.
TABLES = {
    "ledger": """
        format INTEGER PRIMARY KEY, secret TEXT NOT NULL, policy TEXT NOT NULL, state TEXT NOT NULL""",
    "protection": """
        id INTEGER PRIMARY KEY, name TEXT NOT NULL, entity TEXT NOT NULL, active INTEGER NOT NULL,
        epsilon_budget TEXT NOT NULL, delta_budget TEXT NOT NULL,
        epsilon_spent TEXT NOT NULL, delta_spent TEXT NOT NULL, UNIQUE (name, entity)""",
    # A removed analyst has no verifier. `spent` is a JSON object: ε by the protection's id.
    "analyst": """
        name TEXT PRIMARY KEY, verifier TEXT, allowance TEXT, spent TEXT NOT NULL""",
    "audit": """
        id BIGINT PRIMARY KEY, at DOUBLE PRECISION NOT NULL, analyst TEXT NOT NULL, outcome TEXT NOT NULL,
        costs TEXT NOT NULL, detail TEXT NOT NULL, statement TEXT NOT NULL""",
    "replay": """
        key TEXT PRIMARY KEY, at DOUBLE PRECISION NOT NULL, size BIGINT NOT NULL, payload TEXT NOT NULL""",
}
_INDEXES = ("audit_by_analyst ON audit (analyst, id)", "replay_by_age ON replay (at, size)")


async def open_store(location: Path | str, *, create: bool) -> Store:
    """A Path is a state directory, and a str is a PostgreSQL URL."""
    try:
        store: Store = await (
            SqliteStore.open(location, create=create)
            if isinstance(location, Path)
            else PostgresStore.open(location, create=create)
        )
        try:
            await store.write(_create_or_check)
        except BaseException:
            await store.close()
            raise
    except Unavailable as error:
        raise SetupError(f"cannot open the ledger: {describe(error.__cause__ or error)}") from error
    return store


async def write_live(store: Store, work: Work[T], *, durable: bool = True) -> T:
    """Writes, unless the ledger has been moved or upgraded since it was opened."""

    async def checked(transaction: Transaction) -> T:
        if not await transaction.fetch("SELECT 1 FROM ledger WHERE format = $1 AND state = 'live'", FORMAT):
            raise Unavailable(
                "the privacy ledger has been moved or upgraded",
                "The curator must restart this proxy on the new ledger.",
            )
        return await work(transaction)

    return await store.write(checked, durable=durable)


async def _create_or_check(transaction: Transaction) -> None:
    await transaction.execute(f"CREATE TABLE IF NOT EXISTS ledger ({TABLES['ledger']})")
    for (found,) in await transaction.fetch("SELECT format FROM ledger"):
        if found != FORMAT:
            raise SetupError(
                f"the ledger has format {found}, and this version of dp4sql reads format {FORMAT}",
                "Upgrade dp4sql.",
            )
        return
    for name, columns in list(TABLES.items())[1:]:
        await transaction.execute(f"CREATE TABLE {name} ({columns})")
    for index in _INDEXES:
        await transaction.execute(f"CREATE INDEX {index}")
    await transaction.execute("INSERT INTO ledger VALUES ($1, $2, '', 'live')", FORMAT, secrets.token_hex(32))
