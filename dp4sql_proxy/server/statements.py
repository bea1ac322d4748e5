"""The kinds of statement that the proxy tells apart."""

import sys
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Literal

from dp4sql_proxy.errors import Refusal
from dp4sql_proxy.wire.copying import CopyFormat

_OBJECT_BYTES = 128


@dataclass(frozen=True, slots=True)
class Plain:
    """Relayed as it stands: SET, SHOW, the empty statement, and whatever the mirror is sure to reject."""


@dataclass(frozen=True, slots=True)
class Transaction:
    verb: Literal["begin", "commit", "other"]


@dataclass(frozen=True, slots=True)
class Refused:
    refusal: type[Refusal]
    message: str
    hint: str | None = None
    # The mirror's privileges stop it too, so it may be prepared there, and its parameters described.
    harmless: bool = False

    def error(self) -> Refusal:
        return self.refusal(self.message, self.hint)


@dataclass(frozen=True, slots=True)
class Select:
    sql: str
    start: int  # its offset in the statement, which the position of an error counts from
    names: frozenset[str] | None  # every name that it could be reading as a table; None if that is any


@dataclass(frozen=True, slots=True)
class Prepare:
    name: str
    body: Select


@dataclass(frozen=True, slots=True)
class ExecutePrepared:
    name: str
    arguments: str  # with their parentheses, or empty


@dataclass(frozen=True, slots=True)
class Deallocate:
    name: str | None  # None: all


@dataclass(frozen=True, slots=True)
class Explain:
    body: Select | ExecutePrepared
    analyze: bool
    format: str


@dataclass(frozen=True, slots=True)
class CopyOut:
    body: Select
    tail: str  # from TO STDOUT on
    plain_format: CopyFormat | None  # if no option changes how a row is written


@dataclass(frozen=True, slots=True)
class Declare:
    name: str
    head: str  # up to and including FOR
    body: Select
    hold: bool
    binary: bool


@dataclass(frozen=True, slots=True)
class Fetch:
    """FETCH or MOVE."""

    name: str
    verb: str
    count: int | None  # None: all that is left
    forward: bool  # it takes the next `count` rows, and so needs no scrolling


@dataclass(frozen=True, slots=True)
class CloseCursor:
    name: str | None  # None: all


@dataclass(frozen=True, slots=True)
class DiscardAll:
    pass


Kind = (
    Plain
    | Transaction
    | Refused
    | Select
    | Prepare
    | ExecutePrepared
    | Deallocate
    | Explain
    | CopyOut
    | Declare
    | Fetch
    | CloseCursor
    | DiscardAll
)


@dataclass(frozen=True)
class Statement:
    sql: str
    start: int  # its offset in the batch
    kind: Kind

    @cached_property
    def size(self) -> int:
        return size_of(self)


def size_of(part: object) -> int:
    """Roughly the memory that a statement, or a part of one, takes up."""
    if is_dataclass(part):
        return _OBJECT_BYTES + sum(size_of(getattr(part, field.name)) for field in fields(part))
    return _OBJECT_BYTES * len(part) if isinstance(part, frozenset | tuple) else sys.getsizeof(part)
