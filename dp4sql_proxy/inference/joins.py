"""The rules for joins.

Change the left side while the right stands still, and then the right: the join's action is the two steps
in sequence. A changed row reaches as many rows of the result as it meets on the other side.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dp4sql_proxy.algebra.equalities import Equality
from dp4sql_proxy.algebra.ir import Join, Relation
from dp4sql_proxy.algebra.walk import columns_of, reads
from dp4sql_proxy.inference.actions import Action, Change, Count, Kind, times
from dp4sql_proxy.inference.effects import Anchor, Context, Effect
from dp4sql_proxy.inference.facts import (
    Columns,
    Facts,
    fan_out,
    join_equalities,
    looked_up,
    name_one_row,
)

_NOTHING = Action()


@dataclass(frozen=True, slots=True)
class Side:
    effect: Effect
    facts: Facts
    columns: Columns
    on: tuple[Equality, ...]  # this side is each equality's left
    tested: Columns  # the columns that the condition reads
    meets: Count  # the most rows of the other side that one row meets

    @property
    def keys(self) -> Columns:
        """The columns that decide which rows of the other side a row may meet."""
        return reads(*(equality.left for equality in self.on))

    @property
    def strictly_on(self) -> tuple[Equality, ...]:
        """The equalities that no NULL passes."""
        return tuple(e for e in self.on if not e.null_safe or e.left in self.facts.not_null)


def join(relation: Join, left_effect: Effect, right_effect: Effect, context: Context) -> Effect:
    def side(own: Relation, effect: Effect, other: Relation, on: tuple[Equality, ...]) -> Side:
        columns = frozenset(columns_of(own)) & context.live
        meets = fan_out(context.facts(other), on)
        return Side(effect, context.facts(own), columns, on, reads(relation.condition) & columns, meets)

    on = join_equalities(relation)
    left = side(relation.left, left_effect, relation.right, on)
    right = side(relation.right, right_effect, relation.left, tuple(e.flipped() for e in on))
    covered, gone = left_effect.covered | right_effect.covered, left_effect.gone | right_effect.gone
    match relation.kind:
        case "inner":
            return Effect(inner(left, right, relation), _inner_anchors(left, right), covered, gone)
        case "left":
            anchors = _kept_anchors(left, right) | _padded_anchors(left, right, relation)
            return Effect(outer(left, right), anchors, covered, gone)
        case "full":
            return Effect(Action.of([*full(left, right), *full(right, left)]), frozenset(), covered, gone)
        case "semi" | "anti":
            action = Action.of(existence(left, right, wanted=relation.kind == "semi"))
            return replace(left_effect, action=action, anchors=_kept_anchors(left, right))


def inner(left: Side, right: Side, relation: Join) -> Action:
    """Each candidate is a valid bound, so we take the least."""
    candidates = [Action.of([*carried(left, right), *carried(right, left)])]
    for child, parent in ((left, right), (right, left)):
        if absorbs(child, parent):
            candidates.append(Action.of(carried(child, parent, beneath=parent.effect.action)))
        key = looked_up(child.facts, parent.facts, child.on, relation.condition)
        if key is not None and child.facts.not_null.issuperset(key.columns):
            candidates.append(outer(child, parent))  # every child has its parent, so the two joins are one
    return min(candidates, key=lambda action: (action.rows(*Kind), action.rows(Kind.ADD, Kind.DEL, Kind.ANY)))


def outer(left: Side, right: Side) -> Action:
    """As the inner join, plus the rows that gain or lose their last match."""
    if absorbs(left, right):
        return Action.of(carried(left, right, beneath=right.effect.action, keeps_unmatched=True))
    changes = list(carried(left, right, keeps_unmatched=True))
    for change in right.effect.action:
        rows = times(change.rows, right.meets)
        if change.kind is Kind.REP and not change.alters(right.tested):
            changes.append(replace(change, rows=rows))
        else:
            # A lost pair vanishes or turns into a padded row, and a gained one does the reverse.
            # A left row with at most one match always gives exactly one row.
            kind = Kind.REP if left.meets <= 1 else Kind.ANY
            changes.append(Change(kind, times(rows, 2 if change.alters(right.keys) else 1), right.columns))
    return Action.of(changes)


def full(side: Side, other: Side) -> Iterator[Change]:
    """Each pair that a row leaves or enters may turn into a padded row, or come from one."""
    for change in side.effect.action:
        rows = times(change.rows, max(side.meets, 1))
        if change.kind is Kind.REP and not change.alters(side.tested):
            yield replace(change, rows=rows)
        else:
            yield Change(Kind.ANY, times(rows, 2 if change.alters(side.tested) else 1), side.columns)


def existence(left: Side, right: Side, wanted: bool) -> Iterator[Change]:
    """A σ on the left side, plus the left rows that gain their first match or lose their last."""
    felt = [c for c in right.effect.action if c.kind is not Kind.REP or c.alters(right.tested)]
    absorbed = bool(felt) and absorbs(left, right)
    for change in left.effect.action:
        flips = change.alters(left.tested) or (absorbed and change.kind is Kind.REP)
        yield replace(change, kind=Kind.ANY) if flips else change
    for change in [] if absorbed else felt:
        rows = times(change.rows, right.meets)
        if change.alters(right.keys):
            yield from (Change(Kind.DEL, rows), Change(Kind.ADD, rows))
        elif change.kind in (Kind.REP, Kind.ANY):
            yield Change(Kind.ANY, rows)
        else:
            yield Change(Kind.DEL if (change.kind is Kind.DEL) == wanted else Kind.ADD, rows)


def carried(
    side: Side, other: Side, beneath: Action = _NOTHING, keeps_unmatched: bool = False
) -> Iterator[Change]:
    """One side's changes, as rows of the join. `beneath` is what happens to their partners meanwhile."""
    meets = max(side.meets, 1) if keeps_unmatched else side.meets
    partners_swap = any(c.kind is not Kind.REP or c.alters(other.keys) for c in beneath)
    partners_flip = any(change.alters(other.tested) for change in beneath)
    for change in side.effect.action:
        rows, columns = times(change.rows, meets), change.columns | beneath.columns
        swaps = partners_swap or change.alters(side.keys)
        flips = partners_flip or change.alters(side.tested)
        if change.kind in (Kind.ADD, Kind.DEL):
            yield Change(change.kind, rows)
        elif not swaps and not flips:
            yield Change(change.kind, rows, columns)
        elif not swaps and not keeps_unmatched:  # the same pairs, but each may start or stop matching
            yield Change(Kind.ANY, rows, columns)
        elif meets <= 1:  # one row, with another partner or none
            yield Change(change.kind if keeps_unmatched else Kind.ANY, rows, columns | other.columns)
        else:
            yield from (Change(Kind.DEL, rows), Change(Kind.ADD, rows))


