"""An aggregate's argument as an exact number in a public range, and a released number as the call's type."""

import textwrap
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction

from dp4sql_proxy.algebra.build import TRUE, all_of, cast, constant, not_null, predicate
from dp4sql_proxy.algebra.casts import INTEGER_BITS
from dp4sql_proxy.algebra.describing import describe
from dp4sql_proxy.algebra.ir import Call, Case, Cast, Column, Constant, Expr, Relation
from dp4sql_proxy.algebra.literals import SECONDS_PER_DAY
from dp4sql_proxy.algebra.nulls import never_null
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.inference.facts import facts
from dp4sql_proxy.inference.ranges import value_bounds, value_range
from dp4sql_proxy.mechanisms.noise import Exact
from dp4sql_proxy.planner.estimation.arithmetic import apply, decimal, number, times
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import FLOAT8, INT4, INT8, NUMERIC, TEXT, SqlType

# With no declared range, values are still clamped to this, so that no sum or square can overflow.
LIMIT = Fraction(10**30)
MICROSECOND = Fraction(1, 10**6)
_EPOCH = datetime(1970, 1, 1)
_LAST_DAY = date.max.toordinal()
_RECENT = datetime(2025, 1, 1)  # with no declared range, the search for a date starts from here
_TIMES = ("timestamp", "timestamptz", "time", "interval")
_LONGEST_NAME = 60
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


@dataclass(frozen=True, slots=True)
class Quantity:
    """Dates count days, and times seconds."""

    name: str
    value: Expr  # an integer or a numeric, in `unit`s. Whatever the data, it is in range and not NULL
    present: Expr  # false where the argument is NULL or not finite. `value` is then the nearest to 0
    low: Fraction
    high: Fraction
    bounded: bool  # by public knowledge
    step: Fraction | None  # every value is a multiple of this
    origin: Fraction = Fraction(0)  # a guess at where values lie
    unit: Fraction = Fraction(1)

    @staticmethod
    def of(argument: Expr, source: Relation, policy: Policy, *, per_owner: bool = False) -> "Quantity":
        """A total `per_owner` is about twice as quick in integers, which is worth converting each row."""
        argument = unwidened(argument)
        raw = _as_number(argument)
        low, high = value_range(argument, source, policy)
        step = _step(raw, value_bounds(argument, source, policy).step if raw is argument else MICROSECOND)
        bounded = low is not None and high is not None and max(-low, high) <= LIMIT
        limit = LIMIT if not raw.type.is_integer else Fraction(2 ** INTEGER_BITS[raw.type.name])
        high = _written(min(max(limit if high is None else high, -limit), limit - 1), step, ROUND_CEILING)
        low = _written(min(max(-limit if low is None else low, -limit), high), step, ROUND_FLOOR)

        finite = _finite(raw)
        exact = finite if raw.type.is_integer else cast(_widened(finite), NUMERIC)
        certain = raw.type.is_integer and never_null(raw, facts(source, policy).not_null)
        filled = exact if certain else apply("coalesce", exact, number(0, exact.type))
        # GREATEST and LEAST skip NULL, so the result is in range even if a guard should make one.
        value: Expr = apply(
            "least", apply("greatest", filled, number(low, exact.type)), number(high, exact.type)
        )
        unit = Fraction(1)
        if per_owner and step and (integer := _holding(max(-low, high) / step)):
            value, unit = cast(times(1 / step, value), integer), step
        elif isinstance(raw, Column) and raw.type.name == "numeric" and bounded:
            inside = all_of(
                [predicate(">=", raw, number(low, NUMERIC)), predicate("<=", raw, number(high, NUMERIC))]
            )
            value = Case(((inside, raw),), value, NUMERIC)  # the same value, in half the steps
        origin = {"date": (_RECENT - _EPOCH).days, "timestamp": (_RECENT - _EPOCH).days * SECONDS_PER_DAY}
        return Quantity(
            name_of(argument),
            value,
            TRUE if certain else not_null(finite),
            low,
            high,
            bounded,
            step,
            Fraction(origin.get(argument.type.name.removesuffix("tz"), 0)),
            unit,
        )

    def always_present(self) -> "Quantity":
        return replace(self, present=TRUE)

    def possible(self, value: Exact) -> Exact:
        """The nearest value that a sum of such quantities could have."""
        if (self.low >= 0 and value < 0) or (self.high <= 0 and value > 0):
            return 0
        return round(value / self.step) * self.step if self.step else value


