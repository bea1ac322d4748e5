"""Calls and casts on dates, times and intervals."""

import re
from dataclasses import replace
from datetime import timedelta, timezone
from fractions import Fraction

from dp4sql_proxy.algebra.literals import SECONDS_PER_DAY, Interval, read_interval
from dp4sql_proxy.engines.translation import decimals
from dp4sql_proxy.engines.translation.terms import Term, Writer, any_term, literal
from dp4sql_proxy.engines.translation.zones import fixed_offset, later, read_zone, to_instant, to_local
from dp4sql_proxy.policy.types import INT8, TEXT, SqlType

MOMENTS = ("date", "timestamp", "timestamptz")
MICROSECONDS = 10**6

_CLOCK_UNITS = ("hour", "minute", "second")
_UNITS = ("year", "quarter", "month", "week", "day", *_CLOCK_UNITS)
_FORMAT = re.compile(r'(FM)?(YYYY|IYYY|Month|Mon|Day|Dy|MM|DDD|DD|HH24|MI|SS|IW|ID|Q)|"([^"\\]*)"|([-/.:, ])')
_FORMAT_FIELDS = {
    "YYYY": ("year", 4),
    "IYYY": ("isoyear", 4),
    "MM": ("month", 2),
    "DDD": ("doy", 3),
    "DD": ("day", 2),
    "HH24": ("hour", 2),
    "MI": ("minute", 2),
    "SS": ("whole second", 2),
    "IW": ("week", 2),
    "ID": ("isodow", 1),
    "Q": ("quarter", 1),
}
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


def time_call(w: Writer, name: str, args: list[Term], type: SqlType) -> Term | None:
    sql = None
    match name, [x.kind for x in args], args:
        case "extract" | "date_part", _, [Term(text=str(field)), x]:
            value = _extract(w, field.lower().removesuffix("s"), x)
            return decimals.to_float(w, value) if type.is_float else value
        case "date_trunc", [_, "timestamp" | "timestamptz", *_], [Term(text=str(unit)), x, *zone]:
            zoned = _under(w, zone[0]) if zone else w
            sql = _truncate(zoned, unit.lower().removesuffix("s"), x)
        case "timezone", [_, "timestamp" | "timestamptz" as source], [zone_name, x]:
            convert = to_instant if source == "timestamp" else to_local
            sql = convert(w, x.sql, _under(w, zone_name).zone)
        case "+" | "-", [moment, "interval"], [x, step] if moment in MOMENTS:
            sql = _shift(w, x, step, -1 if name == "-" else 1)
        case "+", ["interval", moment], [step, x] if moment in MOMENTS:
            sql = _shift(w, x, step, 1)
        case "-", ["timestamptz", "timestamptz"], _:
            sql = w.spell("-(timestamp, timestamp)", *args)
        case "age", ["timestamptz", "timestamptz"], _:
            sql = w.spell("age(timestamp, timestamp)", *(local(w, x) for x in args))
        case "date_bin", _, [Term(text=str(stride)), x, origin]:
            sql = w.let(x.sql, lambda moment: _binned(w, interval(w, stride), moment, origin.sql))
        case "to_char", ["timestamp" | "timestamptz", _], [x, Term(text=str(layout))]:
            return Term(w.let(local(w, x), lambda wall: _formatted(w, wall, layout)), TEXT)
    return None if sql is None else any_term(sql, type)


def time_cast(w: Writer, x: Term, type: SqlType) -> Term:
    """From a date or timestamp of either kind."""
    if x.kind == type.name:
        return x
    sql = local(w, x)
    if type.name == "timestamptz":
        return Term(to_instant(w, sql, w.zone), type)
    return Term(sql if type.name == "timestamp" else w.spell(f"timestamp to {type.name}", sql), type)


def local(w: Writer, x: Term) -> str:
    """As a plain timestamp, on the session's wall clock."""
    if x.kind == "date":
        return w.spell("date to timestamp", x)
    return to_local(w, x.sql, w.zone) if x.kind == "timestamptz" else x.sql


def elapsed(w: Writer, start: str, end: str) -> str:
    """In microseconds."""
    return f"({w.spell('microseconds', end)} - {w.spell('microseconds', start)})"


def interval(w: Writer, text: str) -> Interval:
    parts = read_interval(text)
    if parts is None:
        raise w.refusal(f"the interval {text[:60]}")
    return parts


def _under(w: Writer, zone: Term) -> Writer:
    if zone.text is None:
        raise w.refusal("a time zone that is not a constant")
    if zone.kind == "text":
        return replace(w, zone=read_zone(zone.text, w.vocabulary))
    offset = interval(w, zone.text)
    if offset.months or offset.days or abs(offset.seconds) >= SECONDS_PER_DAY:
        raise w.refusal(f"the time zone {zone.text}")
    return replace(w, zone=timezone(timedelta(seconds=int(offset.seconds))))


