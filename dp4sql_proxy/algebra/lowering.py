"""Lowering a resolved query to the IR, by allow-list: statements, set operations and FROM clauses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from sqlglot import exp

from dp4sql_proxy.algebra import build
from dp4sql_proxy.algebra.array_elements import pick_elements
from dp4sql_proxy.algebra.block import Block, cut, sort_key
from dp4sql_proxy.algebra.build import TRUE, all_of, conjuncts
from dp4sql_proxy.algebra.casts import parse_type
from dp4sql_proxy.algebra.coercion import coerce, unified_type
from dp4sql_proxy.algebra.constants import constants
from dp4sql_proxy.algebra.copying import MAX_OPERATORS, check_size, too_large
from dp4sql_proxy.algebra.decorrelation import dependent_join
from dp4sql_proxy.algebra.dialect import parse
from dp4sql_proxy.algebra.distinct_rows import count_distinct_rows
from dp4sql_proxy.algebra.ir import (
    Call,
    Column,
    Expr,
    Extend,
    Join,
    Relation,
    Select,
    Series,
    SortKey,
    Values,
)
from dp4sql_proxy.algebra.query import Query
from dp4sql_proxy.algebra.scalars import Context
from dp4sql_proxy.algebra.scope import Named, Scope, only, renamed, unwrapped
from dp4sql_proxy.algebra.set_operations import combine
from dp4sql_proxy.algebra.subqueries import attach, keep_where
from dp4sql_proxy.algebra.table_functions import (
    move_to_from,
    require_constant_bounds,
    table_function,
    unsupported_in_from,
    with_written_length,
)
from dp4sql_proxy.algebra.translation import Translator
from dp4sql_proxy.algebra.unpivoting import listed_rows
from dp4sql_proxy.algebra.walk import columns_of, in_order, map_expressions, reads, substitute
from dp4sql_proxy.algebra.whole_rows import PRESENT, count_presence
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import TableName

_ONE_EMPTY_ROW = Values((), ((),))
_MODIFIERS = ("with_", "order", "limit", "offset")


def lower(query: Query, policy: Policy) -> Select:
    tree = parse(query.resolved.sql)
    move_to_from(tree)
    select, _ = _Lowering(query, policy, count_presence(tree)).query(tree, Scope())
    check_size(select.relation)
    relation = pick_elements(count_distinct_rows(select.relation))
    if relation is not select.relation:
        check_size(relation)
    return replace(select, relation=relation)


@dataclass(frozen=True, slots=True)
class _Source:
    """An item of a FROM clause."""

    relation: Relation
    columns: Named  # what `*` gives
    visible: Mapping[tuple[str, str], Expr]
    order: tuple[SortKey, ...] = ()  # a sorted subquery keeps its order, as people expect

    def called(self, alias: exp.Expr | None, default: str = "") -> "_Source":
        columns = renamed(self.columns, alias)
        table = alias.name if alias else default
        return replace(self, columns=columns, visible={(table, name): value for name, value in columns})

    def with_presence(self, table: str) -> "_Source":
        present = Column(f"{table}.*", TRUE.type)
        relation = Extend(self.relation, ((present, TRUE),))
        return replace(self, relation=relation, visible={**self.visible, (table, PRESENT): present})


class _Lowering:
    def __init__(self, query: Query, policy: Policy, counted: frozenset[str]) -> None:
        self.counted = counted  # the aliases in a count(t.*)
        self.policy = policy
        types = {column.type for table in policy.tables.values() for column in table.columns.values()}
        self.context = Context(tuple(type for type in types if type.labels is not None), query.now)
        self.parameters = [
            build.constant(text, parse_type(type, self.context.enums))
            for text, type in zip(query.parameters, query.resolved.parameter_types, strict=True)
        ]
        self._queries = 0

    def translator(self, scope: Scope) -> Translator:
        return Translator(scope, self.context, self.parameters, lambda node: self.query(node, scope)[0])

    def query(self, node: exp.Expr, scope: Scope) -> tuple[Select, Sequence[str]]:
        """The query, and the names of its columns."""
        self._queries += 1
        if self._queries > MAX_OPERATORS:  # CTEs that each use the last one twice
            raise too_large()
        scope = scope.with_ctes(node.args.get("with_"))
        match node:
            case exp.Select(expressions=[exp.Star()]):  # sqlglot wraps the VALUES of a CTE or UNION so
                only(node, "expressions", "from_", *_MODIFIERS)
                select, names = self.query(node.args["from_"].this, scope)
            case exp.Select():
                clauses = ("expressions", "distinct", "from_", "joins", "where", "group", "having", "windows")
                only(node, *clauses, *_MODIFIERS)
                source = self.from_clause(node, scope)
                block = Block(node, self.translator(scope.with_columns(source.visible)), self.policy)
                return block.over(source.relation, source.order), [
                    item.output_name for item in node.expressions
                ]
            case exp.Union() | exp.Intersect() | exp.Except():
                only(node, "this", "expression", "distinct", *_MODIFIERS)
                (left, names), (right, _) = self.query(node.this, scope), self.query(node.expression, scope)
                operation = "union" if isinstance(node, exp.Union) else node.key
                select = combine(operation, bool(node.args.get("distinct")), left, right)  # type: ignore[arg-type]
            case exp.Subquery() | exp.Paren():
                only(node, "this", "alias", "joins", *_MODIFIERS)
                select, names = self.query(node.this, scope)
            case exp.Values():
                only(node, "expressions", "alias", "joins", *_MODIFIERS)
                select = self.values(node, scope)
                names = [column.name for column in select.columns]
            case _:
                raise Unsupported(f"{node.key.upper()} is not supported here", "Use a SELECT.")
        if order := node.args.get("order"):
            keys = (sort_key(key, select.columns[_position(key.this, names)]) for key in order.expressions)
            select = replace(select, order=tuple(keys))
        return cut(select, node, self.translator(scope)), names

    def values(self, node: exp.Values, scope: Scope) -> Select:
        translator = self.translator(scope)
        rows = [
            [translator.without_subqueries(item, "VALUES") for item in row.expressions]
            for row in node.expressions
        ]
        types = [reduce(unified_type, (value.type for value in column)) for column in zip(*rows, strict=True)]
        columns = tuple(Column(f"column{i + 1}", type) for i, type in enumerate(types))
        return Select(listed_rows(columns, [tuple(map(coerce, row, types)) for row in rows]), columns)

    def from_clause(self, node: exp.Select, scope: Scope) -> _Source:
        if clause := node.args.get("from_"):
            return self.joined(self.item(clause.this, scope), node, scope)
        return _Source(_ONE_EMPTY_ROW, [], {})

    def joined(self, source: _Source, node: exp.Expr, scope: Scope) -> _Source:
        for join in node.args.get("joins") or ():
            source = self.join(source, join, scope)
        return source

    def item(self, node: exp.Expr, scope: Scope) -> _Source:
        alias = node.args.get("alias")
        match node:
            case exp.Table(this=exp.Anonymous()) | exp.Lateral(this=exp.Anonymous()):
                only(node, "this", "alias", "joins", "ordinality")
                source = self.function(node, scope).called(alias, node.this.name)
            case exp.Table(this=exp.Values()):  # so it is parsed where it begins a join
                only(node, "this", "alias", "joins")
                source = _derived(*self.query(node.this, scope)).called(alias)
            case exp.Unnest() | exp.Table(this=exp.Unnest() | None):
                raise unsupported_in_from("ROWS FROM, or unnest() of several arrays,")
            case exp.Table():
                only(node, "this", "db", "alias", "joins")
                source = self.table(node, scope).called(alias, node.name)
            case exp.Lateral():
                only(node, "this", "alias", "joins")
                source = self.item(node.this, scope)
                source = source.called(alias) if alias else source
            case exp.Subquery(this=inner) if isinstance(inner, exp.Table | exp.Lateral) or (
                isinstance(inner, exp.Subquery | exp.Values) and inner.args.get("joins")
            ):
                only(node, "this", "alias", "joins")
                source = self.item(inner, scope)
                source = source.called(alias) if alias else source
            case exp.Subquery() | exp.Values():
                source = _derived(*self.query(node, scope)).called(alias)
            case _:
                raise unsupported_in_from(node.key)
        if node.alias_or_name in self.counted:
            source = source.with_presence(node.alias_or_name)
        return self.joined(source, node, scope)

    def table(self, node: exp.Table, scope: Scope) -> _Source:
        if not node.db and node.name in scope.ctes:
            cte, where_defined = scope.ctes[node.name]
            return _derived(*self.query(cte.this, where_defined)).called(cte.args["alias"])
        table = self.policy.tables.get(TableName(node.db, node.name))
        if table is None or not table.exposed:
            raise Unsupported(
                f"{node.name} cannot be read in the same query as protected data",
                "Read it in a query of its own.",
            )
        scan = build.scan(table)
        return _Source(scan, [(c.name, scan.column(c.name)) for c in table.exposed_columns], {})

    def function(self, node: exp.Table | exp.Lateral, scope: Scope) -> _Source:
        name, translator = node.this.name, self.translator(scope)
        rows = table_function(name, translator.without_subqueries(node.this, name))
        names = ["value" if name.startswith("jsonb_array_elements") else name]
        if node.args.get("ordinality"):
            names.append("ordinality")
        if len(names) > len(rows.columns):
            raise unsupported_in_from(f"{name}() WITH ORDINALITY")
        return _Source(rows.relation, list(zip(names, rows.columns, strict=False)), {})

    def join(self, left: _Source, node: exp.Join, scope: Scope) -> _Source:
        only(node, "this", "on", "using", "side", "kind")
        right = self.item(node.this, scope.with_columns(left.visible))
        right = replace(right, relation=with_written_length(right.relation, left.relation))
        if isinstance(series := right.relation, Series):
            known = constants(left.relation)
            right = replace(right, relation=map_expressions(series, lambda bound: substitute(bound, known)))
            require_constant_bounds(right.relation)
        columns, visible = [*left.columns, *right.columns], {**left.visible, **right.visible}
        translator = self.translator(scope.with_columns(visible))
        condition = translator.scalar(node.args["on"]) if node.args.get("on") else TRUE
        if using := [name.name for name in node.args.get("using") or ()]:
            condition, merged = _using(using, dict(left.columns), dict(right.columns), node.side)
            columns = [*merged, *(column for column in columns if column[0] not in using)]
            visible |= {("", name): value for name, value in merged}

        first, second = (right, left) if node.side == "RIGHT" else (left, right)
        wanted = in_order(reads(*right.visible.values()).intersection(columns_of(right.relation)))
        if not node.side:
            relation = dependent_join("inner", left.relation, right.relation, TRUE, wanted)
            relation = keep_where(relation, conjuncts(condition), translator.subqueries, self.policy)
            return _Source(relation, columns, visible)
        # A subquery in an outer join's condition is computed on the side whose columns it reads.
        relations = [first.relation, second.relation]
        for column in translator.subqueries:
            read = translator.reads([column])
            side = int(not read.isdisjoint(columns_of(second.relation)))
            if side and not read.isdisjoint(columns_of(first.relation)):
                raise Unsupported(
                    "a subquery that reads both sides of an outer join is not supported in its ON clause",
                    "Join first, in a subquery or CTE.",
                )
            relations[side] = attach(relations[side], [column], translator.subqueries, self.policy)
        kept, padded = relations
        if node.side == "LEFT":
            return _Source(dependent_join("left", kept, padded, condition, wanted), columns, visible)
        return _Source(
            Join("full" if node.side == "FULL" else "left", kept, padded, condition), columns, visible
        )


def _derived(select: Select, names: Sequence[str]) -> _Source:
    return _Source(select.relation, list(zip(names, select.columns, strict=True)), {}, select.order)


def _position(key: exp.Expr, names: Sequence[str]) -> int:
    """A set operation is sorted by number, and VALUES by name."""
    key = unwrapped(key)
    if key.is_int:
        return int(key.name) - 1
    if isinstance(key, exp.Column) and key.name in names:
        return names.index(key.name)
    raise Unsupported("an expression in the ORDER BY of VALUES is not supported", "Sort in an outer SELECT.")


def _using(
    names: Sequence[str], left: Mapping[str, Expr], right: Mapping[str, Expr], side: str
) -> tuple[Expr, Named]:
    """The condition of JOIN ... USING, and its merged columns."""
    tests, merged = [], []
    for name in names:
        type = unified_type(left[name].type, right[name].type)
        a, b = coerce(left[name], type), coerce(right[name], type)
        tests.append(build.predicate("=", a, b))
        merged.append(
            (name, Call("coalesce", (a, b), type) if side == "FULL" else b if side == "RIGHT" else a)
        )
    return all_of(tests), merged
