"""Lowering expressions in a scope. Subqueries, aggregates and windows are set aside, and stand as columns."""

from collections.abc import Callable, Iterable, Sequence, Set

from sqlglot import exp

from dp4sql_proxy.algebra.build import all_of, any_of, not_, predicate
from dp4sql_proxy.algebra.coercion import coerce, unified_type
from dp4sql_proxy.algebra.constants import constants, is_one_row
from dp4sql_proxy.algebra.ir import Column, Constant, Expr, Select
from dp4sql_proxy.algebra.scalars import Context, Special, lower_scalar, operator_name
from dp4sql_proxy.algebra.scope import Scope, only, unwrapped
from dp4sql_proxy.algebra.signatures import OPPOSITE, call
from dp4sql_proxy.algebra.subqueries import Exists, Scalar, Subqueries
from dp4sql_proxy.algebra.walk import expressions, nodes, reads
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.policy.types import BOOL, UNKNOWN


class Translator:
    def __init__(
        self,
        scope: Scope,
        context: Context,
        parameters: Sequence[Constant],
        lower_query: Callable[[exp.Expr], Select],
    ) -> None:
        self.subqueries: Subqueries = {}
        self._scope = scope
        self._context = context
        self._parameters = parameters
        self._lower_query = lower_query
        self._seen: dict[exp.Expr, Expr] = {}

    def scalar(self, node: exp.Expr, special: Special = lambda _: None) -> Expr:
        """`special` is asked about each node first."""

        def resolve(node: exp.Expr) -> Expr | None:
            return special(node) or self._resolve(node, special)

        return lower_scalar(node, resolve, self._context)

    def without_subqueries(self, node: exp.Expr, place: str) -> Expr:
        value = self.scalar(node)
        if not reads(value).isdisjoint(self.subqueries):
            raise Unsupported(
                f"a subquery in {place} is not supported in a query on protected data", "Use a constant."
            )
        return value

    def reads(self, exprs: Iterable[Expr], computed: Set[Column] = frozenset()) -> frozenset[Column]:
        """The columns that the expressions read, also within subqueries that are not yet `computed`."""
        read = reads(*exprs)
        for subquery in filter(None, map(self.subqueries.get, read - computed)):
            inside = (expr for node in nodes(subquery.relation) for expr in expressions(node))
            read |= reads(*inside) | self.reads(
                [subquery.test] if isinstance(subquery, Exists) else [], computed
            )
        return read

    def _resolve(self, node: exp.Expr, special: Special) -> Expr | None:
        match node:
            case exp.Column():
                return self._scope.column(node)
            case exp.Parameter():
                return self._parameters[int(node.name) - 1]
            case exp.Subquery() | exp.Exists() | exp.In():
                pass
            case exp.Binary(expression=exp.Any(this=exp.Subquery()) | exp.All(this=exp.Subquery())):
                pass
            case _:
                return None
        if node not in self._seen:  # ORDER BY repeats the select list's expressions
            self._seen[node] = self._subquery(node, special)
        return self._seen[node]

    def _subquery(self, node: exp.Expr, special: Special) -> Expr:
        if isinstance(node, exp.Exists):
            return self._stand_in(Exists(self._lower_query(node.this).relation))
        if isinstance(node, exp.Subquery):
            select = self._lower_query(node)
            if len(select.columns) != 1:
                raise Unsupported("comparing a row with a subquery is not supported", "Use IN or EXISTS.")
            known = constants(select.relation) if is_one_row(select.relation) else {}
            return known.get(select.columns[0]) or self._stand_in(Scalar(select.relation, select.columns[0]))
        only(node, "this", "query", "expression", "operator")
        every = isinstance(node.expression, exp.All)
        name = "=" if isinstance(node, exp.In) else operator_name(node) or ""
        select = self._lower_query(node.args["query"] if isinstance(node, exp.In) else node.expression.this)
        row = unwrapped(node.this)
        mine = [
            self.scalar(item, special) for item in (row.expressions if isinstance(row, exp.Tuple) else [row])
        ]
        if len(mine) != len(select.columns):
            raise Unsupported("comparing a row with a subquery's one column is not supported", "Use EXISTS.")
        if len(mine) > 1 and name not in ("=", "<>"):
            raise Unsupported(f"comparing a row with a subquery by {name} is not supported", "Use EXISTS.")
        # x op ALL (...) is NOT (x opposite ANY (...)).
        negated = every and name not in OPPOSITE
        name = OPPOSITE.get(name, name) if every else name
        tests = [_compare(name, a, b) for a, b in zip(mine, select.columns, strict=True)]
        test = any_of(tests) if name == "<>" else all_of(tests)
        found = self._stand_in(Exists(select.relation, not_(test) if negated else test))
        return not_(found) if every else found

    def _stand_in(self, subquery: Exists | Scalar) -> Column:
        column = Column("subquery", subquery.column.type if isinstance(subquery, Scalar) else BOOL)
        self.subqueries[column] = subquery
        return column


def _compare(name: str, mine: Expr, theirs: Expr) -> Expr:
    """The deparser shows the implicit cast on our side only, so the subquery's is put back here."""
    type = unified_type(mine.type, theirs.type)
    if type == UNKNOWN:
        return predicate(name, mine, theirs)
    if mine.type.is_text:
        type = mine.type if mine.type.name != "varchar" else type
    return call(name, coerce(mine, type), coerce(theirs, type))
