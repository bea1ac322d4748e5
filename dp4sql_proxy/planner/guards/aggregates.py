"""Guards for the aggregates and window functions that run exactly, below the released aggregate.

Besides not raising, they must not depend on the order of their rows, which other entities can change.
"""

from dataclasses import replace
from functools import partial

from dp4sql_proxy.algebra.build import all_of, not_null
from dp4sql_proxy.algebra.ir import (
    AggregateCall,
    Call,
    Cast,
    Column,
    Constant,
    Expr,
    Frame,
    SortKey,
    WindowCall,
)
from dp4sql_proxy.algebra.literals import read_interval
from dp4sql_proxy.algebra.signatures import aggregate_type, call
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards.canonical import canonical
from dp4sql_proxy.planner.guards.comparisons import require_sortable
from dp4sql_proxy.planner.guards.expressions import Known, guarded
from dp4sql_proxy.planner.guards.numbers import moderate, tame
from dp4sql_proxy.planner.guards.times import LONGEST_STEP, movable, span
from dp4sql_proxy.planner.guards.values import (
    Value,
    constant_value,
    reject_constant,
    required_constant,
)
from dp4sql_proxy.policy.types import FLOAT8, INT4, INTERVAL, NUMERIC, TEXT, SqlType

SUMS = ("sum", "avg")
SPREADS = ("stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop")
_RANKS = ("rank", "dense_rank", "percent_rank", "cume_dist")
# No operand can make these raise.
TOTAL = (
    *("count", "bool_and", "bool_or", "every", "bit_and", "bit_or", "bit_xor"),
    *("row_number", *_RANKS, "first_value", "last_value", "lag", "lead"),
)


def guard_call(function: AggregateCall, known: Known | None = None) -> AggregateCall:
    """The call, unable to raise. Those over floats and intervals should go through `in_exact_parts` first."""
    known, name = known or {}, function.name
    args = [guarded(arg, known) for arg in function.args]
    keys = [
        guarded(_in_days(key.expr) if key.expr.type.name == "interval" else key.expr, known)
        for key in function.order
    ]
    for value in (*keys, *(args if function.distinct else ())):
        require_sortable(name, value.expr)
    match name, args, keys:
        case _, _, [_, *_] if name in _RANKS:
            raise _refusal(function)
        case _ if name in TOTAL:
            pass
        case _, [x], _ if name in SUMS + SPREADS and x.type.is_integer:
            pass
        case _, [x], _ if name in SUMS + SPREADS and x.kind == "numeric":
            x = moderate(x) if name in SUMS else tame(x)
            args = [_one_spelling(x) if function.distinct else x]
        case "min" | "max", [x], _:
            require_sortable(name, x.expr)
            args = [x if _is_spelt_out(function.args[0]) else _one_spelling(x)]
        case "mode", [], [x]:
            keys = [x if x.kind == "interval" else _one_spelling(x)]
        case "percentile_disc" | "percentile_cont", [fraction], [x] if fraction.type == FLOAT8:
            if not 0 <= float(required_constant(fraction, f"the fraction of {name}")) <= 1:
                reject_constant(fraction, "is not between 0 and 1")
            keys = [span(x) if x.kind == "interval" else _one_spelling(x)]
        case "ntile" | "nth_value", [*_, count], _:
            required_constant(count, f"the number in {name}")
            if count.low < 1:
                reject_constant(count, "is not greater than zero")
        case _:
            raise _refusal(function)
    return replace(
        function,
        args=tuple(arg.expr for arg in args),
        filter=function.filter and guarded(function.filter, known).expr,
        order=tuple(replace(key, expr=x.expr) for key, x in zip(function.order, keys, strict=True)),
    )


def guard_window(window: WindowCall, known: Known) -> WindowCall:
    partition = [guarded(expr, known) for expr in window.partition]
    keys = [guarded(key.expr, known) for key in window.order]
    for value in (*partition, *keys):
        require_sortable("a window", value.expr)
    if window.frame is not None:
        keys = _framed(window.frame, keys)
    order = tuple(
        SortKey(x.expr, key.descending, key.nulls_first) for key, x in zip(window.order, keys, strict=True)
    )
    return WindowCall(
        guard_call(window.function, known), tuple(x.expr for x in partition), order, window.frame
    )


