"""Whether an answer at a huge ε is one that PostgreSQL could have given.

Names, types and group keys must be equal, and aggregates equal within a tolerance. Rows must come in the
order that ORDER BY asks for, and LIMIT must keep the right ones; only ties are free. Two differences are
allowed, because hiding them would reveal whether any row matched: a group that no row falls in may appear,
with zeros and NULLs, and a sum of no rows may be 0.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import psycopg
import sqlglot
from sqlglot import TokenType, exp

from tests.differential.cases import TOLERANCE

HUGE_EPSILON = "1e18"


class Mismatch(AssertionError):
    pass


@dataclass(frozen=True)
class Result:
    names: list[str]
    types: list[str]
    rows: list[tuple]


def run(connection, sql, parameters=()):
    cursor = psycopg.RawCursor(connection).execute(sql, parameters or None, prepare=False)
    fields = range(cursor.pgresult.nfields)
    # By name, since each database numbers its enums differently.
    types = connection.execute(
        "SELECT ARRAY(SELECT format_type(t, m) FROM unnest(%s::oid[], %s::int[]) c (t, m))",
        [[cursor.pgresult.ftype(i) for i in fields], [cursor.pgresult.fmod(i) for i in fields]],
    ).fetchone()[0]
    return Result([column.name for column in cursor.description], types, cursor.fetchall())


class Truth:
    """PostgreSQL's answer to a case, and the other orders of it that would be as right."""

    def __init__(self, connection, case):
        self._case = case
        self.result = run(connection, case.sql, case.parameters)
        self._has_sum = sqlglot.parse_one(case.sql, "postgres").find(exp.Sum) is not None
        self._keys, self._aggregates = _roles(case.sql, self.result.names)
        self._candidates, self._places = _ranking(connection, case, self.result)

    def check(self, answer):
        for what in ("names", "types"):
            if getattr(answer, what) != getattr(self.result, what):
                raise Mismatch(f"{what} {getattr(answer, what)}, not {getattr(self.result, what)}")
        unused = defaultdict(list)
        for row, place in self._candidates:
            unused[self._key(row)].append((row, place))
        places = iter(self._places)
        for row in answer.rows:
            known = self._key(row) in unused
            twins = [twin for twin in unused[self._key(row)] if self._equal(twin[0], row)]
            if not twins:
                if self._is_empty_group(row) and not (known and self._keys):
                    continue
                nearest = [true for true, _ in unused[self._key(row)][:1]]
                raise Mismatch(f"wrong row {row}; PostgreSQL has {nearest or 'none like it'}")
            place = next(places, None)
            if not (placed := [twin for twin in twins if twin[1] == place]):
                raise Mismatch(f"row {row} is out of order, or beyond the limit")
            unused[self._key(row)].remove(placed[0])
        if missing := list(places):
            example = next(row for twins in unused.values() for row, place in twins if place == missing[0])
            raise Mismatch(f"{len(missing)} of {len(self._places)} rows are missing, such as {example}")

    def _key(self, row):
        return repr([row[i].normalize() + 0 if isinstance(row[i], Decimal) else row[i] for i in self._keys])

    def _equal(self, true_row, row):
        cells = (pair for i, pair in enumerate(zip(true_row, row, strict=True)) if i not in self._keys)
        return all(self._close(*pair) for pair in cells)

    def _close(self, true, value):
        if true is None:
            return value is None or (_is_zero(value) and self._has_sum)
        if isinstance(true, timedelta) and value is not None:
            true, value = true.total_seconds(), value.total_seconds()
        if isinstance(true, float | Decimal) and value is not None:
            return math.isclose(true, value, rel_tol=self._case.within, abs_tol=self._case.within)
        return true == value

    def _is_empty_group(self, row):
        return bool(self._aggregates) and all(row[i] is None or _is_zero(row[i]) for i in self._aggregates)


def _is_zero(value):
    return isinstance(value, int | float | Decimal) and abs(value) <= TOLERANCE


def _ranking(connection, case, result):
    """Each row before any LIMIT with its place, which ties share; and the places that the result holds."""
    body, ordered = _without_limit(case.sql)
    parameters = case.parameters[: len({t for t in range(1, len(case.parameters) + 1) if f"${t}" in body})]
    if not ordered:
        rows = (
            result.rows
            if body == case.sql.rstrip("; \n") or not result.rows
            else run(connection, body, parameters).rows
        )
        return [(row, 0) for row in rows], [0] * len(result.rows)
    # Break ties one way and then the other: a run of ties ends wherever both orders have seen the same rows.
    rising, falling = (
        run(connection, body + "".join(f", {i + 1} {way}" for i in range(len(result.names))), parameters).rows
        for way in ("ASC", "DESC")
    )
    candidates, unmatched, place = [], Counter(), 0
    for up, down in zip(rising, falling, strict=True):
        candidates.append((up, place))
        unmatched[repr(up)] += 1
        unmatched[repr(down)] -= 1
        if not any(unmatched.values()):
            unmatched, place = Counter(), place + 1
    offset = sqlglot.parse_one(case.sql, "postgres").args.get("offset")
    start = int(offset.expression.name) if offset else 0
    return candidates, [place for _, place in candidates[start : start + len(result.rows)]]


def _without_limit(sql):
    """The text before the outermost LIMIT, OFFSET or FETCH, and whether it ends in an ORDER BY."""
    depth, ordered = 0, False
    for token in sqlglot.tokenize(sql, "postgres"):
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if depth == 0 and token.token_type in (TokenType.LIMIT, TokenType.OFFSET, TokenType.FETCH):
            return sql[: token.start], ordered
        ordered |= depth == 0 and token.token_type == TokenType.ORDER_BY
    return sql.rstrip("; \n"), ordered


def _roles(sql, names):
    """The positions of the group keys, and of the aggregates. Windows over aggregates are neither."""
    tree = sqlglot.parse_one(sql, "postgres")
    selects = [tree]
    while isinstance(selects[0], exp.SetOperation):
        selects = [selects[0].left, selects[0].right, *selects[1:]]
    if not isinstance(selects[0], exp.Select) or not any(map(_is_aggregate, tree.walk())):
        return list(range(len(names))), []
    derived = _aggregate_names(tree)
    outputs = selects[0].expressions
    if len(outputs) != len(names) or selects[0].is_star:
        outputs = [exp.column(name) for name in names]
    group = selects[0].args.get("group")
    ordinals = [int(key.name) - 1 for key in group.expressions if key.is_int] if group else []
    keys, aggregates = [], []
    for i, output in enumerate(outputs):
        inherited = not group and any(column.name in derived for column in output.find_all(exp.Column))
        if i in ordinals:
            keys.append(i)
        elif not output.find(exp.Window):
            (aggregates if inherited or any(map(_is_aggregate, output.walk())) else keys).append(i)
    return keys, aggregates


def _aggregate_names(tree):
    """The names that subqueries give to aggregates, and to what they compute from them."""
    named = [(alias.alias, alias.this) for alias in tree.find_all(exp.Alias)]
    for table in tree.find_all(exp.CTE, exp.Subquery):
        named += zip(
            table.alias_column_names, table.this.selects if table.alias_column_names else (), strict=False
        )
    names = set()
    for _ in named:
        names |= {
            name
            for name, value in named
            if any(_is_aggregate(n) or (isinstance(n, exp.Column) and n.name in names) for n in value.walk())
        }
    return names


def _is_aggregate(node):
    return isinstance(node, exp.AggFunc) and not isinstance(node, exp.Grouping)
