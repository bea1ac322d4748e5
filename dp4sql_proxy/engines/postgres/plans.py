"""Spots the plans whose work hinges on one entity, whatever the SQL does to prevent it.

A nested loop that does not look its rows up in an index reads its whole inner side once for each outer row.
PostgreSQL picks one when it expects a single row, and an analyst can make it expect that.
"""

import re
from typing import Any

_TEXT = re.compile(r"'(?:[^']|'')*'")
# EXPLAIN qualifies a column in an index condition only if it comes from another relation.
_OUTER_COLUMN = re.compile(r'[A-Za-z_"]\w*"?\.[A-Za-z_"]')


def rescans(plan: dict[str, Any]) -> bool:
    """Does the plan, as EXPLAIN (FORMAT JSON) gives it, loop where it could hash?"""
    below = plan.get("Plans", [])
    if plan["Node Type"] == "Nested Loop" and " = " in _TEXT.sub("", plan.get("Join Filter", "")):
        inner = next(side for side in below if side["Parent Relationship"] == "Inner")
        if not _looks_up(inner):
            return True
    return any(map(rescans, below))


def _looks_up(plan: dict[str, Any]) -> bool:
    condition = _TEXT.sub("", plan.get("Index Cond", ""))
    return bool(_OUTER_COLUMN.search(condition)) or any(map(_looks_up, plan.get("Plans", [])))
