"""PostgreSQL's types, which every engine's columns and every expression are described in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    """A string literal that means the same under either value of standard_conforming_strings."""
    quoted = "'" + text.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted


def array_literal(cells: Sequence[str | None]) -> str:
    if cells and None not in cells:
        # Most columns need no escapes, and then one join does it all.
        joined = '","'.join(cast(Sequence[str], cells))
        if "\\" not in joined and joined.count('"') == 2 * (len(cells) - 1):
            return '{"' + joined + '"}'
    quoted = (
        "NULL" if cell is None else '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'
        for cell in cells
    )
    return "{" + ",".join(quoted) + "}"


@dataclass(frozen=True, slots=True)
class SqlType:
    """A built-in type under its pg_type name (`int4`, `bpchar`, `_text`), or an enum."""

    name: str
    modifiers: tuple[int, ...] = ()
    schema: str = "pg_catalog"
    labels: tuple[str, ...] | None = None  # an enum's values, in order

    @property
    def sql(self) -> str:
        if self.schema != "pg_catalog":
            return f"{quote_name(self.schema)}.{quote_name(self.name)}"
        modifiers = f"({','.join(map(str, self.modifiers))})" if self.modifiers else ""
        # Unquoted, these two are SQL keywords for other types: char(1) and bit(1).
        return (quote_name(self.name) if self.name in ("char", "bit") else self.name) + modifiers

    @property
    def is_integer(self) -> bool:
        return self.schema == "pg_catalog" and self.name in ("int2", "int4", "int8")

    @property
    def is_float(self) -> bool:
        return self.schema == "pg_catalog" and self.name in ("float4", "float8")

    @property
    def is_number(self) -> bool:
        return self.is_integer or self.is_float or (self.schema, self.name) == ("pg_catalog", "numeric")

    @property
    def is_text(self) -> bool:
        return self.schema == "pg_catalog" and self.name in ("text", "varchar", "bpchar")


BOOL = SqlType("bool")
INT2 = SqlType("int2")
INT4 = SqlType("int4")
INT8 = SqlType("int8")
NUMERIC = SqlType("numeric")
FLOAT4 = SqlType("float4")
FLOAT8 = SqlType("float8")
TEXT = SqlType("text")
DATE = SqlType("date")
TIME = SqlType("time")
TIMESTAMP = SqlType("timestamp")
TIMESTAMPTZ = SqlType("timestamptz")
INTERVAL = SqlType("interval")
UUID = SqlType("uuid")
# The result of a call outside the allow-list. Only the mirror evaluates such a call.
UNKNOWN = SqlType("unknown")
