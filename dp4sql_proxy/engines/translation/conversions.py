"""Values from and to PostgreSQL's text, and casts between types."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

from dp4sql_proxy.algebra.literals import SECONDS_PER_DAY
from dp4sql_proxy.algebra.signatures import kind, plain
from dp4sql_proxy.engines.translation import decimals
from dp4sql_proxy.engines.translation.numbers import number_cast
from dp4sql_proxy.engines.translation.terms import Term, Writer, any_term, literal
from dp4sql_proxy.engines.translation.times import MICROSECONDS, MOMENTS, elapsed, interval, time_cast
from dp4sql_proxy.engines.translation.zones import fixed_offset, to_local
from dp4sql_proxy.policy.types import BOOL, INT4, INTERVAL, NUMERIC, SqlType

_TRUE = ("t", "true", "y", "yes", "on", "1")
_INPUTS = {
    "integer": "[-+]?[0-9]+",
    "numeric": "[-+]?(?:[0-9]+(?:[.][0-9]*)?|[.][0-9]+)(?:[eE][-+]?[0-9]{1,3})?",
    "bool": f"(?i:{'|'.join(_TRUE)}|f|false|n|no|off|0)",
}
_INFINITIES = ("infinity", "-infinity")


def constant(w: Writer, text: str | None, type: SqlType) -> Term:
    if kind(type) == "numeric":
        null = Term("CAST(NULL AS DECIMAL(1, 0))", NUMERIC)
        return replace(null if text is None else decimals.constant(w, text), type=type)
    if text is None:
        return Term(f"CAST(NULL AS {w.type_name(type)})", type)
    if type == INTERVAL and not w.knows("read interval") and interval(w, text).months:
        # It can still be added to a date, which reads only its text.
        return Term("", type, nullable=False, text=text)
    value = int(Decimal(text)) if type.is_integer else 0
    sql = read(w, literal(engine_text(w, text, type)), type)
    return Term(sql, type, value, value, nullable=False, text=text)


def read(w: Writer, sql: str, type: SqlType) -> str:
    """A value of any type but numeric, from its `engine_text`."""
    primitive = f"read {kind(type)}"
    return w.spell(primitive, sql) if w.knows(primitive) else f"CAST({sql} AS {w.type_name(type)})"


def engine_text(w: Writer, text: str, type: SqlType) -> str:
    """For a public value. Nothing is rounded or dropped, since different groups must stay different."""
    match kind(type):
        case "bool":
            return "true" if text.lower() in _TRUE else "false"
        case "array":
            raise w.refusal("an array that is not a column")
        case "numeric":
            return decimals.constant(w, text).text or text
        case "interval":
            months, days, seconds = interval(w, text)
            microseconds = int(seconds * MICROSECONDS)
            if w.knows("read interval"):
                return f"{months} months {days} days {microseconds} microseconds"
            return str(days * SECONDS_PER_DAY * MICROSECONDS + microseconds)
        case name if name in MOMENTS and not (text in _INFINITIES and w.knows("isfinite(date)")):
            try:
                moment = datetime.fromisoformat(text)
                if name == "timestamptz":
                    moment = _in_zone(moment, w).astimezone(UTC)
            except (ValueError, OverflowError):
                raise w.refusal(f"the {name} {text[:40]}", "Use the years 1 to 9999, in ISO form.") from None
            return moment.date().isoformat() if name == "date" else moment.replace(tzinfo=None).isoformat(" ")
    return str(int(Decimal(text))) if type.is_integer else text


def _in_zone(moment: datetime, w: Writer) -> datetime:
    """Of two readings of a time that the clocks repeat or skip, PostgreSQL takes the later."""
    if moment.tzinfo:
        return moment
    return max((moment.replace(tzinfo=w.zone, fold=fold) for fold in (0, 1)), key=datetime.timestamp)


def output(w: Writer, x: Term) -> str:
    """As PostgreSQL would send it."""
    match x.kind:
        case "text":
            return x.sql
        case "bool":
            return f"CASE {x.sql} WHEN true THEN 't' WHEN false THEN 'f' END"
        case "numeric" if x.scale and not x.padded:
            return f"rtrim(rtrim(CAST({x.sql} AS VARCHAR), '0'), '.')"
        case "timestamptz":
            return w.let(x.sql, lambda instant: _instant_text(w, instant))
        case "date" | "timestamp":
            return w.let(x.sql, lambda moment: _or_own_text(moment, w.spell(f"write {x.kind}", moment)))
    primitive = f"write {x.kind}"
    return w.spell(primitive, x) if w.knows(primitive) else f"CAST({x.sql} AS VARCHAR)"


def _instant_text(w: Writer, instant: str) -> str:
    wall, offset = to_local(w, instant, w.zone), fixed_offset(w.zone)
    ahead = elapsed(w, instant, wall)
    seconds = w.spell("integer /", ahead, MICROSECONDS) if offset is None else offset // MICROSECONDS
    written = w.spell("write timestamptz", wall, w.let(f"({seconds})", lambda each: _offset(w, each)))
    return _or_own_text(instant, written, " || '+00'")


def _or_own_text(moment: str, written: str, suffix: str = "") -> str:
    """At the calendar's ends, the engine's own text. A key written as NULL would pass for the NULL group."""
    return f"COALESCE({written}, CAST({moment} AS VARCHAR){suffix})"


def _offset(w: Writer, seconds: str) -> str:
    size = f"abs({seconds})"
    fields = (w.spell("integer /", size, 3600), w.spell("integer /", f"({size} % 3600)", 60), f"{size} % 60")
    hours, minutes, rest = (f"lpad(CAST({field} AS VARCHAR), 2, '0')" for field in fields)
    return (
        f"(CASE WHEN {seconds} < 0 THEN '-' ELSE '+' END || {hours}"
        f" || CASE WHEN {size} % 3600 = 0 THEN '' ELSE ':' || {minutes} END"
        f" || CASE WHEN {size} % 60 = 0 THEN '' ELSE ':' || {rest} END)"
    )


def cast(w: Writer, x: Term, type: SqlType) -> Term:
    target = kind(type)
    if x.type.is_number and type.is_number:
        return number_cast(w, x, type)
    if target in ("text", "varchar"):
        sql = f"CAST({x.sql} AS VARCHAR)" if x.kind == "bool" else output(w, x)
        if type.modifiers:
            return Term(f"substr({sql}, 1, {type.modifiers[0]})", type, nullable=x.nullable)
        return Term(sql, type, nullable=x.nullable, text=x.text if x.kind == "text" else None)
    if plain(x.type) == type:
        return x
    if x.kind in MOMENTS and target in (*MOMENTS, "time") and not type.modifiers:
        return time_cast(w, x, type)
    if (x.type, type) == (BOOL, INT4):
        return Term(f"CAST({x.sql} AS INTEGER)", type, 0, 1, nullable=x.nullable)
    if (x.type, type) == (INT4, BOOL):
        return Term(f"({x.sql} <> 0)", type, nullable=x.nullable)
    if x.kind == "text" and (parsed := _parsed(w, x, type)):
        return parsed
    raise w.refusal(f"the cast from {x.type.name} to {type.sql}")


def _parsed(w: Writer, x: Term, type: SqlType) -> Term | None:
    """Engines accept more than PostgreSQL does, such as '1.5' for an integer, so a pattern comes first."""
    target = "integer" if type.is_integer else "numeric" if type.is_number else kind(type)
    if target == "enum":
        return Term(f"TRY_CAST({x.sql} AS {w.type_name(type)})", type)
    if x.text is not None and target in MOMENTS and re.match(r"\d{4}-", x.text) and not type.modifiers:
        return constant(w, x.text, type)
    if target not in _INPUTS:
        return None
    matches = w.spell("matches", x, literal(rf"\A[ \t\r\n]*(?:{_INPUTS[target]})[ \t\r\n]*\z"))
    spaces = literal(" \t\r\n")
    text = f"CASE WHEN {matches} THEN {w.spell('btrim(text, text)', x, spaces)} END"
    if target == "bool":
        return Term(f"(lower({text}) IN ({', '.join(map(literal, _TRUE))}))", type)
    if target == "numeric" and not type.is_float:
        return number_cast(w, decimals.from_text(text), type)
    return any_term(f"TRY_CAST({text} AS {w.type_name(type)})", type)
