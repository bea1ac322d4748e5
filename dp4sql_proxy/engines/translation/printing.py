"""The IR's printer, with another engine's expressions and leaves."""

import json
import math
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from functools import partial

from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Column,
    Constant,
    Expr,
    Extend,
    Given,
    Join,
    Limit,
    Relation,
    Scan,
    Select,
    Series,
    Union,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.liveness import prune
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.algebra.printing import Printer
from dp4sql_proxy.algebra.signatures import kind
from dp4sql_proxy.algebra.walk import columns_of, expressions, nodes, reads, selected
from dp4sql_proxy.engines.translation import decimals
from dp4sql_proxy.engines.translation.aggregates import aggregate, in_sums
from dp4sql_proxy.engines.translation.conversions import constant, engine_text, output, read
from dp4sql_proxy.engines.translation.expressions import translate, unify
from dp4sql_proxy.engines.translation.terms import DIGITS, Term, Vocabulary, Writer, any_term, literal
from dp4sql_proxy.engines.translation.times import interval
from dp4sql_proxy.engines.translation.zones import to_instant, to_local
from dp4sql_proxy.planner.hardening import harden
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import BOOL, INT8, quote_name
from dp4sql_proxy.release.ports import GivenRows

# The digits that a clamped value may keep, from most to fewest: see `decimals`.
_ROOMS = range(DIGITS - decimals.SUM_DIGITS, 7, -1)


@dataclass(frozen=True, slots=True)
class Source:
    """How a table is read, so that its columns have the types that the schema gives them."""

    sql: str
    conversions: Mapping[str, str]


def vetting(vocabulary: Vocabulary) -> Callable[[Select], Select]:
    """A dialect's `harden`. The guards are in the translation, so this only refuses what has none."""
    return partial(_vet, vocabulary)


@memoised(1024)
def _vet(vocabulary: Vocabulary, select: Select) -> Select:
    harden(select)  # PostgreSQL's allow-list, and its checks of constants, hold here too
    select = replace(select, relation=prune(select.relation, selected(select)))
    translate_select(select, vocabulary, {}, {}, UTC, as_text=True)
    return select


def translate_select(
    select: Select,
    vocabulary: Vocabulary,
    sources: Mapping[TableName, Source],
    given: GivenRows,
    zone: tzinfo,
    as_text: bool,
) -> str:
    """Unless all the columns are wanted `as_text`, numbers and booleans stay as they are."""
    select = replace(select, relation=in_sums(select.relation))
    for room in _ROOMS:
        with suppress(decimals.NoRoom):
            return _Printer(Writer(vocabulary, zone, room), sources, given).text(select, as_text)
    raise Writer(vocabulary).refusal(
        f"an aggregate that needs more than {DIGITS} digits",
        "Bound the value with LEAST and GREATEST, round it, or ask the curator to declare its range.",
    )


