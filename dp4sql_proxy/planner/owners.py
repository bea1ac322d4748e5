"""Puts each row beside its owner, where capping one owner's rows bounds what an entity can change."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from dp4sql_proxy.algebra.build import all_equal, any_of, as_columns, constant, predicate, scan, when
from dp4sql_proxy.algebra.ir import (
    AggregateCall,
    Column,
    Expr,
    Extend,
    Filter,
    Join,
    Relation,
    Scan,
    Union,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.liveness import needed_below
from dp4sql_proxy.algebra.walk import map_inputs, nodes
from dp4sql_proxy.inference.effects import Context
from dp4sql_proxy.inference.facts import Columns, Reference, join_equalities
from dp4sql_proxy.inference.rules import contexts, effect, is_public
from dp4sql_proxy.planner.measurement import Owned
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import INT8

# A table, and the names of one of its keys.
_KeyName = tuple[TableName, tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class _Traced:
    relation: Relation
    entity: Reference
    # A guest is told from the others by its own key, which is NULL here in everybody else's rows. None if
    # that key is not to be had. Then all guests count as one owner, whose rows outlast any one of them.
    guests: Mapping[_KeyName, tuple[Column, ...]] | None
    gone: Mapping[str, bool]  # for each protection that feels the rows: do all of the entity's vanish?
    private_keys: tuple[Columns, ...] = ()

    @property
    def owner(self) -> tuple[Column, ...]:
        return (*self.entity.columns, *(column for key in (self.guests or {}).values() for column in key))


def owned(source: Relation, read: Columns, policy: Policy) -> Owned | None:
    traced = _trace(source, read, policy)
    if traced is None:
        return None
    vanishes = {name: gone and traced.guests is not None for name, gone in traced.gone.items()}
    return Owned(traced.relation, traced.owner, vanishes, traced.private_keys)


def _trace(relation: Relation, read: Columns, policy: Policy) -> _Traced | None:
    traced = _along_keys(relation, read, policy)
    if traced and traced.guests is not None:
        return traced
    return _through_union(relation, read, policy) or traced


def _through_union(relation: Relation, read: Columns, policy: Policy) -> _Traced | None:
    """A union hides the anchors that it does not select, so look for them in its branches."""
    below = needed_below(relation, read)
    match relation:
        case Union():
            return _in_branches(relation, below, policy)
        case Filter(source) | Extend(source):
            traced = _through_union(source, below, policy)
            return traced and replace(traced, relation=replace(relation, input=traced.relation))
        case Join(kind, left, right) if kind != "full" and is_public(right, below, policy):
            traced = _through_union(left, below, policy)
            return traced and replace(traced, relation=replace(relation, left=traced.relation))
        case Join("inner", left, right) if is_public(left, below, policy):
            traced = _through_union(right, below, policy)
            return traced and replace(traced, relation=replace(relation, right=traced.relation))
    return None


def _along_keys(relation: Relation, read: Columns, policy: Policy) -> _Traced | None:
    feeling = (c for c in contexts(relation, read, policy) if effect(relation, c).action.on(read))
    context = next(feeling, None)
    path = context and _path(relation, context)
    if not context or not path:
        return None
    joined, references = path
    present = context.facts(joined).not_null
    guests: dict[_KeyName, tuple[Column, ...]] = {}
    for child, parent in pairwise(references):
        if not present.issuperset(parent.columns):
            is_guest = any_of(predicate("is null", column) for column in parent.columns)
            joined, guests[child.table, child.key] = as_columns(
                joined, [when(is_guest, c) for c in child.columns]
            )
    told_apart = present.issuperset(references[0].columns)
    if not told_apart and (keyless := _keyless_guests(relation, context)) and len(references) == 1:
        number = Column("row_number", INT8)
        joined = _numbered(joined, keyless, number)
        is_guest = any_of(predicate("is null", column) for column in references[0].columns)
        joined, guests[keyless.table, ()] = as_columns(joined, [when(is_guest, number)])
        told_apart = True
    traced = _Traced(joined, references[-1], guests if told_apart else None, {})
    return _verified(traced, path[0], references, read, context)


def _path(relation: Relation, context: Context) -> tuple[Relation, list[Reference]] | None:
    """References from the rows up to the entity, and the relation joined to the tables that hold them."""
    present, ownership = context.facts(relation).not_null, context.ownership

    def preference(reference: Reference) -> tuple[bool, int, list[int]]:
        nullable = not present.issuperset(reference.columns)
        return nullable, ownership.depth(reference.table), [column.id for column in reference.columns]

    held = sorted((a.reference for a in effect(relation, context).anchors if a.is_firm), key=preference)
    references = held[:1]
    while references and (child := references[-1]).table != ownership.entity:
        key = ownership.step(child.table)
        if key is None:
            return None
        parent = next((reference for reference in held if reference.table == key.parent), None)
        if parent is None:
            table = scan(context.policy.tables[child.table])
            always_found = context.facts(relation).not_null.issuperset(child.columns)
            on = all_equal(child.columns, map(table.column, child.key))
            relation, parent = (
                Join("inner" if always_found else "left", relation, table, on),
                Reference.of(table, key),
            )
        references.append(parent)
    return (relation, references) if references else None


def _verified(
    traced: _Traced, joined: Relation, references: list[Reference], read: Columns, first: Context
) -> _Traced | None:
    """Infers each protection's effect on the rows *with* their path, which any of them may move."""
    read = read.union(*(reference.columns for reference in references))
    gone, shared = {}, []
    for context in contexts(joined, read, first.policy):
        found = effect(joined, context)
        if not found.action.on(read):
            continue
        firm = {anchor.reference for anchor in found.anchors if anchor.is_firm}
        if context.protection.entity != first.protection.entity or not firm.issuperset(references):
            return None
        # A keyless guest is named by no reference, so only its label says whether it goes.
        keyless = [table for table, key in traced.guests or {} if not key]
        labels = [context.protection.label(table).kind for table in keyless]
        gone[context.protection.name] = references[0] in found.gone and set(labels) <= {"DEL"}
        shared.append(firm)
    known = first.facts(joined)
    keys = {frozenset(reference.columns) for reference in set.intersection(*shared)}
    keys |= {
        frozenset([same])
        for key in keys
        if len(key) == 1
        for column in key
        for same in known.equal_to(column)
    }
    return replace(traced, gone=gone, private_keys=tuple(keys))


