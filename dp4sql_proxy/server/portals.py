"""The proxy's record of a connection's prepared statements and portals.

The mirror decides what exists. A stale entry here does no harm, since the mirror is asked before it is used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from dp4sql_proxy.errors import LimitExceeded
from dp4sql_proxy.policy.names import NAME_BYTES
from dp4sql_proxy.server import limits
from dp4sql_proxy.server.feed import Feed
from dp4sql_proxy.server.link import Link
from dp4sql_proxy.server.shares import Quota
from dp4sql_proxy.server.statements import Kind, Statement, size_of
from dp4sql_proxy.wire.backend import Column

T = TypeVar("T")
# A change is recorded when its message is queued, so that the rest of a pipeline sees it. This takes it back.
Undo = Callable[[], None]


@dataclass
class Portal:
    """A portal of the protocol, or a cursor: the two share their names."""

    kind: Kind
    formats: tuple[int, ...] = ()
    columns: tuple[Column, ...] | None = None  # of the query that was taken over, if one was
    feed: Feed | None = None
    hold: bool = False  # it outlives its transaction
    pure: bool = False  # running it cannot change a setting
    fetched: int = 0  # of a FETCH that was suspended

    @cached_property
    def size(self) -> int:
        """It keeps its statement alive, so that counts too."""
        return size_of(self) + (self.feed.size if self.feed else 0)


class Registry:
    def __init__(self, link: Link, quota: Quota) -> None:
        self._link, self._quota = link, quota
        self.statements: dict[bytes, Statement] = {}
        self.portals: dict[bytes, Portal] = {}
        self._size_at_most = 0

    @property
    def size(self) -> int:
        return sum(each.size for entries in (self.statements, self.portals) for each in entries.values())

    def statement(self, name: bytes | str) -> Statement | None:
        return self.statements.get(self._key(name))

    def portal(self, name: bytes | str) -> Portal | None:
        return self.portals.get(self._key(name))

    def add_statement(self, name: bytes | str, statement: Statement) -> Undo:
        if name:
            if len(self.statements) >= limits.PREPARED_STATEMENTS + (b"" in self.statements):
                raise _too_many(f"{limits.PREPARED_STATEMENTS} prepared statements", "DEALLOCATE")
            self._size_at_most += len(statement.sql)
            if self._size_at_most > limits.PREPARED_BYTES:
                self._size_at_most = sum(len(other.sql) for other in (statement, *self.statements.values()))
                if self._size_at_most > limits.PREPARED_BYTES:
                    raise _too_many(f"{limits.PREPARED_BYTES} bytes of prepared statements", "DEALLOCATE")
            self._quota.claim(statement.size)
        else:
            self._quota.claim_if_large(statement.size)
        return _put(self.statements, self._key(name), statement)

    def check_room_for_portal(self, name: bytes | str) -> None:
        if name and len(self.portals) >= limits.PORTALS + (b"" in self.portals):
            raise _too_many(f"{limits.PORTALS} open cursors and portals", "CLOSE")
        if name:
            self._quota.claim(0)  # its size is known only after the charge, when it is too late to refuse

    def add_portal(self, name: bytes | str, portal: Portal) -> Undo:
        if name:
            self._quota.take(portal.size)
        return _put(self.portals, self._key(name), portal)

    def drop_statements(self, name: bytes | str | None) -> Undo:
        """None drops all those that have a name."""
        return self._drop(self.statements, name)

    def drop_portals(self, name: bytes | str | None) -> Undo:
        return self._drop(self.portals, name)

    def end_transaction(self) -> None:
        for name in [name for name, portal in self.portals.items() if not portal.hold]:
            del self.portals[name]

    def _drop(self, entries: dict[bytes, T], name: bytes | str | None) -> Undo:
        keys = [key for key in entries if key] if name is None else [self._key(name)]
        dropped = {key: entries.pop(key) for key in keys if key in entries}
        return lambda: entries.update(dropped)

    def _key(self, name: bytes | str) -> bytes:
        return (name if isinstance(name, bytes) else name.encode(self._link.codec))[:NAME_BYTES]


def _put(entries: dict[bytes, T], key: bytes, entry: T) -> Undo:
    earlier = entries.get(key)
    entries[key] = entry

    def undo() -> None:
        if earlier is None:
            entries.pop(key, None)
        else:
            entries[key] = earlier

    return undo


def _too_many(limit: str, remedy: str) -> LimitExceeded:
    return LimitExceeded(
        f"a connection may hold at most {limit}", f"{remedy} those that are no longer needed."
    )
