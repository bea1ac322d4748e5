"""Resolving a statement: PostgreSQL analyses it as the body of a function, and prints it back.

The function is made by an unprivileged role, is never called, and is rolled back.
"""

import itertools
import re
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import asyncpg

from dp4sql_proxy.algebra.query import Resolved
from dp4sql_proxy.engines.base import SqlError
from dp4sql_proxy.engines.tokens import replace_parameters, tokens
from dp4sql_proxy.errors import LimitExceeded, ReadOnly, Unsupported
from dp4sql_proxy.mirror.tree import TreeReader
from dp4sql_proxy.policy.types import quote_name, quote_text

# The session's settings that can change what a statement's text means.
PARSE_SETTINGS = (
    "search_path",
    "TimeZone",
    "DateStyle",
    "IntervalStyle",
    "standard_conforming_strings",
    "backslash_quote",
    "array_nulls",
    "transform_null_equals",
    "timezone_abbreviations",
)
_KNOWN_SETTINGS = frozenset(map(str.lower, PARSE_SETTINGS))

# What the resolver's connections start with, and print under.
PRINT_SETTINGS = {
    "search_path": "",
    "TimeZone": "UTC",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "default_transaction_read_only": "off",
    "check_function_bodies": "off",
    "synchronous_commit": "off",
    "statement_timeout": "10s",
}
_DEFAULT_SEARCH_PATH = '"$user", public'

_MOST_ARGUMENTS = 100  # of a function
MAX_JOINS = 500  # PostgreSQL's time to analyse and print them grows faster than their square
_CACHE_CHARACTERS = 8_000_000
_ENTRY_OVERHEAD = 1000

_STORED = "SELECT pg_get_function_sqlbody(oid), prosqlbody::text FROM pg_proc WHERE proname = $1"
# Date and time input reads the clock for these words. An escape could spell any of them.
_FROZEN_CLOCK = re.compile(r"now|today|tomorrow|yesterday|\\", re.IGNORECASE)
_TIME_CONSTANT = re.compile(r"::(date|time|ts|[a-z]*range)")

_Key = tuple[str, tuple[int, ...], tuple[tuple[str, str], ...]]


class Resolver:
    def __init__(self, pool: "asyncpg.Pool", reader: TreeReader) -> None:
        self._pool = pool
        self._reader = reader
        self._numbers = itertools.count()
        self._cache: OrderedDict[_Key, Resolved] = OrderedDict()
        self._cached_characters = 0
        self.rolled_back = 0  # functions, each of which leaves dead rows in the catalogs

    async def resolve(
        self,
        sql: str,
        parameter_type_oids: Sequence[int],
        session_settings: Mapping[str, str],
        user: str | None,
    ) -> Resolved:
        settings = {n.lower(): value for n, value in session_settings.items() if n.lower() in _KNOWN_SETTINGS}
        path = settings.get("search_path", _DEFAULT_SEARCH_PATH)
        settings["search_path"] = path.replace('"$user"', quote_name(user)) if user else path
        key = (sql, tuple(parameter_type_oids), tuple(settings.items()))
        if cached := self._cache.get(key):
            self._cache.move_to_end(key)
            return cached

        standard = settings.get("standard_conforming_strings", "on") == "on"
        _limit_joins(sql, standard)
        types = tuple(map(self._type_name, parameter_type_oids))
        body, tree = await self._store(_with_stand_ins(sql, types, standard), types, settings)
        words = _only_select(body, tree)
        resolved = self._reader.read(tree, _without_stand_ins(words), types)
        if "ONLY" in words:  # the mirror's tables have no children, but the real ones may
            resolved = replace(resolved, impure=resolved.impure | {"ONLY"})
        if not (_TIME_CONSTANT.search(body) and _may_read_clock(sql, standard)):
            self._remember(key, resolved)
        return resolved

    def _type_name(self, oid: int) -> str:
        if oid not in self._reader.type_names:
            raise SqlError("42704", f"type with OID {oid} does not exist")
        return self._reader.type_names[oid]

    async def _store(self, sql: str, types: Sequence[str], settings: Mapping[str, str]) -> tuple[str, str]:
        # Two transactions that used one name would wait for each other.
        name = f"dp4sql_statement_{next(self._numbers)}"
        adopt = ", ".join(f"set_config({quote_text(n)}, {quote_text(v)}, true)" for n, v in settings.items())
        self.rolled_back += 1
        async with self._pool.acquire() as connection:
            try:
                await connection.execute(f"BEGIN; SELECT {adopt}")
                # `fetch` uses the extended protocol, which takes one command, so the text cannot break out.
                await connection.fetch(
                    f"CREATE FUNCTION pg_dp4sql.{name}({', '.join(types[:_MOST_ARGUMENTS])}) RETURNS void"
                    f" BEGIN ATOMIC {sql}\n; END"
                )
                await connection.execute("RESET ALL")
                ((body, tree),) = await connection.fetch(_STORED, name)
            except asyncpg.PostgresError as error:
                if error.sqlstate.startswith(("08", "57P")):
                    raise
                if "unquoted SQL function body" in error.args[0]:
                    raise _not_a_select() from None
                raise SqlError(error.sqlstate, error.args[0], error.hint) from None
            finally:
                await connection.execute("ROLLBACK")
        return body, tree

    def _remember(self, key: _Key, resolved: Resolved) -> None:
        if key not in self._cache:
            self._cache[key] = resolved
            self._cached_characters += _size(key, resolved)
        while self._cached_characters > _CACHE_CHARACTERS:
            self._cached_characters -= _size(*self._cache.popitem(last=False))


