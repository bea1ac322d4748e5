"""EXISTS, IN, ANY, ALL and scalar subqueries, as joins."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dp4sql_proxy.algebra.build import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    constant,
    not_,
    predicate,
    where,
)
from dp4sql_proxy.algebra.copying import fresh
from dp4sql_proxy.algebra.decorrelation import dependent_join, is_correlated
from dp4sql_proxy.algebra.equalities import between
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Call,
    Case,
    Column,
    Constant,
    Expr,
    Extend,
    Filter,
    Limit,
    Relation,
    Scan,
    Values,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.nullability import required
from dp4sql_proxy.algebra.nulls import never_null
from dp4sql_proxy.algebra.signatures import COMPARISONS
from dp4sql_proxy.algebra.walk import columns_of, defined, nodes, reads, scans, substitute
from dp4sql_proxy.errors import WouldReveal
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import BOOL, INT8

_COUNT = AggregateCall("count", (), INT8)


@dataclass(frozen=True, slots=True)
class Exists:
    """Does `test` hold for any row? For EXISTS it is TRUE. For IN and ANY it may be NULL, and so may this."""

    relation: Relation
    test: Expr = TRUE


@dataclass(frozen=True, slots=True)
class Scalar:
    relation: Relation
    column: Column


# Each subquery, by the column that stands for it in expressions.
Subqueries = dict[Column, Exists | Scalar]


def keep_where(
    outer: Relation, conditions: Sequence[Expr], subqueries: Subqueries, policy: Policy
) -> Relation:
    """A WHERE or HAVING. A subquery that is a whole conjunct becomes a semi or anti join."""
    plain = [part for part in conditions if reads(part).isdisjoint(subqueries)]
    outer = where(outer, plain)  # first, so that a copy of the outer rows is as small as can be
    for part in (part for part in conditions if part not in plain):
        wanted, operand = _unnegated(part)
        match subqueries.get(operand) if isinstance(operand, Column) else None:
            case Exists(inner, test) if test != TRUE or is_correlated(inner, outer):
                outer = attach(outer, [test], subqueries, policy)
                outer = dependent_join("semi" if wanted else "anti", outer, inner, test)
                if not wanted:
                    outer, unknown = _is_unknown(outer, Exists(inner, test), policy)
                    outer = where(outer, [] if unknown == FALSE else [not_(unknown)])
            case _:
                outer = attach(outer, [part], subqueries, policy, null_is_false=_only_truth_matters(part))
                outer = Filter(outer, part)
    return outer


def attach(
    outer: Relation,
    exprs: Iterable[Expr],
    subqueries: Subqueries,
    policy: Policy,
    null_is_false: frozenset[Expr] = frozenset(),
) -> Relation:
    """The outer rows, with a column for each subquery that the expressions read."""
    read = reads(*exprs)
    for column, subquery in subqueries.items():
        if column not in read or column in columns_of(outer):
            continue
        if isinstance(subquery, Scalar):
            inner, renamed = fresh(_single(subquery.relation, policy))
            value: Expr = renamed[subquery.column]
            outer = dependent_join("left", outer, inner, TRUE, [renamed[subquery.column]])
        else:
            outer = attach(outer, [subquery.test], subqueries, policy)
            outer, value = _any_row(outer, subquery.relation, subquery.test)
            if column not in null_is_false:
                outer, unknown = _is_unknown(outer, subquery, policy)
                if unknown != FALSE:
                    value = Case(((value, TRUE), (unknown, Constant(None, BOOL))), FALSE, BOOL)
        outer = Extend(outer, ((column, value),))
    return outer


def _unnegated(condition: Expr) -> tuple[bool, Expr]:
    if isinstance(condition, Call) and condition.name == "not":
        wanted, operand = _unnegated(condition.args[0])
        return not wanted, operand
    return True, condition


def _only_truth_matters(condition: Expr) -> frozenset[Expr]:
    """The operands that are reached through AND and OR alone, where NULL does what FALSE does."""
    leaves, stack = [], [condition]
    while stack:
        if isinstance(expr := stack.pop(), Call) and expr.name in ("and", "or"):
            stack.extend(expr.args)
        else:
            leaves.append(expr)
    elsewhere = reads(*(leaf for leaf in leaves if not isinstance(leaf, Column)))
    return frozenset(leaves) - elsewhere


def _any_row(outer: Relation, inner: Relation, test: Expr) -> tuple[Relation, Expr]:
    inner, renamed = fresh(inner)
    count = Column("count", INT8)
    counted = Aggregate(where(inner, [substitute(test, renamed)]), (), ((count, _COUNT),))
    return dependent_join("left", outer, counted, TRUE, [count]), predicate(">", count, constant(0, INT8))


def _is_unknown(outer: Relation, subquery: Exists, policy: Policy) -> tuple[Relation, Expr]:
    """Is the test NULL for some row? Where it is true for none, that makes the result NULL."""
    inner, test = subquery.relation, subquery.test
    present = required(outer, policy) | required(inner, policy)
    if never_null(test, present):
        return outer, FALSE
    if not (isinstance(test, Call) and test.name in COMPARISONS):
        return _any_row(outer, inner, predicate("is null", test))
    mine, theirs = test.args
    causes = []
    if not never_null(theirs, present):
        if test.name == "=" and any(not policy.is_public(scan.table) for scan in scans(inner)):
            raise WouldReveal(
                "NOT IN over a private column that can be NULL: one person's NULL would empty the result",
                "Use NOT EXISTS, add IS NOT NULL to the subquery, or ask the curator to declare `not_null`.",
            )
        outer, has_null = _any_row(outer, inner, predicate("is null", theirs))
        causes.append(has_null)
    if not never_null(mine, present):
        outer, has_rows = _any_row(outer, inner, TRUE)
        causes.append(all_of([predicate("is null", mine), has_rows]))
    return outer, any_of(causes)


def _single(relation: Relation, policy: Policy) -> Relation:
    """At most one row. PostgreSQL raises an error at a second row; an error would leak, so it gives none."""
    if _at_most_one(relation, frozenset(), policy):
        return relation
    count = Column("count", INT8)
    counted = Window(relation, ((count, WindowCall(_COUNT)),))
    return Limit(Filter(counted, predicate("=", count, constant(1, INT8))), (), 1)


def _at_most_one(relation: Relation, pinned: frozenset[Expr], policy: Policy) -> bool:
    match relation:
        case Filter(source, condition):
            outside = reads(condition).difference(*map(defined, nodes(source)))
            equated = {e.right for e in between(condition, outside) if not e.null_safe}
            return _at_most_one(source, pinned | equated, policy)
        case Extend(source) | Window(source):
            return _at_most_one(source, pinned, policy)
        case Limit(source, _, count):
            return count in (0, 1) or _at_most_one(source, frozenset(), policy)
        case Aggregate(source, keys):
            return pinned.issuperset(keys) or _at_most_one(source, frozenset(), policy)
        case Scan(table):
            enforced = (key for key in policy.tables[table].keys if key.enforced)
            return any(pinned.issuperset(map(relation.column, key.columns)) for key in enforced)
        case Values(_, rows):
            return len(rows) <= 1
    return False
