"""Reading a GROUP BY clause as a list of grouping sets."""

import itertools
from collections.abc import Iterable

from sqlglot import exp

from dp4sql_proxy.algebra.scope import only, unwrapped
from dp4sql_proxy.errors import LimitExceeded

MAX_GROUPING_SETS = 64  # each is a copy of the aggregation, and a CUBE doubles them with each key


def written_sets(group: exp.Expr | None) -> list[list[exp.Expr]]:
    """The grouping sets of a GROUP BY. An ordinary one has a single set."""
    if group is None:
        return [[]]
    only(group, "expressions", "all")
    sets: list[list[exp.Expr]] = [[]]
    for element in group.expressions:
        sets = _bounded([*a, *b] for a in sets for b in _element_sets(element))
    distinct = group.args.get("all") is False
    return list({frozenset(keys): keys for keys in sets}.values()) if distinct else sets


def _element_sets(node: exp.Expr) -> list[list[exp.Expr]]:
    match node := unwrapped(node):
        case exp.GroupingSets():
            return _bounded(keys for element in node.expressions for keys in _element_sets(element))
        case exp.Rollup() | exp.Cube():
            units = [_element_sets(element)[0] for element in node.expressions]
            sizes = range(len(units), -1, -1)
            if isinstance(node, exp.Rollup):
                return _bounded(list(itertools.chain(*units[:size])) for size in sizes)
            return _bounded(
                list(itertools.chain(*c)) for size in sizes for c in itertools.combinations(units, size)
            )
        case exp.Tuple():
            return [[unwrapped(key) for key in node.expressions]]
    return [[node]]


def _bounded(sets: Iterable[list[exp.Expr]]) -> list[list[exp.Expr]]:
    listed = list(itertools.islice(sets, MAX_GROUPING_SETS + 1))
    if len(listed) > MAX_GROUPING_SETS:
        raise LimitExceeded(f"the query has more than {MAX_GROUPING_SETS} grouping sets", "Use fewer keys.")
    return listed