def _extract(w: Writer, field: str, x: Term) -> Term:
    of = "interval" if x.kind == "interval" else "time" if x.kind == "time" else "timestamp"
    sql = x.sql if (x.kind, field) == ("timestamptz", "epoch") else local(w, x)
    if field not in ("epoch", "second"):
        # The years of an interval are the largest of these fields, but for its days and hours.
        size = 2**32 if of == "interval" else 10**7
        return decimals.from_integer(Term(w.spell(f"{field} of {of}", sql), INT8, -size, size))
    primitive = "microseconds" if (field, of) == ("epoch", "timestamp") else f"{field} of {of}"
    size = 2**63 if field == "epoch" else 60 * MICROSECONDS
    count = decimals.from_integer(Term(w.spell(primitive, sql), INT8, -size, size))
    seconds = decimals.arithmetic(w, "*", count, decimals.number(Fraction(1, MICROSECONDS), 6))
    return decimals.rounded(w, "trunc", seconds) if x.kind == "date" else seconds


def _truncate(w: Writer, unit: str, x: Term) -> str:
    if unit not in _UNITS:
        raise w.refusal(f"date_trunc to the unit {unit}")
    if x.kind == "timestamptz" and unit in _CLOCK_UNITS and fixed_offset(w.zone) is None:
        return w.let(x.sql, lambda instant: _truncate_clock(w, unit, instant))
    cut = w.spell("truncate", local(w, x), literal(unit))
    return cut if x.kind == "timestamp" else to_instant(w, cut, w.zone)


def _truncate_clock(w: Writer, unit: str, instant: str) -> str:
    """The offset stays, which tells apart the two hours that share a name when the clocks go back."""
    wall = to_local(w, instant, w.zone)
    return later(w, instant, elapsed(w, wall, w.spell("truncate", wall, literal(unit))))


def _binned(w: Writer, stride: Interval, moment: str, origin: str) -> str:
    length = int((stride.days * SECONDS_PER_DAY + stride.seconds) * MICROSECONDS)
    return later(w, moment, f"-(({elapsed(w, origin, moment)} % {length} + {length}) % {length})")


def _shift(w: Writer, x: Term, step: Term, sign: int) -> str:
    """Months and then days move the wall clock. The rest is elapsed time."""
    sql = local(w, x) if x.kind == "date" else x.sql
    amounts: list[int | str]
    if step.text is not None:
        months, days, seconds = interval(w, step.text)
        amounts = [sign * months, sign * days, sign * int(seconds * MICROSECONDS)]
    else:
        amounts = [f"({sign} * {w.spell(f'{part} in', step)})" for part in ("months", "days", "microseconds")]
    for unit, amount in zip(("months", "days"), amounts, strict=False):
        if not amount:
            continue
        if x.kind == "timestamptz":
            moved = to_instant(w, w.spell(f"add {unit}", to_local(w, sql, w.zone), amount), w.zone)
            sql = moved if isinstance(amount, int) else f"CASE WHEN {amount} = 0 THEN {sql} ELSE {moved} END"
        else:
            sql = w.spell(f"add {unit}", sql, amount)
    return later(w, sql, amounts[2]) if amounts[2] else sql


def _formatted(w: Writer, wall: str, layout: str) -> str:
    found = list(_FORMAT.finditer(layout))
    # Two touching patterns may spell a third, as SS and SS do.
    if "".join(match[0] for match in found) != layout or re.search("SSSS|DDDD|IDDD|Y,YYY", layout):
        raise w.refusal(f'the format "{layout}" of to_char')
    parts = [f"CASE WHEN {wall} IS NOT NULL THEN '' END"]
    for is_compact, pattern, quoted, mark in (match.groups() for match in found):
        if pattern is None:
            parts.append(literal(mark or quoted))
        elif pattern in _FORMAT_FIELDS:
            field, width = _FORMAT_FIELDS[pattern]
            digits = f"CAST(abs({w.spell(f'{field} of timestamp', wall)}) AS VARCHAR)"
            padded = (
                f"CASE WHEN length({digits}) < {width} THEN lpad({digits}, {width}, '0') ELSE {digits} END"
            )
            parts.append(digits if is_compact else padded)
        else:
            field, names = ("month", _MONTHS) if pattern[0] == "M" else ("isodow", _DAYS)
            spelt = (
                n[:3] if pattern in ("Mon", "Dy") else n if is_compact else n.ljust(9) for n in names.split()
            )
            arms = " ".join(f"WHEN {i} THEN {literal(name)}" for i, name in enumerate(spelt, 1))
            parts.append(f"CASE {w.spell(f'{field} of timestamp', wall)} {arms} END")
    return f"({' || '.join(parts)})"
