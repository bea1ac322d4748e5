"""What PostgreSQL's catalogs add to the schema for a curator: constraints, indexes and privileges."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

import asyncpg

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.policy.schema import TableName


class Check(NamedTuple):
    column: str | None  # the column that a domain's `VALUE` stands for
    condition: str


class Derivation(NamedTuple):
    """What a view or an inheriting table draws on."""

    source: TableName
    source_column: str | None  # None where only the rows are read, as by count(*)


@dataclass(frozen=True, slots=True)
class TableSurvey:
    virtual: bool  # a view or a foreign table, which cannot have an index
    partition: bool  # by declaration, or by inheritance with no column of its own
    readable: bool
    writable: bool
    checks: tuple[Check, ...]
    derivations: tuple[Derivation, ...]
    indexed: frozenset[str]  # the columns that lead an index


Survey = Mapping[TableName, TableSurvey]


async def survey(url: str) -> Survey:
    """Reads no row of any table. Empty for engines other than PostgreSQL."""
    if not url.startswith("postgres"):
        return {}
    try:
        connection = await asyncpg.connect(url)
        try:
            await connection.execute("BEGIN READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL jit = off")
            rows = await connection.fetch(files(__package__).joinpath("survey.sql").read_text())
        finally:
            await connection.close()
    except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
        raise SetupError(f"cannot read the backing database's catalogs: {error}") from error
    return {
        TableName(row["schema"], row["name"]): TableSurvey(
            row["virtual"],
            row["partition"],
            row["readable"],
            row["writable"],
            tuple(Check(*check) for check in json.loads(row["checks"])),
            tuple(
                Derivation(TableName(schema, name), source_column)
                for schema, name, source_column in json.loads(row["derived"])
            ),
            frozenset(row["indexed"]),
        )
        for row in rows
    }
