"""Aggregates, windows and chains of subqueries, guarded as a whole and run over stored values."""

from dataclasses import replace

import pytest

from dp4sql_proxy.algebra.build import TRUE
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Constant,
    Extend,
    Filter,
    Frame,
    Join,
    Scan,
    Select,
    Series,
    SortKey,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.printing import print_select
from dp4sql_proxy.algebra.signatures import AGGREGATES, aggregate_type, call
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards import guard_call, guard_relation
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import BOOL, FLOAT8, INT4, INT8, TEXT
from tests.support.extremes import connection, type_of

REFUSED = {("sum", ("money",)), ("string_agg", ("text", "text"))}
ORDERED = ("int4", "numeric", "float8", "interval", "text", "timestamp")
CALLS = sorted(
    {*AGGREGATES, *((name, (kind,)) for name in ("min", "max", "count", "mode") for kind in ORDERED)}
    | {("percentile_disc", ("float8", kind)) for kind in ORDERED} - REFUSED
)


def stored(kind, ordinary=False):
    id, value, is_ordinary = Column("id", INT4), Column("v", type_of(kind)), Column("ordinary", BOOL)
    scan = Scan(TableName("public", f"{kind}_values"), (id, value, is_ordinary))
    return Filter(scan, is_ordinary if ordinary else TRUE), id, value


def aggregate(name, value):
    if name.startswith("percentile"):
        type = aggregate_type(name, [FLOAT8, value.type])
        return AggregateCall(name, (Constant("0.4", FLOAT8),), type, order=(SortKey(value),))
    if name == "mode":
        return AggregateCall(name, (), value.type, order=(SortKey(value),))
    return AggregateCall(name, (value,), aggregate_type(name, [value.type]))


def fetch(relation, result):
    """Its values as text, and its type."""
    sql = print_select(Select(relation, (result,))).sql
    return connection().execute(f"SELECT x::text, pg_typeof(x) FROM ({sql}) r (x)").fetchall()


def grouped(source, function):
    result = Column("result", function.type)
    return Aggregate(source, (), ((result, function),)), result


@pytest.mark.parametrize(("name", "kinds"), [c for c in CALLS if c not in REFUSED], ids=str)
def test_an_aggregate_equals_postgres_and_survives_many_extreme_rows(name, kinds):
    source, _, value = stored(kinds[-1], ordinary=True)
    relation, result = grouped(source, aggregate(name, value))
    [(expected, type)], [(got, got_type)] = fetch(relation, result), fetch(guard_relation(relation), result)
    assert got_type == type == connection().execute("SELECT %s::regtype", [result.type.sql]).fetchone()[0]
    if result.type.is_number:
        assert float(got) == pytest.approx(float(expected), rel=1e-6 if "float4" in kinds else 1e-13)
    else:
        assert connection().execute(f"SELECT %s::{type} = %s::{type}", [got, expected]).fetchone()[0]

    source, id, value = stored(kinds[-1])
    copies = Series(Column("n", INT4), *(Constant(n, INT4) for n in ("1", "40", "1")))
    function = aggregate(name, value)
    for keys in ((), (id,)):
        many = Aggregate(Join("inner", source, copies, TRUE), keys, ((result, function),))
        assert fetch(guard_relation(many), result)
    if not function.order:
        assert fetch(
            guard_relation(Window(source, ((result, WindowCall(function, (), (SortKey(id),))),))), result
        )


@pytest.mark.parametrize(
    ("name", "kind", "texts"),
    [
        ("sum", "float8", ["1e16", "1", "1", "-1e16", "0.1"]),
        ("min", "numeric", ["1.0", "1.00"]),
        ("max", "float8", ["-0", "0"]),
        ("min", "interval", ["1 mon", "30 days", "720 hours"]),
        ("percentile_disc", "interval", ["1 mon", "720 hours"]),
    ],
)
def test_the_order_of_rows_does_not_show(name, kind, texts):
    def results(prepare):
        found = set()
        for order in (texts, texts[::-1]):
            table = f"ordered_{kind}"
            connection().execute(f"DROP TABLE IF EXISTS {table}")
            connection().execute(f"CREATE TABLE {table} AS SELECT unnest(%s::text[])::{kind} AS v", [order])
            value = Column("v", type_of(kind))
            relation, result = grouped(Scan(TableName("public", table), (value,)), aggregate(name, value))
            found.update(fetch(prepare(relation), result))
        return len(found)

    assert results(lambda relation: relation) == 2
    assert results(guard_relation) == 1


@pytest.mark.parametrize("name", ["string_agg", "array_agg", "jsonb_agg", "corr"])
def test_other_aggregates_are_refused(name):
    with pytest.raises(Unsupported, match=name):
        guard_call(AggregateCall(name, (Column("x", TEXT),), TEXT))


def framed(kind, unit, offset):
    source, _, value = stored(kind)
    result = Column("n", INT8)
    frame = Frame(unit, ("PRECEDING", offset), ("FOLLOWING", offset))
    return Window(
        source, ((result, WindowCall(AggregateCall("count", (), INT8), (), (SortKey(value),), frame)),)
    ), result


@pytest.mark.parametrize(
    ("kind", "offset"),
    [
        ("date", "7 days"),
        ("timestamptz", "1 mon"),
        ("interval", "1 day"),
        ("numeric", "1"),
        ("int8", "9"),
        ("float8", "1"),
    ],
)
def test_a_range_frame_does_not_overflow(kind, offset):
    relation, result = framed(
        kind, "RANGE", Constant(offset, type_of(kind if offset.isdigit() else "interval"))
    )
    assert fetch(guard_relation(relation), result)


@pytest.mark.parametrize("offset", ["-1", None])
def test_a_bad_frame_offset_is_refused_before_any_row_is_read(offset):
    with pytest.raises(Unsupported, match="frame"):
        guard_relation(framed("int4", "ROWS", Constant(offset, INT8))[0])


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        ("int8", lambda x: call("*", x, Constant("3", INT4))),
        ("float8", lambda x: call("power", x, Constant("1.5", FLOAT8))),
        ("timestamp", lambda x: call("+", x, Constant("3000 years", type_of("interval")))),
        ("text", lambda x: call("replace", x, Constant("a", TEXT), Constant("aaa", TEXT))),
    ],
)
def test_guards_do_not_multiply_when_postgres_pulls_up_subqueries(kind, step):
    def plan_size(depth):
        relation, _, value = stored(kind)
        for _ in range(depth):
            expr, value = step(value), Column("v", value.type)
            relation = Extend(relation, ((value, expr),))
        relation = guard_relation(relation)
        assert fetch(relation, value)
        plan = connection().execute(f"EXPLAIN VERBOSE {print_select(Select(relation, (value,))).sql}")
        return sum(len(line.strip()) for (line,) in plan)

    assert plan_size(24) < 4 * plan_size(12)


def test_a_computed_column_is_not_trusted_to_keep_to_its_declared_modifiers():
    source, _, value = stored("numeric")
    claimed = Column("claimed", replace(value.type, modifiers=(5, 0)))
    square = Column("square", value.type)
    relation = Extend(Extend(source, ((claimed, value),)), ((square, call("*", claimed, claimed)),))
    assert fetch(guard_relation(relation), square)
