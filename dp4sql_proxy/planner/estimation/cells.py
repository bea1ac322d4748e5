"""Which cell of a released vector each row falls in. The cells are public, and a row falls in at most one."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from dp4sql_proxy.algebra.build import all_of, predicate
from dp4sql_proxy.algebra.ir import Column, Constant, Expr, Given, Join, JoinKind, Relation, Select, Values
from dp4sql_proxy.planner.ballast import FEW_CONSTANTS
from dp4sql_proxy.policy.types import INT4

GivenRows = dict[str, Sequence[Sequence[str | None]]]
# Runs a statement in the release's snapshot. The rows of any Givens that we make go with it.
Fetch = Callable[[Select, GivenRows], Awaitable[Sequence[Sequence[Any]]]]

_LONGEST_KEY = 200


class Cells(Protocol):
    def __len__(self) -> int: ...

    @property
    def given(self) -> GivenRows: ...

    @property
    def columns(self) -> frozenset[Column]:
        """Those that decide a row's cell."""

    def split(self, rows: Relation) -> tuple[Relation, tuple[Column, ...]]:
        """The rows, and what to group them by."""

    def label(self, totals: Relation) -> tuple[Relation, tuple[Column, ...]]:
        """The grouped rows that fall in a cell, and the columns that say which."""

    def index(self, label: Sequence[Any]) -> int: ...


@dataclass(frozen=True, slots=True)
class Groups:
    """A cell for each group."""

    keys: tuple[Column, ...] = ()
    not_null: frozenset[Column] = frozenset()
    values: tuple[tuple[str | None, ...], ...] = ((),)  # each group's keys, as text
    outside: bool = False  # one more cell takes the rows that are in none of the groups

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def given(self) -> GivenRows:
        return {"groups": self._numbered} if self.keys and not self.are_few else {}

    @property
    def are_few(self) -> bool:
        """Then their keys stand in the statement as constants."""
        texts = (text or "" for keys in self.values for text in keys)
        return self.size <= FEW_CONSTANTS and all(len(text) <= _LONGEST_KEY for text in texts)

    @property
    def _numbered(self) -> list[tuple[str | None, ...]]:
        return [(str(number), *keys) for number, keys in enumerate(self.values)]

    def conditions(self) -> list[Expr]:
        """For each group, the test of whether a row is in it."""
        return [
            all_of(
                predicate("is null", key) if text is None else predicate("=", key, Constant(text, key.type))
                for key, text in zip(self.keys, keys, strict=True)
            )
            for keys in self.values
        ]

    def __len__(self) -> int:
        return self.size + self.outside

    @property
    def columns(self) -> frozenset[Column]:
        return frozenset(self.keys)

    def split(self, rows: Relation) -> tuple[Relation, tuple[Column, ...]]:
        return rows, self.keys

    def label(self, totals: Relation) -> tuple[Relation, tuple[Column, ...]]:
        if not self.keys:
            return totals, ()
        number, values = Column("number", INT4), tuple(Column(key.name, key.type) for key in self.keys)
        same = (
            predicate("=" if key in self.not_null else "is not distinct from", key, value)
            for key, value in zip(self.keys, values, strict=True)
        )
        kind: JoinKind = "left" if self.outside else "inner"
        columns = (number, *values)
        listed: Relation = Given("groups", columns, values)
        if self.are_few:
            types = [column.type for column in columns]
            listed = Values(columns, tuple(tuple(map(Constant, row, types)) for row in self._numbered))
        return Join(kind, totals, listed, all_of(same)), (number,)

    def index(self, label: Sequence[Any]) -> int:
        return 0 if not label else self.size if label[0] is None else int(label[0])
