"""Printing the IR as one SQL statement.

Each operator is a subquery that passes up only the columns read above it. The database flattens them again.
Columns are numbered as they are met, so two relations of the same shape print the same text.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from dp4sql_proxy.algebra.build import conjuncts
from dp4sql_proxy.algebra.equalities import NULL_SAFE
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Call,
    Column,
    Constant,
    Expr,
    Extend,
    Filter,
    Given,
    Join,
    Limit,
    Relation,
    Scan,
    Select,
    Series,
    SortKey,
    Union,
    Values,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.scalar_printing import print_expr
from dp4sql_proxy.algebra.signatures import ORDERED_SET, element_of
from dp4sql_proxy.algebra.walk import columns_of, expressions, reads, selected
from dp4sql_proxy.policy.schema import Schema
from dp4sql_proxy.policy.types import quote_name


@dataclass(frozen=True, slots=True)
class Printed:
    sql: str
    given: tuple[Given, ...]  # the parameters are text[]: one for each column of each of these, in order

    def parameters(self, rows: Mapping[str, Sequence[Sequence[str | None]]]) -> list[list[str | None]]:
        return [[row[i] for row in rows[g.name]] for g in self.given for i in range(len(g.columns))]


def print_select(select: Select, tables: Schema | None = None) -> Printed:
    """`tables` says which stored columns are read as text."""
    return Printer(tables or {}).statement(select)


class Printer:
    def __init__(self, tables: Schema) -> None:
        self._tables = tables
        self._names: dict[Column, str] = {}
        self._given: dict[str, Given] = {}

    def statement(self, select: Select) -> Printed:
        source = self.source(select.relation, selected(select))
        # The outputs get names of their own, or ORDER BY would find a repeated column ambiguous.
        outputs = ", ".join(f"{self.expr(column)} AS o{i}" for i, column in enumerate(select.columns))
        sql = f"SELECT {outputs} FROM {source}{self.order(select.order)}"
        return Printed(sql, tuple(self._given.values()))

    def source(self, relation: Relation, needed: Set[Column], alias: str = "t") -> str:
        return f"({self.query(relation, needed)}) AS {alias}"

    def query(self, relation: Relation, needed: Set[Column]) -> str:
        outputs = [column for column in dict.fromkeys(columns_of(relation)) if column in needed]
        below = needed | reads(*expressions(relation))
        match relation:
            case Scan(table):
                return self.select(outputs, {c: self.stored(relation, c) for c in outputs}, table.sql)
            case Values(columns, rows):
                return self.values(outputs, columns, rows)
            case Series():
                return self.series(outputs, relation)
            case Given():
                return self.given(outputs, relation)
            case Filter(source, condition):
                return self.select(outputs, {}, f"{self.source(source, below)} WHERE {self.expr(condition)}")
            case Extend(source, computed):
                text = self.source(source, below)
                return self.select(outputs, {c: self.expr(expr) for c, expr in computed if c in needed}, text)
            case Join():
                return self.select(outputs, {}, self.join(relation, below))
            case Aggregate(source, keys, calls):
                text = self.source(source, reads(*expressions(relation)))
                made = {column: self.call(call) for column, call in calls if column in needed}
                grouping = f" GROUP BY {self.exprs(keys) or '()'}" if keys or not made else ""
                return self.select(outputs, made, text + grouping)
            case Window(source, windows):
                text = self.source(source, below)
                return self.select(outputs, {c: self.window(w) for c, w in windows if c in needed}, text)
            case Union(columns, branches):
                return " UNION ALL ".join(self.branch(outputs, columns, *branch) for branch in branches)
            case Limit(source, order, count, offset):
                text = self.source(source, below) + self.order(order)
                text += "" if count is None else f" LIMIT {count}"
                if offset or count is None:  # quoted, 0 needs no cast, and so does not rule out workers
                    text += f" OFFSET '{offset}'"
                return self.select(outputs, {}, text)

    def select(self, outputs: Sequence[Column], computed: Mapping[Column, str], rest: str) -> str:
        items = (f"{computed[c]} AS {self.name(c)}" if c in computed else self.name(c) for c in outputs)
        return f"SELECT {', '.join(items) or '1 AS unused'} FROM {rest}"

    def stored(self, scan: Scan, column: Column) -> str:
        as_text = scan.table in self._tables and self._tables[scan.table].columns[column.name].as_text
        return (
            f'CAST({quote_name(column.name)} AS text) COLLATE "default"'
            if as_text
            else quote_name(column.name)
        )

    def values(
        self, outputs: Sequence[Column], columns: Sequence[Column], rows: Sequence[Sequence[Expr]]
    ) -> str:
        kept = [[value for c, value in zip(columns, row, strict=True) if c in outputs] for row in rows]
        padded = kept or [[Constant(None, column.type) for column in outputs]]
        listed = ", ".join(f"({self.exprs(row) or 1})" for row in padded)
        source = f"(VALUES {listed}) AS t ({self.exprs(outputs) or 'unused'})"
        return self.select(outputs, {}, source if rows else f"{source} WHERE false")

    def series(self, outputs: Sequence[Column], series: Series) -> str:
        bounds = self.exprs([series.start, series.stop, series.step])
        return self.select(outputs, {}, f"generate_series({bounds}) AS t ({self.name(series.column)})")

    def given(self, outputs: Sequence[Column], given: Given) -> str:
        self._given.setdefault(given.name, given)
        earlier = list(self._given)[: list(self._given).index(given.name)]
        first = 1 + sum(len(self._given[name].columns) for name in earlier)
        arrays = ", ".join(f"${first + i}::text[]" for i in range(len(given.columns)))
        names = ", ".join(f"v{i}" for i in range(len(given.columns)))
        typed = {c: f"CAST(v{i} AS {c.type.sql})" for i, c in enumerate(given.columns)}
        return self.select(outputs, typed, f"unnest({arrays}) AS t ({names})")

    def join(self, join: Join, needed: Set[Column]) -> str:
        left, right = self.source(join.left, needed, "l"), self.source(join.right, needed, "r")
        condition = " AND ".join(map(self.match, conjuncts(join.condition))) or "true"
        if join.kind in ("semi", "anti"):
            exists = "EXISTS" if join.kind == "semi" else "NOT EXISTS"
            return f"{left} WHERE {exists} (SELECT 1 FROM {right} WHERE {condition})"
        return f"{left} {join.kind.upper()} JOIN {right} ON {condition}"

    def match(self, condition: Expr) -> str:
        """Arrays compare their NULLs as equal, and unlike IS NOT DISTINCT FROM they can be hashed."""
        if isinstance(condition, Call) and condition.name == NULL_SAFE:
            a, b = condition.args
            if (a.type.schema, a.type.name) == (b.type.schema, b.type.name) and not element_of(a.type):
                return f"(ARRAY[{self.expr(a)}] = ARRAY[{self.expr(b)}])"
        return self.expr(condition)

    def branch(
        self, outputs: Sequence[Column], columns: Sequence[Column], relation: Relation, own: Sequence[Column]
    ) -> str:
        mine = {column: theirs for column, theirs in zip(columns, own, strict=True) if column in outputs}
        source = self.source(relation, frozenset(mine.values()))
        return self.select(outputs, {column: self.name(theirs) for column, theirs in mine.items()}, source)

    def call(self, call: AggregateCall) -> str:
        args = ("DISTINCT " if call.distinct else "") + self.exprs(call.args)
        name = f"pg_catalog.{quote_name(call.name)}"
        if call.name in ORDERED_SET:
            text = f"{name}({args}) WITHIN GROUP ({self.order(call.order).lstrip()})"
        else:
            text = f"{name}({args or ('*' if call.name == 'count' else '')}{self.order(call.order)})"
        return text + (f" FILTER (WHERE {self.expr(call.filter)})" if call.filter else "")

    def window(self, call: WindowCall) -> str:
        over = (f"PARTITION BY {self.exprs(call.partition)}" if call.partition else "") + self.order(
            call.order
        )
        if call.frame:
            start, end = (
                f"{self.expr(offset)} {words}" if offset else words
                for words, offset in (call.frame.start, call.frame.end)
            )
            over += f" {call.frame.unit} BETWEEN {start} AND {end}"
        return f"{self.call(call.function)} OVER ({over.lstrip()})"

    def order(self, keys: Sequence[SortKey]) -> str:
        items = (
            f"{self.expr(key.expr)}{' DESC' * key.descending} NULLS {'FIRST' if key.nulls_first else 'LAST'}"
            for key in keys
        )
        return f" ORDER BY {', '.join(items)}" if keys else ""

    def exprs(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self.expr, exprs))

    def expr(self, expr: Expr) -> str:
        return print_expr(expr, self.name)

    def name(self, column: Column) -> str:
        return self._names.setdefault(column, f"c{len(self._names)}")
