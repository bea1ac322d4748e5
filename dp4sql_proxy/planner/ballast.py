"""Keeps the database from skipping work when a filter matches nobody.

A join that finds one side empty never reads the other, so its time tells whether one person matched. Each
side that private rows can empty therefore gets a dummy row, which the join itself throws away. Likewise no
LIMIT, min or max may walk an index and stop at the first match.
"""

from collections.abc import Sequence
from dataclasses import replace

from dp4sql_proxy.algebra.build import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    conjuncts,
    constant,
    fenced,
    not_,
    not_null,
    predicate,
    when,
)
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Call,
    Column,
    Constant,
    Expr,
    Extend,
    Filter,
    Given,
    Join,
    Limit,
    Relation,
    Scan,
    Select,
    Union,
    Values,
)
from dp4sql_proxy.algebra.liveness import needed_below
from dp4sql_proxy.algebra.walk import (
    columns_of,
    defined,
    expressions,
    inputs,
    map_call,
    map_inputs,
    map_operands,
    map_order,
    nodes,
    reads,
    selected,
)
from dp4sql_proxy.inference.facts import Columns
from dp4sql_proxy.inference.rules import is_public
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import BOOL, SqlType

FEW_CONSTANTS = 64
_REAL = "real"  # the column that tells a dummy row from the others
# A hash table leaves out NULL keys, so the dummy row needs a value of each key's type. Most accept "0".
_SAMPLES = {
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "2000-01-01"),
    **dict.fromkeys(("time", "timetz"), "00:00"),
    **dict.fromkeys(("inet", "cidr"), "0.0.0.0"),
    **dict.fromkeys(("macaddr", "macaddr8"), "00:00:00:00:00:00"),
    "uuid": "00000000-0000-0000-0000-000000000000",
}


def with_ballast(select: Select, policy: Policy) -> Select:
    """The same rows, from a statement whose work does not hinge on one entity."""

    def visit(relation: Relation, needed: Columns) -> Relation:
        below = needed_below(relation, needed)
        rebuilt = map_inputs(relation, lambda source: visit(source, below))
        if _narrows(relation):
            rebuilt = map_inputs(rebuilt, lambda source: fenced(source) if _has_dummy(source) else source)
        match relation, rebuilt:
            case Join(kind, left, right), Join() if kind != "full":  # a full join skips nothing
                # An outer or anti join reads all of its left side, whatever is on the right.
                may_skip = kind in ("inner", "semi")
                if isinstance(right, Values) and len(right.rows) <= FEW_CONSTANTS:  # nothing to skip
                    return rebuilt
                return _join(
                    rebuilt,
                    below,
                    _can_empty(left, below, policy),
                    may_skip and _can_empty(right, below, policy),
                )
            case Limit(source), Limit(_, order) if not is_public(source, below, policy):
                return replace(rebuilt, order=map_order(order, _unindexed))
            case Aggregate(source, ()), Aggregate(_, _, calls) if not is_public(source, below, policy):
                hidden = (
                    (c, map_call(call, _unindexed) if call.name in ("min", "max") else call)
                    for c, call in calls
                )
                return replace(rebuilt, calls=tuple(hidden))
        return rebuilt

    return replace(select, relation=visit(select.relation, selected(select)))


def _narrows(relation: Relation) -> bool:
    """Whether it has a test that the database could move down to a dummy row, which would not pass."""
    if isinstance(relation, Join) and relation.condition != TRUE:  # a side with no rows to read is a constant
        return any(not any(isinstance(n, Scan | Given) for n in nodes(side)) for side in inputs(relation))
    return isinstance(relation, Filter)


def _has_dummy(relation: Relation) -> bool:
    return any(c.name == _REAL for node in nodes(relation) if isinstance(node, Union) for c in node.columns)


def _may_fix_key(side: Relation, keys: Columns) -> bool:
    """From `a = b` and `b = 7` the database infers `a = 7`, which the other side's dummy would fail."""
    tests = [
        part
        for node in nodes(side)
        if isinstance(node, Filter | Join)
        for part in conjuncts(*expressions(node))
    ]
    links = [test for test in tests if _equates_columns(test)]
    for _ in links:
        keys = keys.union(*(reads(link) for link in links if reads(link) & keys))
    computed = (
        column for node in nodes(side) if not isinstance(node, Scan | Given) for column in defined(node)
    )
    return any(reads(test) & keys for test in tests if test not in links) or not keys.isdisjoint(computed)


