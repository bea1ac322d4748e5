"""Spots the plans whose work hinges on one entity, whatever the SQL does to prevent it."""

import re
from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]  # as EXPLAIN (FORMAT JSON) gives it

_TEXT = re.compile(r"'(?:[^']|'')*'")
# EXPLAIN qualifies a column in an index condition only if it comes from another relation.
_OUTER_COLUMN = re.compile(r'[A-Za-z_"]\w*"?\.[A-Za-z_"]')
_MUCH_OF_THE_COST = 0.25


def remedies(plan: Node) -> dict[str, str]:
    """The settings under which PostgreSQL plans the statement safely."""
    settings = {}
    if any(map(_rescans, _nodes(plan))):
        settings["enable_nestloop"] = "off"
    gathered = (node for top in _nodes(plan) if top["Node Type"].startswith("Gather") for node in _nodes(top))
    if any(_hashes_in_each_worker(node, plan) for node in gathered):
        settings["max_parallel_workers_per_gather"] = "0"
    return settings


def _rescans(node: Node) -> bool:
    """A loop that could have hashed, and has no index, reads its whole inner side for each outer row.

    PostgreSQL picks one when it expects a single row, and an analyst can make it expect that.
    """
    if node["Node Type"] != "Nested Loop" or " = " not in _TEXT.sub("", node.get("Join Filter", "")):
        return False
    inner = next(side for side in node["Plans"] if side["Parent Relationship"] == "Inner")
    return not any(_OUTER_COLUMN.search(_TEXT.sub("", n.get("Index Cond", ""))) for n in _nodes(inner))


def _hashes_in_each_worker(node: Node, plan: Node) -> bool:
    """Only the workers that get an outer row build their copy, and the ballast goes to just one of them."""
    large: bool = node["Total Cost"] > _MUCH_OF_THE_COST * plan["Total Cost"]
    return large and node["Node Type"] == "Hash" and not node["Parallel Aware"]


def _nodes(plan: Node) -> Iterator[Node]:
    yield plan
    for below in plan.get("Plans", []):
        yield from _nodes(below)
