"""Putting listings together: joining them, applying conditions, and evaluating the keys.

The database must never be asked for a product of unknown size that it would have to finish before it gave a
row. Independent keys are multiplied last, where the caller's LIMIT stops them. Any other such product is cut
off, and an *alarm* then fills the set with more rows than the caller accepts, so the cut is never silent.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from dp4sql_proxy.algebra.build import TRUE, all_of, conjuncts, constant, predicate, where
from dp4sql_proxy.algebra.equalities import between
from dp4sql_proxy.algebra.implied import weakened
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Expr,
    Extend,
    Filter,
    Join,
    Limit,
    Relation,
    Select,
    Series,
    Values,
)
from dp4sql_proxy.algebra.walk import in_order, reads
from dp4sql_proxy.inference.actions import Count, times
from dp4sql_proxy.inference.facts import facts, fan_out
from dp4sql_proxy.planner.groups.listing import (
    MAX_GROUPS,
    UNKNOWN,
    Listing,
    TooMany,
    distinct,
    nulls,
    product,
    union,
)
from dp4sql_proxy.planner.groups.spellings import has_one_spelling
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import INT4, INT8, SqlType

# The most rows that a join may give before it is cut off.
MAX_CANDIDATES = 2 * MAX_GROUPS


class Assembly:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        # For each join that was cut off, the rows that it would give, up to one past the limit.
        self._cuts: list[Relation] = []

    def statement(self, groups: Listing) -> Select:
        alarms = [_alarm(cut, [column.type for column in groups.columns]) for cut in self._cuts]
        whole = union([*alarms, groups]) if alarms else groups
        return Select(whole.relation, whole.columns)

    def merged(self, scenarios: Sequence[Listing], types: Sequence[SqlType]) -> Listing:
        """The groups of all the scenarios."""
        if not scenarios:
            columns = tuple(Column("key", type) for type in types)
            return Listing(Values(columns, ()), columns, 0)
        if len(scenarios) == 1:
            return union(scenarios)
        every = union(
            [
                Listing(self._cut(s.relation), s.columns, s.size) if _is_open_product(s) else s
                for s in scenarios
            ]
        )
        return Listing(distinct(every.relation, every.columns), every.columns, every.size)

    def evaluated(
        self,
        keys: Sequence[Expr],
        counts: Sequence[Count],
        conditions: Iterable[Expr],
        listings: Mapping[Column, Listing],
    ) -> Listing:
        """The groups of one scenario. `counts` says about how many values each key has, at most."""
        decided = list(dict.fromkeys(conjuncts(all_of(weakened(c, listings.keys()) for c in conditions))))
        parts = _Forest(self, keys, decided, listings).trees()
        for key in keys:
            parts = self._tied(parts, key, decided, is_needed=True)
        for condition in decided:
            parts = self._tied(parts, condition, decided, is_needed=False)

        outputs = [(Column("key", key.type), key) for key in keys]
        one_row = where(Values((), ((),)), (condition for condition in decided if not reads(condition)))
        groups: Relation = Extend(one_row, tuple((column, key) for column, key in outputs if not reads(key)))
        sizes: list[Count] = []
        for part in parts:
            own = [i for i, key in enumerate(keys) if not reads(key).isdisjoint(part.columns)]
            computed = Extend(part.relation, tuple(outputs[i] for i in own))
            groups = Join("inner", groups, distinct(computed, [outputs[i][0] for i in own]), TRUE)
            sizes.append(UNKNOWN if part.size == UNKNOWN else min(part.size, product(counts[i] for i in own)))
        if product(size for size in sizes if size != UNKNOWN) > MAX_GROUPS:
            raise TooMany
        return Listing(groups, tuple(column for column, _ in outputs), product(sizes))

    def joined(self, left: Listing, right: Listing, conditions: Sequence[Expr]) -> Listing:
        columns = (*left.columns, *right.columns)
        links = _links(left, right, conditions)
        matched = [link for link in links if any(between(link, frozenset(left.columns)))]
        sides = [_without_repeats(left), _without_repeats(right)]
        relation: Relation = Join("inner", sides[0], sides[1], all_of(matched))
        on = list(between(all_of(matched), frozenset(left.columns)))
        fan_outs = (
            fan_out(facts(sides[1], self._policy), on),
            fan_out(facts(sides[0], self._policy), [equality.flipped() for equality in on]),
        )
        size = times(left.size, right.size)
        if MAX_CANDIDATES < size < UNKNOWN and not on:
            raise TooMany
        if size > MAX_CANDIDATES and min(fan_outs) > 1:
            relation = self._cut(relation)
        return Listing(where(relation, (link for link in links if link not in matched)), columns, size)

    def _tied(
        self, parts: list[Listing], expr: Expr, conditions: Sequence[Expr], is_needed: bool
    ) -> list[Listing]:
        """Joins the parts that an expression reads. A condition is not worth a large product."""
        read = [part for part in parts if not reads(expr).isdisjoint(part.columns)]
        known = product(part.size for part in read if part.size != UNKNOWN)
        if len(read) < 2 or (not is_needed and known > MAX_GROUPS):
            return parts
        return [
            *(part for part in parts if part not in read),
            reduce(lambda a, b: self.joined(a, b, conditions), read),
        ]

    def _cut(self, relation: Relation) -> Relation:
        self._cuts.append(Limit(relation, (), MAX_CANDIDATES + 1))
        return self._cuts[-1]


class _Forest:
    """Follows equalities out from the listings that the keys read. Any other listing only narrows those."""

    def __init__(
        self,
        assembly: Assembly,
        keys: Sequence[Expr],
        conditions: Sequence[Expr],
        listings: Mapping[Column, Listing],
    ) -> None:
        self._assembly, self._conditions = assembly, conditions
        self._key_columns = reads(*keys)
        self._core = list(dict.fromkeys(listings[column] for column in in_order(self._key_columns)))
        self._unvisited = list(dict.fromkeys([*self._core, *listings.values()]))

    def trees(self) -> list[Listing]:
        trees = []
        for root in self._core:
            if root in self._unvisited:
                self._unvisited.remove(root)
                trees.append(self._tree(root))
        return trees

    def _tree(self, root: Listing) -> Listing:
        own = frozenset(root.columns)
        children = [other for other in self._unvisited if self._are_equated(root, other)]
        self._unvisited = [other for other in self._unvisited if other not in children]
        implied = conjuncts(all_of(weakened(condition, own) for condition in self._conditions))
        tree = Listing(where(root.relation, filter(reads, dict.fromkeys(implied))), root.columns, root.size)
        branches = [self._tree(child) for child in children]
        for branch in branches:
            if self._key_columns.isdisjoint(branch.columns):
                links = all_of(_links(root, branch, self._conditions))
                tree = Listing(Join("semi", tree.relation, branch.relation, links), tree.columns, tree.size)
        for branch in branches:
            if not self._key_columns.isdisjoint(branch.columns):
                tree = self._assembly.joined(self._trimmed(tree), branch, self._conditions)
        return self._trimmed(tree)

    def _are_equated(self, a: Listing, b: Listing) -> bool:
        return any(between(all_of(_links(a, b, self._conditions)), frozenset(a.columns)))

    def _trimmed(self, tree: Listing) -> Listing:
        """Without the columns that nothing further needs."""
        pending = reads(*(c for c in self._conditions if not reads(c).issubset(tree.columns)))
        kept = tuple(column for column in tree.columns if column in self._key_columns or column in pending)
        return Listing(tree.relation, kept, tree.size)


def _without_repeats(listing: Listing) -> Relation:
    """DISTINCT would respell a value such as 1.50, and a key may yet turn it into text."""
    is_safe = all(map(has_one_spelling, listing.columns))
    return distinct(listing.relation, listing.columns) if is_safe else listing.relation


def _links(a: Listing, b: Listing, conditions: Iterable[Expr]) -> list[Expr]:
    """The conditions that need both listings, and no other."""
    both = {*a.columns, *b.columns}
    return [
        condition
        for condition in conditions
        if (read := reads(condition)) <= both
        and not read.isdisjoint(a.columns)
        and not read.isdisjoint(b.columns)
    ]


def _is_open_product(scenario: Listing) -> bool:
    """Whether a scenario's groups are the product of two or more parts, and their number is unknown."""
    groups = scenario.relation
    return scenario.size == UNKNOWN and isinstance(groups, Join) and isinstance(groups.left, Join)


def _alarm(cut: Relation, types: Sequence[SqlType]) -> Listing:
    """More than MAX_GROUPS rows if the join was cut short, and otherwise none."""
    rows = Column("rows", INT8)
    counted = Aggregate(cut, (), ((rows, AggregateCall("count", (), INT8)),))
    overflowed = Filter(counted, predicate(">", rows, constant(MAX_CANDIDATES, INT8)))
    filler = Series(Column("filler", INT4), *(constant(n, INT4) for n in (0, MAX_GROUPS, 1)))
    row = nulls(types)
    return Listing(Join("inner", Join("inner", overflowed, row.relation, TRUE), filler, TRUE), row.columns, 0)
