"""Atoms: the parts of a key whose values can be listed, and from which the rest of it can be computed.

The smallest parts are best, since keys over the same atom then stay consistent with each other, and more of
the query's conditions can be applied. A larger part is taken where those are too many, or cannot be listed.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from dp4sql_proxy.algebra.build import FALSE, TRUE, all_of, cast, constant, not_null, predicate, scan, where
from dp4sql_proxy.algebra.equalities import uncast
from dp4sql_proxy.algebra.ir import Call, Case, Column, Constant, Expr, Relation, Select
from dp4sql_proxy.algebra.walk import map_operands, operands, reads, subexpressions, substitute
from dp4sql_proxy.inference.actions import Count
from dp4sql_proxy.inference.ranges.scope import Scope
from dp4sql_proxy.planner.groups import clocks, hints
from dp4sql_proxy.planner.groups.assembly import Assembly
from dp4sql_proxy.planner.groups.conditions import equal_classes, listed_values
from dp4sql_proxy.planner.groups.listing import (
    MAX_GROUPS,
    UNKNOWN,
    Listing,
    NoGroups,
    of_range,
    of_values,
    product,
    with_null,
)
from dp4sql_proxy.planner.groups.scenarios import IsPublic, Scenario, scenarios, too_complex
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import ForeignKey
from dp4sql_proxy.policy.types import BOOL, DATE

# For each atom, the expression over listings that stands in for it.
Atoms = Mapping[Expr, Expr]

# The database evaluates a key on this many candidates in a few hundredths of a second.
_CHEAP = 40_000
_MAX_STEPS = 20_000


class Search:
    """The search for one group set. A CASE or a foreign key starts a smaller search within it."""

    def __init__(self, policy: Policy, is_public: IsPublic) -> None:
        self.policy, self.is_public = policy, is_public
        self.assembly = Assembly(policy)
        self.following: list[ForeignKey] = []
        self._steps = 0

    def groups(self, source: Relation, keys: Sequence[Expr]) -> Select:
        return self.assembly.statement(self.over(source, keys))

    def over(self, source: Relation, keys: Sequence[Expr]) -> Listing:
        return self.any_of(scenarios(source, keys, self.policy, self.is_public), keys)

    def any_of(self, cases: Sequence[Scenario], keys: Sequence[Expr]) -> Listing:
        listing = self.assembly.merged([self._one(case) for case in cases], [key.type for key in keys])
        if MAX_GROUPS < listing.size < UNKNOWN:
            raise hints.TooMany()
        return listing

    def step(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise too_complex()

    def _one(self, scenario: Scenario) -> Listing:
        try:
            return _Chooser(self, scenario, _CHEAP).groups()
        except hints.TooMany:
            return _Chooser(self, scenario, 0).groups()


class _Chooser:
    """Chooses one scenario's atoms. It prefers small parts while they give at most `cheap` candidates."""

    def __init__(self, search: Search, scenario: Scenario, cheap: int) -> None:
        self._search, self._scenario, self._cheap = search, scenario, cheap
        self._scope = scenario.scope
        self._equal = equal_classes(scenario.conditions)
        self._listings = {column: listing for listing in scenario.public for column in listing.columns}
        self._public = frozenset(self._listings)
        self._chosen: dict[Expr, Expr | None] = {}

    def groups(self) -> Listing:
        atoms: dict[Expr, Expr] = {}
        for key in self._scenario.keys:
            found = self._atoms(key)
            if found is None:
                raise hints.unlisted(self._culprit(key), self._scenario, self._search.policy)
            atoms |= found
        # An atom that the others decide is computed from them, which keeps it consistent with them.
        for atom in list(atoms):
            if operands(atom) and self._is_decided(map_operands(atom, lambda e: substitute(e, atoms))):
                del atoms[atom]
        keys = [substitute(key, atoms) for key in self._scenario.keys]
        counts = [self._count(key) for key in self._scenario.keys]
        return self._search.assembly.evaluated(keys, counts, self._conditions(atoms), self._listings)

    def _conditions(self, atoms: dict[Expr, Expr]) -> list[Expr]:
        """The query's conditions over the listings. What is listed for one of two equals serves for both."""
        used = self._used(atoms)
        beside = {
            e: v for e, v in self._chosen.items() if v and clocks.reading(e) and self._used({e: v}) <= used
        }
        stand_ins, links = beside | atoms, []
        for same in dict.fromkeys(self._equal.values()):
            values = {member: substitute(member, stand_ins) for member in same}
            decided = [value for value in values.values() if self._is_decided(value)]
            links += [predicate("=", decided[0], other) for other in decided[1:] if other != decided[0]]
            if decided:
                stand_ins |= {
                    m: cast(decided[0], m.type) for m, v in values.items() if not self._is_decided(v)
                }
        conditions = [*self._scenario.conditions, *clocks.orderings(self._scope, stand_ins)]
        return [*(substitute(condition, stand_ins) for condition in conditions), *links]

    def _atoms(self, expr: Expr) -> Atoms | None:
        self._search.step()
        if reads(expr) <= self._public:
            parts: Atoms | None = {column: column for column in reads(expr)}
        else:
            parts = self._parts(expr)
        work = math.inf if parts is None else self._work(parts)
        if parts is not None and (
            work <= self._cheap or not parts or (work == UNKNOWN and len(self._used(parts)) == 1)
        ):
            return parts
        whole = self._whole(expr)
        if whole is not None and (parts is None or self._work({expr: whole}) < work or work == UNKNOWN):
            return {expr: whole}
        return parts if work <= MAX_GROUPS or work == UNKNOWN else None

    def _parts(self, expr: Expr) -> Atoms | None:
        parts: dict[Expr, Expr] = {}
        for operand in operands(expr):
            if reads(operand):
                if (found := self._atoms(operand)) is None:
                    return None
                parts |= found
        return parts or None

    def _whole(self, expr: Expr) -> Expr | None:
        """A stand-in for the expression, from the best list of its own values or of an equal's."""
        if expr not in self._chosen:
            same = self._equal.get(expr, (expr,))
            known = [m for m in same if reads(m) <= self._public and m != expr]
            known += filter(None, map(self._chosen.get, same))
            options = known[:1] or [option for member in same if (option := self._own(member))]
            # The rows of a public table are the very values, so no declared list is tighter.
            sizes = {option: self._work({expr: option}) for option in options}
            best = min(options, key=lambda option: (sizes[option] != UNKNOWN, sizes[option]), default=None)
            self._chosen[expr] = best and cast(best, expr.type)
        return self._chosen[expr]

    def _own(self, expr: Expr) -> Expr | None:
        listing = self._enumerated(expr)
        if listing is not None:
            return self._add(listing)
        for option in (self._inherited(expr), self._read(expr)):
            if option is not None:
                return option
        options = [listing for listing in (self._alternatives(expr), self._ranged(expr)) if listing]
        return self._add(min(options, key=lambda listing: listing.size)) if options else None

    def _enumerated(self, expr: Expr) -> Listing | None:
        """Values that the curator, the type or the query's own conditions name one by one."""
        bounds, type = self._scope.bounds(expr), expr.type
        listed = listed_values(all_of(self._scenario.conditions), uncast(expr))
        stored = hints.stored_column(expr, self._scenario, self._search.policy)
        declared = stored[1].values if stored and stored[1].values is not None else type.labels
        if declared is None and listed is not None:
            possible = (
                value for value in listed if not (Scope().bounds(cast(value, type)) & bounds).is_empty
            )
            values = list(possible)
        elif declared is not None:
            values = [constant(value, type) for value in declared]
        elif type == BOOL:
            values = [value for truth, value in enumerate((FALSE, TRUE)) if bounds.holds(truth)]
        else:
            return None
        listing = of_values(type, [*values, *([Constant(None, type)] if bounds.nullable else [])])
        return listing if listed is None else replace(listing, size=min(listing.size, len(listed)))

    def _inherited(self, expr: Expr) -> Expr | None:
        """A foreign key takes only the values of its parent's key."""
        search = self._search
        for child in self._scenario.scans:
            for key in search.policy.tables[child.table].foreign_keys if expr in child.columns else ():
                own = [child.column(name) for name in key.columns]
                nullable = [column for column in own if self._scope.bounds(column).nullable]
                # A NULL in one column of the key lets the others hold anything.
                if expr not in own or key in search.following or (nullable and len(own) > 1):
                    continue
                parent = scan(search.policy.tables[key.parent])
                wanted = {expr, *reads(*self._scenario.keys)}
                pairs = {
                    c: parent.column(n) for c, n in zip(own, key.parent_columns, strict=True) if c in wanted
                }
                search.following.append(key)
                try:
                    named = where(parent, map(not_null, pairs.values()))
                    listing = search.over(named, [cast(theirs, c.type) for c, theirs in pairs.items()])
                except NoGroups:
                    continue
                finally:
                    search.following.pop()
                if listing.size == UNKNOWN or listing.size < self._scope.bounds(expr).count:
                    self._remember(pairs, with_null(listing, bool(nullable)))
                    return self._chosen[expr]
        return None

    def _read(self, expr: Expr) -> Expr | None:
        """Readings of one timestamp share their samples if that is cheap, with those in conditions too."""
        reading = clocks.reading(expr)
        if reading is None:
            return None

        def fellows(exprs: Iterable[Expr]) -> list[clocks.Reading]:
            found = filter(None, map(clocks.reading, subexpressions(*exprs)))
            return [r for r in found if r.operand == reading.operand and r.is_aligned and reading.is_aligned]

        in_keys = [reading, *fellows(self._scenario.keys)]
        everywhere = [*in_keys, *fellows(self._scenario.conditions)]
        for readings, most in ((everywhere, self._cheap), (in_keys, self._cheap), ([reading], MAX_GROUPS)):
            readings = list(dict.fromkeys(readings))
            if listing := clocks.sampled(readings, self._scenario, most):
                self._remember([r.expr for r in readings], listing)
                return self._chosen[expr]
        return None

    def _alternatives(self, expr: Expr) -> Listing | None:
        """CASE, COALESCE and their like give the value of one of their operands."""
        cases = [
            replace(
                self._scenario,
                keys=(cast(value, expr.type),),
                conditions=(*self._scenario.conditions, *why),
                scope=scope,
            )
            for value, why, scope in self._outcomes(expr)
            if scope.is_possible
        ]
        try:
            return self._search.any_of(cases, [expr]) if cases else None
        except NoGroups:
            return None

    def _outcomes(self, expr: Expr) -> Iterator[tuple[Expr, list[Expr], Scope]]:
        match expr:
            case Case():
                for condition, result, scope in self._scope.outcomes(expr):
                    yield result, [condition] if condition else [], scope
            case Call("coalesce" | "least" | "greatest", args):
                for arg in args:
                    yield arg, [not_null(arg)], self._scope.given(not_null(arg))
                if self._scope.bounds(expr).nullable:
                    yield Constant(None, expr.type), [], self._scope

    def _ranged(self, expr: Expr) -> Listing | None:
        bounds = self._scope.bounds(expr)
        if (
            (expr.type.is_number or expr.type == DATE)
            and bounds.count <= MAX_GROUPS
            and (bounds.step or bounds.is_empty)
        ):
            return with_null(of_range(expr.type, bounds), bounds.nullable)
        return None

    def _add(self, listing: Listing) -> Column:
        self._listings |= dict.fromkeys(listing.columns, listing)
        return listing.columns[0]

    def _remember(self, exprs: Iterable[Expr], listing: Listing) -> None:
        self._add(listing)
        self._chosen |= zip(exprs, listing.columns, strict=True)

    def _used(self, atoms: Atoms) -> set[Listing]:
        return {self._listings[column] for column in reads(*atoms.values())}

    def _work(self, atoms: Atoms) -> Count:
        return product(listing.size for listing in self._used(atoms))

    def _is_decided(self, expr: Expr) -> bool:
        return all(column in self._listings for column in reads(expr))

    def _count(self, expr: Expr) -> Count:
        """About how many values an expression has, where that is fewer than its atoms have."""
        if not reads(expr):
            return 1
        counts = [self._scope.bounds(expr).count + 1]
        if reading := clocks.reading(expr):
            counts.append(clocks.stretches(reading, self._scope))
        elif isinstance(expr, Case):
            counts.append(sum(map(self._count, [*(result for _, result in expr.branches), expr.otherwise])))
        elif operands(expr):
            counts.append(product(map(self._count, operands(expr))))
        return min(counts)

    def _culprit(self, expr: Expr) -> Expr:
        """The innermost part of a key that cannot be listed."""
        blamed = [result for result, _, _ in self._outcomes(expr)] or operands(expr)
        unlisted = (part for part in blamed if self._atoms(part) is None)
        inner = next(unlisted, None)
        return expr if inner is None or clocks.reading(expr) else self._culprit(inner)
