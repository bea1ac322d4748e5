import asyncio
import os
from decimal import Decimal
from fractions import Fraction

import duckdb
import pytest

from dp4sql_proxy.algebra.build import as_columns, scan
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Column, Constant, Join, Select, Series
from dp4sql_proxy.algebra.signatures import call
from dp4sql_proxy.errors import PremiseBroken, SetupError, TimedOut, Unavailable, Unsupported, WouldReveal
from dp4sql_proxy.planner.estimation.arithmetic import sum_of
from dp4sql_proxy.planner.estimation.quantities import Quantity
from dp4sql_proxy.policy.schema import ForeignKey, Key, TableName
from dp4sql_proxy.policy.types import INT8, NUMERIC, SqlType
from tests.support.copies import introspect
from tests.support.harness import Harness

POLICY = """
version: 1
tables:
  users: {columns: {id: {}, city: {values: [a, b]}, worth: {}}, primary_key: [id]}
protect:
  people: {entity: users, budget: {epsilon: 1.0e+15}, labels: {users: DEL}}
queries: {max_epsilon: 1.0e+12, timeout_seconds: 3}
"""
USERS = (
    "SELECT i AS id, ['a', 'b'][i % 2 + 1] AS city, CAST(i AS DECIMAL(38, 10)) AS worth FROM range({}) t (i)"
)
USERS_TABLE = TableName("public", "users")
A, B, ROWS = Column("a", INT8), Column("b", INT8), Column("rows", INT8)
PAIRS = Join(
    "inner",
    *(Series(column, *(Constant(text, INT8) for text in ("1", "2000000", "1"))) for column in (A, B)),
    call("=", call("%", A, B), Constant("7", INT8)),
)
ENDLESS = Select(Aggregate(PAIRS, (), ((ROWS, AggregateCall("count", (), INT8)),)), (ROWS,))


def write_parquet(path, select):
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.execute(f"COPY ({select}) TO '{path}'")


def write_database(path, script):
    with duckdb.connect(path) as connection:
        connection.execute(script)
    return f"duckdb:{path}"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet") / "odd [name]"
    write_parquet(folder / "users" / "one.parquet", USERS.format(10))
    with Harness(f"duckdb:{folder}", POLICY) as harness:
        harness.folder = folder
        yield harness


@pytest.fixture
def parquet(shared):
    yield shared
    (shared.folder / "users" / "two.parquet").unlink(missing_ok=True)


def test_a_files_types_keys_and_views_are_described_in_postgresqls_terms(tmp_path):
    script = """
        CREATE TYPE mood AS ENUM ('sad', 'it''s ok');
        CREATE TABLE a (id UINTEGER PRIMARY KEY, n INT UNIQUE NOT NULL, m mood,
                        s STRUCT(x INT), t TIMESTAMP_NS);
        CREATE TABLE b (n INT REFERENCES a (n));
        CREATE SCHEMA other; CREATE VIEW other.v AS SELECT 1.5 AS x; COMMENT ON TABLE b IS 'Bees'
    """
    schema = {str(name): table for name, table in introspect(write_database(tmp_path / "d", script)).items()}
    assert {name: (c.type.name, c.nullable, c.as_text) for name, c in schema["a"].columns.items()} == {
        "id": ("int8", False, False),
        "n": ("int4", False, False),
        "m": ("mood", True, False),
        "s": ("text", True, True),
        "t": ("timestamp", True, False),
    }
    assert schema["a"].columns["m"].type.labels == ("sad", "it's ok")
    assert Key(("n",), False, True) in schema["a"].keys
    assert schema["b"].foreign_keys == (ForeignKey(("n",), schema["a"].name, ("n",), True),)
    assert (schema["b"].comment, schema["other.v"].columns["x"].type) == ("Bees", SqlType("numeric", (2, 1)))


def test_a_primary_key_stays_primary_beside_a_unique_constraint_on_its_columns(tmp_path):
    script = """CREATE TABLE a (id INT PRIMARY KEY, UNIQUE (id));
                CREATE TABLE b (id INT UNIQUE, PRIMARY KEY (id))"""
    schema = introspect(write_database(tmp_path / "d", script))
    assert [table.keys for table in schema.values()] == [(Key(("id",), True, True),)] * 2


def test_a_parquet_files_schema_does_not_show_whether_anyone_has_a_null(tmp_path):
    def schema(city):
        with duckdb.connect() as writer:  # of a table, it knows which columns hold NULL
            writer.execute(f"CREATE TABLE users AS FROM (VALUES (1, 'a'), (7, {city})) t (id, city)")
            writer.execute(f"COPY users TO '{tmp_path / 'users.parquet'}'")
        return introspect(f"duckdb:{tmp_path}")

    assert schema("'b'") == schema("NULL")


def test_a_collation_does_not_merge_spellings(tmp_path):
    script = """CREATE TABLE users (id INT, city TEXT COLLATE NOCASE, worth INT);
                INSERT INTO users VALUES (1, 'a', 0), (2, 'A', 0)"""
    with Harness(write_database(tmp_path / "d", script), POLICY) as harness:
        rows = scan(harness.policy.tables[USERS_TABLE])
        city = (rows.column("city"),)
        assert sorted(harness.fetch(Select(Aggregate(rows, city), city))) == [("A",), ("a",)]


