"""The equalities in a condition: what joins match rows on."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

from dp4sql_proxy.algebra.build import all_of, conjuncts
from dp4sql_proxy.algebra.ir import Call, Cast, Column, Expr
from dp4sql_proxy.algebra.walk import reads
from dp4sql_proxy.policy.types import NUMERIC, TEXT, SqlType

NULL_SAFE = "is not distinct from"
_WIDENING = ("int2", "int4", "int8")


@dataclass(frozen=True, slots=True)
class Equality:
    """Each value of one side equals at most one value of the other."""

    left: Expr
    right: Expr
    null_safe: bool  # NULL matches NULL

    def flipped(self) -> "Equality":
        return Equality(self.right, self.left, self.null_safe)


def equalities(condition: Expr) -> Iterator[Equality]:
    for part in conjuncts(condition):
        match part:
            case Call("=" | "is not distinct from" as name, (a, b)) if _comparable(a.type, b.type):
                yield Equality(uncast(a), uncast(b), name == NULL_SAFE)


def between(condition: Expr, left: Set[Column]) -> Iterator[Equality]:
    """The equalities whose left side reads only these columns, and whose right side reads none of them."""
    for equality in equalities(condition):
        for turned in (equality, equality.flipped()):
            if reads(turned.left) <= left and reads(turned.right).isdisjoint(left):
                yield turned
                break


def uncast(expr: Expr) -> Expr:
    """Strips the casts that keep distinct values distinct, and equal ones equal."""
    while isinstance(expr, Cast) and _is_lossless(expr.operand.type, expr.type):
        expr = expr.operand
    return expr


def _is_lossless(source: SqlType, target: SqlType) -> bool:
    if source.is_integer and target.is_integer:
        return _WIDENING.index(source.name) <= _WIDENING.index(target.name)
    return (source.is_integer and target == NUMERIC) or (source.is_text and target == TEXT)


def _comparable(a: SqlType, b: SqlType) -> bool:
    """Two timestamps can equal one timestamptz, as the clocks go forward, so mixed types are left out."""
    return (a.schema, a.name) == (b.schema, b.name) or (a.is_integer and b.is_integer)


def equal_classes(conditions: Iterable[Expr]) -> dict[Expr, tuple[Expr, ...]]:
    """For each expression that is equated with another, all those that it equals, itself among them."""
    classes: dict[Expr, tuple[Expr, ...]] = {}
    for equality in equalities(all_of(conditions)):
        sides = (equality.left, equality.right)
        if not equality.null_safe and all(map(reads, sides)):
            same = tuple(dict.fromkeys(member for side in sides for member in classes.get(side, (side,))))
            classes |= dict.fromkeys(same, same)
    return classes
