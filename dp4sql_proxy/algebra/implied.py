"""What a condition on several tables implies of each."""

from collections.abc import Sequence, Set
from dataclasses import replace

from dp4sql_proxy.algebra.build import FALSE, TRUE, all_of, any_of, conjuncts, not_, where
from dp4sql_proxy.algebra.ir import Call, Column, Expr, Extend, Filter, Join, Relation, Scan, Values
from dp4sql_proxy.algebra.walk import columns_of, map_inputs, reads


def with_implied_filters(relation: Relation, known: Sequence[Expr] = ()) -> Relation:
    """The same rows. Under a join on `(a AND x) OR (b AND y)`, one table is filtered by `a OR b` first."""
    match relation:
        case Join("inner" | "semi", _, _, condition):
            known = [*known, *conjuncts(condition)]
            return map_inputs(relation, lambda side: with_implied_filters(side, known))
        case Filter(Scan() as table, test):
            implied = _implied(known, table)
            return replace(relation, predicate=all_of([test, *implied])) if implied else relation
        case Values():
            return relation
        case Filter() | Extend():
            return map_inputs(relation, lambda source: with_implied_filters(source, known))
    return where(map_inputs(relation, with_implied_filters), _implied(known, relation))


def weakened(condition: Expr, columns: Set[Column], truth: bool = True) -> Expr:
    """A condition on these columns alone that follows from the given one, or without `truth` implies it."""
    if reads(condition) <= columns:
        return condition
    match condition:
        case Call("and", parts):
            kept = [weakened(part, columns, truth) for part in parts]
            return FALSE if FALSE in kept else all_of(kept)
        case Call("or", parts):
            kept = [weakened(part, columns, truth) for part in parts]
            return TRUE if TRUE in kept else any_of(part for part in kept if part != FALSE)
        case Call("not", (operand,)):
            inner = weakened(operand, columns, not truth)
            return TRUE if inner == FALSE else FALSE if inner == TRUE else not_(inner)
    return TRUE if truth else FALSE


def _implied(known: Sequence[Expr], relation: Relation) -> list[Expr]:
    columns = frozenset(columns_of(relation))
    return [test for condition in known if reads(test := weakened(condition, columns))]
