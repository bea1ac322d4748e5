"""`public LEFT JOIN private GROUP BY public columns`, such as a calendar joined to orders.

A padded row has no owner, and comes and goes with everybody's rows, so the join cannot be capped. But most
aggregates ignore padded rows. So only the matches are aggregated, and the public groups are padded after.
Where each public group is one row, the matches may be grouped by private columns too.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from dp4sql_proxy.algebra.build import all_equal, constant
from dp4sql_proxy.algebra.copying import fresh
from dp4sql_proxy.algebra.equalities import NULL_SAFE
from dp4sql_proxy.algebra.grouping_sets import adds_up, grouping_sets
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Call,
    Case,
    Cast,
    Column,
    Constant,
    Expr,
    Extend,
    Filter,
    Join,
    Relation,
)
from dp4sql_proxy.algebra.liveness import needed_below, prune
from dp4sql_proxy.algebra.nulls import is_null, rejects_null
from dp4sql_proxy.algebra.walk import (
    call_operands,
    columns_of,
    expressions,
    in_order,
    map_call,
    reads,
    substitute,
)
from dp4sql_proxy.inference.facts import Columns, facts
from dp4sql_proxy.inference.rules import is_public
from dp4sql_proxy.planner.measuring import has_public_groups
from dp4sql_proxy.planner.pushdown import push_down
from dp4sql_proxy.policy.model import Policy


@dataclass(frozen=True, slots=True)
class Calendar:
    groups: Aggregate  # public
    matches: Aggregate  # in columns of its own, with the public keys first
    values: Mapping[Column, Column]  # for each original call or private key that it gives, its own column
    least: Mapping[Column, Expr]  # what a count or sum is in a group with no match

    @property
    def has_private_keys(self) -> bool:
        """If so, a public group is padded only if it meets no group of matches, so none may be empty."""
        return len(self.matches.keys) > len(self.groups.keys)

    def padded(self, release: Callable[[Aggregate], Relation]) -> Relation:
        on = all_equal(self.groups.keys, self.matches.keys[: len(self.groups.keys)], NULL_SAFE)
        outputs = tuple((column, self._filled(column, value)) for column, value in self.values.items())
        return Extend(Join("left", self.groups, release(self.matches), on), outputs)

    def _filled(self, column: Column, value: Column) -> Expr:
        if column not in self.least:
            return value
        least = self.least[column]
        return Call("coalesce" if _is_zero(least) else "greatest", (value, least), column.type)


@dataclass(frozen=True, slots=True)
class _Sides:
    public: Relation  # each of its rows is padded once, or else matched
    matched: Relation
    private: Columns  # NULL in a padded row
    computed: Mapping[Column, Expr]  # from those


def calendar(aggregate: Aggregate, policy: Policy) -> Calendar | None:
    sides = _sides(aggregate.input, reads(*expressions(aggregate)), policy)
    if sides is None:
        return None
    visible = frozenset(columns_of(sides.public))
    public = tuple(key for key in aggregate.keys if key in visible)
    private = tuple(key for key in aggregate.keys if key not in visible)
    one_row_each = facts(sides.public, policy).frequency(public) <= 1
    # Of several public rows, one could be padded while another is matched, and the matches would not tell.
    if private and not (
        one_row_each and all(is_null(substitute(k, sides.computed), sides.private) for k in private)
    ):
        return None
    exact, measured, least = [], [], dict[Column, Expr]()
    for column, call in aggregate.calls:
        if (call.distinct or call.name in ("min", "max")) and reads(*call_operands(call)) <= visible:
            exact.append((column, call))  # it does not matter how often a row is matched
            continue
        measured.append((column, call))
        call = map_call(call, lambda expr: _when_padded(substitute(expr, sides.computed), sides.private))
        zero = constant(0, column.type)
        if _skips(call, sides.private):
            least |= {column: zero} if call.name in ("count", "regr_count") else {}
        elif call.name == "sum" and not call.filter and _is_zero(call.args[0]):
            least[column] = zero
        elif not call_operands(call) and one_row_each:
            # count(*): the group's matches, or else its one public row. With no keys it may have neither.
            least[column] = rows = Column("count", column.type)
            exact.append((rows, call))
        else:
            return None
    if not measured:
        return None
    matches, renamed = fresh(
        Aggregate(push_down(sides.matched, policy), (*public, *private), tuple(measured))
    )
    matches = prune(matches, columns_of(matches))
    assert isinstance(matches, Aggregate)
    if private and not has_public_groups(matches, policy):
        return None  # a public row whose groups a threshold withheld would be shown as having no match
    groups = Aggregate(sides.public, public, tuple(exact))
    return Calendar(
        groups, matches, {column: renamed[column] for column in (*private, *dict(measured))}, least
    )


def by_public_row(aggregate: Aggregate, policy: Policy) -> Relation | None:
    """count(*) counts padded rows too. So where a group spans public rows, it is a total over those."""
    sides = _sides(aggregate.input, reads(*expressions(aggregate)), policy)
    if sides is None or not all(adds_up(call) for _, call in aggregate.calls):
        return None
    known = facts(sides.public, policy)
    unique = next((f.columns for f in known.frequencies if known.frequency(f.columns) <= 1), None)
    if unique is None or unique.issubset(aggregate.keys):
        return None
    keys = {key: key for key in (*aggregate.keys, *in_order(unique))}
    calls = {call: column for column, call in aggregate.calls}
    return grouping_sets(aggregate.input, keys, [frozenset(aggregate.keys)], calls, {})


def _sides(relation: Relation, needed: Columns, policy: Policy) -> _Sides | None:
    below = needed_below(relation, needed)
    match relation:
        case Extend(source, outputs) if sides := _sides(source, below, policy):
            written = {column: substitute(expr, sides.computed) for column, expr in outputs}
            computed = {column: expr for column, expr in written.items() if reads(expr) & sides.private}
            public = Extend(sides.public, tuple(output for output in outputs if output[0] not in computed))
            matched = Extend(sides.matched, outputs)
            return _Sides(public, matched, sides.private, {**sides.computed, **computed})
        case Filter(source, condition) if sides := _sides(source, below, policy):
            return _on_both(sides, condition, lambda side: Filter(side, condition))
        case Join("left", left, right) if is_public(left, below, policy):
            if not is_public(relation, needed, policy):
                return _Sides(left, replace(relation, kind="inner"), frozenset(columns_of(right)), {})
        case Join("inner", left, right, condition) if is_public(left, below, policy):
            if sides := _sides(right, below, policy):
                return _on_both(sides, condition, lambda side: Join("inner", left, side, condition))
        case Join(kind, left, right, condition) if kind != "full" and (sides := _sides(left, below, policy)):
            if kind == "left" and rejects_null(substitute(condition, sides.computed), sides.private):
                private = sides.private.union(columns_of(right))  # a padded row is padded again
                return replace(sides, matched=replace(relation, left=sides.matched), private=private)
            if is_public(right, below, policy):
                return _on_both(sides, condition, lambda side: Join(kind, side, right, condition))
    return None


def _on_both(sides: _Sides, condition: Expr, operator: Callable[[Relation], Relation]) -> _Sides | None:
    if not reads(condition).isdisjoint([*sides.private, *sides.computed]):
        return None
    return replace(sides, public=operator(sides.public), matched=operator(sides.matched))


def _when_padded(expr: Expr, private: Columns) -> Expr:
    """The arm that a CASE or COALESCE takes in a padded row."""
    match expr:
        case Case(branches, otherwise) if all(rejects_null(test, private) for test, _ in branches):
            return _when_padded(otherwise, private)
        case Call("coalesce", (*tried, last)) if all(is_null(arg, private) for arg in tried):
            return _when_padded(last, private)
    return expr


def _skips(call: AggregateCall, private: Columns) -> bool:
    if call.filter and rejects_null(call.filter, private):
        return True
    values = [key.expr for key in call.order] if call.name.startswith("percentile") else call.args
    return not call.name.endswith("agg") and any(is_null(value, private) for value in values)


def _is_zero(expr: Expr) -> bool:
    match expr:
        case Cast(operand, type) if type.is_number:
            return _is_zero(operand)
        case Constant(str(text), type) if type.is_number:
            return Decimal(text).is_zero()
    return False
