"""Actions: bounds on how a relation differs between neighbours, and the sensitivity that follows.

An action leads from the database that holds the entity to the one without it. It is a sequence of changes,
so by the triangle inequality the distances that its changes allow add up.
"""

import math
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction

from dp4sql_proxy.algebra.ir import Column
from dp4sql_proxy.algebra.walk import in_order

# A whole number of rows, or UNBOUNDED.
Count = int | float
UNBOUNDED = math.inf


def times(a: Count, b: Count) -> Count:
    return 0 if a == 0 or b == 0 else UNBOUNDED if UNBOUNDED in (a, b) else a * b


class Kind(Enum):
    ADD = "Add"  # the rows appear
    DEL = "Del"  # the rows vanish
    REP = "Rep"  # the rows stay, and change only in `columns`
    ANY = "Any"  # each row does one of those three things


@dataclass(frozen=True, slots=True)
class Change:
    kind: Kind
    rows: Count  # at most
    columns: frozenset[Column] = frozenset()

    def alters(self, columns: Set[Column]) -> bool:
        return not self.columns.isdisjoint(columns)

    def __str__(self) -> str:
        names = "".join(f", {column.name}" for column in in_order(self.columns))
        return f"{self.kind.value}({'∞' if self.rows == UNBOUNDED else self.rows}{names})"


@dataclass(frozen=True, slots=True)
class Action:
    changes: tuple[Change, ...] = ()

    @staticmethod
    def of(changes: Iterable[Change]) -> "Action":
        """Merges like changes, and drops those that change nothing."""
        merged: dict[tuple[Kind, frozenset[Column]], Count] = {}
        for change in changes:
            if change.rows and (change.columns or change.kind is not Kind.REP):
                like = (change.kind, change.columns)
                merged[like] = merged.get(like, 0) + change.rows
        return Action(tuple(Change(kind, rows, columns) for (kind, columns), rows in merged.items()))

    def __iter__(self) -> Iterator[Change]:
        return iter(self.changes)

    def __bool__(self) -> bool:
        return bool(self.changes)

    def __str__(self) -> str:
        return " ".join(map(str, self.changes)) or "none"

    @property
    def columns(self) -> frozenset[Column]:
        return frozenset(column for change in self for column in change.columns)

    def rows(self, *kinds: Kind) -> Count:
        return sum(change.rows for change in self if change.kind in kinds)

    def on(self, columns: Set[Column]) -> "Action":
        """π: the action as a reader of only these columns sees it."""
        return Action.of(Change(c.kind, c.rows, c.columns.intersection(columns)) for c in self)

    def sensitivity(
        self, keys: Set[Column], reads: Set[Column], low: Fraction | int, high: Fraction | int
    ) -> Fraction | None:
        """The L1 sensitivity, over all groups of `keys`, of a sum. None if it is unbounded.

        Each row adds a value in [low, high], which is computed from the columns `reads`. Where a row may add
        nothing (a NULL, a FILTER), the range must hold 0. COUNT(*) reads nothing, and has the range [1, 1].
        """
        largest = Fraction(max(-low, high))
        felt = [(c, _distance(c, keys, reads, largest, high - low)) for c in self]
        felt = [(change, distance) for change, distance in felt if distance]
        if any(change.rows == UNBOUNDED for change, _ in felt):
            return None
        total = sum((Fraction(distance) * int(change.rows) for change, distance in felt), Fraction(0))
        if not keys and (low >= 0 or high <= 0):
            # In a single cell of values of one sign, what appears offsets what vanishes.
            total -= largest * int(min(self.rows(Kind.ADD), self.rows(Kind.DEL)) if largest else 0)
        return total


def _distance(
    change: Change, keys: Set[Column], reads: Set[Column], largest: Fraction | int, width: Fraction | int
) -> Fraction | int:
    """How far one row of this change can move the sums."""
    if change.alters(keys):
        return 2 * largest  # it leaves one group and enters another
    in_place = width if change.alters(reads) else 0
    return in_place if change.kind is Kind.REP else max(largest, in_place)
