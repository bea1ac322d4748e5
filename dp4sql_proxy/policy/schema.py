"""Tables, columns and keys: as an engine reports them, and then as a policy annotates them."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from dp4sql_proxy.policy.types import SqlType, quote_name

# A declared value, read as its column's type. `str(value)` is not its SQL text: see `algebra.build.constant`.
Value = bool | int | Decimal | str | date | datetime | time | timedelta


class TableName(NamedTuple):
    schema: str
    name: str

    @property
    def sql(self) -> str:
        return f"{quote_name(self.schema)}.{quote_name(self.name)}"

    def __str__(self) -> str:
        return self.name if self.schema == "public" else f"{self.schema}.{self.name}"


@dataclass(frozen=True, slots=True)
class TableColumn:
    name: str
    type: SqlType  # a domain appears as its base type
    nullable: bool
    # The stored type has no counterpart in the mirror, so analysts see the column as its text.
    as_text: bool = False
    comment: str | None = None
    exposed: bool = False
    values: tuple[Value, ...] | None = None
    range: tuple[Value, Value] | None = None
    computed_from: frozenset[str] = frozenset()  # what a generated column reads


@dataclass(frozen=True, slots=True)
class Key:
    """No two rows share a value of these columns, NULLs aside."""

    columns: tuple[str, ...]
    primary: bool
    enforced: bool  # by the database; any other key is a premise to check


@dataclass(frozen=True, slots=True)
class ForeignKey:
    """Where none of `columns` is NULL, they name exactly one row of `parent`."""

    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    enforced: bool

    @property
    def link(self) -> tuple[TableName, frozenset[tuple[str, str]]]:
        """Equal for two keys of one table that name the same row, in whatever order they list the columns."""
        return self.parent, frozenset(zip(self.columns, self.parent_columns, strict=True))


@dataclass(frozen=True, slots=True)
class Table:
    name: TableName
    columns: Mapping[str, TableColumn]  # all of them, hidden ones too, in the database's order
    keys: tuple[Key, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()  # in a policy, without those in `not_owned_through`
    comment: str | None = None
    exposed: bool = False
    not_null: frozenset[str] = frozenset()  # as the policy declares
    max_frequency: Mapping[frozenset[str], int] = field(default_factory=dict)
    same_owner: tuple[ForeignKey, ...] = ()  # these keys lead to one and the same entity
    descendants: frozenset[TableName] = frozenset()  # they inherit from it, so their rows are its rows too
    zoned: bool = False  # a view whose values may depend on the session's time zone

    @property
    def exposed_columns(self) -> tuple[TableColumn, ...]:
        return tuple(column for column in self.columns.values() if column.exposed)

    def never_null(self, name: str) -> bool:
        """Where the database does not enforce this, it is a checked premise."""
        in_primary_key = any(key.primary and name in key.columns for key in self.keys)
        return not self.columns[name].nullable or in_primary_key or name in self.not_null

    def frequency(self, columns: Collection[str]) -> int | float:
        """The most rows that share one non-NULL value of the columns; infinite if nothing says."""
        known = [*self.max_frequency.items(), *((frozenset(key.columns), 1) for key in self.keys)]
        return min((rows for limited, rows in known if limited.issubset(columns)), default=math.inf)


Schema = Mapping[TableName, Table]