def in_exact_parts(function: AggregateCall) -> tuple[dict[Column, AggregateCall], Expr] | None:
    """A sum of floats rounds by the order of its rows, and one of intervals overflows. Numerics do neither.

    Returns other aggregates, and the call as an expression over them, neither guarded yet. Returns None
    for a call that needs no such rewriting.
    """
    if function.name not in (*SUMS, *SPREADS, "min", "max") or len(function.args) != 1:
        return None
    (x,) = function.args
    if function.name in ("min", "max"):
        return _extreme_interval(function, x) if x.type.name == "interval" else None
    parts: dict[Column, AggregateCall] = {}

    def part(name: str, operand: Expr, type: SqlType) -> Expr:
        column = Column(name, aggregate_type(name, [operand.type]))
        parts[column] = replace(function, name=name, args=(operand,), type=column.type, order=())
        return Cast(column, type)

    if x.type.is_float:
        return parts, part(function.name, Cast(Cast(Cast(x, FLOAT8), TEXT), NUMERIC), function.type)
    if x.type.name != "interval" or function.distinct:
        return None

    field = partial(_field, x)
    months = part("sum", call("+", field("year", 12), field("month")), INT4)
    days = part("sum", field("day"), INT4)
    clock = call("+", call("+", field("hour", 3600), field("minute", 60)), field("second"))
    zero = Constant("0", INT4)
    total = call("make_interval", zero, months, zero, days, zero, zero, part("sum", clock, FLOAT8))
    return parts, total if function.name == "sum" else call("/", total, part("count", field("day"), FLOAT8))


def _extreme_interval(function: AggregateCall, x: Expr) -> tuple[dict[Column, AggregateCall], Expr]:
    """A month equals 30 days, yet no spelling stands for both. So ties are broken by the fields."""
    array = _spelt_out(x)
    column = Column(function.name, array.type)
    has_value = all_of([*([function.filter] if function.filter else []), not_null(x)])
    part = replace(function, args=(array,), type=array.type, filter=has_value, distinct=False, order=())
    return {column: part}, call("subscript", column, Constant("1", INT4))


def _spelt_out(x: Expr) -> Call:
    return call("array", x, *(call("date_trunc", Constant(unit, TEXT), x) for unit in ("month", "day")))


def _is_spelt_out(expr: Expr) -> bool:
    return isinstance(expr, Call) and bool(expr.args) and expr == _spelt_out(expr.args[0])


def _in_days(x: Expr) -> Expr:
    """An equal interval in days and hours, as a difference of timestamps already is."""
    months = call("date_trunc", Constant("month", TEXT), x)
    count = call("+", _field(x, "year", 360), _field(x, "month", 30))
    days = call("*", Cast(count, FLOAT8), Constant("1 day", INTERVAL))
    return call("justify_hours", call("+", call("-", x, months), days))


def _field(interval: Expr, name: str, factor: int = 1) -> Expr:
    return call("*", call("extract", Constant(name, TEXT), interval), Constant(str(factor), NUMERIC))


def _one_spelling(x: Value) -> Value:
    """Of 1.0 and 1.00, min gives whichever it meets last."""
    return replace(x, expr=canonical(x.expr))


def _framed(frame: Frame, keys: list[Value]) -> list[Value]:
    """PostgreSQL checks a frame's offsets only when it has a row, and adds them to each row's key."""
    for _, constant in (frame.start, frame.end):
        if constant is None:
            continue
        offset = constant_value(constant)
        if offset.kind == "interval":
            step = read_interval(offset.text or "x")
            is_valid = (
                step is not None and all(field >= 0 for field in step.fields) and offset.high <= LONGEST_STEP
            )
        else:
            is_valid = (
                not offset.special and offset.text is not None and 0 <= offset.low <= offset.high < 2**62
            )
        if not is_valid:
            reject_constant(offset, "cannot be the offset of a window frame")
    if frame.unit != "RANGE" or not (frame.start[1] or frame.end[1]):
        return keys
    (key,) = keys
    if key.kind in ("date", "timestamp", "timestamptz"):
        return [movable(key, LONGEST_STEP)]
    return [span(key) if key.kind == "interval" else moderate(key) if key.kind == "numeric" else key]


def _refusal(function: AggregateCall) -> Unsupported:
    types = ", ".join(arg.type.name for arg in function.args)
    return Unsupported(
        f"{function.name}({'DISTINCT ' * function.distinct}{types}) is not supported inside a query on"
        " protected data, since it could fail, or depend on the order of rows",
        "Use count, sum, avg, min, max, bool_and, bool_or, stddev, variance, mode or a percentile.",
    )
