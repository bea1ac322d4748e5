"""What the names in a query stand for. PostgreSQL has resolved them already, so each has one meaning."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from dp4sql_proxy.algebra.ir import Expr
from dp4sql_proxy.errors import Unsupported

Named = Sequence[tuple[str, Expr]]


@dataclass(frozen=True, slots=True)
class Scope:
    # Column values by (table alias, name). The merged column of a JOIN ... USING has the alias "".
    columns: Mapping[tuple[str, str], Expr] = field(default_factory=dict)
    ctes: Mapping[str, tuple[exp.CTE, Scope]] = field(default_factory=dict)

    def with_columns(self, columns: Mapping[tuple[str, str], Expr]) -> Scope:
        return replace(self, columns={**self.columns, **columns})

    def with_ctes(self, clause: exp.With | None) -> Scope:
        if clause is None:
            return self
        if clause.args.get("recursive"):
            raise Unsupported(
                "WITH RECURSIVE is not supported in a query on protected data",
                "Write out a fixed number of joins, or use generate_series.",
            )
        scope = self
        for cte in clause.expressions:
            scope = replace(scope, ctes={**scope.ctes, cte.alias: (cte, scope)})
        return scope

    def column(self, node: exp.Column) -> Expr:
        found = None if isinstance(node.this, exp.Star) else self.columns.get((node.table, node.name))
        if found is None:
            raise Unsupported(
                f"{node.table}.{node.name} is a whole row or a system column, which is not supported in a "
                "query on protected data",
                "Name the table's ordinary columns. For JSON, use json_build_object().",
            )
        return found


def renamed(columns: Named, alias: exp.Expr | None) -> Named:
    """The columns, under the names in an alias such as `t(a, b)`. It may list only the first few."""
    names = [name.name for name in alias.args.get("columns") or ()] if alias else []
    return [(names[i] if i < len(names) else name, value) for i, (name, value) in enumerate(columns)]


def only(node: exp.Expr, *known: str) -> None:
    """The allow-list of a node's arguments: a tree may hold clauses that we would otherwise ignore."""
    for name, value in node.args.items():
        if value and name not in known:
            raise Unsupported(
                f"{name.strip('_').upper()} in {node.key.upper()} is not supported on protected data",
                "Leave it out.",
            )


def unwrapped(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren):
        node = node.this
    return node