def _equates_columns(test: Expr) -> bool:
    return isinstance(test, Call) and test.name == "=" and all(isinstance(x, Column) for x in test.args)


def _can_empty(side: Relation, needed: Columns, policy: Policy) -> bool:
    """A whole table cannot: if one entity is all that it holds, there is no work to skip."""
    while isinstance(side, Extend):
        side = side.input
    return not isinstance(side, Scan) and not is_public(side, needed, policy)


def _join(join: Join, needed: Columns, on_left: bool, on_right: bool) -> Relation:
    if not on_left and not on_right:
        return join
    left, right, condition, real = join.left, join.right, join.condition, []
    left, right = (
        fenced(side) if not has_own and _may_fix_key(side, reads(condition)) else side
        for side, has_own in ((left, on_left), (right, on_right))
    )
    if on_left:
        left, condition, flag = _with_dummy(left, condition, needed)
        real.append(flag)
    if on_right:
        right, condition, flag = _with_dummy(right, condition, needed)
        real.append(flag)
    # The test for a real row must read both sides, or the database would apply it before the join.
    right = Extend(right, ((matched := Column("matched", BOOL), TRUE),))
    sides = [column for side in (left, right) for column in _a_column(side, condition)]
    never = all_of(test for column in sides for test in (predicate("is null", column), not_null(column)))
    if join.kind in ("inner", "semi"):
        return Join(join.kind, left, right, all_of([condition, _only_if(all_of(real), never)]))
    kept = all_of([*real, predicate("is null", matched)] if join.kind == "anti" else real)
    return Filter(Join("left", left, right, condition), _only_if(kept, never))


def _only_if(test: Expr, never: Expr) -> Expr:
    """The test, in a form that also reads `never`, and that the database expects nearly every row to pass."""
    return not_null(when(test, TRUE, when(never, TRUE)))


def _a_column(side: Relation, condition: Expr) -> Sequence[Column]:
    columns = columns_of(side)
    read = reads(condition)
    return ([column for column in columns if column in read] or columns)[:1]


def _with_dummy(side: Relation, condition: Expr, needed: Columns) -> tuple[Relation, Expr, Column]:
    own = frozenset(columns_of(side))
    # A sample may lie outside the bounds that the guards rely on. So it goes in a column that only `=` reads,
    # and all else sees NULL.
    keys: dict[Expr, Column] = {}

    def key(expr: Expr) -> Expr:
        is_own = reads(expr) and reads(expr) <= own
        return keys.setdefault(expr, Column("key", expr.type)) if is_own else expr

    condition = all_of(
        [
            map_operands(part, key) if isinstance(part, Call) and part.name == "=" else part
            for part in conjuncts(condition)
        ]
    )
    # Over a bare table the union keeps its indexes, so a filter on the table goes above.
    test: Expr = TRUE
    match side:
        case Filter(Scan() as table, test):
            side = table
    real, stored = Column(_REAL, BOOL), list(keys.values())
    side = Extend(side, ((real, TRUE), *zip(stored, keys, strict=True)))
    columns = tuple(
        dict.fromkeys([real, *stored, *(c for c in columns_of(side) if c in needed | reads(test))])
    )
    row = tuple(
        FALSE if c is real else _sample(c.type) if c in stored else constant(None, c.type) for c in columns
    )
    dummy = Values(tuple(Column(column.name, column.type) for column in columns), (row,))
    union: Relation = Union(columns, ((side, columns), (dummy, dummy.columns)))
    if test != TRUE:
        union = Filter(union, any_of([test, not_(real)]))
    return union, condition, real


def _sample(type: SqlType) -> Constant:
    if type.labels is not None:
        return Constant(next(iter(type.labels), None), type)
    return Constant("{}" if type.name.startswith("_") else _SAMPLES.get(type.name, "0"), type)


def _unindexed(expr: Expr) -> Expr:
    return Call("coalesce", (expr, expr), expr.type)
