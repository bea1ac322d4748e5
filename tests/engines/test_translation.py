"""Whatever of the allow-list another engine accepts has PostgreSQL's value there, and cannot raise."""

import asyncio
import math
import random
import re
from contextlib import ExitStack, suppress
from decimal import Decimal

import pytest

from dp4sql_proxy import engines
from dp4sql_proxy.algebra.build import as_columns, scan
from dp4sql_proxy.algebra.ir import Call, Constant, Select, SortKey
from dp4sql_proxy.algebra.scalar_printing import print_expr, print_type
from dp4sql_proxy.algebra.signatures import call, kind
from dp4sql_proxy.algebra.walk import in_order, reads, substitute
from dp4sql_proxy.engines.translation import terms
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.policy.model import Policy, QueryRules
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import NUMERIC, TEXT, SqlType
from tests.planner.guards.test_allow_list import NAMES, expressions_of
from tests.support.elsewhere import COPIES, chosen_engines
from tests.support.extremes import VALUES, column, type_of
from tests.support.postgres import create_database

KINDS = "int2 int4 int8 numeric float4 float8 date timestamp timestamptz time interval text bool uuid jsonb"
KINDS = [*KINDS.split(), "enum", "array"]
SLOTS, ROWS = 3, 120
ZONE = "America/New_York"
ORDINARY, EXTREME = TableName("public", "ordinary"), TableName("public", "extreme")

NUMERICS = {ORDINARY: [(12, 3), (5, 3), (22, 3)], EXTREME: [(38, 0), (38, 20), (18, 9)]}
MORE = {
    "timestamp": ["2020-11-01 01:30:00", "2021-01-31 12:00:00.25"],
    "timestamptz": ["2020-11-01 05:30:00+00", "2020-11-01 06:30:00+00", "2021-03-13 07:30:00+00"],
    "float8": ["1.5", "2.5", "0.1"],
}
# The ends of what the engines hold, where those lie within PostgreSQL's.
EXTREMES = {
    "date": ["4714-11-24 BC", "5874897-12-31", "infinity", "-infinity"],
    "timestamp": ["4713-01-01 BC", "294246-12-31", "infinity", "-infinity"],
    "timestamptz": ["4713-01-01 BC", "70000-12-31", "infinity", "-infinity"],
    "array": ["{NULL}", '{"a b","",NULL}'],
    "jsonb": ["1e40", "[[[[1]]]]"],
    "time": ["23:59:59.999999"],
}
PATTERNS = {
    **dict.fromkeys(("~~", "!~~", "~~*", "!~~*"), ("%L%", r"a\%b\_", r"\a", "_%_%_%_%l%", "")),
    **dict.fromkeys(("~", "!~", "~*", "!~*"), ("^h.*d$", r"\d+[.]\d", "(a|é)$")),
    **dict.fromkeys(("->", "->>"), ("a", "l", "1")),
}


def extremes_of(name, type):
    if name == "numeric":
        precision, scale = type.modifiers
        top, least = "9" * (precision - scale) + "." + "9" * scale, f"1e-{scale}"
        return [top, f"-{top}", least, f"-{least}", "0", "1", "-1", "2"]
    return [*VALUES[name][0], *EXTREMES.get(name, [value for value in VALUES[name][1] if len(value) < 500])]


def create_tables():
    database, rng = create_database("""CREATE TYPE "Mood" AS ENUM ('sad', 'it''s ok')"""), random.Random(1)
    for table in (ORDINARY, EXTREME):
        types = {
            f"{name}_{slot}": SqlType(name, NUMERICS[table][slot]) if name == "numeric" else type_of(name)
            for name in KINDS
            for slot in range(SLOTS)
        }
        pools = [
            [*VALUES[kind(type)][0], *MORE.get(kind(type), ())]
            if table == ORDINARY
            else extremes_of(kind(type), type)
            for type in types.values()
        ]
        columns = ", ".join(f"{name} {print_type(type)}" for name, type in types.items())
        database.execute(f"CREATE TABLE {table.sql} (id int, {columns})")
        with (
            database.connect() as connection,
            connection.cursor().copy(f"COPY {table.sql} FROM STDIN") as copy,
        ):
            for number in range(ROWS):
                copy.write_row([number, *(rng.choice([None, *pool, *pool]) for pool in pools)])
    return database


class Side:
    def __init__(self, run, url, stack):
        self.run, self.engine = run, run(engines.connect(url))
        stack.callback(lambda: run(self.engine.close()))
        schema = run(self.engine.introspect())
        self.policy = Policy({name: schema[name] for name in (ORDINARY, EXTREME)}, (), QueryRules(), "")

    def select(self, table, exprs):
        """Raises Unsupported, as planning would."""
        rows = scan(self.policy.tables[table])

        def placed(expr):
            stored = {
                c: rows.column(f"{kind(c.type)}_{i % SLOTS}") for i, c in enumerate(in_order(reads(expr)))
            }
            return substitute(expr, stored)

        relation, columns = as_columns(rows, [placed(expr) for expr in exprs])
        return self.engine.dialect.harden(Select(relation, columns, (SortKey(rows.column("id")),)))

    def accepts(self, expr):
        columns = self.policy.tables[ORDINARY].columns.values()
        stored = {kind(c.type) for c in columns if c.name == f"{kind(c.type)}_0"}
        with suppress(Unsupported):
            return all(kind(c.type) in stored for c in reads(expr)) and bool(self.select(ORDINARY, [expr]))
        return False

    def columns(self, table, exprs):
        async def stream():
            async with self.engine.snapshot(self.policy, ZONE) as snapshot:
                return [row async for rows in snapshot.stream(self.select(table, exprs), {}) for row in rows]

        return list(zip(*self.run(stream()), strict=True))


