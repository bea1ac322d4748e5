"""The rules for operators that bring rows together: γ, DISTINCT and windows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from dp4sql_proxy.algebra.ir import Aggregate, Column, Window
from dp4sql_proxy.algebra.walk import call_operands, reads
from dp4sql_proxy.inference.actions import UNBOUNDED, Action, Change, Count, Kind, times
from dp4sql_proxy.inference.effects import Anchor, Context, Effect
from dp4sql_proxy.inference.facts import Columns, Reference


def aggregate(relation: Aggregate, source: Effect, context: Context) -> Effect:
    known, keys = context.facts(relation.input), frozenset(relation.keys)
    calls = {column: reads(*call_operands(call)) for column, call in relation.calls if column in context.live}
    felt = source.action.on(keys.union(*calls.values()))
    if not keys:
        return Effect(Action.of([Change(Kind.REP, 1, _recomputed(felt, calls))]))

    def kept(reference: Reference) -> Reference | None:
        return known.through(reference, {key: key for key in keys})

    # The rows of a group share their anchor, so a touched group is the entity's as its rows are.
    anchors = frozenset(replace(a, reference=r) for a in source.anchors if (r := kept(a.reference)))
    gone = frozenset(filter(None, map(kept, source.gone)))
    # A replaced row that leaves its group as it was is no longer counted.
    all_counted = all(change.kind is not Kind.REP or change.alters(felt.columns) for change in source.action)
    covered = frozenset(filter(None, map(kept, source.covered)) if all_counted else ())
    naming = [a for a in anchors if not a.padded and known.determined_by(a.columns) >= keys]
    emptied = any(a.reference in gone and a.columns <= known.not_null for a in naming)
    # A row that moves to another owner changes the aggregates of a group that was never the entity's.
    staying = frozenset(anchor for anchor in anchors if not (calls and anchor.moves))
    return Effect(Action.of(_touched(felt, keys, calls, naming, emptied, context)), staying, covered, gone)


def _recomputed(changes: Iterable[Change], calls: dict[Column, Columns]) -> Columns:
    """The aggregates that these changes can move."""
    return frozenset(
        column
        for change in changes
        for column, read in calls.items()
        if change.kind is not Kind.REP or change.alters(read)
    )


def _touched(
    felt: Action,
    keys: Columns,
    calls: dict[Column, Columns],
    naming: list[Anchor],
    emptied: bool,
    context: Context,
) -> Iterator[Change]:
    """A changed row touches one group, or two if a grouping column changes.

    `naming` holds the anchors that determine the whole group, so that the entity has own(table) groups.
    If those are `emptied`, none of them is there afterwards.
    """
    moving = [change for change in felt if change.alters(keys)]
    leave = felt.rows(Kind.DEL) + sum(change.rows for change in moving)
    enter = felt.rows(Kind.ADD) + sum(change.rows for change in moving)
    in_place = [change for change in felt if change.kind in (Kind.REP, Kind.ANY) and change not in moving]
    aggregates = frozenset(calls)

    firm = min((a for a in naming if not a.moves), key=context.own, default=None)
    if firm is not None and context.own(firm) < leave + enter + sum(change.rows for change in in_place):
        kinds = {change.kind for change in felt}
        if kinds == {Kind.DEL} and not calls:
            yield Change(Kind.DEL, context.own(firm))
        else:
            # Identified by the anchor, a group's other keys may change with the rows that make it up.
            others = keys & felt.columns if kinds == {Kind.REP} else keys - firm.columns
            kind = Kind.REP if kinds == {Kind.REP} else Kind.ANY
            yield Change(kind, context.own(firm), _recomputed(felt, calls) | others)
        return

    leave = min(leave, min(map(context.own, naming), default=UNBOUNDED))
    # A group with no aggregates can only vanish as rows leave, and only appear as rows enter.
    yield Change(Kind.DEL, leave) if emptied or not calls else Change(Kind.ANY, leave, aggregates)
    yield Change(Kind.ANY, enter, aggregates) if calls else Change(Kind.ADD, enter)
    for change in in_place:
        yield Change(change.kind, change.rows, _recomputed([change], calls))


def window(relation: Window, source: Effect, context: Context) -> Effect:
    """A changed row can change the window's value in every row of its partitions.

    The planner breaks ties on the live columns, so we take every change to be felt.
    """
    known, action, anchors = context.facts(relation.input), source.action, source.anchors
    if not action:
        return source
    for column, call in relation.calls:
        if column not in context.live:
            continue
        partition = frozenset(expr for expr in call.partition if isinstance(expr, Column))
        touched: Count = sum(
            times(change.rows, 2 if change.alters(reads(*call.partition)) else 1) for change in source.action
        )
        spread = Change(Kind.REP, times(touched, known.frequency(partition)), frozenset([column]))
        action = Action.of([*action, spread])
        within = {a for a in anchors if a.is_firm and a.columns <= known.determined_by(partition)}
        # The NULL partition holds many guests, so their finer anchors no longer tell whose change it is.
        anchors = anchors if any(a.columns <= known.not_null for a in within) else frozenset(within)
    return replace(source, action=action, anchors=anchors)
