"""Keeps the database from skipping work when a filter matches nobody.

A join that finds one side empty never reads the other, so its time tells whether one person matched. Each
side that private rows can empty therefore gets a dummy row, which the join itself throws away. Nor may the
database get a test of one side out of the join's condition, since that would empty the side again. Likewise
no LIMIT, min or max may walk an index and stop at the first match.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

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
from dp4sql_proxy.algebra.equalities import NULL_SAFE, equal_classes
from dp4sql_proxy.algebra.implied import with_implied_filters
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Call,
    Cast,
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
from dp4sql_proxy.algebra.signatures import COMPARISONS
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

FEW_CONSTANTS = 64  # rows written out in a statement, which take no time to read
_COMPARING = (*COMPARISONS, NULL_SAFE)
# A hash table leaves out NULL keys, so the dummy row needs a value of each key's type. Most accept "0".
_SAMPLES = {
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "2000-01-01"),
    **dict.fromkeys(("time", "timetz"), "00:00"),
    **dict.fromkeys(("inet", "cidr"), "0.0.0.0"),
    **dict.fromkeys(("macaddr", "macaddr8"), "00:00:00:00:00:00"),
    **dict.fromkeys(("int4range", "int8range", "numrange", "daterange", "tsrange", "tstzrange"), "empty"),
    "uuid": "00000000-0000-0000-0000-000000000000",
}


def with_ballast(select: Select, policy: Policy) -> Select:
    """The same rows, from a statement whose work does not hinge on one entity."""
    defended: set[Relation] = set()  # the joins that hold a dummy row

    def shielded(source: Relation) -> Relation:
        return source if defended.isdisjoint(nodes(source)) else fenced(source)

    def visit(relation: Relation, needed: Columns) -> Relation:
        below = needed_below(relation, needed)
        rebuilt = map_inputs(relation, lambda source: visit(source, below))
        if _narrows(relation):
            rebuilt = map_inputs(rebuilt, shielded)
        match relation, rebuilt:
            case Join(kind, left, right, condition), Join() if kind != "full":  # a full join skips nothing
                # An outer or anti join reads all of its left side, whatever is on the right.
                may_skip = kind in ("inner", "semi")
                if isinstance(right, Values) and len(right.rows) <= FEW_CONSTANTS:  # nothing to skip
                    return rebuilt
                if all(is_public(side, below, policy) for side in (left, right)):
                    return rebuilt
                on_left = _can_empty(left, condition, below, policy)
                on_right = may_skip and _can_empty(right, condition, below, policy)
                result = _join(rebuilt, below, on_left, on_right)
                if on_left or on_right:
                    defended.add(result)
                return result
            case Limit(source), Limit(_, order) if not is_public(source, below, policy):
                return replace(rebuilt, order=map_order(order, _unindexed))
            case Aggregate(source, ()), Aggregate(_, _, calls) if not is_public(source, below, policy):
                hidden = (
                    (c, map_call(call, _unindexed) if call.name in ("min", "max") else call)
                    for c, call in calls
                )
                return replace(rebuilt, calls=tuple(hidden))
        return rebuilt

    # `_join` hides what a condition implies of each side, so that goes below the dummy rows first.
    return replace(select, relation=visit(with_implied_filters(select.relation), selected(select)))


def _narrows(relation: Relation) -> bool:
    """Whether it has a test that the database could move down to a dummy row, which would not pass."""
    if isinstance(relation, Join) and relation.condition != TRUE:  # a side with no rows to read is a constant
        return any(not any(isinstance(n, Scan | Given) for n in nodes(side)) for side in inputs(relation))
    return isinstance(relation, Filter)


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


def _can_empty(side: Relation, condition: Expr, needed: Columns, policy: Policy) -> bool:
    """A whole table cannot: if one entity is all that it holds, there is no work to skip.

    But a computed key can be NULL for all the other entities, and a hash table leaves those rows out.
    And where two of its columns equal a third, the database filters it by their being equal.
    """
    _, keys = _keys_as_columns(condition, side, for_dummy=False)
    table, operands = side, [*keys, *reads(condition)]
    while isinstance(table, Extend):
        operands += [expr for column, expr in table.outputs if column in reads(*operands)]
        table = table.input
    own = frozenset(columns_of(side))
    is_filtered = any(len(reads(*same) & own) > 1 for same in equal_classes([condition]).values())
    is_whole = isinstance(table, Scan) and all(map(_is_bare, operands)) and not is_filtered
    return not is_whole and not is_public(side, needed, policy)


def _join(join: Join, needed: Columns, on_left: bool, on_right: bool) -> Relation:
    """The join of private rows, with a dummy row on the sides that are named."""
    condition, sides, real = join.condition, [], []
    for side, gets_dummy in ((join.left, on_left), (join.right, on_right)):
        if gets_dummy:
            side, condition, flag = _with_dummy(side, condition, needed)
            real.append(flag)
        else:
            side, condition = _with_opaque_keys(side, condition)
        sides.append(side)
    left, right = sides
    # The database finds a test of one side in `(a AND x) OR (b AND y)`, or by folding `coalesce(7, x)`. So it
    # sees only comparisons of two columns. All else must read both sides, as must the test for a real row.
    shown = [part for part in conjuncts(condition) if _compares_columns(part)]
    hidden = [part for part in conjuncts(condition) if part not in shown]
    read = [column for side in sides for column in _a_column(side, condition)]
    never = all_of(t for c in read for t in (predicate("is null", c), not_null(c))) if read else FALSE
    if join.kind in ("inner", "semi"):
        hidden = [*real, *hidden]
    condition = all_of([*shown, _only_if(all_of(hidden), never) if hidden else TRUE])
    if join.kind in ("inner", "semi") or not real:
        return Join(join.kind, left, right, condition)
    right = Extend(right, ((matched := Column("matched", BOOL), TRUE),))
    kept = all_of([*real, predicate("is null", matched)] if join.kind == "anti" else real)
    return Filter(Join("left", left, right, condition), _only_if(kept, never))


def _compares_columns(test: Expr) -> bool:
    return isinstance(test, Call) and test.name in _COMPARING and all(map(_is_bare, test.args))


def _is_bare(expr: Expr) -> bool:
    """A column, at most relabelled, which cannot be folded to a constant."""
    match expr:
        case Cast(operand) | Call("collate", (operand, _)):
            return _is_bare(operand)
    return isinstance(expr, Column)


def _keys_as_columns(condition: Expr, side: Relation, for_dummy: bool) -> tuple[Expr, dict[Expr, Column]]:
    """The condition, with a new column for what its comparisons compute from this side alone.

    A dummy row needs one for a bare operand of `=` too.
    """
    own = frozenset(columns_of(side))
    keys: dict[Expr, Column] = {}

    def key(operator: str, expr: Expr) -> Expr:
        match expr:
            case Call("collate", (text, collation)):  # handed on in a column, it could clash with another
                return replace(expr, args=(key(operator, text), collation))
        is_wanted = not _is_bare(expr) or (for_dummy and operator == "=")
        is_key = is_wanted and reads(expr) and reads(expr) <= own
        return keys.setdefault(expr, Column("key", expr.type)) if is_key else expr

    parts = [
        map_operands(part, partial(key, part.name))
        if isinstance(part, Call) and part.name in _COMPARING
        else part
        for part in conjuncts(condition)
    ]
    return all_of(parts), keys


def _with_opaque_keys(side: Relation, condition: Expr) -> tuple[Relation, Expr]:
    """For a side with no dummy row: the database must learn no constant for its keys."""
    condition, keys = _keys_as_columns(condition, side, for_dummy=False)
    if keys:
        side = Extend(side, tuple((column, expr) for expr, column in keys.items()))
    return fenced(side) if _may_fix_key(side, reads(condition)) else side, condition


def _only_if(test: Expr, never: Expr) -> Expr:
    """The test, in a form that also reads `never`, and that the database expects nearly every row to pass."""
    return not_null(when(test, TRUE, when(never, TRUE)))


def _a_column(side: Relation, condition: Expr) -> Sequence[Column]:
    columns = columns_of(side)
    read = reads(condition)
    return ([column for column in columns if column in read] or columns)[:1]


def _with_dummy(side: Relation, condition: Expr, needed: Columns) -> tuple[Relation, Expr, Column]:
    # A sample may lie outside the bounds that the guards rely on. So it goes in a column that only a
    # comparison reads, and all else sees NULL.
    condition, keys = _keys_as_columns(condition, side, for_dummy=True)
    # Over a bare table the union keeps its indexes, so a filter on the table goes above.
    test: Expr = TRUE
    match side:
        case Filter(Scan() as table, test):
            side = table
    real, stored = Column("real", BOOL), list(keys.values())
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