@pytest.fixture(scope="module", params=chosen_engines())
def sides(request):
    with ExitStack() as stack:
        run = stack.enter_context(asyncio.Runner()).run
        reference, url, _ = stack.enter_context(COPIES[request.param](create_tables(), "tables: {}"))
        yield Side(run, reference.url, stack), Side(run, url, stack)


def variants(name):
    """Each expression, and the same with constants for all but its first column."""
    rng = random.Random(name)
    for expr in expressions_of(name):
        yield expr
        if isinstance(expr, Call) and (rest := in_order(reads(expr))[1:]):
            for turn in range(3):
                pools = {c: PATTERNS.get(name, ()) if c.type == TEXT else () for c in rest}
                texts = {
                    c: pool[turn::3] or [rng.choice(VALUES[kind(c.type)][0])] for c, pool in pools.items()
                }
                for choice in range(max(map(len, texts.values()))):
                    yield substitute(
                        expr, {c: Constant(t[choice % len(t)], c.type) for c, t in texts.items()}
                    )
    if name in ("/", "power"):  # always 2, unless it is NULL
        yield call(name, column("numeric"), call("nullif", Constant("2", NUMERIC), column("numeric")))
    if name == "to_char":
        for layout in ('YYYY-MM-DD"T"HH24:MI:SS', "Dy Mon FMDD, Q", "Month Day FMMonth", 'IYYY "W"IW ID DDD'):
            yield call(name, column("timestamptz"), Constant(layout, TEXT))


def agree(expr, expected, got, engine):
    if engine == "Trino" and re.search(r"^\d{5}-| BC$", expected or ""):
        return True  # outside the years 1 to 9999
    if None in (expected, got):
        # A numeric that comes from a float has twenty digits before its point.
        return expected == got or (
            got is None and kind(expr.type) == "numeric" and abs(Decimal(expected)) >= 1e20
        )
    if expr.type.is_number and not expr.type.is_integer:
        return math.isclose(float(expected), float(got), rel_tol=1e-13, abs_tol=1e-15)
    is_document = any(kind(c.type) == "jsonb" for c in reads(expr)) and expected[:1] in "[{"
    return expected.replace(" ", "") == got.replace(" ", "") if is_document else expected == got


@pytest.mark.parametrize("name", NAMES)
def test_an_accepted_expression_has_postgresqls_value_and_never_raises(sides, name):
    postgres, other = sides
    exprs = [expr for expr in dict.fromkeys(variants(name)) if postgres.accepts(expr) and other.accepts(expr)]
    if not exprs:
        pytest.skip("the engine refuses it")
    faults, engine = [], other.engine.vocabulary.engine
    for expr, expected, got in zip(exprs, *(side.columns(ORDINARY, exprs) for side in sides), strict=True):
        wrong = [
            (i, a, b)
            for i, (a, b) in enumerate(zip(expected, got, strict=True))
            if not agree(expr, a, b, engine)
        ]
        if wrong:
            inputs = postgres.columns(
                ORDINARY, [call("concat_ws", Constant("|", TEXT), Constant("", TEXT), *in_order(reads(expr)))]
            )
            row, *values = wrong[0]
            faults.append(
                f"{print_expr(expr, lambda c: c.name)} of {inputs[0][row]}: {values} ({len(wrong)})"
            )
    assert not faults, "\n".join(faults)
    assert len(other.columns(EXTREME, exprs)[0]) == ROWS


@pytest.mark.parametrize("name", ["date_bin", "date_trunc", "to_char", "width_bucket", "timezone"])
def test_an_operand_that_is_bound_to_a_name_keeps_its_value(sides, name, monkeypatch):
    if not sides[1].engine.vocabulary.templates.get("let"):
        pytest.skip("the engine binds no names")
    monkeypatch.setattr(terms, "_SHORT_SQL", 0)
    test_an_accepted_expression_has_postgresqls_value_and_never_raises(sides, name)


def test_compositions_never_raise(sides):
    _, other = sides
    rng = random.Random(1)
    simple = [expr for name in NAMES for expr in variants(name) if reads(expr) and other.accepts(expr)]
    by_kind = {}
    for expr in simple:
        by_kind.setdefault(kind(expr.type), []).append(expr)

    def grown(expr, depth):
        inner = (c for c in reads(expr) if depth and kind(c.type) in by_kind)
        return substitute(
            expr, {c: grown(rng.choice(by_kind[kind(c.type)]), depth - 1) for c in in_order(inner)}
        )

    exprs = [grown(rng.choice(rng.choice(list(by_kind.values()))), 2) for _ in range(300)]
    accepted = []
    for expr in exprs:
        with suppress(Unsupported):
            other.select(EXTREME, [expr])
            accepted.append(expr)
    assert len(accepted) > 200
    # Trino cannot compile ten of them as one statement.
    batch = 1 if other.engine.vocabulary.engine == "Trino" else 10
    for start in range(0, len(accepted), batch):
        assert len(other.columns(EXTREME, accepted[start : start + batch])[0]) == ROWS
