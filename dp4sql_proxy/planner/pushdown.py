"""Moves each condition as far down as it can go, and orders inner joins along their keys.

The result has the same rows. Inference, group sets and ranges all learn more from this form.
"""

import operator
from collections.abc import Iterable, Sequence
from itertools import permutations

from dp4sql_proxy.algebra.build import FALSE, TRUE, all_of, any_of, conjuncts, constant, predicate, where
from dp4sql_proxy.algebra.copying import fresh
from dp4sql_proxy.algebra.equalities import NULL_SAFE, between
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Call,
    Column,
    Constant,
    Expr,
    Extend,
    Filter,
    Join,
    Limit,
    Relation,
    Union,
    Values,
    Window,
)
from dp4sql_proxy.algebra.nullability import required
from dp4sql_proxy.algebra.nulls import never_null, rejects_null
from dp4sql_proxy.algebra.walk import columns_of, map_inputs, reads, substitute
from dp4sql_proxy.errors import LimitExceeded
from dp4sql_proxy.inference.facts import facts, fan_out, join_equalities, name_one_row
from dp4sql_proxy.planner.guards import is_allowed
from dp4sql_proxy.planner.ties import reads_private_table
from dp4sql_proxy.policy.model import Policy

MAX_JOINED = 64
_COMPARE = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def push_down(relation: Relation, policy: Policy, conditions: Sequence[Expr] = ()) -> Relation:
    conditions = [part for condition in conditions for part in conjuncts(_simplified(condition))]
    if FALSE in conditions or (isinstance(relation, Limit) and relation.count == 0):
        return Values(columns_of(relation), ())  # a client's probe, which must read no data
    match relation:
        case Filter(source, condition):
            return push_down(source, policy, [condition, *conditions])
        case Extend(source, outputs):
            aliases = {column: expr for column, expr in outputs if isinstance(expr, Column | Constant)}
            below, above = _within([substitute(c, aliases) for c in conditions], columns_of(source))
            return where(Extend(push_down(source, policy, below), outputs), above)
        case Join("inner"):
            return _inner_joins(relation, conditions, policy)
        case Join():
            return _other_join(relation, conditions, policy)
        case Aggregate(source, keys, calls) if keys:
            below, above = _within(conditions, keys, only_allowed=True)
            return where(Aggregate(push_down(source, policy, below), keys, calls), above)
        case Window(source, windows):
            shared = [c for c in columns_of(source) if all(c in call.partition for _, call in windows)]
            below, above = _within(conditions, shared, only_allowed=True)
            return where(Window(push_down(source, policy, below), windows), above)
        case Union(columns, branches):
            pushed = (
                (
                    push_down(
                        branch,
                        policy,
                        [substitute(c, dict(zip(columns, own, strict=True))) for c in conditions],
                    ),
                    own,
                )
                for branch, own in branches
            )
            return Union(columns, tuple(pushed))
    return where(map_inputs(relation, lambda source: push_down(source, policy)), conditions)


def _within(
    conditions: Iterable[Expr], columns: Iterable[Column], only_allowed: bool = False
) -> tuple[list[Expr], list[Expr]]:
    """The conditions that read only these columns, and the rest."""
    available = frozenset(columns)
    inside: list[Expr] = []
    outside: list[Expr] = []
    for part in conditions:
        fits = reads(part) <= available and (not only_allowed or is_allowed(part))
        (inside if fits else outside).append(part)
    return inside, outside


def _other_join(join: Join, conditions: Sequence[Expr], policy: Policy) -> Relation:
    left, right = frozenset(columns_of(join.left)), frozenset(columns_of(join.right))

    def rejects(padded: frozenset[Column]) -> bool:
        return any(rejects_null(part, padded) for part in conditions)

    if join.kind == "left" and rejects(right):
        return push_down(Join("inner", join.left, join.right, join.condition), policy, conditions)
    if join.kind == "full":
        for kept, padded, columns in ((join.left, join.right, left), (join.right, join.left, right)):
            if rejects(columns):
                return push_down(Join("left", kept, padded, join.condition), policy, conditions)
        return where(map_inputs(join, lambda side: push_down(side, policy)), conditions)
    if join.kind == "left":
        matched = required(Join("inner", join.left, join.right, join.condition), policy) & right
        if unmatched := [part for part in conditions if part in {predicate("is null", c) for c in matched}]:
            nulls = tuple((column, constant(None, column.type)) for column in columns_of(join.right))
            anti = Join("anti", join.left, *_renamed_right(join))
            return push_down(Extend(anti, nulls), policy, [c for c in conditions if c not in unmatched])
    to_left, above = _within(conditions, left)
    to_right, on = _within(conjuncts(_simplified(join.condition)), right)
    if join.kind == "semi":
        also_left, on = _within(on, left)
        to_left += also_left
    sides = push_down(join.left, policy, to_left), push_down(join.right, policy, to_right)
    return where(Join(join.kind, *sides, _strict(on, sides, policy)), above)


