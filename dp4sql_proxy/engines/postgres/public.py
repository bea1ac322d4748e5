"""The SQL for a query on wholly public tables: PostgreSQL's own deparsed text, confined to exposed columns.

Each table gives way to a subquery of its exposed columns, so that no whole-row reference, list of column
aliases or newly added column can show anything else.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from dp4sql_proxy.algebra.query import Query
from dp4sql_proxy.engines.tokens import name_of, replace_parameters, tokens
from dp4sql_proxy.errors import Unsupported, WouldReveal
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import quote_name, quote_text

# Deparsed SQL has its keywords in capitals, and quotes any name that holds one.
_ENDS_FROM = frozenset(
    ("SELECT", "VALUES", "WITH", "WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "OFFSET", "FETCH")
)
_END = ("",) * 5  # follows the last token, so that looking ahead needs no check of bounds
_MARGIN = TableName("dp4sql", "margin")
_CLOCK_TYPES = {
    "CURRENT_TIMESTAMP": "timestamptz",
    "CURRENT_DATE": "date",
    "CURRENT_TIME": "timetz",
    "LOCALTIMESTAMP": "timestamp",
    "LOCALTIME": "time",
}


def public_sql(query: Query, policy: Policy, select: Callable[[TableName, list[str]], str]) -> str:
    resolved = query.resolved
    exposed = frozenset(table.name for table in policy.tables.values() if table.exposed)
    # The planner has decided all this already. It is cheap to be sure, at the last door.
    if not all(table in exposed and policy.is_public(table) for table in resolved.tables):
        raise WouldReveal("only a query on wholly public tables can run as it is written")
    if resolved.impure:
        raise Unsupported(
            f"{', '.join(sorted(resolved.impure))} cannot be used in a query that reads a table"
        )

    def subquery(table: TableName) -> str:
        return select(table, [column.name for column in policy.tables[table].exposed_columns])

    def parameter(number: int) -> str:
        value = query.parameters[number - 1]
        literal = "NULL" if value is None else quote_text(value)
        return f"CAST({literal} AS {resolved.parameter_types[number - 1]})"

    parts = list(_confine([*tokens(resolved.sql), *_END], exposed, subquery))
    sql = "".join(parts if query.now is None else _freeze_clock([*parts, *_END], query.now))
    return replace_parameters(sql, parameter) if query.parameters else sql


@dataclass(slots=True)
class _Level:
    """Where we are, within one pair of brackets."""

    is_query: bool = False  # so FROM starts a clause, unlike in EXTRACT(year FROM x)
    in_from: bool = False
    expects_table: bool = False
    closing: str = ""  # goes after the closing bracket


def _confine(
    text: Sequence[str], tables: frozenset[TableName], subquery: Callable[[TableName], str]
) -> Iterator[str]:
    levels = [_Level()]
    at = 0
    while token := text[at]:
        level = levels[-1]
        name = TableName(name_of(token), name_of(text[at + 2])) if text[at + 1] == "." else None
        if name is not None and name in tables:
            if level.expects_table:
                yield subquery(name) + (
                    "" if _is_alias(text[at + 3], text[at + 4]) else f" {quote_name(name.name)}"
                )
            elif text[at - 1] == "::":
                yield "record"  # the type of a whole-row reference
            else:
                # A column, of an alias that is spelt like the schema. No table could stand in brackets.
                yield f"({name.sql})"
            level.expects_table = False
            at += 3
            continue
        if name == _MARGIN and text[at + 3] == "(":
            # An exact answer has no margin. The argument stays, since it may be what aggregates the rows.
            levels.append(_Level(closing=" AS float8)"))
            yield "CAST(0 * num_nulls("
            at += 4
            continue
        if token in ("(", "["):
            levels.append(_Level(in_from=level.expects_table, expects_table=level.expects_table))
            level.expects_table = False
        elif token in (")", "]"):
            token += levels.pop().closing
        elif token in _ENDS_FROM and text[at + 2] != "ORDINALITY":
            level.is_query, level.in_from, level.expects_table = True, False, False
        elif not token.isspace():
            level.in_from |= token == "FROM" and level.is_query
            level.expects_table = level.in_from and token in ("FROM", "JOIN", ",")
        yield token
        at += 1


def _is_alias(gap: str, token: str) -> bool:
    return gap.isspace() and (token[:1] in ('"', "_") or token[:1].islower())


def _freeze_clock(text: Sequence[str], now: str) -> Iterator[str]:
    """The clock is that of the client's transaction, which the backing database knows nothing of."""
    instant = f"CAST({quote_text(now)} AS timestamptz)"
    at = 0
    while token := text[at]:
        if token in ("now", "transaction_timestamp") and text[at + 1] + text[at + 2] == "()":
            yield instant
            at += 3
        elif token in _CLOCK_TYPES:
            precision = text[at + 1 : at + 4] if text[at + 1] == "(" else []
            yield f"CAST({instant} AS {_CLOCK_TYPES[token]}{''.join(precision)})"
            at += 1 + len(precision)
        else:
            yield token
            at += 1
