"""The little arithmetic that tallies need, as IR."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from functools import reduce

from dp4sql_proxy.algebra.build import TRUE, cast, constant, predicate
from dp4sql_proxy.algebra.ir import AggregateCall, Call, Case, Column, Constant, Expr, Join, Relation, Values
from dp4sql_proxy.algebra.signatures import aggregate_type
from dp4sql_proxy.mechanisms.magnitudes import Magnitudes
from dp4sql_proxy.policy.types import FLOAT8, INT4, INT8, NUMERIC, SqlType

EXACTLY = Context(prec=MAX_PREC)


def decimal(value: Fraction | int) -> Decimal:
    """Exactly. The value must have a finite decimal expansion."""
    places = next(k for k in range(value.denominator.bit_length()) if 10**k % value.denominator == 0)
    return Decimal(int(value * 10**places)).scaleb(-places, EXACTLY)


def number(value: Fraction | int, type: SqlType) -> Constant:
    return constant(decimal(value), type)


def real(value: float) -> Constant:
    return Constant(repr(float(value)), FLOAT8)


def apply(name: str, *args: Expr) -> Call:
    """A call whose result has the type of its first argument."""
    return Call(name, args, args[0].type)


def add(exprs: Iterable[Expr]) -> Expr:
    exprs = list(exprs)
    if len(exprs) == 1:
        return exprs[0]
    # A few counts cannot overflow a bigint, which adds much faster.
    counts = len(exprs) <= 64 and all(
        isinstance(e, Column) and (e.name, e.type) == ("count", INT8) for e in exprs
    )
    return reduce(lambda a, b: apply("+", a, b), exprs if counts else (cast(expr, NUMERIC) for expr in exprs))


def times(factor: Fraction, expr: Expr) -> Expr:
    return expr if factor == 1 else apply("*", cast(expr, NUMERIC), number(factor, NUMERIC))


def count_of(condition: Expr = TRUE) -> AggregateCall:
    return AggregateCall("count", (), INT8, filter=None if condition == TRUE else condition)


def sum_of(value: Expr, condition: Expr = TRUE) -> AggregateCall:
    type = aggregate_type("sum", [value.type])
    return AggregateCall("sum", (value,), type, filter=None if condition == TRUE else condition)


def extreme_of(name: str, value: Expr, condition: Expr = TRUE) -> AggregateCall:
    return AggregateCall(name, (value,), value.type, filter=None if condition == TRUE else condition)


def named(calls: Iterable[AggregateCall]) -> dict[AggregateCall, Column]:
    """A column for each different call."""
    return {call: Column(call.name, call.type) for call in dict.fromkeys(calls)}


def outputs(columns: dict[AggregateCall, Column]) -> tuple[tuple[Column, AggregateCall], ...]:
    return tuple((column, call) for call, column in columns.items())


def log_bin(positive: Expr, per_nat: float, shift: float) -> Expr:
    """⌈ln(positive) · per_nat − shift⌉, as a float."""
    scaled = apply("*", apply("ln", cast(positive, FLOAT8)), real(per_nat))
    return apply("ceil", apply("-", scaled, real(shift)))


def magnitude_bin(value: Expr, bins: Magnitudes) -> Expr:
    """Of a float8 value. NULL stays NULL."""
    distance = apply("-", value, real(bins.origin)) if bins.origin else value
    per_nat = bins.per_octave / math.log(2)
    far = log_bin(apply("abs", distance), per_nat, math.log(bins.least) * per_nat)
    above, below = predicate(">", distance, real(bins.least)), predicate("<", distance, real(-bins.least))
    return Case(((above, far), (below, apply("-", far))), apply("*", value, real(0)), FLOAT8)


def picked(layer: Expr, options: Mapping[int, Expr], type: SqlType) -> Expr:
    """The option that goes with a layer's number, or NULL."""
    branches = (
        (predicate("=", layer, constant(i, INT4)), cast(option, type)) for i, option in options.items()
    )
    return Case(tuple(branches), constant(None, type), type)


def stack(relation: Relation, layers: Sequence[Sequence[Expr]]) -> tuple[Relation, Expr, list[Expr]]:
    """Repeats each row once for each layer. Gives the layer's number and expressions, padded with NULL."""
    if len(layers) == 1:
        return relation, constant(0, INT4), list(layers[0])
    layer = Column("layer", INT4)
    numbers = Values((layer,), tuple((constant(i, INT4),) for i in range(len(layers))))
    slots: list[Expr] = []
    for slot in range(max(map(len, layers))):
        filled = {i: exprs[slot] for i, exprs in enumerate(layers) if slot < len(exprs)}
        types = {expr.type for expr in filled.values()}
        type = types.pop() if len(types) == 1 else NUMERIC
        slots.append(picked(layer, filled, type))
    return Join("inner", relation, numbers, TRUE), layer, slots
