"""Flattening a relation into scenarios: the ways in which one of its rows can come about.

A union gives a scenario for each branch, and an outer join one for a match and one for none. Within a
scenario there are no operators left: only stored rows, and conditions that those rows have passed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dp4sql_proxy.algebra.build import all_of, any_of, cast, conjuncts, predicate
from dp4sql_proxy.algebra.copying import fresh
from dp4sql_proxy.algebra.equalities import equalities
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Constant,
    Expr,
    Extend,
    Filter,
    Join,
    Limit,
    Relation,
    Scan,
    Union,
    Values,
    Window,
)
from dp4sql_proxy.algebra.walk import columns_of, defined, in_order, reads, substitute
from dp4sql_proxy.inference.facts import facts, join_equalities, looked_up
from dp4sql_proxy.inference.ranges.relations import scope_of
from dp4sql_proxy.inference.ranges.scope import Scope
from dp4sql_proxy.planner.groups import orderings, spellings
from dp4sql_proxy.planner.groups.listing import UNKNOWN, Listing, NoGroups
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import TableColumn

# Whether these columns of the relation hold the same rows in all neighbours.
IsPublic = Callable[[Relation, frozenset[Column]], bool]

_MAX_SCENARIOS = 256
# These give one of their operand's values.
_PICKING = frozenset({"min", "max", "first_value", "last_value", "nth_value", "lag", "lead"})


@dataclass(frozen=True, slots=True)
class Stored:
    scan: Scan
    column: TableColumn

    def __str__(self) -> str:
        return f"{self.scan.table}.{self.column.name}"


@dataclass(frozen=True, slots=True)
class Scenario:
    keys: tuple[Expr, ...]
    conditions: tuple[Expr, ...] = ()
    scope: Scope = field(default_factory=Scope)
    stored: Mapping[Column, Stored] = field(default_factory=dict)
    public: tuple[Listing, ...] = ()  # the only stored rows that a group set may read
    extremes: tuple[orderings.Extreme, ...] = ()
    pending: tuple[Relation, ...] = ()  # not yet flattened


def scenarios(source: Relation, keys: Sequence[Expr], policy: Policy, is_public: IsPublic) -> list[Scenario]:
    done: list[Scenario] = []
    stack = [Scenario(tuple(keys), pending=(source,))]
    while stack:
        scenario = stack.pop()
        if scenario.pending:
            rest = replace(scenario, pending=scenario.pending[1:])
            stack.extend(reversed(_flatten(scenario.pending[0], rest, policy, is_public)))
        else:
            done.append(_finished(scenario))
        if len(done) + len(stack) > _MAX_SCENARIOS:
            raise too_complex()
    return [scenario for scenario in done if scenario.scope.is_possible]


def too_complex() -> NoGroups:
    return NoGroups("The grouping keys are too complex for their values to be listed.", "Simplify them.")


def _finished(scenario: Scenario) -> Scenario:
    scans, stated = dict.fromkeys(stored.scan for stored in scenario.stored.values()), scenario.conditions
    implied = [c for extreme in scenario.extremes for c in orderings.within_groups(extreme, scans, stated)]
    scope = scenario.scope.given(all_of([*stated, *implied]))
    truncated = list(orderings.truncated(scenario.keys, scope.comparisons))
    return replace(scenario, conditions=(*stated, *implied, *truncated), scope=scope.given(all_of(truncated)))


def _flatten(node: Relation, scenario: Scenario, policy: Policy, is_public: IsPublic) -> list[Scenario]:
    needed = reads(*scenario.keys, *scenario.conditions).intersection(columns_of(node))
    if not needed:
        return [scenario]
    # Inner joins are taken apart even if they are public: two tables may meet only through a private third.
    match node:
        case Filter(source, condition):
            return [_descend(scenario, [source], condition)]
        case Join("inner" | "semi", left, right, condition):
            return [_descend(scenario, [left, right], condition)]
        case Extend(source, outputs):
            return [_descend(_define(scenario, dict(outputs)), [source])]

    scenario = replace(scenario, scope=scenario.scope.beside(scope_of(node, policy)))
    if isinstance(node, Scan):
        # A hidden column carries no label, so nobody has said that it is public.
        table = policy.tables[node.table]
        exposed = (column for column in needed if table.exposed and table.columns[column.name].exposed)
        needed = frozenset(column for column in exposed if is_public(node, frozenset([column])))
        stored = {column: Stored(node, table.columns[column.name]) for column in node.columns}
        scenario = replace(scenario, stored={**scenario.stored, **stored})
    if needed and is_public(node, needed):
        return [replace(scenario, public=(*scenario.public, Listing(node, in_order(needed), UNKNOWN)))]

    if isinstance(node, Aggregate | Window):
        scenario = replace(scenario, keys=tuple(spellings.after(node, key) for key in scenario.keys))
    wanted = _wanted(scenario)
    match node:
        case Join("left" | "full") if not wanted.isdisjoint(
            columns_of(node.right if node.kind == "left" else node)
        ):
            return list(_outer_join(node, scenario, policy))
        case Join("left" | "anti", source) | Limit(source):
            return [_descend(scenario, [source])]
        case Union(columns, branches) if not wanted.isdisjoint(columns):
            return [
                _descend(_define(scenario, dict(zip(columns, own, strict=True))), [b]) for b, own in branches
            ]
        case Aggregate(source, keys, calls):
            # The keys of a group are those of one of its rows. With no keys, there may be no row.
            scenario = _descend(scenario, [source] if keys else [])
            return _picks(node, [(c, call) for c, call in calls if c in wanted], scenario, policy)
        case Window(source, windows):
            functions = [(column, call.function) for column, call in windows if column in wanted]
            return _picks(node, functions, _descend(scenario, [source]), policy)
    return [scenario]


def _outer_join(join: Join, scenario: Scenario, policy: Policy) -> Iterator[Scenario]:
    yield _descend(scenario, [join.left, join.right], join.condition)
    left, right = facts(join.left, policy), facts(join.right, policy)
    key = looked_up(left, right, join_equalities(join), join.condition)
    unmatched = _descend(_pad(scenario, columns_of(join.right)), [join.left])
    if key is None:
        yield unmatched
    elif not left.not_null.issuperset(key.columns):  # only a NULL foreign key finds no parent
        yield _descend(unmatched, [], any_of(predicate("is null", column) for column in key.columns))
    if join.kind == "full":
        yield _descend(_pad(scenario, columns_of(join.left)), [join.right])


def _picks(
    node: Aggregate | Window, calls: Sequence[tuple[Column, AggregateCall]], start: Scenario, policy: Policy
) -> list[Scenario]:
    """A call such as min(x) gives the x of some other row of the input, or NULL."""
    ordered = (c.condition for c in scope_of(node, policy).comparisons if c.left in defined(node))
    current = [_descend(start, [], *ordered)]
    for column, call in calls:
        if call.name in _PICKING and len(call.args) < 3:
            other, renamed = fresh(node.input)
            value = cast(substitute(call.args[0], renamed), column.type)
            chosen = [substitute(call.filter, renamed)] if call.filter else []
            extreme = [orderings.Extreme(node, call, value)] if isinstance(node, Aggregate) else []
            picked = (_descend(_define(scenario, {column: value}), [other], *chosen) for scenario in current)
            current = [
                *(replace(scenario, extremes=(*scenario.extremes, *extreme)) for scenario in picked),
                *(_pad(scenario, [column]) for scenario in current if start.scope.bounds(column).nullable),
            ]
        if len(current) > _MAX_SCENARIOS:
            raise too_complex()
    return current


def _wanted(scenario: Scenario) -> frozenset[Column]:
    """The columns that the keys read, and those that are equated with them."""
    pairs = [reads(equality.left, equality.right) for equality in equalities(all_of(scenario.conditions))]
    wanted, before = reads(*scenario.keys), None
    while wanted != before:
        wanted, before = wanted.union(*(pair for pair in pairs if not pair.isdisjoint(wanted))), wanted
    return wanted


def _descend(scenario: Scenario, sources: Sequence[Relation], *conditions: Expr) -> Scenario:
    passed = (*scenario.conditions, *conjuncts(all_of(conditions)))
    return replace(scenario, conditions=passed, pending=(*sources, *scenario.pending))


def _pad(scenario: Scenario, columns: Iterable[Column]) -> Scenario:
    return _define(scenario, {column: Constant(None, column.type) for column in columns})


def _define(scenario: Scenario, definitions: Mapping[Column, Expr]) -> Scenario:
    """Writes the columns out. Lowering has checked that no expression grows too large by this."""
    # A constant stays a column, of a one-row table: x / k is NULL where k is 0, but x / 0 is refused.
    needed = reads(*scenario.keys, *scenario.conditions)
    fixed = {column: value for column, value in definitions.items() if column in needed and not reads(value)}
    computed = {column: value for column, value in definitions.items() if column not in fixed}
    row = Listing(Values(tuple(fixed), (tuple(fixed.values()),)), tuple(fixed), 1)
    return replace(
        scenario,
        keys=tuple(substitute(key, computed) for key in scenario.keys),
        conditions=tuple(conjuncts(all_of(substitute(c, computed) for c in scenario.conditions))),
        scope=scenario.scope.defining((column, Scope().bounds(value)) for column, value in fixed.items()),
        public=(*scenario.public, row) if fixed else scenario.public,
    )
