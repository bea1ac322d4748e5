"""A statement as the mirror has resolved it, and the settings that it runs under."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from dp4sql_proxy.policy.schema import TableName

Route = Literal["exact", "inferred", "capped"]
RouteSetting = Literal["auto", "inferred", "capped"]


@dataclass(frozen=True, slots=True)
class Resolved:
    """A SELECT in PostgreSQL's own words, so that we need no name resolver that could disagree with it.

    Tables are schema-qualified, columns are qualified, `*` and ordinals are expanded, casts are explicit,
    every operator is parenthesised, and constants are typed and in ISO form.
    """

    sql: str
    parameter_types: tuple[str, ...] = ()  # as SQL type names
    tables: frozenset[TableName] = frozenset()  # every relation read, catalogs too
    # Functions, operators, casts and keywords whose result depends on the server or session that runs them.
    impure: frozenset[str] = frozenset()
    reads_clock: bool = False  # now(), current_date and their like
    groups_by_key: bool = False  # selects a column that only a primary key in GROUP BY determines


@dataclass(frozen=True, slots=True)
class Query:
    resolved: Resolved
    parameters: tuple[str | None, ...] = ()  # as text, in ISO form
    now: str | None = None  # the transaction's start in the session's time zone, if the query reads the clock


@dataclass(frozen=True, slots=True)
class Settings:
    epsilon: Fraction
    route: RouteSetting = "auto"
    replay: bool = True
    time_zone: str = "UTC"
