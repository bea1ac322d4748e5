"""Choosing the groups privately, where they have no public set."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce

import numpy as np

from dp4sql_proxy.algebra.build import TRUE, as_columns, cast, constant, numbered, predicate, where
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Column,
    Expr,
    Extend,
    Relation,
    Select,
    SortKey,
    Union,
    Window,
)
from dp4sql_proxy.algebra.walk import defined, inputs, reads
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.mechanisms.margins import Sums
from dp4sql_proxy.mechanisms.noise import Purse, Sensitivity
from dp4sql_proxy.mechanisms.thresholds import Threshold
from dp4sql_proxy.planner.estimation import arithmetic as sql
from dp4sql_proxy.planner.estimation.cells import Fetch
from dp4sql_proxy.planner.estimation.rows import Rows, required
from dp4sql_proxy.planner.estimation.sums import off_the_loop
from dp4sql_proxy.planner.estimation.tallies import Term
from dp4sql_proxy.planner.guards import is_allowed
from dp4sql_proxy.planner.hardening import harden
from dp4sql_proxy.policy.types import INT8, TEXT

Key = tuple[str | None, ...]

ROW_COUNT = Term.counting(TRUE, "count(*)")
# An owner has one vote, or at a huge ε as many as keep the scale of the noise below this.
_NEGLIGIBLE = Fraction(1, 50)
_MOST_VOTES = 10**6


@dataclass(frozen=True, slots=True)
class Chosen:
    keys: list[Key]  # in an order that depends on them alone
    counts: Sums  # of votes, or of rows
    remark: str


@dataclass(frozen=True, slots=True)
class GroupChoice:
    """By votes where rows have owners, and otherwise by rows.

    Each owner votes for one of its groups, so the threshold depends neither on how many rows an owner has nor
    on how many groups.
    """

    rows: Rows
    voting: bool

    @staticmethod
    def of(rows: Rows) -> "GroupChoice":
        for key in rows.keys:
            if not is_allowed(cast(key, TEXT)):
                raise Unsupported(
                    f"groups of the type {key.type.name} cannot be chosen privately",
                    "Group by a number, a text or a date that is computed from it.",
                )
        harden(Select(Aggregate(rows.relation, rows.keys), rows.keys))  # refuses before any charge
        voting = rows.owned is not None and rows.most > 1
        return GroupChoice(rows.by_owner() if voting else rows, voting)

    @property
    def sensitivity(self) -> Sensitivity:
        """With one vote each, or in rows."""
        if self.voting:
            return self.rows.per_owner()
        return required(
            ROW_COUNT.inferred(self.rows, frozenset(self.rows.keys)), "the choice of groups", self.rows
        )

    async def choose(self, fetch: Fetch, purse: Purse, delta: Fraction) -> Chosen:
        relation, sensitivity = self.rows.relation, self.sensitivity
        if self.voting and not self.rows.one_group_each:
            votes = min(max(math.floor(_NEGLIGIBLE / purse.scale(sensitivity)), 1), _MOST_VOTES)
            relation, sensitivity = self._ballots(votes), {p: votes * s for p, s in sensitivity.items()}
        heaviest = 1 if self.voting else int(min(self.rows.most, max(sensitivity.values())))
        threshold = Threshold.of(purse, delta, sensitivity, heaviest)

        count = Column("count", INT8)
        relation = Aggregate(relation, self.rows.keys, ((count, sql.count_of()),))
        relation = where(relation, [predicate(">", count, constant(min(threshold.floor, 2**62), INT8))])
        relation, texts = as_columns(relation, [cast(key, TEXT) for key in self.rows.keys])
        counts = {tuple(key): size for size, *key in await fetch(Select(relation, (count, *texts)), {})}
        passed = await off_the_loop(partial(threshold.choose, counts), len(counts))

        keys = sorted(passed, key=lambda key: [(text is None, text or "") for text in key])
        what = "entities (each counts for one of its groups)" if self.voting else "rows"
        least = threshold.floor + threshold.height + 1
        return Chosen(
            keys,
            Sums([passed[key] for key in keys], float(threshold.scale), np.zeros(len(keys)), whole=True),
            f"Groups were chosen privately: those with fewer than about {least:,} {what} are left out.",
        )

    def _ballots(self, votes: int) -> Relation:
        """That many of each owner's groups. A hash picks them fairly, and reads no other owner's rows."""
        assert self.rows.owned is not None
        owner, keys = self.rows.owned.owner, self.rows.keys
        # Only the partition into owners is the same in neighbours. A row number that names one is not.
        names = [c for c in owner if c not in _numbered(self.rows.relation) and is_allowed(cast(c, TEXT))]
        texts: list[Expr] = [
            sql.apply("coalesce", cast(c, TEXT), constant("", TEXT)) for c in (*names, *keys)
        ]
        lot = sql.apply("md5", reduce(lambda a, b: sql.apply("||", a, b), texts))
        ranked, place = numbered(self.rows.relation, owner, (SortKey(lot), *map(SortKey, keys)))
        return where(ranked, [predicate("<=", place, constant(votes, INT8))])


def _numbered(relation: Relation) -> frozenset[Column]:
    """The columns that a window or an aggregate computes, or that are computed from those."""
    below = frozenset[Column]().union(*map(_numbered, inputs(relation)))
    match relation:
        case Window() | Aggregate():
            return below.union(defined(relation))
        case Extend(_, outputs):
            return below.union(column for column, expr in outputs if reads(expr) & below)
        case Union(columns, branches):
            return below.union(
                c for i, c in enumerate(columns) if any(own[i] in below for _, own in branches)
            )
    return below