def _keyless_guests(relation: Relation, context: Context) -> Scan | None:
    """The one table whose rows may be guests, if no operator lets one of those rows affect another."""
    ownership = context.ownership
    below_entity = [
        n for n in nodes(relation) if isinstance(n, Scan) and n.table in ownership.tables - {ownership.entity}
    ]
    row_by_row = all(
        isinstance(node, Scan | Filter | Extend)
        or (isinstance(node, Join) and not any(e.null_safe for e in join_equalities(node)))
        for node in nodes(relation)
    )
    return below_entity[0] if row_by_row and len(below_entity) == 1 else None


def _numbered(relation: Relation, table: Scan, number: Column) -> Relation:
    if relation is table:
        return Window(table, ((number, WindowCall(AggregateCall("row_number", (), INT8))),))
    return map_inputs(relation, lambda source: _numbered(source, table, number))


def _in_branches(union: Union, read: Columns, policy: Policy) -> _Traced | None:
    branches = [traced for branch, _ in union.branches if (traced := _trace(branch, read, policy))]
    if len(branches) < len(union.branches) or len({(b.entity.table, b.entity.key) for b in branches}) > 1:
        return None
    model = {name: key for branch in branches for name, key in (branch.guests or {}).items()}
    # One guest must have the same name in every branch.
    told_apart = all(b.guests is not None for b in branches) and len({t for t, _ in model}) == len(model)
    told_apart &= (
        all(key for _, key in model) or sum(not key for b in branches for _, key in b.guests or {}) == 1
    )
    model = model if told_apart else {}

    def fresh_columns(columns: tuple[Column, ...]) -> tuple[Column, ...]:
        return tuple(Column(column.name, column.type) for column in columns)

    entity = replace(branches[0].entity, columns=fresh_columns(branches[0].entity.columns))
    guests = {name: fresh_columns(key) for name, key in model.items()}
    widened = []
    for branch, (_, own) in zip(branches, union.branches, strict=True):
        owner: list[Expr] = [*branch.entity.columns]
        for name, key in model.items():
            owner += (branch.guests or {}).get(name) or [constant(None, column.type) for column in key]
        widened.append(as_columns(branch.relation, [*own, *owner]))
    # A protection that one branch does not feel leaves the entity's rows there in place.
    gone = {
        name: all(b.gone.get(name, False) for b in branches) for branch in branches for name in branch.gone
    }
    traced = _Traced(union, entity, guests if told_apart else None, gone)
    return replace(traced, relation=Union((*union.columns, *traced.owner), tuple(widened)))
