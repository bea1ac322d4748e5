"""Splits a query: each aggregation over private rows is released, and the rest reads public facts."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from dp4sql_proxy.algebra.build import all_of, conjuncts, constant, predicate
from dp4sql_proxy.algebra.copying import fresh
from dp4sql_proxy.algebra.equalities import uncast
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Call,
    Column,
    Expr,
    Extend,
    Filter,
    Given,
    Join,
    Limit,
    Relation,
    Scan,
    Select,
    Window,
)
from dp4sql_proxy.algebra.liveness import needed_below, prune
from dp4sql_proxy.algebra.separation import separated
from dp4sql_proxy.algebra.walk import (
    columns_of,
    expressions,
    in_order,
    map_inputs,
    nodes,
    operands,
    reads,
    scans,
    selected,
    substitute,
)
from dp4sql_proxy.errors import LimitExceeded, Unsupported, WouldReveal
from dp4sql_proxy.inference.facts import Columns, Facts, facts
from dp4sql_proxy.inference.rules import effects, is_public
from dp4sql_proxy.planner.empty_groups import has_rows, has_rows_despite_null, sorts_empties_first
from dp4sql_proxy.planner.estimation.rows import Unbounded
from dp4sql_proxy.planner.hardening import Dialect
from dp4sql_proxy.planner.measuring import has_public_groups
from dp4sql_proxy.planner.owners import owned
from dp4sql_proxy.planner.pushdown import push_down
from dp4sql_proxy.planner.remedies import with_remedy
from dp4sql_proxy.planner.rewrites.branches import by_branch
from dp4sql_proxy.planner.rewrites.calendars import by_public_row, calendar
from dp4sql_proxy.planner.rewrites.existence import with_matched_values
from dp4sql_proxy.planner.rewrites.full_joins import as_unions
from dp4sql_proxy.planner.rewrites.labels import labels_as_keys
from dp4sql_proxy.planner.rewrites.modes import from_counts, is_mode
from dp4sql_proxy.planner.rewrites.partitions import joined_to_groups
from dp4sql_proxy.planner.steps import Steps
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import INT8

_COUNT = AggregateCall("count", (), INT8)


class Empties(Enum):
    """What to do with a group of the public set that seems to hold no row. PostgreSQL would not return it."""

    KEEP = auto()  # it is only shown
    DROP_IF_KNOWN = auto()  # it could pass a HAVING, or take a real group's place under a LIMIT
    DROP = auto()  # it would change other values, so a count is measured if need be
    DROP_IF_IN_DOUBT = auto()  # likewise, but its NULL would come first under a LIMIT, so doubt is enough


def split(select: Select, steps: Steps, policy: Policy, dialect: Dialect) -> Relation:
    shapes = Counter(_shape(node) for node in nodes(select.relation) if isinstance(node, Aggregate))
    repeated = frozenset(shape for shape, count in shapes.items() if count > 1)
    return _Splitter(policy, dialect, steps, repeated).public(select.relation, selected(select))


@dataclass(frozen=True, slots=True)
class _Splitter:
    policy: Policy
    dialect: Dialect
    steps: Steps
    repeated: frozenset[Hashable]  # the shapes of aggregations that may be copies of one another
    outcomes: dict[Hashable, Relation | Exception] = field(default_factory=dict)
    unsure: dict[Given, Aggregate] = field(default_factory=dict)  # releases that keep their empty groups

    def public(self, relation: Relation, needed: Columns, empties: Empties = Empties.KEEP) -> Relation:
        """The relation, with released values in place of all that is private in it."""
        if is_public(relation, needed, self.policy):
            return relation
        below = needed_below(relation, needed)
        match relation:
            case Scan():
                raise _raw_rows(relation, needed, self.policy)
            case Aggregate():
                return self._aggregate(relation, needed, empties)
            case Join("inner", left, right):
                left = self.public(left, below, empties)
                right = self._narrowed(right, replace(relation, left=left))
                return replace(relation, left=left, right=self.public(right, below, empties))
            case Join(_, left):
                return self._matched(replace(relation, left=self.public(left, below, Empties.DROP)), needed)
            case Window():
                empties = Empties.DROP
            case Limit() | Filter() if empties is Empties.KEEP:
                empties = Empties.DROP_IF_KNOWN
        result = map_inputs(relation, lambda source: self.public(source, below, empties))
        if isinstance(result, Limit) and sorts_empties_first(result, self.unsure):
            return map_inputs(relation, lambda source: self.public(source, below, Empties.DROP_IF_IN_DOUBT))
        return result

    def _matched(self, join: Join, needed: Columns) -> Relation:
        """The join, whose left side is public, with its right side released."""
        below = needed_below(join, needed)
        try:
            return replace(join, right=self.public(self._narrowed(join.right, join), below, Empties.DROP))
        except WouldReveal:
            if (rewritten := self._by_existence(join, below)) is None:
                raise
        return rewritten

    def _by_existence(self, join: Join, below: Columns) -> Join | None:
        if is_public(join.left, below, self.policy) and (rewritten := with_matched_values(join)):
            with suppress(WouldReveal):
                values = frozenset(columns_of(rewritten.right))
                return replace(rewritten, right=self.public(rewritten.right, values, Empties.DROP))
        return None

    def _aggregate(self, aggregate: Aggregate, needed: Columns, empties: Empties) -> Relation:
        """Each outer aggregation may ask twice, so without a memory nesting would take exponential time."""
        key = (aggregate, needed.intersection(columns_of(aggregate)), empties)
        if key not in self.outcomes:
            try:
                self.outcomes[key] = self._best(aggregate, needed, empties)
            except Unbounded as refusal:
                self.outcomes[key] = with_remedy(refusal, aggregate, self.policy)
            except (WouldReveal, Unsupported) as refusal:
                self.outcomes[key] = refusal
        if isinstance(outcome := self.outcomes[key], Exception):
            raise outcome
        return outcome

    def _best(self, aggregate: Aggregate, needed: Columns, empties: Empties) -> Relation:
        """The first way that works, of those in the order of their accuracy."""
        names = {call.name for _, call in aggregate.calls}
        # Sums of groups are not changed by empty ones.
        inner_empties = (
            empties if names == {"sum"} and empties is not Empties.DROP_IF_IN_DOUBT else Empties.DROP
        )

        def inner_first() -> Aggregate:
            below = needed_below(aggregate, needed)
            return replace(aggregate, input=self._across_entities(aggregate.input, below, inner_empties))

        if any(isinstance(node, Aggregate) and node.calls for node in nodes(aggregate.input)):
            # A total or a maximum of other groups' values follows from those, and then agrees with them.
            # A count of them is better measured, unless that takes a threshold which they do not need.
            follows = bool(names - {"count"})
            with suppress(WouldReveal, Unsupported):
                if (
                    (follows or not has_public_groups(aggregate, self.policy))
                    and is_public(derived := inner_first(), needed, self.policy)
                    and (follows or not self.steps.chooses_groups(derived))
                ):
                    return derived
        with suppress(WouldReveal, Unsupported, LimitExceeded):
            if rewritten := self._rewritten(aggregate, needed, empties):
                return rewritten
        try:
            return self._release(aggregate, empties)
        except (WouldReveal, Unsupported) as refusal:
            if parts := self._in_parts(aggregate, needed, empties):
                return parts
            if (rest := inner_first()).input is aggregate.input:
                raise
            # What only the engine could not run must not turn into an answer from the large groups alone.
            if isinstance(refusal, Unsupported) and self.steps.chooses_groups(rest):
                raise
        return rest if is_public(rest, needed, self.policy) else self._release(rest, empties)

    def _rewritten(self, aggregate: Aggregate, needed: Columns, empties: Empties) -> Relation | None:
        if any(is_mode(call) for _, call in aggregate.calls):
            if len(aggregate.calls) > 1:
                return self.public(separated(aggregate, is_mode), needed, empties)
            counts, mode = from_counts(aggregate)
            if not has_public_groups(counts, self.policy):
                return None
            return replace(mode, input=self.public(mode.input, needed_below(mode, needed)))
        if found := calendar(aggregate, self.policy):
            inner = Empties.DROP if found.has_private_keys else empties
            padded = found.padded(lambda matches: self.public(matches, reads(*columns_of(matches)), inner))
            margins = self.steps.margins
            margins |= {column: margins[value] for column, value in found.values.items() if value in margins}
            return padded if is_public(padded, needed, self.policy) else None
        if labelled := labels_as_keys(aggregate, self.policy):
            return self.public(labelled, needed, empties)
        if (source := as_unions(aggregate.input)) is not aggregate.input:
            read = reads(*expressions(aggregate))
            source = prune(push_down(source, self.policy), read)
            if owned(source, read, self.policy) and not owned(aggregate.input, read, self.policy):
                return self._release(replace(aggregate, input=source), empties)
        return None

    def _in_parts(self, aggregate: Aggregate, needed: Columns, empties: Empties) -> Relation | None:
        """A last resort, since more releases or finer groups mean more noise."""
        with suppress(WouldReveal, Unsupported, LimitExceeded):
            if parts := by_branch(aggregate) or by_public_row(aggregate, self.policy):
                released = self.public(parts, needed, empties)
                return None if self.steps.chooses_groups(released) else released
        return None

    def _across_entities(self, relation: Relation, needed: Columns, empties: Empties) -> Relation:
        """Releases the inner aggregations that mix entities. Those within one entity stay exact."""
        felt = [found for found in effects(relation, needed, self.policy).values() if found.action.on(needed)]
        if not felt:
            return relation
        mixes = not all(any(anchor.is_firm for anchor in found.anchors) for found in felt)
        if isinstance(relation, Aggregate) and mixes:
            return self._aggregate(relation, needed, empties)
        below = needed_below(relation, needed)
        empties = empties if isinstance(relation, Extend) else Empties.DROP
        if isinstance(relation, Join):
            right = self._across_entities(
                narrowed := self._narrowed(relation.right, relation), below, empties
            )
            relation = relation if right is narrowed else replace(relation, right=right)
            left = self._across_entities(relation.left, below, empties)
            relation = relation if left is relation.left else replace(relation, left=left)
            private = mixes and not is_public(relation, needed, self.policy)
            return (private and self._by_existence(relation, below)) or relation
        result = map_inputs(relation, lambda source: self._across_entities(source, below, empties))
        if (
            isinstance(relation, Window)
            and mixes
            and not is_public(result, needed, self.policy)
            and (joined := joined_to_groups(relation))
        ):
            return self._across_entities(joined, needed, empties)
        return result

    def _narrowed(self, side: Relation, join: Join) -> Relation:
        """The join's right side, aggregating only the groups that public rows on its left can meet.

        That pays if those rows are filtered, or if the groups would otherwise need a threshold. But copies of
        one aggregation must stay alike, to share their release.
        """
        if isinstance(side, Filter | Extend):
            return map_inputs(side, lambda source: self._narrowed(source, join))
        if not isinstance(side, Aggregate) or _shape(side) in self.repeated or join.kind == "full":
            return side
        left = frozenset(columns_of(join.left))
        on = [test for test in conjuncts(join.condition) if _matches_key(test, left, side.keys)]
        theirs = in_order(reads(*on) & left)
        # Equal values may be spelt differently, so only a bare operand can give way to its equal.
        bare = all(isinstance(uncast(x), Column) for test in on for x in operands(test))
        known = facts(join.left, self.policy) if bare else Facts()
        for part in _suppliers(join.left) if theirs else ():
            columns = known.spelled(theirs, columns_of(part))
            if not columns or not is_public(part, columns, self.policy):
                continue
            copy, renamed = fresh(part)
            copies = {own: renamed[column] for own, column in zip(theirs, columns, strict=True)}
            narrowed = replace(side, input=Join("semi", side.input, copy, substitute(all_of(on), copies)))
            if any(isinstance(node, Filter | Limit) for node in nodes(part)) or (
                not has_public_groups(side, self.policy) and has_public_groups(narrowed, self.policy)
            ):
                return narrowed if self.dialect.can_run(Select(narrowed.input, side.keys)) else side
        return side

    def _release(self, aggregate: Aggregate, empties: Empties) -> Relation:
        if not aggregate.keys or not aggregate.calls or empties is Empties.KEEP:
            return self.steps.release(aggregate)
        if test := has_rows(aggregate, self.policy):
            return Filter(self.steps.release(aggregate), test)
        if empties is Empties.DROP_IF_KNOWN:
            released = self.steps.release(aggregate)
            self.unsure[released] = aggregate
            return released
        count = Column("count", INT8)
        counted = self.steps.release(replace(aggregate, calls=(*aggregate.calls, (count, _COUNT))), unasked=1)
        if empties is Empties.DROP_IF_IN_DOUBT:
            return Filter(counted, has_rows_despite_null(aggregate, count, self.steps.margins[count]))
        return Filter(counted, predicate(">", count, constant(0, INT8)))


def _matches_key(test: Expr, left: Columns, keys: Sequence[Column]) -> bool:
    match test:
        case Call("=", (a, b)):
            return any(uncast(x) in keys and reads(y) and reads(y) <= left for x, y in ((a, b), (b, a)))
    return False


def _shape(aggregate: Aggregate) -> Hashable:
    tables = tuple(scan.table for scan in scans(aggregate))
    return tables, tuple(key.name for key in aggregate.keys)


def _suppliers(relation: Relation) -> Iterator[Relation]:
    """The relation, and the parts of it in which each of its rows has a counterpart."""
    yield relation
    match relation:
        case Filter(source) | Extend(source):
            yield from _suppliers(source)
        case Join(kind, left, right) if kind != "full":
            yield from _suppliers(left)
            yield from _suppliers(right) if kind == "inner" else ()


def _raw_rows(scan: Scan, needed: Columns, policy: Policy) -> WouldReveal:
    labels = [protection.label(scan.table) for protection in policy.protections]
    example = (
        f"Ask for an aggregate instead, such as SELECT count(*) FROM {scan.table}, with GROUP BY if you like."
    )
    if any(label.kind == "DEL" for label in labels):
        return WouldReveal(
            f'the query would reveal individual rows of "{scan.table}", which are private', example
        )
    private = {name for label in labels for name in label.columns}
    exposed = [column.name for column in policy.tables[scan.table].exposed_columns]
    shown = ", ".join(name for name in exposed if name in private and scan.column(name) in needed)
    public = ", ".join(name for name in exposed if name not in private) or "none"
    return WouldReveal(
        f'the query would reveal individual values of "{scan.table}" ({shown}), which are private',
        f"{example} Its public columns can be read exactly: {public}.",
    )
