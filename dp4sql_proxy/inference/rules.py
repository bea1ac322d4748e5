"""One rule for each operator: from the effects on its inputs to the effect on its result."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Column,
    Expr,
    Extend,
    Filter,
    Given,
    Join,
    Limit,
    Relation,
    Scan,
    Series,
    Union,
    Values,
    Window,
)
from dp4sql_proxy.algebra.liveness import live_columns
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.algebra.walk import inputs, reads
from dp4sql_proxy.inference import grouping, joins
from dp4sql_proxy.inference.actions import UNBOUNDED, Action, Change, Kind
from dp4sql_proxy.inference.effects import Anchor, Context, Effect, settle
from dp4sql_proxy.inference.facts import Reference, in_every_branch
from dp4sql_proxy.policy.model import Policy, Protection
from dp4sql_proxy.policy.ownership import Ownership


def actions(relation: Relation, columns: Iterable[Column], policy: Policy) -> Mapping[str, Action]:
    """How these columns of the relation differ between neighbours, under each protection."""
    read = frozenset(columns)
    return {name: found.action.on(read) for name, found in effects(relation, read, policy).items()}


def effects(relation: Relation, columns: Iterable[Column], policy: Policy) -> Mapping[str, Effect]:
    return {c.protection.name: effect(relation, c) for c in contexts(relation, columns, policy)}


def is_public(relation: Relation, columns: Iterable[Column], policy: Policy) -> bool:
    return not any(actions(relation, columns, policy).values())


def contexts(relation: Relation, columns: Iterable[Column], policy: Policy) -> list[Context]:
    live = live_columns(relation, columns)
    return [Context(policy, p, ownership(policy, p), live) for p in policy.protections]


@lru_cache(maxsize=256)
def ownership(policy: Policy, protection: Protection) -> Ownership:
    return Ownership(policy.tables, protection.entity)


@memoised(4096)
def effect(relation: Relation, context: Context) -> Effect:
    below = [effect(source, context) for source in inputs(relation)]
    match relation:
        case Values() | Series() | Given():
            result = Effect()
        case Scan():
            result = scan(relation, context)
        case Filter(_, condition):
            result = replace(below[0], action=select(below[0].action, condition))
        case Extend():
            result = replace(below[0], action=extend(below[0].action, relation, context))
        case Join():
            result = joins.join(relation, below[0], below[1], context)
        case Aggregate():
            result = grouping.aggregate(relation, below[0], context)
        case Window():
            result = grouping.window(relation, below[0], context)
        case Union():
            result = union(relation, below, context)
        case Limit():
            result = limit(relation, below[0])
    return settle(result, context.facts(relation), context)


def scan(relation: Scan, context: Context) -> Effect:
    """DEL: Del(own). REP A: Rep(own, A). PUB, or not owned: nothing."""
    name, owners = relation.table, context.ownership
    if name not in owners.tables:
        return Effect()
    label = context.protection.label(name)
    replaced = frozenset(map(relation.column, label.columns))
    kind = Kind.DEL if label.kind == "DEL" else Kind.REP
    action = Action.of([Change(kind, owners.rows(name), replaced & context.live)])

    # A key that can be replaced names no particular row. One that can be NULL names only some rows.
    keys = [Reference.of(relation, key) for key in context.policy.tables[name].keys]
    own = [key for key in keys if replaced.isdisjoint(key.columns)]
    anchors = {Anchor(key, padded=True) for key in own}
    parents = {Reference.of(relation, key): key for key in owners.keys(name)}
    if owners.step(name) is not None:  # with two owners, neither foreign key tells whose change this is
        for key in owners.keys(name):
            required = owners.is_required(name, key)
            for shortcut in owners.shortcuts(key) if required else [key]:
                reference = Reference.of(relation, shortcut)
                parents[reference] = shortcut
                # Of several keys to the same owner, one may be NULL while another holds.
                padded = not required and len(owners.keys(name)) > 1
                anchors.add(Anchor(reference, not replaced.isdisjoint(reference.columns), padded))

    references = frozenset([*own, *parents])
    gone = (r for r in references if "DEL" in (label.kind, context.protection.label(r.table).kind))
    return Effect(action, frozenset(anchors), references if action else frozenset(), frozenset(gone))


def select(action: Action, condition: Expr) -> Action:
    """σ: a row that changes in a column which the condition reads may also enter or leave."""
    read = reads(condition)
    return Action.of(replace(change, kind=Kind.ANY) if change.alters(read) else change for change in action)


def extend(action: Action, relation: Extend, context: Context) -> Action:
    """What is computed from a changed column changes."""
    outputs = [(column, reads(expr)) for column, expr in relation.outputs if column in context.live]
    return Action.of(
        replace(change, columns=change.columns | {column for column, read in outputs if change.alters(read)})
        for change in action
    )


def union(relation: Union, branches: list[Effect], context: Context) -> Effect:
    """Actions add."""
    changes, dropped = [], False
    for (_, own), branch in zip(relation.branches, branches, strict=True):
        for change in branch.action:
            altered = frozenset(
                c for c, mine in zip(relation.columns, own, strict=True) if mine in change.columns
            )
            changes.append(replace(change, columns=altered))
            dropped |= change.kind is Kind.REP and not altered

    def shared(held: Iterable[Iterable[Reference]]) -> frozenset[Reference]:
        return in_every_branch(relation, map(frozenset, held), context.policy)

    anywhere = shared((a.reference for a in branch.anchors) for branch in branches)
    staying = shared((a.reference for a in branch.anchors if not a.moves) for branch in branches)
    unpadded = shared((a.reference for a in branch.anchors if not a.padded) for branch in branches)
    return Effect(
        Action.of(changes),
        frozenset(Anchor(r, moves=r not in staying, padded=r not in unpadded) for r in anywhere),
        frozenset() if dropped else shared(branch.covered for branch in branches),
        shared(branch.gone for branch in branches),
    )


def limit(relation: Limit, source: Effect) -> Effect:
    """In a total order, a row that comes, goes or moves pushes at most one row out of the cut and one in.

    The planner makes the order total, by breaking ties on the columns that are read above. So a row that is
    replaced in no sort key keeps its place.
    """
    if not source.action:
        return replace(source, covered=frozenset())
    sorted_by = reads(*(key.expr for key in relation.order))
    if all(change.kind is Kind.REP and not change.alters(sorted_by) for change in source.action):
        return Effect(source.action, gone=source.gone)
    most = UNBOUNDED if relation.count is None else relation.count
    rows = min(most, source.action.rows(*Kind))
    return Effect(Action.of([Change(Kind.DEL, rows), Change(Kind.ADD, rows)]), gone=source.gone)