def absorbs(side: Side, other: Side) -> bool:
    """Is every row of this side that meets a changed row of the other already counted as changed?"""
    return any(
        not anchor.moves
        and name_one_row(reference, anchor.reference, side.facts, other.facts, side.strictly_on)
        for reference in side.effect.covered
        for anchor in other.effect.anchors
    )


def _links(left: Side, right: Side, on: tuple[Equality, ...]) -> list[tuple[Anchor, Anchor]]:
    """The pairs of anchors by which the join keeps each owner's rows to themselves."""
    return [
        (a, b)
        for a in left.effect.anchors
        for b in right.effect.anchors
        if name_one_row(a.reference, b.reference, left.facts, right.facts, on)
    ]


def _guest_links(left: Side, right: Side) -> list[tuple[Anchor, Anchor]]:
    """Links that also pair each guest with the others. Only they still tell whose change it is."""
    return [(a, b) for a, b in _links(left, right, left.on) if a.is_firm and b.is_firm]


def _inner_anchors(left: Side, right: Side) -> frozenset[Anchor]:
    if links := _links(left, right, left.strictly_on):
        # A row that changes owner meets the new owner's rows.
        left_moves, right_moves = min(((a.moves, b.moves) for a, b in links), key=sum)
        return frozenset(
            [
                *(replace(a, moves=a.moves or right_moves) for a in left.effect.anchors),
                *(replace(b, moves=b.moves or left_moves) for b in right.effect.anchors),
            ]
        )
    if not right.effect.action and not left.effect.action:
        return left.effect.anchors or right.effect.anchors
    for side, other in ((left, right), (right, left)):
        if not other.effect.action or absorbs(side, other):
            return side.effect.anchors
    return frozenset(anchor for link in _guest_links(left, right)[:1] for anchor in link)


def _kept_anchors(left: Side, right: Side) -> frozenset[Anchor]:
    """The left side's anchors hold if the right side's changes reach only the entity's own rows."""
    linked = any(not a.moves and not b.moves for a, b in _links(left, right, left.strictly_on))
    if linked or not right.effect.action or absorbs(left, right):
        return left.effect.anchors
    return frozenset(a for a, _ in _guest_links(left, right)[:1])


def _padded_anchors(left: Side, right: Side, relation: Join) -> frozenset[Anchor]:
    links = [(a, b) for a, b in _links(left, right, left.strictly_on) if not a.moves and not b.moves]
    if not links:
        return frozenset()
    # Looking up a parent pads only the rows whose foreign key is NULL, and those are guests'.
    key = looked_up(left.facts, right.facts, left.on, relation.condition)
    if key is not None and any(not a.padded and a.columns == frozenset(key.columns) for a, _ in links):
        return right.effect.anchors
    return frozenset(replace(anchor, padded=True) for anchor in right.effect.anchors)