def _size(key: _Key, resolved: Resolved) -> int:
    return _ENTRY_OVERHEAD + len(key[0]) + len(resolved.sql) + sum(len(value) for _, value in key[2])


def _limit_joins(sql: str, standard_strings: bool) -> None:
    lowered = sql.lower()
    if (
        lowered.count("join") > MAX_JOINS
        and list(tokens(lowered, standard_strings)).count("join") > MAX_JOINS
    ):
        raise LimitExceeded(f"the statement has more than {MAX_JOINS} joins", "Split it into simpler ones.")


def _only_select(body: str, tree: str) -> list[str]:
    """The tokens of the body's one statement."""
    words = list(tokens(body.removeprefix("BEGIN ATOMIC").removesuffix("END").strip()))
    if words.count(";") != 1 or ":isReturn true" in tree:
        raise Unsupported("exactly one SELECT is expected here")
    if not tree.lstrip("(").startswith("{QUERY :commandType 1 "):
        raise _not_a_select()
    return words[:-1]


def _not_a_select() -> ReadOnly:
    return ReadOnly("cannot execute this statement in a read-only transaction", "dp4sql answers only SELECT.")


def _with_stand_ins(sql: str, types: Sequence[str], standard_strings: bool) -> str:
    def stand_in(n: int) -> str:
        return (
            f"(pg_dp4sql.parameter({n}, NULL::{types[n - 1]}))"
            if _MOST_ARGUMENTS < n <= len(types)
            else f"${n}"
        )

    return replace_parameters(sql, stand_in, standard_strings) if len(types) > _MOST_ARGUMENTS else sql


def _without_stand_ins(words: Sequence[str]) -> str:
    kept: list[str] = []
    rest = iter(words)
    for word in rest:
        kept.append(word)
        if word == "(" and kept[-4:-1] == ["pg_dp4sql", ".", "parameter"]:
            call = "".join(itertools.takewhile(lambda word: word != ")", rest))
            number = re.fullmatch(r"(\d+), NULL::[^(]+", call)
            if number is None:
                raise Unsupported("pg_dp4sql.parameter is for the proxy's own use")
            kept[-4:] = [f"${number[1]}"]
    return "".join(kept)


def _may_read_clock(sql: str, standard_strings: bool) -> bool:
    """Whether a literal such as 'today' may have been turned into a constant."""
    strings = (token for token in tokens(sql, standard_strings) if token[-1] in "'$")
    return "UESCAPE" in sql.upper() or bool(_FROZEN_CLOCK.search("".join(strings).replace("'", "")))
