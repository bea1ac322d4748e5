"""An effect: a relation's action under one protection, and where in the relation the changes lie.

Throughout, "the entity" is the one that two neighbours differ in, "before" is the database that holds it,
and a reference is "the entity's" if it names a row that the entity owns there. A guest is a row whose
owning key is NULL: an entity of its own.
"""

from dataclasses import dataclass, field, replace

from dp4sql_proxy.algebra.ir import Relation
from dp4sql_proxy.inference.actions import Action, Change, Count, Kind, times
from dp4sql_proxy.inference.facts import Columns, Facts, Reference, facts
from dp4sql_proxy.policy.model import Policy, Protection
from dp4sql_proxy.policy.ownership import Ownership


@dataclass(frozen=True, slots=True)
class Anchor:
    """A reference that tells each row's owner: in every changed row it is the entity's, or NULL for a guest.

    All the anchors of one row name rows of the same owner.
    """

    reference: Reference
    moves: bool = False  # this holds only before: afterwards a changed row may name anybody's
    padded: bool = False  # it may also be NULL in the rows of an entity that is no guest

    @property
    def columns(self) -> Columns:
        return frozenset(self.reference.columns)

    @property
    def is_firm(self) -> bool:
        return not self.moves and not self.padded


@dataclass(frozen=True, slots=True)
class Effect:
    action: Action = field(default_factory=Action)
    anchors: frozenset[Anchor] = frozenset()
    # Every row in which this reference is the entity's is counted in the action.
    covered: frozenset[Reference] = frozenset()
    # Afterwards, this reference is the entity's in no row.
    gone: frozenset[Reference] = frozenset()


@dataclass(frozen=True, slots=True)
class Context:
    policy: Policy
    protection: Protection
    ownership: Ownership
    live: Columns  # the columns that the statement's answer is computed from

    def facts(self, relation: Relation) -> Facts:
        return facts(relation, self.policy)

    def own(self, anchor: Anchor) -> Count:
        """The most values that the anchor takes in the changed rows."""
        return self.ownership.rows(anchor.reference.table)


def settle(effect: Effect, known: Facts, context: Context) -> Effect:
    """Tightens an effect by what its anchors imply. Every rule's result passes through here."""
    anchors = {replace(a, padded=False) if a.columns <= known.not_null else a for a in effect.anchors}
    certain = [a for a in anchors if a.columns <= known.not_null]
    action = effect.action
    if any(not anchor.moves and anchor.reference in effect.gone for anchor in certain):
        # Afterwards a changed row would be the entity's, and there is no such row. So they all vanish.
        action = Action.of([Change(Kind.DEL, action.rows(Kind.DEL, Kind.REP, Kind.ANY))])
    kinds = {change.kind for change in action}
    if kinds in ({Kind.DEL}, {Kind.REP}):
        # The changed rows all exist before, where they are among the entity's: own(table) · mf(reference).
        most = min((times(context.own(a), known.frequency(a.columns)) for a in certain), default=None)
        if most is not None and most < action.rows(*kinds):
            action = Action.of([Change(next(iter(kinds)), most, action.columns)])
    if kinds <= {Kind.DEL}:
        # No row moves. But the action says nothing of the columns that the statement does not read.
        anchors = {replace(a, moves=False) if a.columns <= context.live else a for a in anchors}
    return Effect(action, frozenset(anchors), effect.covered, effect.gone)
