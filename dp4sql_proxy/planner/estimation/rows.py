"""The rows that a statistic sums over, and what bounds one entity's influence on them."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

from dp4sql_proxy.algebra.equalities import uncast
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Column, Expr, Extend, Relation, Select
from dp4sql_proxy.algebra.query import RouteSetting
from dp4sql_proxy.algebra.walk import call_operands, reads
from dp4sql_proxy.errors import WouldReveal
from dp4sql_proxy.inference.actions import Action, Change, Count, Kind
from dp4sql_proxy.inference.facts import facts
from dp4sql_proxy.inference.rules import actions
from dp4sql_proxy.mechanisms.noise import Sensitivity
from dp4sql_proxy.planner.hardening import harden
from dp4sql_proxy.planner.measurement import Measurement, Owned
from dp4sql_proxy.policy.model import Policy

# Where an entity changes no more rows than this, a cap could not win back the ε and the time that it costs.
FEW_ROWS = 3

# By protection, an inferred sensitivity. None where nothing bounds it.
Bounds = Mapping[str, Fraction | None]


class Unbounded(WouldReveal):
    """Nothing bounds one entity's influence on the answer."""


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    relation: Relation
    keys: tuple[Column, ...]
    read: frozenset[Column]  # all that is read of the relation
    actions: Mapping[str, Action]
    owned: Owned | None  # None if no cap may be used
    route: RouteSetting
    policy: Policy
    # In `owned`, several owners may each hold the same row, which counts once. This column tells rows apart.
    shared: Column | None = None

    @staticmethod
    def of(measurement: Measurement, policy: Policy, route: RouteSetting) -> "Rows":
        operands = (operand for _, call in measurement.calls for operand in call_operands(call))
        read, owned = reads(*measurement.keys, *operands), None if route == "inferred" else measurement.owned
        return Rows(measurement.source, measurement.keys, read, measurement.actions, owned, route, policy)

    def distinct(self, argument: Expr) -> tuple["Rows", Column]:
        """One row for each value that the argument has in each group, and the column that holds it."""
        value = argument if isinstance(argument, Column) else Column("?column?", argument.type)

        def grouped(relation: Relation, *owner: Column) -> Relation:
            source = relation if value is argument else Extend(relation, ((value, argument),))
            return Aggregate(source, unique(owner, self.keys, [value]))

        relation, read = grouped(self.relation), frozenset([*self.keys, value])
        harden(Select(relation, (value,)))  # refuses a type that cannot be grouped, before any charge
        rows = replace(self, relation=relation, read=read, actions=actions(relation, read, self.policy))
        if self.owned is None:
            return rows, value
        owned = replace(self.owned, relation=grouped(self.owned.relation, *self.owned.owner))
        present = facts(self.relation, self.policy).not_null | {value}  # its NULLs are never counted
        private = any(key <= read & present for key in owned.private_keys)
        return replace(rows, owned=owned, shared=None if private else value), value

    def never_repeats(self, argument: Expr) -> bool:
        """Whether keys keep two rows of a group from sharing a value. A frequency might go unchecked."""
        column, policy = uncast(argument), _without_frequencies(self.policy) or self.policy
        known = facts(self.relation, policy)
        return isinstance(column, Column) and known.frequency([*self.keys, column], [column]) <= 1

    def by_owner(self, calls: Sequence[tuple[Column, AggregateCall]] = ()) -> "Rows":
        """One row for each owner in each group."""
        assert self.owned is not None
        relation = Aggregate(self.owned.relation, unique(self.owned.owner, self.keys), tuple(calls))
        read = frozenset([*self.keys, *(column for column, _ in calls)])
        if self.one_group_each:
            felt = dict.fromkeys(self.actions, Action()) | {
                name: Action.of([Change(Kind.DEL, 1) if vanishes else Change(Kind.ANY, 1, read)])
                for name, vanishes in self.owned.vanishes.items()
            }
        else:
            felt = dict(actions(relation, read, self.policy))
        owned = replace(self.owned, relation=relation)
        return replace(self, relation=relation, read=read, actions=felt, owned=owned)

    @property
    def one_group_each(self) -> bool:
        """Whether all the rows of an owner fall in one group."""
        assert self.owned is not None
        return facts(self.owned.relation, self.policy).determined_by(self.owned.owner).issuperset(self.keys)

    @property
    def most(self) -> Count:
        """The most rows that one entity changes."""
        return max((action.rows(*Kind) for action in self.actions.values()), default=0)

    @property
    def uses_frequencies(self) -> bool:
        """Whether the actions would be different without the frequencies that the policy declares."""
        bare = _without_frequencies(self.policy)
        return bare is not None and actions(self.relation, self.read, bare) != actions(
            self.relation, self.read, self.policy
        )

    def inferred(self, cells: Set[Column], read: Set[Column], low: Fraction, high: Fraction) -> Bounds:
        """Of a sum of values in [low, high], computed from `read`, in cells that `cells` decide."""
        return {name: action.sensitivity(cells, read, low, high) for name, action in self.actions.items()}

    def per_owner(self, one_sided: bool = False) -> Sensitivity:
        """Of a vector to which each owner adds a norm of at most 1.

        An owner whose rows survive takes one such addition away and makes another, so it can move the vector
        by 2. If the vector is a single cell and additions have one sign, they differ by at most 1.
        """
        assert self.owned is not None
        return {name: Fraction(1 if gone or one_sided else 2) for name, gone in self.owned.vanishes.items()}

    def takes_cap(self, bounds: Bounds) -> bool:
        """Chooses the route for a statistic with these bounds."""
        if self.owned is None or all(bound == 0 for bound in bounds.values()):
            return False
        return self.favours_cap or finite(bounds) is None

    @property
    def favours_cap(self) -> bool:
        """Whether even a statistic with finite bounds takes one."""
        return self.owned is not None and (self.route == "capped" or self.most > FEW_ROWS)


def finite(bounds: Bounds) -> Sensitivity | None:
    known = {name: bound for name, bound in bounds.items() if bound is not None}
    return known if len(known) == len(bounds) else None


def required(bounds: Bounds, what: str, rows: Rows, unranged: Iterable[str] = ()) -> Sensitivity:
    """Raises Unbounded, with the remedy, unless every bound is finite."""
    if (known := finite(bounds)) is not None:
        return known
    protection = next(name for name, bound in bounds.items() if bound is None)
    if values := " and ".join(unranged):
        reason = f"no range is known for {values}"
        hint = "Bound it with WHERE, or with LEAST and GREATEST, or ask the curator to declare a `range`."
    else:
        reason = "nothing limits how many of its rows one entity changes"
        hint = "Ask the curator for a `max_frequency` on the foreign keys and join columns that it uses."
    if rows.route == "inferred":
        hint += " SET dp4sql.route = auto needs no such bound where each row belongs to one entity."
    raise Unbounded(f"{what} has no bound under the protection {protection}: {reason}", hint)


def unique(*columns: Iterable[Column]) -> tuple[Column, ...]:
    return tuple(dict.fromkeys(column for some in columns for column in some))


@lru_cache(maxsize=16)
def _without_frequencies(policy: Policy) -> Policy | None:
    if not any(table.max_frequency for table in policy.tables.values()):
        return None
    return replace(policy, tables={n: replace(table, max_frequency={}) for n, table in policy.tables.items()})
