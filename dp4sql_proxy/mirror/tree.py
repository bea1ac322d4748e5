"""What a statement reads and calls, from the node tree that PostgreSQL stores for it.

A name in the tree has its spaces and braces escaped, so no name can hide a field or pass for one.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import asyncpg

from dp4sql_proxy.algebra.query import Resolved
from dp4sql_proxy.mirror import as_text
from dp4sql_proxy.policy.schema import TableName

# These are STABLE only because they read the time zone, a style of output or a type's definition, all of
# which are the same on the backing database. Any other STABLE function is impure.
_PURE_STABLE = re.compile(
    r"""
      date | time | timetz | timestamp | timestamptz | timezone | make_timestamptz | age | overlaps | in_range
    | date_(trunc|part|add|subtract) | extract | generate_series | to_(char|date|number|timestamp)
    | timestamptz_\w+ | (date|timestamp|interval)_\w+_timestamptz
    | concat | concat_ws | format | anytextcat | textanycat | array_to_string | quote_(literal|nullable)
    | length | convert | convert_(from|to) | money | numeric | enum_(first|last|range)
    | to_jsonb? | (row|array)_to_json | jsonb?_(build_\w+|(object_)?agg\w*|to_record(set)?|path_\w+_tz)
    | now | transaction_timestamp
    """,
    re.VERBOSE,
)
# The input or output of these reads the catalogs, or means something only within one cluster.
_IMPURE_TYPE = re.compile(r"_?(reg\w+|pg_\w+|aclitem|xid8?|cid|tid|txid_snapshot|refcursor)")
# Where a table's row type stands in one of these fields, the statement names that type.
_NAMING_FIELDS = {"consttype", "resulttype", "row_typeid", "paramtype", "funccoltypes", "coltypes", "typid"}

# SQLValueFunctionOp: the clock comes first, and then these.
_FIRST_SESSION_VALUE = 9
_SESSION_VALUES = (
    "current_role",
    "current_user",
    "user",
    "session_user",
    "current_catalog",
    "current_schema",
)

_IMPURE_SYNTAX = {
    ":varattno -": "system columns",
    "{TABLESAMPLECLAUSE ": "TABLESAMPLE",
    ":hasForUpdate true": "row locks",
    ":hasModifyingCTE true": "data-modifying WITH",
}

_RELATION = re.compile(r":relid (\d+)")
_FUNCTION = re.compile(r":(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)")
_TYPE = re.compile(r":(\w*[tT]yp(?:es?|e?id)) (\d+|\(o [\d ]+)")
_VALUE_FUNCTION = re.compile(r"\{SQLVALUEFUNCTION :op (\d+)")


@dataclass(frozen=True, slots=True)
class TreeReader:
    """The mirror's catalogs, by OID. They do not change once it has started."""

    relations: Mapping[int, TableName]
    type_names: Mapping[int, str]
    impure_functions: Mapping[int, str]
    clock_functions: frozenset[int]
    impure_types: frozenset[int]
    row_types: frozenset[int]
    as_text_oid: int

    @classmethod
    async def load(cls, connection: asyncpg.Connection) -> Self:
        """The connection's search path must be empty, so that names come qualified."""
        relations = await connection.fetch(
            "SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        )
        functions = await connection.fetch(
            "SELECT p.oid, nspname, proname, provolatile::text, pronargs"
            " FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace"
        )
        types = await connection.fetch(
            "SELECT t.oid, format_type(t.oid, -1), t.typname, t.typnamespace = 'pg_catalog'::regnamespace,"
            " 'c' IN (t.typtype, e.typtype) IS TRUE FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem"
        )
        return cls(
            relations={oid: TableName(schema, name) for oid, schema, name in relations},
            type_names={oid: sql for oid, sql, *_ in types},
            impure_functions={
                oid: f"{name}()"
                for oid, schema, name, volatility, _ in functions
                if not _is_pure(schema, name, volatility)
            },
            clock_functions=frozenset(
                oid
                for oid, _, name, _, arity in functions
                if (name, arity) in (("now", 0), ("transaction_timestamp", 0), ("age", 1))
            ),
            impure_types=frozenset(
                oid for oid, _, name, built_in, _ in types if built_in and _IMPURE_TYPE.fullmatch(name)
            ),
            row_types=frozenset(oid for oid, *_, is_row in types if is_row),
            as_text_oid=next(oid for oid, sql, *_ in types if sql == as_text.DOMAIN),
        )

    def read(self, tree: str, sql: str, parameter_types: tuple[str, ...]) -> Resolved:
        as_text.refuse_comparisons(tree, self.as_text_oid)
        functions = set(map(int, _FUNCTION.findall(tree)))
        values = set(map(int, _VALUE_FUNCTION.findall(tree)))
        impure = {
            *(self.impure_functions[oid] for oid in functions if oid in self.impure_functions),
            *(_SESSION_VALUES[op - _FIRST_SESSION_VALUE] for op in values if op >= _FIRST_SESSION_VALUE),
            *(name for mark, name in _IMPURE_SYNTAX.items() if mark in tree),
            *(f"type {self.type_names[oid]}" for oid in self._impure_types(tree)),
        }
        return Resolved(
            sql,
            parameter_types,
            tables=frozenset(self.relations[int(oid)] for oid in _RELATION.findall(tree) if oid != "0"),
            impure=frozenset(impure),
            reads_clock=bool(functions & self.clock_functions)
            or any(op < _FIRST_SESSION_VALUE for op in values),
            groups_by_key=":constraintDeps (o " in tree,
        )

    def _impure_types(self, tree: str) -> Iterator[int]:
        for field, oids in set(_TYPE.findall(tree)):
            for oid in map(int, oids.removeprefix("(o ").split()):
                # On the backing database, a table's row type has the hidden columns too.
                if oid in self.impure_types or (oid in self.row_types and field in _NAMING_FIELDS):
                    yield oid


def _is_pure(schema: str, name: str, volatility: str) -> bool:
    if schema != "pg_catalog":
        return (schema, name) in (("dp4sql", "margin"), ("pg_dp4sql", "parameter"))
    if volatility == "i":
        # A few that are marked IMMUTABLE read the catalogs all the same.
        return name == "pg_size_pretty" or not name.startswith(("pg_", "satisfies_hash_partition"))
    return volatility == "s" and _PURE_STABLE.fullmatch(name) is not None