class _Printer(Printer):
    def __init__(self, writer: Writer, sources: Mapping[TableName, Source], given: GivenRows) -> None:
        super().__init__({})
        self._w = writer
        self._sources = sources
        self._rows = given
        self._terms: dict[Column, Term] = {}

    def text(self, select: Select, as_text: bool) -> str:
        source = self.source(select.relation, selected(select))
        terms = [self._terms[column] for column in select.columns]
        plain = [not as_text and (x.type.is_number or x.type == BOOL) for x in terms]
        items = (x.sql if stays else output(self._w, x) for x, stays in zip(terms, plain, strict=True))
        outputs = ", ".join(f"{item} AS o{i}" for i, item in enumerate(items))
        return f"SELECT {outputs} FROM {source}{self.order(select.order)}"

    def query(self, relation: Relation, needed: Set[Column]) -> str:
        outputs = [column for column in dict.fromkeys(columns_of(relation)) if column in needed]
        below = needed | reads(*expressions(relation))
        match relation:
            case Scan(table):
                stored = self._sources.get(table, Source(table.sql, {}))
                made = {
                    c: any_term(stored.conversions.get(c.name, quote_name(c.name)), c.type) for c in outputs
                }
                return self.define(outputs, made, stored.sql)
            case Extend(source, computed):
                text = self.source(source, below)
                return self.define(outputs, {c: self.term(e) for c, e in computed if c in needed}, text)
            case Aggregate(source):
                text = self.source(source, reads(*expressions(relation)))
                return self.grouped(outputs, relation, text)
            case Limit(source, order, count, offset):
                text = self.source(source, below) + self.order(order) + f" OFFSET {offset}" * bool(offset)
                return self.select(outputs, {}, text + ("" if count is None else f" LIMIT {count}"))
            case Window(source, windows):
                text = self.source(source, below)
                return self.define(outputs, {c: self.windowed(w) for c, w in windows if c in needed}, text)
            case Union():
                return self.union(outputs, relation)
        return super().query(relation, needed)

    def define(self, outputs: Sequence[Column], made: Mapping[Column, Term], rest: str) -> str:
        for column, term in made.items():
            # An outer join above may pad any column with NULL.
            self._terms[column] = replace(
                self._w.value(term), sql=self.name(column), nullable=True, text=None
            )
        return self.select(outputs, {column: term.sql for column, term in made.items()}, rest)

    def grouped(self, outputs: Sequence[Column], grouping: Aggregate, source: str) -> str:
        made = {c: aggregate(self._w, call, self._terms) for c, call in grouping.calls if c in outputs}
        # Of equal intervals, such as 1 day and 24 hours, the engine would show whichever it met first.
        respelt = {
            key: Term(self._w.spell("one spelling of interval", self.name(key)), key.type)
            for key in grouping.keys
            if kind(key.type) == "interval"
        }
        for key in grouping.keys:
            self._terms[key] = decimals.in_one_spelling(self._terms[key], key.type)
        keys = ", ".join(respelt[key].sql if key in respelt else self.name(key) for key in grouping.keys)
        return self.define(
            outputs, made | respelt, source + (f" GROUP BY {keys or '()'}" if keys or not made else "")
        )

    def union(self, outputs: Sequence[Column], union: Union) -> str:
        places = [union.columns.index(column) for column in outputs]
        sources, rows = [], []
        for branch, own in union.branches:
            sources.append(self.source(branch, frozenset(own[i] for i in places)))
            rows.append([self._terms[own[i]] for i in places])
        selects = (
            self.select(outputs, dict(zip(outputs, row, strict=True)), source)
            for row, source in zip(self.align(outputs, rows), sources, strict=True)
        )
        return " UNION ALL ".join(selects)

    def values(
        self, outputs: Sequence[Column], columns: Sequence[Column], rows: Sequence[Sequence[Expr]]
    ) -> str:
        padded = rows or [[Constant(None, column.type) for column in columns]]
        terms = [[self.term(row[columns.index(column)]) for column in outputs] for row in padded]
        listed = ", ".join(f"({', '.join(row) or 1})" for row in self.align(outputs, terms))
        source = f"(VALUES {listed}) AS t ({self.exprs(outputs) or 'unused'})"
        return self.select(outputs, {}, source if rows else f"{source} WHERE false")

    def align(self, outputs: Sequence[Column], rows: Sequence[Sequence[Term]]) -> list[list[str]]:
        """Defines the columns, and gives each row in their shapes."""
        aligned: list[list[str]] = [[] for _ in rows]
        for i, column in enumerate(outputs):
            shape, items = unify(self._w, [row[i] for row in rows], column.type)
            self._require_room(column, [row[i] for row in rows if row[i].text])
            summed = shape.summed and sum(row[i].size > 0 for row in rows) <= 1
            self._terms[column] = replace(shape, sql=self.name(column), nullable=True, summed=summed)
            for row, item in zip(aligned, items, strict=True):
                row.append(item)
        return aligned

    def given(self, outputs: Sequence[Column], given: Given) -> str:
        w, rows = self._w, self._rows.get(given.name, ())
        made, lists = {}, []
        for i, column in enumerate(outputs):
            texts = [row[given.columns.index(column)] for row in rows]
            lists.append([None if text is None else engine_text(w, text, column.type) for text in texts])
            if kind(column.type) == "numeric":
                values = [constant(w, text, column.type) for text in {None, *texts}]
                self._require_room(column, values)
                shape = replace(decimals.hull(values), summed=False)
                made[column] = replace(shape, sql=f"CAST(v{i} AS {decimals.type_of(shape)})")
            else:
                made[column] = any_term(read(w, f"v{i}", column.type), column.type)
        arrays = [w.spell("texts", literal(json.dumps(each))) for each in lists or [[None] * len(rows)]]
        names = ", ".join(f"v{i}" for i in range(len(arrays)))
        return self.define(outputs, made, w.spell("rows", ", ".join(arrays), names))

    def series(self, outputs: Sequence[Column], series: Series) -> str:
        w, type = self._w, series.column.type
        start, stop, step = (self.term(bound) for bound in (series.start, series.stop, series.step))
        if type.is_integer:
            source = w.spell("integer series", start, stop, step)
            low, high = min(start.low, stop.low), max(start.high, stop.high)
            value = Term(f"CAST(v AS {w.type_name(type)})", type, low, high)
        elif type.is_number and start.text and stop.text and step.text:
            last = math.floor((stop.low - start.low) / step.low)
            source = w.spell("integer series", 0, last, 1)
            steps = decimals.arithmetic(w, "*", decimals.from_integer(Term("v", INT8, 0, max(last, 0))), step)
            value = decimals.arithmetic(w, "+", start, steps)
        elif step.kind == "interval" and step.text:
            months, days, seconds = interval(w, step.text)
            if sum(map(bool, (months, days, seconds))) > 1 or (seconds * 1000).denominator > 1:
                raise w.refusal("a series whose step mixes months, days and hours")
            zone = w.zone if type.name == "timestamptz" and not seconds else UTC
            ends = (to_local(w, end.sql, zone) for end in (start, stop))
            source = w.spell("timestamp series", *ends, months, days, int(seconds * 10**6))
            value = Term(to_instant(w, "v", zone), type)
        else:
            raise w.refusal("a series whose bounds are not constants")
        return self.define(outputs, dict.fromkeys(outputs, value), source)

    def join(self, join: Join, needed: Set[Column]) -> str:
        left, right = self.source(join.left, needed, "l"), self.source(join.right, needed, "r")
        if any(isinstance(node, Scan | Series) for node in nodes(join.right)):
            # The join may repeat a sum any number of times, so another sum needs digits of its own.
            for column in self._terms.keys() & set(columns_of(join)):
                self._terms[column] = replace(self._terms[column], summed=False)
        condition = self.expr(join.condition)
        if join.kind in ("semi", "anti"):
            return self._w.spell(f"{join.kind} join", left, right, condition)
        return f"{left} {join.kind.upper()} JOIN {right} ON {condition}"

    def windowed(self, call: WindowCall) -> Term:
        over = f"PARTITION BY {self.exprs(call.partition)}" if call.partition else ""
        over += self.order(call.order)
        if frame := call.frame:
            if frame.unit == "RANGE" and (frame.start[1] or frame.end[1]):
                raise self._w.refusal("a RANGE frame with an offset", "Use ROWS or GROUPS.")
            start, end = (
                f"{int(offset.text or 0)} {words}" if offset else words
                for words, offset in (frame.start, frame.end)
            )
            over += f" {frame.unit} BETWEEN {start} AND {end}"
        return replace(aggregate(self._w, call.function, self._terms, f" OVER ({over})"), summed=False)

    def term(self, expr: Expr) -> Term:
        return translate(self._w, expr, self._terms)

    def expr(self, expr: Expr) -> str:
        return self.term(expr).sql

    def _require_room(self, column: Column, constants: Sequence[Term]) -> None:
        if kind(column.type) == "numeric" and constants and not decimals.fits(constants):
            raise self._w.refusal(f"a list of numbers that spans more than {DIGITS} digits")
