"""Time zones. A timestamptz is carried as a plain timestamp in UTC, so no engine's session zone matters."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from dp4sql_proxy.engines.translation.terms import Vocabulary, Writer, literal

_UTC_NAMES = {prefix + name for prefix in ("", "etc/") for name in ("utc", "gmt", "uct", "zulu", "universal")}
# POSIX offsets, which count westwards. PostgreSQL shows SET TIME ZONE 2 as <+02>-02.
_POSIX = re.compile(r"(?:<[^>]*>|UTC|GMT)?([-+]?)(\d\d?)(?::(\d\d))?", re.IGNORECASE)


def read_zone(name: str, vocabulary: Vocabulary) -> tzinfo:
    if name.lower() in _UTC_NAMES:
        return UTC
    if (found := _POSIX.fullmatch(name)) and int(found[2]) < 16:
        west = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(west if found[1] == "-" else -west)
    # Engines disagree about abbreviations, such as whether CET keeps summer time.
    for known in vocabulary.zones:
        if "/" in known and known.lower() == name.lower():
            try:
                return ZoneInfo(known)
            except KeyError:
                break
    raise Writer(vocabulary).refusal(f'the time zone "{name[:60]}"', "Use a name such as Europe/Paris.")


def fixed_offset(zone: tzinfo) -> int | None:
    """In microseconds."""
    offset = zone.utcoffset(None)
    return None if offset is None else offset // timedelta(microseconds=1)


def later(w: Writer, moment: str, microseconds: str | int) -> str:
    return w.let(moment, lambda x: w.let(str(microseconds), lambda n: w.spell("add microseconds", x, n)))


def to_local(w: Writer, instant: str, zone: tzinfo) -> str:
    offset = fixed_offset(zone)
    if offset is None:
        return w.spell("to local", instant, literal(str(zone)))
    return later(w, instant, offset) if offset else instant


def to_instant(w: Writer, local: str, zone: tzinfo) -> str:
    offset = fixed_offset(zone)
    if offset is None:
        return w.spell("to instant", local, literal(str(zone)))
    return later(w, local, -offset) if offset else local
