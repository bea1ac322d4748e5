"""Aggregates and window functions. None may raise, or depend on the order of its rows."""

from collections.abc import Mapping
from dataclasses import replace

from dp4sql_proxy.algebra.build import cast, constant
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Expr,
    Extend,
    Relation,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.signatures import COUNTING, aggregate_type, call
from dp4sql_proxy.algebra.walk import map_inputs
from dp4sql_proxy.engines.translation import decimals
from dp4sql_proxy.engines.translation.expressions import translate, unify
from dp4sql_proxy.engines.translation.terms import Term, Writer, any_term
from dp4sql_proxy.planner.guards.aggregates import SPREADS, SUMS, in_exact_parts
from dp4sql_proxy.policy.types import INT8, NUMERIC

_PLAIN = ("bool_and", "bool_or", "every", "percent_rank", "cume_dist", "ntile")
_PICKING = ("min", "max", "first_value", "last_value", "nth_value", "lag", "lead")


def in_sums(relation: Relation) -> Relation:
    """Means and spreads as arithmetic on exact sums. An engine's own use floats, added in any order."""
    relation = map_inputs(relation, in_sums)
    if not isinstance(relation, Aggregate | Window):
        return relation
    pending: list[tuple[Column, AggregateCall | WindowCall]] = list(relation.calls)
    kept, finish = [], []
    for column, original in pending:  # which grows, since the parts of a call may have parts
        function = original.function if isinstance(original, WindowCall) else original
        if function.name in (*SUMS, *SPREADS) and (found := in_exact_parts(function) or _from_sums(function)):
            for into, part in found[0].items():
                pending.append(
                    (into, replace(original, function=part) if isinstance(original, WindowCall) else part)
                )
            finish.append((column, found[1]))
        else:
            kept.append((column, original))
    result: Relation = replace(relation, calls=tuple(kept))  # type: ignore[arg-type]
    for output in reversed(finish):
        result = Extend(result, (output,))
    return result


def _from_sums(function: AggregateCall) -> tuple[dict[Column, AggregateCall], Expr] | None:
    if function.name == "sum" or (function.name in SPREADS and function.distinct):
        return None
    parts: dict[Column, AggregateCall] = {}

    def part(name: str, operand: Expr) -> Expr:
        column = Column(name, aggregate_type(name, [operand.type]))
        parts[column] = replace(function, name=name, args=(operand,), type=column.type, order=())
        return cast(column, NUMERIC)

    x = cast(function.args[0], NUMERIC)
    count, total = part("count", x), part("sum", x)
    if function.name == "avg":
        return parts, call("/", total, count)
    spread = call("-", call("*", count, part("sum", call("*", x, x))), call("*", total, total))
    freedom = count if function.name.endswith("_pop") else call("-", count, constant(1, NUMERIC))
    variance = call("/", spread, call("*", count, freedom))
    return parts, call("sqrt", variance) if function.name.startswith("stddev") else variance


def aggregate(w: Writer, function: AggregateCall, columns: Mapping[Column, Term], over: str = "") -> Term:
    name = function.name
    args = [translate(w, arg, columns) for arg in function.args]
    test = function.filter and translate(w, function.filter, columns).sql

    def called(*operands: str) -> str:
        if test:  # every aggregate here skips NULL, and not every engine takes FILTER over a window
            operands = (f"CASE WHEN {test} THEN {operands[0] if operands else 1} END",)
        listed = ", ".join(operands) or ("*" if name == "count" else "")
        return f"{name.replace('every', 'bool_and')}({'DISTINCT ' * function.distinct}{listed}){over}"

    match name, args, function.order:
        case _, _, () if name in COUNTING:
            rows = 10**decimals.SUM_DIGITS
            return Term(called(*(x.sql for x in args)), INT8, 0, rows, nullable=False, summed=name == "count")
        case _, _, () if name in _PLAIN:
            sql = f"CAST({called(*(x.sql for x in args))} AS {w.type_name(function.type)})"
            return any_term(sql, function.type)
        case "sum", [x], _ if function.type == INT8:
            sql = f"CAST({called(x.sql)} AS BIGINT)"
            return replace(any_term(sql, INT8), exact=x.exact, summed=True)
        case "sum", [x], _ if x.type.is_integer or x.kind == "numeric":
            operand, shape = decimals.total(w, decimals.from_integer(x) if x.type.is_integer else x)
            return replace(shape, sql=f"CAST({called(operand)} AS {decimals.type_of(shape)})")
        case _, [x, *rest], () if name in _PICKING and all(other.text for other in rest[:1]):
            shape, (value, *default) = unify(w, [x, *rest[1:]], x.type)
            if x.kind == "interval" and name in ("min", "max"):
                value = w.spell("one spelling of interval", value)
            if name in ("min", "max"):
                shape = decimals.in_one_spelling(shape, function.args[0].type)
            if rest and int(rest[0].low) < 0:
                raise w.refusal(f"a negative offset in {name}")
            sql = called(value, *(str(other.low) for other in rest[:1]), *default)
            return replace(shape, sql=sql, nullable=True, summed=x.summed and not over)
        case "percentile_cont" | "percentile_disc", [Term(text=str(fraction))], [key] if not key.descending:
            x = translate(w, key.expr, columns)
            if x.type.is_number:
                value = f"CASE WHEN {test} THEN {x.sql} END" if test else x.sql
                return replace(x, sql=w.spell(name, value, repr(float(fraction))), nullable=True, text=None)
    raise w.refusal(f"{name}({', '.join(x.type.name for x in args)}) below the final aggregate")