def _renamed_right(join: Join) -> tuple[Relation, Expr]:
    right, renamed = fresh(join.right)
    return right, substitute(join.condition, renamed)


def _inner_joins(join: Join, conditions: Sequence[Expr], policy: Policy) -> Relation:
    """Joins each table as soon as a key leads to it, so that no cross product loosens a bound."""
    pending, tables, stack = list(conditions), list[Relation](), list[Relation]([join])
    while stack:
        match stack.pop():
            case Join("inner", left, right, condition):
                stack += [right, left]
                pending += conjuncts(_simplified(condition))
            case Filter(source, condition):
                stack.append(source)
                pending += conjuncts(_simplified(condition))
            case other:
                tables.append(other)
    if len(tables) > MAX_JOINED:
        raise LimitExceeded(
            f"the query joins more than {MAX_JOINED} tables", "Split it into simpler queries."
        )
    for i, table in enumerate(tables):
        own, pending = _within(pending, columns_of(table))
        tables[i] = push_down(table, policy, own)
    if any(isinstance(table, Values) and not table.rows for table in tables):
        return Values(columns_of(join), ())
    pending = _join_public_lookups(tables, pending, policy)
    joined = tables.pop(0)
    while tables:
        visible = columns_of(joined)
        options = [(table, *_within(pending, [*visible, *columns_of(table)])) for table in tables]
        table, on, pending = max(options, key=lambda option: _closeness(joined, option[0], option[1], policy))
        tables.remove(table)
        joined = Join("inner", joined, table, _strict(on, (joined, table), policy))
    return where(joined, pending)


def _join_public_lookups(tables: list[Relation], pending: list[Expr], policy: Policy) -> list[Expr]:
    """Puts each public table together with the public ones that it names, and gives the conditions left.

    The timing defence fixes the order of the joins on private rows, so these should meet few, narrow sides.
    """
    public = [table for table in tables if not reads_private_table(table, policy)]
    for child, parent in permutations(public if len(public) < len(tables) else (), 2):
        on, rest = _within(pending, [*columns_of(child), *columns_of(parent)])
        if on and _closeness(child, parent, on, policy)[0]:
            pair = Join("inner", child, parent, _strict(on, (child, parent), policy))
            if fan_out(facts(parent, policy), join_equalities(pair)) <= 1:
                tables[tables.index(child)] = pair
                tables.remove(parent)
                return _join_public_lookups(tables, rest, policy)
    return pending


def _closeness(
    joined: Relation, table: Relation, on: Sequence[Expr], policy: Policy
) -> tuple[bool, bool, bool]:
    equal = list(between(all_of(on), frozenset(columns_of(joined))))
    left, right = facts(joined, policy), facts(table, policy)
    by_key = bool(equal) and any(
        name_one_row(a, b, left, right, equal) for a in left.references for b in right.references
    )
    return by_key, bool(equal), bool(on)


def _strict(on: Iterable[Expr], sides: Iterable[Relation], policy: Policy) -> Expr:
    """IS NOT DISTINCT FROM is `=` where one side is never NULL."""
    present = frozenset[Column]().union(*(required(side, policy) for side in sides))
    return all_of(
        predicate("=", *part.args)
        if isinstance(part, Call)
        and part.name == NULL_SAFE
        and any(never_null(arg, present) for arg in part.args)
        else part
        for part in on
    )


def _simplified(condition: Expr) -> Expr:
    """An expression that is true for the same rows."""
    match condition:
        case Constant(None):
            return FALSE
        case Call(name, (Constant(str(a), x), Constant(str(b), y))) if (
            name in _COMPARE and x.is_integer and y.is_integer
        ):
            return TRUE if _COMPARE[name](int(a), int(b)) else FALSE
        case Call("and", args):
            parts = [_simplified(arg) for arg in args]
            return FALSE if FALSE in parts else all_of(parts)
        case Call("or", args):
            # What every alternative says is often the join's key.
            options = [conjuncts(option) for arg in args if (option := _simplified(arg)) != FALSE]
            common = (
                [part for part in options[0] if all(part in option for option in options)] if options else []
            )
            rest = [all_of(part for part in option if part not in common) for option in options]
            return all_of([*common, TRUE if TRUE in rest else any_of(rest)])
    return condition
