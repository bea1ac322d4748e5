"""The last step before SQL is printed: no stored value may raise an error, or show its spelling."""

from collections.abc import Callable
from dataclasses import dataclass

from dp4sql_proxy.algebra.build import constant
from dp4sql_proxy.algebra.ir import Aggregate, Call, Column, Expr, Extend, Relation, Select
from dp4sql_proxy.algebra.liveness import prune
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.algebra.walk import map_expressions, map_inputs, map_operands, map_order, selected
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.ballast import with_ballast
from dp4sql_proxy.planner.guards import canonical, guard, guard_relation, is_allowed
from dp4sql_proxy.policy.model import Policy


@memoised(1024)
def harden(select: Select) -> Select:
    """For the backing database. Raises Unsupported if anything lies outside the allow-list."""
    pruned = prune(select.relation, selected(select))
    relation = _canonical_keys(guard_relation(pruned), pruned)
    return Select(relation, select.columns, map_order(select.order, guard))


@dataclass(frozen=True, slots=True)
class Dialect:
    """What the planner must know of an engine."""

    harden: Callable[[Select], Select] = harden
    runs_as_written: bool = True  # it understands PostgreSQL's own SQL
    # For a measurement: leaves out the groups whose keys the database would fail to send.
    sendable: Callable[[Select], Select] = lambda select: select

    def can_run(self, select: Select) -> bool:
        try:
            self.harden(select)
        except Unsupported:
            return False
        return True


POSTGRES = Dialect()


@memoised(1024)
def runnable(select: Select, policy: Policy, dialect: Dialect) -> Select:
    """All that the backing database runs for a statement on protected data passes through here."""
    return with_ballast(dialect.harden(select), policy)


def soften(select: Select) -> Select:
    """For the mirror, where an error leaks nothing, but a noisy zero should not spoil the answer."""

    def visit(relation: Relation) -> Relation:
        return map_expressions(map_inputs(relation, visit), _guard_where_possible)

    return Select(visit(select.relation), select.columns, map_order(select.order, _guard_where_possible))


def _canonical_keys(relation: Relation, unguarded: Relation) -> Relation:
    """Of equal keys such as 1.0 and 1.00, the database would show whichever it met first."""
    relation = map_inputs(relation, lambda source: _canonical_keys(source, unguarded))
    if not isinstance(relation, Aggregate):
        return relation
    spellings = {key: spelling for key in relation.keys if (spelling := canonical(key, unguarded)) != key}
    if not spellings:
        return relation
    respelt = {key: Column(key.name, key.type) for key in spellings}
    source = Extend(relation.input, tuple((respelt[key], spellings[key]) for key in spellings))
    grouped = Aggregate(source, tuple(respelt.get(key, key) for key in relation.keys), relation.calls)
    return Extend(grouped, tuple(respelt.items()))


def _guard_where_possible(expr: Expr) -> Expr:
    if is_allowed(expr):
        return guard(expr)
    match expr := map_operands(expr, _guard_where_possible):
        case Call("/", (dividend, divisor), type) if divisor.type.is_number:
            return Call(
                "/", (dividend, Call("nullif", (divisor, constant(0, divisor.type)), divisor.type)), type
            )
    return expr
