"""Lowering one SELECT, from WHERE to LIMIT."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sqlglot import exp

from dp4sql_proxy.algebra.array_elements import array_element
from dp4sql_proxy.algebra.build import (
    TRUE,
    any_of,
    as_columns,
    cast,
    conjuncts,
    constant,
    not_null,
    predicate,
    when,
    where,
)
from dp4sql_proxy.algebra.decorrelation import first_rows
from dp4sql_proxy.algebra.group_by import written_sets
from dp4sql_proxy.algebra.grouping_sets import grouping_sets
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Call,
    Cast,
    Column,
    Constant,
    Expr,
    Extend,
    Frame,
    Limit,
    Relation,
    Select,
    SortKey,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.row_counts import row_count
from dp4sql_proxy.algebra.scalars import Special, elements_of
from dp4sql_proxy.algebra.scope import only, unwrapped
from dp4sql_proxy.algebra.signatures import ORDERED_SET, aggregate_type, element_of, is_aggregate, plain
from dp4sql_proxy.algebra.subqueries import attach, keep_where
from dp4sql_proxy.algebra.translation import Translator
from dp4sql_proxy.algebra.walk import call_operands, columns_of, in_order, map_order, reads, substitute
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import INT4, INT8


class Block:
    def __init__(self, node: exp.Select, translator: Translator, policy: Policy) -> None:
        self._node = node
        self._translator = translator
        self._policy = policy
        self._keys: dict[exp.Expr, Column] = {}  # each GROUP BY expression's column above the aggregation
        self._calls: dict[AggregateCall, Column] = {}
        self._flags: dict[tuple[Column, ...], Column] = {}
        self._windows: dict[WindowCall, Column] = {}

    def over(self, relation: Relation, source_order: tuple[SortKey, ...]) -> Select:
        node, lower = self._node, self._translator.scalar
        if clause := node.args.get("where"):
            relation = self._keep(relation, lower(clause.this))

        sets = written_sets(node.args.get("group"))
        written = list(dict.fromkeys(itertools.chain(*sets)))
        relation, stored = self._project(relation, [("", lower(key)) for key in written])
        # With several sets, a key is NULL in some rows, and so is a column of its own.
        shown = {column: column if len(sets) == 1 else Column(column.name, column.type) for column in stored}
        self._keys = {key: shown[column] for key, column in zip(written, stored, strict=True)}

        items = [(item.alias, self._above(item.unalias())) for item in node.expressions]
        having: Expr = self._above(node.args["having"].this) if node.args.get("having") else TRUE
        order = self._order(node, self._grouped)
        distinct = node.args.get("distinct")
        on = (
            [self._above(e) for e in distinct.args["on"].expressions]
            if distinct and distinct.args.get("on")
            else []
        )
        in_windows = [expr for call in self._windows for expr in call_operands(call)]
        later = [*(value for _, value in items), *(key.expr for key in order), *on]

        aggregated = bool(self._calls or node.args.get("group") or node.args.get("having"))
        if aggregated:
            relation = self._aggregate(relation, shown, sets, [having, *in_windows, *later])
        if node.parent is None and (read := reads(having)) and read.isdisjoint(self._translator.subqueries):
            # Behind a column, a test of the keys is not pushed into the measurement, so replay stays free.
            relation, (having,) = as_columns(relation, [having])
        relation = self._attach(self._keep(relation, having), in_windows)
        for call, column in self._windows.items():
            relation = Window(relation, ((column, call),))
        relation, outputs = self._project(self._attach(relation, later), items)
        output_for = {value: column for (_, value), column in zip(items, outputs, strict=True)}
        order = map_order(order, lambda expr: substitute(expr, output_for))

        if on:
            relation = first_rows(relation, on, order, 1)
        elif distinct:
            relation = Aggregate(relation, tuple(dict.fromkeys(outputs)))
        elif not order and not aggregated:
            order = source_order
        return cut(Select(relation, outputs, order), node, self._translator)

    def _aggregate(
        self, source: Relation, shown: dict[Column, Column], sets: list[list[exp.Expr]], above: list[Expr]
    ) -> Relation:
        source = self._attach(source, [expr for call in self._calls for expr in call_operands(call)])
        visible = frozenset(columns_of(source))
        for call in self._calls:
            if (read := reads(*call_operands(call))) and read.isdisjoint(visible):
                raise Unsupported(
                    f"{call.name}() over the columns of an outer query is not supported",
                    "Compute it in the outer query.",
                )
        wanted = self._translator.reads(above, visible) & visible
        if len(sets) > 1:
            if wanted:
                raise Unsupported(
                    "a subquery that reads a key of ROLLUP, CUBE or GROUPING SETS is not supported",
                    "Put the grouping in a CTE, and join to it.",
                )
            chosen = [frozenset(self._keys[key] for key in keys) for keys in sets]
            return grouping_sets(source, {v: k for k, v in shown.items()}, chosen, self._calls, self._flags)
        # PostgreSQL lets a query select any column that a primary key in GROUP BY determines.
        keys = (*shown, *in_order(wanted.difference(shown)))
        grouped = Aggregate(source, keys, tuple((column, call) for call, column in self._calls.items()))
        zeros = tuple((column, constant(0, INT4)) for column in self._flags.values())
        return Extend(grouped, zeros) if zeros else grouped

    def _above(self, node: exp.Expr) -> Expr:
        """An expression that is computed after the aggregation."""
        return self._translator.scalar(node, self._grouped)

    def _grouped(self, node: exp.Expr) -> Expr | None:
        if node in self._keys:
            return self._keys[node]
        match node:
            case exp.Window():
                window = self._window(node)
                return self._windows.setdefault(window, Column(window.function.name, window.function.type))
            case exp.Anonymous(name="grouping"):
                listed = tuple(self._keys[unwrapped(key)] for key in node.expressions)
                return self._flags.setdefault(listed, Column("grouping", INT4))
            case exp.Filter() | exp.WithinGroup() | exp.Anonymous() if _is_aggregate(node):
                return self._aggregated(self._call(node, lambda _: None))
            case exp.Bracket(expressions=[exp.Literal(is_int=True) as position]) if _collects(node.this):
                whole = self._call(unwrapped(node.this), lambda _: None)
                picked = array_element(whole, constant(int(position.name), INT8))
                return cast(self._aggregated(picked), plain(whole.args[0].type)) if picked else None
        return None

    def _aggregated(self, call: AggregateCall) -> Expr:
        fractions = elements_of(call.args[0]) if call.name.startswith("percentile") else None
        if fractions and (type := element_of(call.type)):  # an array of percentiles, each a call of its own
            parts = tuple(self._aggregated(replace(call, args=(p,), type=type)) for p in fractions)
            return when(any_of(map(not_null, parts)), Call("array", parts, call.type))
        return self._calls.setdefault(call, Column(call.name, call.type))

    def _call(self, node: exp.Expr, special: Special) -> AggregateCall:
        if isinstance(node, exp.Filter):
            return replace(
                self._call(node.this, special), filter=self._translator.scalar(node.expression.this, special)
            )
        function, order = node, None
        if isinstance(node, exp.WithinGroup):
            function, order = node.this, node.expression
            if function.name not in ORDERED_SET:
                raise Unsupported(
                    f"{function.name}() WITHIN GROUP is not supported", "Use a window function."
                )
        given = [arg for arg in function.expressions if not isinstance(arg, exp.Star)]
        if given and isinstance(given[-1], exp.Order):
            given, order = [*given[:-1], given[-1].this], given[-1]
        distinct = bool(given) and isinstance(given[0], exp.Distinct)
        args = tuple(
            self._translator.scalar(arg, special) for arg in (given[0].expressions if distinct else given)
        )
        keys = (
            tuple(sort_key(key, self._translator.scalar(key.this, special)) for key in order.expressions)
            if order
            else ()
        )
        typed = (*args, *(key.expr for key in keys if function is not node))
        type = aggregate_type(function.name, [expr.type for expr in typed])
        return AggregateCall(function.name, args, type, distinct, order=keys)

    def _window(self, node: exp.Window) -> WindowCall:
        call = WindowCall(self._call(node.this, self._grouped))
        named = {window.name: window for window in self._node.args.get("windows") or ()}
        spec: exp.Expr | None = node
        while spec is not None:  # a window may build on a named one
            only(spec, "this", "partition_by", "order", "spec", "alias", "over")
            call = replace(
                call,
                partition=call.partition or tuple(map(self._above, spec.args.get("partition_by") or ())),
                order=call.order or self._order(spec, self._grouped),
                frame=call.frame or (self._frame(spec.args["spec"]) if spec.args.get("spec") else None),
            )
            spec = named.get(spec.alias)
        return call

    def _frame(self, node: exp.WindowSpec) -> Frame:
        only(node, "kind", "start", "start_side", "end", "end_side")

        def bound(name: str) -> tuple[str, Constant | None]:
            value, side = node.args.get(name) or "CURRENT ROW", node.args.get(f"{name}_side") or ""
            if isinstance(value, str):
                return f"{value} {side}".strip(), None
            return side, _constant(value, "a window frame", self._translator)

        return Frame(node.args["kind"], bound("start"), bound("end"))

    def _order(self, node: exp.Expr, special: Special) -> tuple[SortKey, ...]:
        listed = node.args["order"].expressions if node.args.get("order") else ()
        return tuple(sort_key(key, self._translator.scalar(key.this, special)) for key in listed)

    def _keep(self, relation: Relation, condition: Expr) -> Relation:
        return keep_where(relation, conjuncts(condition), self._translator.subqueries, self._policy)

    def _attach(self, relation: Relation, exprs: Iterable[Expr]) -> Relation:
        return attach(relation, exprs, self._translator.subqueries, self._policy)

    def _project(
        self, relation: Relation, items: Sequence[tuple[str, Expr]]
    ) -> tuple[Relation, tuple[Column, ...]]:
        """A column of the relation for each value. One that it has already keeps its identity."""
        relation = self._attach(relation, [value for _, value in items])
        columns: dict[Expr, Column] = {column: column for column in columns_of(relation)}
        made = {
            value: Column(name or _name(value), value.type) for name, value in items if value not in columns
        }
        outputs = tuple(columns.get(value) or made[value] for _, value in items)
        if made:
            relation = Extend(relation, tuple((column, value) for value, column in made.items()))
        return relation, outputs


def sort_key(node: exp.Expr, value: Expr) -> SortKey:
    only(node, "this", "desc", "nulls_first")
    return SortKey(value, bool(node.args.get("desc")), bool(node.args.get("nulls_first")))


def cut(select: Select, node: exp.Expr, translator: Translator) -> Select:
    """LIMIT, FETCH and OFFSET."""
    limit, offset = node.args.get("limit"), node.args.get("offset")
    count = _row_count(limit and (limit.args.get("count") or limit.expression), translator)
    skipped = _row_count(offset and offset.expression, translator) or 0
    options = limit and limit.args.get("limit_options")
    if count and options and options.args["with_ties"]:  # with no rows, there is none to tie with
        select, count = _up_to_rank(select, count + skipped), None
    if count is None and not skipped:
        return select
    return replace(select, relation=Limit(select.relation, select.order, count, skipped))


def _up_to_rank(select: Select, last: int) -> Select:
    """The first rows, and those that tie with the last of them."""
    rank = Column("rank", INT8)
    ranked = Window(select.relation, ((rank, WindowCall(AggregateCall("rank", (), INT8), (), select.order)),))
    return replace(select, relation=where(ranked, [predicate("<=", rank, constant(last, INT8))]))


def _row_count(node: exp.Expr | None, translator: Translator) -> int | None:
    if node is None or isinstance(node, exp.Var):  # LIMIT ALL
        return None
    return row_count(translator.without_subqueries(node, "LIMIT or OFFSET"))


def _constant(node: exp.Expr, place: str, translator: Translator) -> Constant:
    match translator.without_subqueries(node, place):
        case (Constant() as value) | Cast(Constant() as value):
            return value
    raise Unsupported(
        f"an expression in {place} is not supported in a query on protected data", "Use a constant."
    )


def _is_aggregate(node: exp.Expr) -> bool:
    return not isinstance(node, exp.Anonymous) or is_aggregate(node.name)


def _collects(node: exp.Expr) -> bool:
    node = unwrapped(node)
    function = node.this if isinstance(node, exp.Filter) else node
    return isinstance(function, exp.Anonymous) and function.name == "array_agg"


def _name(value: Expr) -> str:
    """For messages: what an unnamed expression is made from."""
    made_from = ", ".join(column.name for column in in_order(reads(value)))
    return f"expression of {made_from}" if made_from else "constant"
