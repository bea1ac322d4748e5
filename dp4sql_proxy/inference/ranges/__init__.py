"""What the policy and the query alone say about the values of an expression.

Summed values are clamped to these ranges, so privacy never rests on them. Accuracy does: a range that is too
narrow changes an answer, and one that is too wide adds noise.
"""

from fractions import Fraction

from dp4sql_proxy.algebra.ir import Expr, Relation
from dp4sql_proxy.inference.ranges.bounds import NOTHING, Bounds
from dp4sql_proxy.inference.ranges.relations import scope_of
from dp4sql_proxy.policy.model import Policy


def value_range(expr: Expr, relation: Relation, policy: Policy) -> tuple[Fraction | None, Fraction | None]:
    """The least and the greatest value over the relation's rows, NULL aside; each None if it is unknown.

    A date is counted in days since 1970-01-01, a timestamp in seconds since then, and a time or an interval
    in seconds. An expression that never has a value has the range (0, 0).
    """
    bounds = value_bounds(expr, relation, policy)
    if bounds.is_empty:
        return Fraction(0), Fraction(0)
    low, high = (None if isinstance(end, float) else Fraction(end) for end in (bounds.low, bounds.high))
    return low, high


def value_bounds(expr: Expr, relation: Relation, policy: Policy) -> Bounds:
    """The range, with the grid that the values lie on and whether one can be NULL."""
    scope = scope_of(relation, policy)
    return scope.bounds(expr) if scope.is_possible else NOTHING
