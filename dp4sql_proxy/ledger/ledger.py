"""The ledger, as the proxy and the curator's commands use it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.ledger import audit, protections
from dp4sql_proxy.ledger.books import Account, Books, load_accounts, load_balances, load_books, round_up
from dp4sql_proxy.ledger.journal import Journal
from dp4sql_proxy.ledger.replays import Replays
from dp4sql_proxy.ledger.store import Store
from dp4sql_proxy.ledger.tables import open_store, write_live
from dp4sql_proxy.policy.model import Cost, Policy
from dp4sql_proxy.policy.names import NAME_BYTES
from dp4sql_proxy.release.ports import Balance, Outcome, Replay


class Ledger:
    """Implements `release.ports.Accounts`. Accounts and analysts are read from the store on every use, so
    that what another process changes takes effect at once. A failing store raises Unavailable."""

    def __init__(self, store: Store, secret: bytes) -> None:
        # Random, and the same for every proxy on this ledger: it gives unknown users a stable login salt.
        self.secret = secret
        self._store = store
        self._journal = Journal(store)
        self._entities: Mapping[str, str] = {}
        self._replays: Replays | None = None

    @classmethod
    async def open(cls, location: Path | str, *, create: bool = True) -> Self:
        """A Path is a state directory, and a str is a PostgreSQL URL."""
        store = await open_store(location, create=create)
        ((secret, state),) = await store.fetch("SELECT secret, state FROM ledger")
        if state != "live":
            await store.close()
            raise SetupError(
                f"the ledger in {location} is {state} to PostgreSQL",
                "Use --ledger URL." if state == "moved" else "Run `dp4sql ledger move` again to finish.",
            )
        return cls(store, bytes.fromhex(secret))

    async def close(self) -> None:
        await self._journal.close()
        await self._store.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    # Releases

    async def charge(self, analyst: str, costs: Mapping[str, Cost], statement: str) -> Sequence[Balance]:
        rounded = {name: round_up(cost) for name, cost in costs.items()}
        return await self._journal.charge(audit.charged_entry(analyst, statement, rounded), self._entities)

    async def balances(self, analyst: str) -> Sequence[Balance]:
        return await load_balances(self._store, analyst)

    async def record(self, analyst: str, statement: str, outcome: Outcome, detail: str = "") -> None:
        await self._journal.note(audit.free_entry(analyst, statement, outcome, detail))

    async def recall(self, key: str, max_age_seconds: int) -> Replay | None:
        return await self._replays.recall(key, max_age_seconds) if self._replays else None

    async def remember(self, key: str, payload: str) -> None:
        if self._replays:
            await self._replays.remember(key, payload)

    # Protections

    async def adopt(self, policy: Policy) -> None:
        """Charges follow `policy` from now on. If it would strand an account, nothing changes."""
        await write_live(self._store, lambda transaction: protections.adopt(transaction, policy))
        self._entities = protections.entities_of(policy)
        self._replays = Replays(self._store, policy)

    async def rename_protection(self, old: str, new: str, entity: str | None = None) -> None:
        await write_live(self._store, lambda transaction: protections.rename(transaction, old, new, entity))

    async def remove_protection(self, name: str) -> None:
        await write_live(self._store, lambda transaction: protections.remove(transaction, name))

    # Analysts

    async def add_analyst(self, name: str, verifier: str, allowance: Fraction | None = None) -> None:
        """One who was removed comes back with what they had spent."""
        if not name.isprintable() or not 0 < len(name.encode()) <= NAME_BYTES:
            raise SetupError(f"an analyst's name must be 1 to {NAME_BYTES} bytes of printable text")
        if not await self._change(
            """INSERT INTO analyst VALUES ($1, $2, $3, '{}') ON CONFLICT (name)
               DO UPDATE SET verifier = $2, allowance = $3 WHERE analyst.verifier IS NULL""",
            *(name, verifier, _allowance_text(allowance)),
        ):
            raise SetupError(
                f'analyst "{name}" already exists', "`dp4sql analyst password` sets a new password."
            )

    async def remove_analyst(self, name: str) -> None:
        await self._update_analyst(name, "verifier", None)

    async def set_verifier(self, name: str, verifier: str) -> None:
        await self._update_analyst(name, "verifier", verifier)

    async def set_allowance(self, name: str, allowance: Fraction | None) -> None:
        await self._update_analyst(name, "allowance", _allowance_text(allowance))

    async def verifier(self, name: str) -> str | None:
        rows = await self._store.fetch("SELECT verifier FROM analyst WHERE name = $1", name)
        return rows[0][0] if rows else None

    # Reports

    async def books(self) -> Books:
        return await load_books(self._store, None)

    async def accounts(self) -> Sequence[Account]:
        return list((await load_accounts(self._store)).values())

    async def audit(
        self, *, after: int = 0, analyst: str | None = None, last: int | None = None
    ) -> AsyncIterator[audit.Entry]:
        """The entries with an id above `after`, oldest first: all of them, or the `last` few."""
        await self._journal.flush()
        async for entry in audit.read(self._store, after, analyst, last):
            yield entry

    async def _update_analyst(self, name: str, column: str, value: str | None) -> None:
        update = f"UPDATE analyst SET {column} = $2 WHERE name = $1 AND verifier IS NOT NULL"
        if not await self._change(update, name, value):
            raise SetupError(f'there is no analyst "{name}"', "`dp4sql analyst list` shows who there is.")

    async def _change(self, sql: str, *parameters: Any) -> bool:
        """Whether the statement changed a row."""
        returning = f"{sql} RETURNING 1"
        return bool(
            await write_live(self._store, lambda transaction: transaction.fetch(returning, *parameters))
        )


def _allowance_text(allowance: Fraction | None) -> str | None:
    if allowance is not None and allowance < 0:
        raise SetupError("an allowance cannot be negative")
    return None if allowance is None else str(allowance)
