"""A connection's settings. They live in the mirror, where SET, set_config and ROLLBACK all reach them."""

import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import cast, get_args

from dp4sql_proxy.algebra.query import RouteSetting, Settings
from dp4sql_proxy.errors import BadSetting
from dp4sql_proxy.policy.model import QueryRules

OWN_SETTINGS = ("dp4sql.epsilon", "dp4sql.route", "dp4sql.replay")
# Under these, values print as the backing database prints them, and as any session can read them back.
STANDARD_OUTPUT = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "1",
    "bytea_output": "hex",
}

Values = Mapping[str, str]

_NUMBER = re.compile(r"\+?([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(e[-+]?[0-9]{1,3})?", re.IGNORECASE)
_BOOLEANS = dict.fromkeys(("on", "true", "yes", "1"), True) | dict.fromkeys(
    ("off", "false", "no", "0"), False
)
# Sets of dates allow for any real zone, but PostgreSQL also accepts made-up ones such as UTC+100.
_MAX_ZONE_HOURS = 14
_ZONE_HOURS = re.compile(r"<[^>]*>|,.*|:[0-9]+|([0-9]+)")  # not a name, a summer-time rule or minutes
_SECONDS = {"": 0.001, "ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86400}


def validate(values: Values, rules: QueryRules) -> Settings:
    epsilon, route, replay = (values[name].strip().lower() for name in OWN_SETTINGS)
    amount = _amount(epsilon)
    if amount is None or not rules.min_epsilon <= amount <= rules.max_epsilon:
        low, high = as_decimal(rules.min_epsilon), as_decimal(rules.max_epsilon)
        raise _invalid("dp4sql.epsilon", epsilon, f"a number from {low} to {high}")
    if route not in get_args(RouteSetting):
        raise _invalid("dp4sql.route", route, "auto, inferred or capped")
    if replay not in _BOOLEANS:
        raise _invalid("dp4sql.replay", replay, "on or off")
    if any(int(hours) > _MAX_ZONE_HOURS for hours in _ZONE_HOURS.findall(values["TimeZone"]) if hours):
        raise _invalid("TimeZone", values["TimeZone"], f"less than {_MAX_ZONE_HOURS + 1} hours from UTC")
    return Settings(amount, cast(RouteSetting, route), _BOOLEANS[replay], values["TimeZone"])


def has_standard_output(values: Values) -> bool:
    return (
        values["DateStyle"].startswith("ISO")
        and values["IntervalStyle"] == "postgres"
        and int(values["extra_float_digits"]) > 0
        and values["bytea_output"] == "hex"
    )


def statement_timeout(values: Values) -> float | None:
    shown = values["statement_timeout"]
    unit = shown.lstrip("0123456789")
    return int(shown.removesuffix(unit)) * _SECONDS[unit] or None


def as_decimal(amount: Fraction) -> str:
    return f"{Decimal(amount.numerator) / amount.denominator:f}"


@lru_cache(maxsize=64)
def _amount(text: str) -> Fraction | None:
    return Fraction(text) if _NUMBER.fullmatch(text) else None


def _invalid(name: str, value: str, allowed: str) -> BadSetting:
    return BadSetting(f'{name} must be {allowed}, not "{value[:40]}"', f"SET it again, or RESET {name}.")
