"""The values of constants, read from the text that PostgreSQL prints for them."""

import re
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from dp4sql_proxy.errors import Unsupported

SECONDS_PER_DAY = 86400


class Interval(NamedTuple):
    months: int
    days: int
    seconds: Fraction

    @property
    def fields(self) -> list[Fraction]:
        return [Fraction(self.months), Fraction(self.days), self.seconds]


_SECONDS = r"[-+]?\d+(?:\.\d+)?"
_INTERVAL_FORMS = (
    re.compile(
        r"(?:(?P<years>[-+]?\d+) years? ?)?(?:(?P<months>[-+]?\d+) mon(?:th)?s? ?)?"
        r"(?:(?P<days>[-+]?\d+) days? ?)?"
        rf"(?:(?P<sign>[-+])?(?P<hours>\d+):(?P<minutes>\d+):)?(?:(?P<seconds>{_SECONDS})(?: seconds?)?)?"
    ),
    re.compile(
        r"P(?:(?P<years>-?\d+)Y)?(?:(?P<months>-?\d+)M)?(?:(?P<days>-?\d+)D)?"
        rf"(?:T(?:(?P<hours>-?\d+)H)?(?:(?P<minutes>-?\d+)M)?(?:(?P<seconds>{_SECONDS})S)?)?"
    ),
)
_DAY = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[ T][-+:.\d]+)?")
_ARRAY_ELEMENT = re.compile(r'"((?:[^"\\]|\\.)*)"|([^{},"]+)', re.DOTALL)
_ARRAY_BOUNDS = re.compile(r"(?:\[-?\d+:-?\d+\])+=")


def read_interval(text: str) -> Interval | None:
    """None unless the text is finite, and in the `postgres` or `iso_8601` style."""
    found = next(filter(None, (form.fullmatch(text) for form in _INTERVAL_FORMS)), None)
    if found is None:
        return None
    years, months, days, hours, minutes = (
        int(found[field] or 0) for field in ("years", "months", "days", "hours", "minutes")
    )
    seconds = 3600 * hours + 60 * minutes + Fraction(found["seconds"] or 0)
    return Interval(12 * years + months, days, -seconds if found.groupdict().get("sign") == "-" else seconds)


def read_day(text: str) -> date | None:
    """The date that a date or timestamp starts with. None outside the years 1 to 9999."""
    found = _DAY.fullmatch(text)
    try:
        return date(*map(int, found.groups())) if found else None
    except ValueError:
        return None


def read_number(text: str) -> Decimal | None:
    """None for NaN and the infinities."""
    try:
        number = Decimal(text)
    except ArithmeticError:
        return None
    return number if number.is_finite() else None


def scale_of(number: Decimal) -> int:
    """How many digits it has after the point."""
    return max(0, -int(number.as_tuple().exponent))


def read_array(text: str) -> list[str | None]:
    """The elements, of however many dimensions, in order."""
    bounds = _ARRAY_BOUNDS.match(text)
    body = text[bounds.end() :] if bounds else text
    if not body.startswith("{"):
        raise Unsupported(f"the array {text[:40]!r} is not in a form that is supported", "Write ARRAY[...].")
    return [
        re.sub(r"\\(.)", r"\1", found[1], flags=re.DOTALL)
        if found[2] is None
        else (None if found[2] == "NULL" else found[2])
        for found in _ARRAY_ELEMENT.finditer(body)
    ]