def unwidened(argument: Expr) -> Expr:
    """Without the cast that PostgreSQL adds for the likes of corr, which would hide the value's step."""
    match argument:
        case Cast(operand, type) if type == FLOAT8 and operand.type.is_number:
            return operand
    return argument


def name_of(argument: Expr) -> str:
    return textwrap.shorten(describe(argument).replace("?column?", "…"), _LONGEST_NAME, placeholder=" …")


def as_text(value: Exact | float, type: SqlType) -> str:
    """The nearest value of the type, in PostgreSQL's input form."""
    match type.name:
        case name if type.is_integer:
            limit = 2 ** INTEGER_BITS[name]
            return str(min(max(round(value), -limit), limit - 1))
        case "float4":
            return repr(min(max(float(value), -3.4e38), 3.4e38) if abs(float(value)) > 1e-37 else 0.0)
        case "float8":
            return repr(float(value))
        case "numeric":
            if isinstance(value, float) or 10**30 % value.denominator:
                return format(Decimal(f"{float(value):.15g}"), "f")
            return format(decimal(value), "f")
        case "date":
            return date.fromordinal(min(max(round(value) + _EPOCH.toordinal(), 1), _LAST_DAY)).isoformat()
        case "interval":
            days, rest = divmod(min(abs(round(value / MICROSECOND)), 2**63 - 1), SECONDS_PER_DAY * 10**6)
            sign = "-" if value < 0 else "+"
            return f"{sign}{days} days {sign}{decimal(rest * MICROSECOND):f} seconds"
        case "time":
            return (_EPOCH + _span(value, timedelta(0), timedelta(1, 0, -1))).time().isoformat()
    moment = _EPOCH + _span(value, datetime.min - _EPOCH, datetime.max - _EPOCH)
    return moment.isoformat(" ") + ("+00" if type.name == "timestamptz" else "")


def _span(seconds: Exact | float, least: timedelta, most: timedelta) -> timedelta:
    tick = timedelta(microseconds=1)
    return tick * min(max(round(Fraction(seconds) / MICROSECOND), least // tick), most // tick)


def _as_number(argument: Expr) -> Expr:
    type = argument.type
    if not (type.is_number or (type.schema == "pg_catalog" and type.name in ("date", *_TIMES))):
        raise Unsupported(
            f"values of type {type.name} cannot be aggregated privately",
            "Numbers, dates, times and intervals can. For other types, count the rows with each value.",
        )
    if type.is_number:
        return argument
    if type.name == "date":
        return Call("-", (argument, constant(_EPOCH.date(), type)), INT4)
    seconds = Call("extract", (constant("epoch", TEXT), argument), NUMERIC)
    if type.name == "interval":
        # Intervals compare and add as if a year had 360 days, but their epoch gives it 365¼.
        years = Call("extract", (constant("year", TEXT), argument), NUMERIC)
        seconds = apply("-", seconds, times(Fraction(21 * SECONDS_PER_DAY, 4), years))
    return seconds


def _step(raw: Expr, known: Fraction | int | None) -> Fraction | None:
    """A power of ten. Values are clamped to multiples of it, so rounding to it cannot leave the range."""
    if raw.type.is_integer:
        return Fraction(1)
    steps = (Fraction(1, 10**places) for places in range(20))
    return (
        next((step for step in steps if known % step == 0), None) if known and not raw.type.is_float else None
    )


def _holding(size: Fraction) -> SqlType | None:
    """The quickest type of integer with room for that."""
    return next((type for type in (INT4, INT8) if size < 2 ** INTEGER_BITS[type.name] - 1), None)


def _finite(raw: Expr) -> Expr:
    """NULL in place of NaN and the infinities. NULLIF reads its operand only once."""
    if not raw.type.is_integer:
        plain = SqlType(raw.type.name)
        for text in _NOT_FINITE[: 1 if raw.type.modifiers else None]:
            raw = Call("nullif", (raw, Constant(text, plain)), plain)
    return raw


def _widened(expr: Expr) -> Expr:
    """A real goes to numeric with only six digits."""
    return cast(expr, FLOAT8) if expr.type.is_float else expr


def _written(bound: Fraction, step: Fraction | None, rounding: str) -> Fraction:
    """A bound that can be written down exactly, and that cuts off no possible value."""
    if step:  # no value lies between two steps, so here the bound moves inwards
        return (bound // step if rounding == ROUND_CEILING else -(-bound // step)) * step
    return Fraction(Context(prec=34, rounding=rounding).divide(bound.numerator, bound.denominator))
