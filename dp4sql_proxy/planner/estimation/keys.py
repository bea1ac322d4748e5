"""Choosing the groups privately, where they have no public set."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from dp4sql_proxy.algebra.build import TRUE, as_columns, cast, constant, predicate, where
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Expr,
    Relation,
    Select,
    SortKey,
    Window,
    WindowCall,
)
from dp4sql_proxy.inference.actions import UNBOUNDED
from dp4sql_proxy.mechanisms.noise import Purse, Sensitivity
from dp4sql_proxy.mechanisms.thresholds import Threshold
from dp4sql_proxy.planner.estimation import arithmetic as sql
from dp4sql_proxy.planner.estimation.cells import Fetch
from dp4sql_proxy.planner.estimation.rows import Rows, finite, required
from dp4sql_proxy.planner.estimation.sums import off_the_loop
from dp4sql_proxy.planner.estimation.tallies import Term
from dp4sql_proxy.policy.types import INT8, TEXT

Key = tuple[str | None, ...]

MOST_GROUPS = 1024  # that one entity speaks for
_VOTE = 2**16  # an entity's whole vote, so that shares of it are integers
# An entity has as many votes as keep the noise below this fraction of one.
_NEGLIGIBLE = Fraction(1, 50)


@dataclass(frozen=True, slots=True)
class GroupChoice:
    """By votes where rows have owners, and otherwise by rows.

    Each owner shares its votes equally among its groups, with at most one for any. So the threshold does not
    depend on how many rows an owner has, and rises only with the logarithm of how many groups it may have.
    """

    rows: Rows
    voting: bool

    @staticmethod
    def of(rows: Rows) -> "GroupChoice":
        bounds = Term.counting(TRUE, "").inferred(rows, frozenset(rows.keys))
        if rows.owned is not None and (rows.most > 1 or finite(bounds) is None or rows.route == "capped"):
            return GroupChoice(rows.by_owner(), voting=True)
        return GroupChoice(rows, voting=False)

    @property
    def sensitivity(self) -> Sensitivity:
        """In votes, or in rows."""
        if self.voting:
            return self.rows.per_owner()
        bounds = Term.counting(TRUE, "").inferred(self.rows, frozenset(self.rows.keys))
        return required(bounds, "the choice of groups", self.rows)

    async def choose(self, fetch: Fetch, purse: Purse, delta: Fraction) -> tuple[list[Key], str]:
        """The chosen keys, in an order that depends on them alone, and a remark."""
        rows, most = self.rows, math.ceil(max(self.sensitivity.values()))
        if self.voting:
            groups = MOST_GROUPS if rows.most == UNBOUNDED else min(int(rows.most), MOST_GROUPS)
            votes = min(max(math.floor(_NEGLIGIBLE / purse.scale(self.sensitivity)), 1), groups)
            sensitivity = {name: multiple * votes * _VOTE for name, multiple in self.sensitivity.items()}
            threshold = Threshold.of(purse, delta, sensitivity, touched=most * groups, heaviest=_VOTE)
            relation, weight = self._ballots(votes, groups)
            unit, what = _VOTE, "entities (one in several groups counts for a part in each)"
        else:
            # Counts are integers, so at most Δ of them change, and none by more than Δ.
            threshold = Threshold.of(purse, delta, self.sensitivity, touched=most, heaviest=most)
            relation, weight, unit, what = rows.relation, sql.count_of(), 1, "rows"

        total = Column("weight", weight.type)
        relation = Aggregate(relation, rows.keys, ((total, weight),))
        relation = where(relation, [predicate(">", total, sql.number(threshold.floor, total.type))])
        relation, texts = as_columns(relation, [cast(key, TEXT) for key in rows.keys])
        found = await fetch(Select(relation, (total, *texts)), {})
        weights = {tuple(key): int(weight) for weight, *key in found}
        chosen = await off_the_loop(partial(threshold.choose, weights), len(weights))
        level = math.floor((threshold.floor + threshold.height) / unit) + 1
        remark = f"Groups were chosen privately: those with fewer than about {level:,} {what} are left out."
        return sorted(chosen, key=lambda key: [(text is None, text or "") for text in key]), remark

    def _ballots(self, votes: int, groups: int) -> tuple[Relation, AggregateCall]:
        """Each owner's first `groups` groups, and the sum of their shares of its votes."""
        rows = self.rows
        assert rows.owned is not None
        count, place = Column("groups", INT8), Column("place", INT8)
        order = tuple(SortKey(key) for key in rows.keys)
        ranked = WindowCall(AggregateCall("row_number", (), INT8), rows.owned.owner, order)
        windows = ((count, WindowCall(sql.count_of(), rows.owned.owner)), (place, ranked))
        relation = where(Window(rows.relation, windows), [predicate("<=", place, constant(groups, INT8))])
        among: Expr = sql.apply(
            "least", sql.apply("greatest", count, constant(votes, INT8)), constant(groups, INT8)
        )
        return relation, sql.sum_of(sql.apply("/", constant(votes * _VOTE, INT8), among))
