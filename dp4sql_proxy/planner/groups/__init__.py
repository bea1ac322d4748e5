"""Public group sets: every value that a query's keys can take, from public knowledge alone.

The database does the enumerating, so no function needs a rule of its own:

1. `scenarios` flattens the source into the few ways in which a row can come about.
2. `atoms` finds parts of the keys whose values can be listed, and `clocks` does so for timestamps.
3. `assembly` combines those lists, applies the conditions that they decide, and evaluates the keys.

The set is public because the only stored columns that it reads are those which `scenarios` admits.
"""

from collections.abc import Sequence

from dp4sql_proxy.algebra.ir import Expr, Relation, Select
from dp4sql_proxy.planner.groups.atoms import Search
from dp4sql_proxy.planner.groups.listing import MAX_GROUPS, NoGroups
from dp4sql_proxy.planner.groups.scenarios import IsPublic
from dp4sql_proxy.policy.model import Policy

__all__ = ["MAX_GROUPS", "public_groups", "why_no_groups"]


def public_groups(
    source: Relation, keys: Sequence[Expr], policy: Policy, is_public: IsPublic
) -> Select | None:
    """Distinct rows, one column for each key, that hold every group which data obeying the policy can have.

    None if there is no such set, or it is known to be too large. Where its size depends on public tables,
    the caller must read at most MAX_GROUPS + 1 rows, and refuse the query if there are that many. The rows
    come in no fixed order, so the caller must also sort them.
    """
    try:
        return Search(policy, is_public).groups(source, keys)
    except NoGroups:
        return None


def why_no_groups(source: Relation, keys: Sequence[Expr], policy: Policy, is_public: IsPublic) -> str:
    """A hint on what the analyst or the curator can change, for keys that have no public set."""
    try:
        Search(policy, is_public).groups(source, keys)
    except NoGroups as reason:
        return str(reason)
    raise ValueError("the keys have a public set")
