"""Guards for the aggregates and window functions that run exactly, below the released aggregate.

Besides not raising, they must not depend on the order of their rows, which other entities can change.
"""

from collections.abc import Callable
from dataclasses import replace

from dp4sql_proxy.algebra.ir import AggregateCall, Call, Cast, Constant, Expr, Frame, SortKey, WindowCall
from dp4sql_proxy.algebra.literals import read_interval
from dp4sql_proxy.algebra.signatures import aggregate_type, call
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards.canonical import canonical, has_one_spelling
from dp4sql_proxy.planner.guards.comparisons import require_sortable
from dp4sql_proxy.planner.guards.expressions import Known, guarded
from dp4sql_proxy.planner.guards.numbers import moderate, tame
from dp4sql_proxy.planner.guards.times import LONGEST_STEP, movable, span
from dp4sql_proxy.planner.guards.values import Value, constant_value, reject_constant, required_constant
from dp4sql_proxy.policy.types import FLOAT8, INT4, NUMERIC, TEXT

SUMS = ("sum", "avg")
SPREADS = ("stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop")
TOTAL = (
    *("count", "bool_and", "bool_or", "every", "bit_and", "bit_or", "bit_xor"),
    *(
        "row_number",
        "rank",
        "dense_rank",
        "percent_rank",
        "cume_dist",
        "first_value",
        "last_value",
        "lag",
        "lead",
    ),
)

_RANKS = ("rank", "dense_rank", "percent_rank", "cume_dist")


def guard_call(function: AggregateCall, known: Known | None = None) -> AggregateCall:
    """The call, unable to raise. Sums of floats and intervals must go through `in_exact_parts` first."""
    known, name = known or {}, function.name
    args = [guarded(arg, known) for arg in function.args]
    keys = [guarded(key.expr, known) for key in function.order]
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
            args = [_one_spelling(x)]
        case "mode", [], [x]:
            keys = [_one_spelling(x)]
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


def in_exact_parts(function: AggregateCall, compute: Callable[[AggregateCall], Expr]) -> Expr | None:
    """A sum of floats rounds by the order of its rows, and one of intervals overflows. Numerics do neither.

    Returns the call as an expression, not yet guarded, over the numeric aggregates that it gave to
    `compute`. Returns None for a call that needs no such rewriting.
    """
    if function.name not in SUMS + SPREADS or len(function.args) != 1:
        return None
    (x,) = function.args

    def part(name: str, operand: Expr) -> Expr:
        return compute(
            replace(function, name=name, args=(operand,), type=aggregate_type(name, [operand.type]), order=())
        )

    if x.type.is_float:
        return Cast(part(function.name, Cast(Cast(x, FLOAT8), NUMERIC)), function.type)
    if x.type.name != "interval" or function.distinct:
        return None

    def field(name: str, factor: int = 1) -> Expr:
        return call("*", call("extract", Constant(name, TEXT), x), Constant(str(factor), NUMERIC))

    months = part("sum", call("+", field("year", 12), field("month")))
    days = part("sum", field("day"))
    seconds = part("sum", call("+", call("+", field("hour", 3600), field("minute", 60)), field("second")))
    zero = Constant("0", INT4)
    total: Call = call(
        "make_interval", zero, Cast(months, INT4), zero, Cast(days, INT4), zero, zero, Cast(seconds, FLOAT8)
    )
    return total if function.name == "sum" else call("/", total, Cast(part("count", field("day")), FLOAT8))


def _one_spelling(x: Value) -> Value:
    """Of 1.0 and 1.00, min gives whichever it meets last."""
    if has_one_spelling(x.type):
        return x
    if x.kind == "interval":
        # Days and hours, as a difference of timestamps has them. A month equals 30 days in a comparison.
        return replace(x, expr=call("justify_hours", span(x).expr))
    return replace(x, expr=canonical(x.expr))


def _framed(frame: Frame, keys: list[Value]) -> list[Value]:
    """PostgreSQL checks a frame's offsets only when it has a row, and adds them to each row's key."""
    for _, constant in (frame.start, frame.end):
        if constant is None:
            continue
        offset = constant_value(constant)
        if offset.kind == "interval":
            step = read_interval(offset.text or "x")
            is_valid = step is not None and min(step) >= 0 and offset.high <= LONGEST_STEP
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
        f"{function.name}({'DISTINCT ' * function.distinct}{types}) is not supported inside a query on protected"
        " data, since it could fail, or depend on the order of rows",
        "Use count, sum, avg, min, max, bool_and, bool_or, stddev, variance, mode or a percentile.",
    )