def test_nothing_outside_the_source_can_be_read_and_nothing_written(tmp_path, parquet):
    (tmp_path / "secret.csv").write_text("id,city,worth\n1,a,2\n")
    url = write_database(tmp_path / "d", f"CREATE VIEW users AS FROM read_csv('{tmp_path}/secret.csv')")
    with Harness(url, POLICY) as harness:
        rows = scan(harness.policy.tables[USERS_TABLE])
        with pytest.raises(Unavailable) as caught:
            harness.fetch(Select(rows, rows.columns))
        assert "secret" not in str(caught.value)
        for sql in ("CREATE TABLE t (a INT)", "SET enable_external_access = true"):
            with pytest.raises(duckdb.InvalidInputException):
                harness.engine.cursor().execute(sql)
    with pytest.raises(duckdb.PermissionException):
        parquet.engine.cursor().execute(f"FROM read_csv('{tmp_path}/secret.csv')")


@pytest.mark.parametrize(("name", "message"), [("missing", "There is no"), ("notes.db", "Cannot open")])
def test_a_bad_path_is_a_setup_error(tmp_path, name, message):
    (tmp_path / "notes.db").write_text("not a database" * 1000)
    with pytest.raises(SetupError, match=message):
        introspect(f"duckdb:{tmp_path / name}")
    assert os.listdir(tmp_path) == ["notes.db"]


def test_a_new_file_is_read_and_its_premises_are_checked(parquet):
    count = "SELECT count(*) FROM users"
    assert parquet.ask(count, 1e12).rows == [(10,)]
    write_parquet(parquet.folder / "users" / "two.parquet", USERS.format(15) + " WHERE i >= 10")
    assert parquet.ask(count, 1e12).rows == [(15,)]
    write_parquet(parquet.folder / "users" / "two.parquet", USERS.format(1))
    with pytest.raises(PremiseBroken):
        parquet.ask(count, 1e12)


def test_what_is_read_while_a_file_changes_is_thrown_away(parquet):
    rows = scan(parquet.policy.tables[USERS_TABLE])

    async def scenario():
        async with parquet.engine.snapshot(parquet.policy, "UTC") as snapshot:
            write_parquet(parquet.folder / "users" / "two.parquet", USERS.format(1))
            await snapshot.fetch(Select(rows, rows.columns), {})

    with pytest.raises(Unavailable, match="changed while"):
        parquet.run(scenario())


def test_a_refusal_of_the_engines_is_free(parquet):
    before = parquet.run(parquet.ledger.balances("ann"))
    with pytest.raises(Unsupported, match="not supported on DuckDB"):
        parquet.ask("SELECT count(*) FROM users WHERE regexp_replace(city, 'a', '') = ''")
    with pytest.raises(Unsupported, match="time zone"):
        parquet.ask("SELECT count(*) FROM users", time_zone="EST5EDT")
    assert parquet.run(parquet.ledger.balances("ann")) == before


def test_a_public_step_that_the_engine_lacks_runs_in_the_mirror(parquet):
    sql = "SELECT regexp_replace(city, 'a', 'x'), count(*) FROM users GROUP BY city ORDER BY 1"
    assert parquet.ask(sql, 1e12).rows == [("b", 5), ("x", 5), (None, 0)]


def test_a_released_sum_is_exact_and_never_null_however_large_its_terms(parquet):
    """A sum that overflowed into NULL, or into an error, would show that one entity was there."""
    top = "9" * 28
    huge = (
        f"SELECT 100 + i AS id, 'a' AS city, CAST('{top}' AS DECIMAL(38, 10)) AS worth FROM range(999) t (i)"
    )
    write_parquet(parquet.folder / "users" / "two.parquet", huge)
    rows = scan(parquet.policy.tables[USERS_TABLE])
    value = Quantity.of(rows.column("worth"), rows, parquet.policy).value
    terms = [term for (term,) in parquet.fetch(Select(*as_columns(rows, [value])))]
    total = Column("total", NUMERIC)
    ((summed,),) = parquet.fetch(Select(Aggregate(rows, (), ((total, sum_of(value)),)), (total,)))
    assert max(terms) > Decimal("1e17")
    assert summed.as_integer_ratio() == sum(map(Fraction, terms)).as_integer_ratio()


def test_cancelling_and_the_time_limit_stop_the_query(parquet):
    async def endless():
        async with parquet.engine.snapshot(parquet.policy, "UTC") as snapshot:
            await snapshot.fetch(ENDLESS, {})

    async def cancelled():
        task = asyncio.create_task(endless())
        await asyncio.sleep(0.2)
        task.cancel()
        return await asyncio.gather(task, return_exceptions=True)

    assert isinstance(parquet.run(cancelled())[0], asyncio.CancelledError)
    with pytest.raises(TimedOut):
        parquet.run(endless())


