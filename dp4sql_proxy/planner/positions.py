"""An array's elements are a join with their positions, and the query itself must say where those end.

Any end of our own would silently cut a longer array short, and a refusal that depended on an array's length
would reveal it.
"""

import math
from dataclasses import replace

from dp4sql_proxy.algebra.build import constant
from dp4sql_proxy.algebra.ir import Filter, Relation, Series
from dp4sql_proxy.algebra.table_functions import open_ended
from dp4sql_proxy.algebra.walk import map_inputs
from dp4sql_proxy.errors import LimitExceeded, Unsupported
from dp4sql_proxy.inference.ranges import value_range
from dp4sql_proxy.policy.model import Policy

# Finding an element takes time in proportion to its position, which the limit on fan-out does not count.
MAX_POSITIONS = 1000


def bound_positions(relation: Relation, policy: Policy) -> Relation:
    """Conditions must have been pushed down: one that has reached the positions holds for all their uses."""
    match relation:
        case Filter(Series() as positions) if function := open_ended(positions):
            _, last = value_range(positions.column, relation, policy)
            if last is None or last >= 2**63 - 1:
                raise _unbounded(function)
            if last > MAX_POSITIONS:
                raise LimitExceeded(
                    f"{function}() can give at most {MAX_POSITIONS:,} elements of an array "
                    "in a query on protected data",
                    "Lower the bound on its ordinality.",
                )
            stop = constant(max(math.floor(last), 0), positions.column.type)
            return replace(relation, input=replace(positions, stop=stop))
        case Series() if function := open_ended(relation):
            raise _unbounded(function)
    return map_inputs(relation, lambda source: bound_positions(source, policy))


def _unbounded(function: str) -> Unsupported:
    hint = (
        f"Write FROM ..., {function}(a) WITH ORDINALITY AS e (value, n) WHERE n <= 100. "
        "In a LEFT JOIN, put the condition in ON."
    )
    if function == "unnest":
        hint += " A slice is no bound, since a[1:100] keeps all of an array's other dimensions."
    return Unsupported(
        f"{function}() needs a bound on the number of elements in a query on protected data", hint
    )
