"""Atoms: the parts of a key whose values can be listed, and from which the rest of it can be computed.

The smallest parts are best, since keys over the same atom then stay consistent with each other, and more of
the query's conditions can be applied. A larger part is taken where those are too many, or cannot be listed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from dp4sql_proxy.algebra.build import cast, not_null, predicate, scan, where
from dp4sql_proxy.algebra.equalities import equal_classes
from dp4sql_proxy.algebra.ir import Column, Expr, Relation, Select
from dp4sql_proxy.algebra.walk import map_operands, operands, reads, subexpressions, substitute
from dp4sql_proxy.errors import LimitExceeded
from dp4sql_proxy.inference.actions import Count
from dp4sql_proxy.planner.groups import clocks, hints, spellings, values
from dp4sql_proxy.planner.groups.assembly import Assembly
from dp4sql_proxy.planner.groups.listing import (
    MAX_GROUPS,
    UNKNOWN,
    Listing,
    NoGroups,
    TooMany,
    of_values,
    product,
    with_null,
)
from dp4sql_proxy.planner.groups.scenarios import IsPublic, Scenario, scenarios, too_complex
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import ForeignKey

# For each atom, the expression over listings that stands in for it.
Atoms = Mapping[Expr, Expr]

# The database evaluates a key on this many candidates in a few hundredths of a second.
_CHEAP = 40_000
# Fewer are worth while for a key that need not be kept consistent with another.
_CHEAP_ALONE = 1000
_MAX_STEPS = 20_000


class Search:
    """The search for one group set. A CASE or a foreign key starts a smaller search within it."""

    def __init__(self, policy: Policy, is_public: IsPublic) -> None:
        self.policy, self.is_public = policy, is_public
        self.assembly = Assembly(policy)
        self._following: list[ForeignKey] = []
        self._steps = 0

    def groups(self, source: Relation, keys: Sequence[Expr]) -> Select:
        try:
            return self.assembly.statement(self.over(source, keys))
        except LimitExceeded:  # the set's own statement would be too large
            raise too_complex() from None

    def over(self, source: Relation, keys: Sequence[Expr]) -> Listing:
        return self.any_of(scenarios(source, keys, self.policy, self.is_public), keys)

    def any_of(self, cases: Sequence[Scenario], keys: Sequence[Expr], *more: Listing) -> Listing:
        listing = self.assembly.merged([*map(self._one, cases), *more], [key.type for key in keys])
        if MAX_GROUPS < listing.size < UNKNOWN:
            raise TooMany()
        return listing

    def parents(self, key: ForeignKey, columns: Sequence[Column]) -> Listing | None:
        """What the parent table can hold for these columns of a foreign key."""
        if key in self._following:
            return None
        parent, names = (
            scan(self.policy.tables[key.parent]),
            dict(zip(key.columns, key.parent_columns, strict=True)),
        )
        theirs = [cast(parent.column(names[column.name]), column.type) for column in columns]
        self._following.append(key)
        try:
            return self.over(where(parent, map(not_null, theirs)), theirs)
        except NoGroups:
            return None
        finally:
            self._following.pop()

    def step(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise too_complex()

    def _one(self, scenario: Scenario) -> Listing:
        try:
            return _Chooser(self, scenario, _CHEAP).groups()
        except TooMany:
            return _Chooser(self, scenario, 0).groups()


class _Chooser:
    """Chooses one scenario's atoms. It prefers small parts while they give at most `cheap` candidates."""

    def __init__(self, search: Search, scenario: Scenario, cheap: int) -> None:
        self._search, self._scenario, self._cheap = search, scenario, cheap
        self._scope = scenario.scope
        self._equal = equal_classes(scenario.conditions)
        self._listings = {column: listing for listing in scenario.public for column in listing.columns}
        self._public = frozenset(self._listings)
        uses = Counter(column for key in scenario.keys for column in reads(key))
        self._shared = {column for column, keys in uses.items() if keys > 1}
        self._chosen: dict[Expr, Expr | None] = {}

    def groups(self) -> Listing:
        atoms: dict[Expr, Expr] = {}
        for key in self._scenario.keys:
            found = self._atoms(key)
            if found is None:
                raise hints.unlisted(self._culprit(key), self._scenario)
            atoms |= found
        # An atom that the others decide is computed from them, which keeps it consistent with them.
        for atom in list(atoms):
            computed = map_operands(atom, lambda operand: substitute(operand, atoms))
            if (
                operands(atom)
                and self._is_decided(computed)
                and self._used([computed]) <= self._used(atoms.values())
            ):
                del atoms[atom]
        keys = [substitute(key, atoms) for key in self._scenario.keys]
        counts = [values.count(key, self._scope) for key in self._scenario.keys]
        return self._search.assembly.evaluated(keys, counts, self._conditions(atoms), self._listings)

    def _conditions(self, atoms: dict[Expr, Expr]) -> list[Expr]:
        """The query's conditions over the listings. What is listed for one of two equals serves for both."""
        used, scope = self._used(atoms.values()), self._scope
        readings = {
            e: v for e, v in self._chosen.items() if v and clocks.reading(e) and self._used([v]) <= used
        }
        stand_ins, links = readings | atoms, []
        for same in dict.fromkeys(self._equal.values()):
            written = {member: substitute(member, stand_ins) for member in same}
            if decided := [value for value in written.values() if self._is_decided(value)]:
                links += [predicate("=", decided[0], other) for other in decided[1:] if other != decided[0]]
                stand_ins |= {m: cast(decided[0], m.type) for m in same if written[m] not in decided}
        # Atoms are combined freely, so some combinations may give a NULL that no row can give.
        present = [not_null(k) for k in self._scenario.keys if operands(k) and not scope.bounds(k).nullable]
        return [*(substitute(c, stand_ins) for c in (*self._scenario.conditions, *present)), *links]

    def _atoms(self, expr: Expr) -> Atoms | None:
        self._search.step()
        parts = self._parts(expr)
        if parts is None:
            whole = self._whole(expr)
            return None if whole is None else {expr: whole}
        work = self._work(parts.values())
        is_shared = not self._shared.isdisjoint(reads(expr))
        cheap = self._cheap if is_shared else min(self._cheap, _CHEAP_ALONE)
        sizes = [used.size for used in self._used(parts.values()) if used.size > 1]
        if work <= max(cheap, 1) or sizes == [UNKNOWN]:  # one table's own rows make no product
            return parts
        whole = self._whole(expr)
        if whole is not None and (work == UNKNOWN or self._work([whole]) < work):
            return {expr: whole}
        return None if MAX_GROUPS < work < UNKNOWN else parts

    def _parts(self, expr: Expr) -> Atoms | None:
        if reads(expr) <= self._public:
            return {column: column for column in reads(expr)}
        parts: dict[Expr, Expr] = {}
        for operand in operands(expr):
            if (found := self._atoms(operand)) is None:
                return None
            parts |= found
        private = (atom for atom in parts if atom not in self._public)
        if spellings.shows_spelling(expr) and not all(
            spellings.is_spelt_as_listed(a, self._scope) for a in private
        ):
            return None
        return parts or None

    def _whole(self, expr: Expr) -> Expr | None:
        """A stand-in for the expression, from the best list of its own values or of an equal's."""

        def looseness(option: Expr) -> Count:
            size = self._work([option])
            return -1 if size == UNKNOWN else size  # no declared list is tighter than a table's own rows

        if expr not in self._chosen:
            same = self._equal.get(expr, (expr,))
            known = [member for member in same if reads(member) <= self._public and member != expr]
            known += filter(None, map(self._chosen.get, same))
            best = known[0] if known else min(filter(None, map(self._own, same)), key=looseness, default=None)
            self._chosen[expr] = best and cast(best, expr.type)
        return self._chosen[expr]

    def _own(self, expr: Expr) -> Expr | None:
        listing = values.named(expr, self._scenario)
        if listing is None:
            if shared := self._inherited(expr) or self._read(expr):
                return shared
            options = filter(None, (self._alternatives(expr), values.in_range(expr, self._scope)))
            listing = min(options, key=lambda option: option.size, default=None)
        return self._add(listing) if listing else None

    def _inherited(self, expr: Expr) -> Expr | None:
        """A foreign key takes only the values of its parent's key."""
        if not isinstance(expr, Column) or expr not in self._scenario.stored:
            return None
        child, wanted = self._scenario.stored[expr].scan, reads(expr, *self._scenario.keys)
        for key in self._search.policy.tables[child.table].foreign_keys:
            own = [child.column(name) for name in key.columns]
            is_nullable = any(self._scope.bounds(column).nullable for column in own)
            # A NULL in one column of the key lets the others hold anything.
            if expr in own and not (is_nullable and len(own) > 1):
                columns = [column for column in own if column in wanted]
                listing = self._search.parents(key, columns)
                if listing and (listing.size == UNKNOWN or listing.size < self._scope.bounds(expr).count):
                    self._remember(columns, with_null(listing, is_nullable))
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
        cases = values.alternatives(expr, self._scenario)
        constants = of_values(expr.type, (case.keys[0] for case in cases if not reads(*case.keys)))
        others = [case for case in cases if reads(*case.keys)]
        if not others:
            return constants if cases else None
        try:
            return self._search.any_of(others, [expr], constants)
        except NoGroups:
            return None

    def _add(self, listing: Listing) -> Column:
        self._listings |= dict.fromkeys(listing.columns, listing)
        return listing.columns[0]

    def _remember(self, exprs: Iterable[Expr], listing: Listing) -> None:
        self._add(listing)
        self._chosen |= zip(exprs, listing.columns, strict=True)

    def _used(self, stand_ins: Iterable[Expr]) -> set[Listing]:
        return {self._listings[column] for column in reads(*stand_ins)}

    def _work(self, stand_ins: Iterable[Expr]) -> Count:
        return product(listing.size for listing in self._used(stand_ins))

    def _is_decided(self, expr: Expr) -> bool:
        return all(column in self._listings for column in reads(expr))

    def _culprit(self, expr: Expr) -> Expr:
        """The innermost part of a key that cannot be listed."""
        blamed = [case.keys[0] for case in values.alternatives(expr, self._scenario)] or operands(expr)
        inner = next((part for part in blamed if self._atoms(part) is None), None)
        return expr if inner is None or clocks.reading(expr) else self._culprit(inner)
