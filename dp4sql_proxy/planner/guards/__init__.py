"""Rewrites expressions so that no row can make them raise, since an error would reveal that row.

A guard stands on the operand, and turns one that would be bad into NULL. So every part of a guarded
expression is safe by itself, in whatever order PostgreSQL evaluates or folds the parts. Only types and
constants are trusted: declared ranges are not enforced.

`values` has the tools. `numbers`, `times`, `texts`, `formats`, `documents` and `casts` each end in the table
of what they allow. Guard an expression once: the guards' own forms are not on the allow-list.
"""

from dp4sql_proxy.planner.guards.aggregates import guard_call
from dp4sql_proxy.planner.guards.canonical import canonical
from dp4sql_proxy.planner.guards.expressions import guard, is_allowed
from dp4sql_proxy.planner.guards.relations import guard_relation

__all__ = ["canonical", "guard", "guard_call", "guard_relation", "is_allowed"]