@pytest.fixture(scope="module")
def readings(tmp_path_factory):
    script = """CREATE TABLE users (id INT, age INT, height DOUBLE, paid DECIMAL(12, 2), fine DECIMAL(18, 3));
                INSERT INTO users SELECT i, 20 + i % 2, i / 8, i, i FROM range(1000) t (i)"""
    policy = """
        version: 1
        tables:
          users:
            columns: {id: {}, age: {range: [20, 23]}, height: {}, paid: {}, fine: {}}
            primary_key: [id]
        protect:
          people: {entity: users, budget: {epsilon: 1.0e+15, delta: 0.1}, labels: {users: DEL}}
        queries: {max_epsilon: 1.0e+12}
    """
    with Harness(write_database(tmp_path_factory.mktemp("readings") / "d", script), policy) as harness:
        yield harness


def test_keys_whose_local_time_overflows_do_not_each_get_a_draw_of_the_null_group(readings):
    key = "CASE WHEN age > 20 THEN to_timestamp(9223372036000 - age) END"
    sql = f"SELECT count(*) FROM users GROUP BY {key}"
    with pytest.raises(Unsupported, match="the timestamptz 294247-"):
        readings.ask(sql, route="inferred", time_zone="Asia/Tokyo")


def test_one_key_whose_local_time_overflows_does_not_take_the_place_of_the_null_group(readings):
    key = "CASE WHEN id < 20 THEN to_timestamp(9223372036000 - height) END"
    sql = f"SELECT count(*) FROM users GROUP BY {key}"
    assert readings.ask(sql, 1e6, time_zone="Asia/Tokyo").rows == [(980,)]


@pytest.mark.parametrize("inner", ["DISTINCT id, {} AS x FROM users", "min({}) AS x FROM users GROUP BY id"])
def test_a_numeric_has_one_spelling_in_the_rows_and_in_the_set_of_groups(readings, inner):
    sql = f"SELECT x::text, count(*) FROM (SELECT {inner.format('round(age, 1)')}) t WHERE x < 22 GROUP BY 1"
    assert {row for row in readings.ask(sql, 1e6).rows if row[1]} == {("20", 500), ("21", 500)}


@pytest.mark.parametrize("call", ["variance(height)", "covar_pop(height, paid)", "stddev(fine)"])
def test_a_spread_that_needs_too_many_digits_is_refused_before_the_charge(readings, call):
    before = readings.run(readings.ledger.balances("ann"))
    with pytest.raises(Unsupported, match="38 digits"):
        readings.ask(f"SELECT {call} FROM users")
    assert readings.run(readings.ledger.balances("ann")) == before


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("var_pop(paid)", 83333.25),
        ("var_pop(id)", 83333.25),
        ("var_pop(least(greatest(height, 0), 200))", 1302.08),
        ("covar_pop(height, age)", 1 / 32),
    ],
)
def test_a_spread_that_fits_is_answered(readings, call, expected):
    ((found,),) = readings.ask(f"SELECT {call} FROM users", 1e9).rows
    assert float(found) == pytest.approx(expected, rel=0.01)


DECLARED = """
version: 1
tables:
  users:
    columns: {id: {}, mail: {}, city: {values: [a, b]}}
    primary_key: [id]
    unique: [mail]
    not_null: [city]
  towns: {columns: [name], not_null: [name]}
public: [towns]
protect:
  people: {entity: users, budget: {epsilon: 1.0e+15, delta: 0.1}, labels: {users: DEL}}
queries: {max_epsilon: 1.0e+12}
"""


@pytest.fixture
def declared(tmp_path):
    write_parquet(tmp_path / "users.parquet", f"SELECT *, 'm' || id AS mail FROM ({USERS.format(10)})")
    write_parquet(tmp_path / "towns.parquet", "SELECT 'a' AS name")
    with Harness(f"duckdb:{tmp_path}", DECLARED) as harness:
        yield harness


def test_a_column_declared_not_null_has_no_null_group(declared):
    assert declared.policy.tables[USERS_TABLE].columns["city"].nullable
    assert declared.ask("SELECT city, count(*) FROM users GROUP BY 1 ORDER BY 1", 1e6).rows == [
        ("a", 5),
        ("b", 5),
    ]


def test_a_column_declared_unique_names_individuals(declared):
    with pytest.raises(WouldReveal, match="would list individuals"):
        declared.ask("SELECT mail, count(*) FROM users GROUP BY 1")
    assert declared.ask("SELECT count(*) FROM (SELECT mail FROM users GROUP BY 1) t", 1e6).rows == [(10,)]


def test_a_public_query_is_refused_and_not_answered_wrongly_once_a_declared_column_holds_null(
    declared, tmp_path
):
    sql = "SELECT 'b' NOT IN (SELECT name FROM towns)"
    assert declared.ask(sql).rows == [(True,)]
    write_parquet(tmp_path / "towns.parquet", "SELECT unnest(['a', NULL]) AS name")
    with pytest.raises(PremiseBroken):
        declared.ask(sql)
