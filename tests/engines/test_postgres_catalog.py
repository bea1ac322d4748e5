import asyncio

import pytest

from dp4sql_proxy import engines
from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.policy.schema import ForeignKey, Key, TableName
from dp4sql_proxy.policy.types import INT4, TEXT, SqlType

SCHEMA = """
CREATE EXTENSION citext;
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TYPE mood AS ENUM ('sad', 'glad');
ALTER TYPE mood ADD VALUE 'fine' BEFORE 'glad';
CREATE DOMAIN price AS numeric(8, 2);
CREATE DOMAIN dear AS price;
CREATE TABLE kinds (
    a dear NOT NULL, gone int, b mood, c varchar(5), d int[], e citext, f mood[], g regclass,
    h text COLLATE caseless, i timestamptz(3), j interval day to second(2));
ALTER TABLE kinds DROP gone;
COMMENT ON TABLE kinds IS 'All sorts';
COMMENT ON COLUMN kinds.b IS 'How it feels';

CREATE TABLE keyed (id int PRIMARY KEY, a int, b int, c int, d int, e text, mail citext UNIQUE);
CREATE UNIQUE INDEX ON keyed (b, a) INCLUDE (c);
CREATE UNIQUE INDEX ON keyed (d) WHERE d > 0;
CREATE UNIQUE INDEX ON keyed (c, lower(e));
CREATE TABLE child (sound int8 REFERENCES keyed, lax int, mail citext REFERENCES keyed (mail));
ALTER TABLE child ADD FOREIGN KEY (lax) REFERENCES keyed NOT VALID;
CREATE TABLE muted (k int REFERENCES keyed);
ALTER TABLE muted DISABLE TRIGGER ALL;

CREATE TABLE elder (id int PRIMARY KEY, k int REFERENCES keyed);
CREATE TABLE heir () INHERITS (elder);

CREATE TABLE parted (id int PRIMARY KEY, k int) PARTITION BY RANGE (id);
CREATE TABLE part PARTITION OF parted DEFAULT;
ALTER TABLE part ADD FOREIGN KEY (k) REFERENCES keyed;
CREATE TABLE under_parted (p int REFERENCES parted);

CREATE VIEW seen AS SELECT id FROM keyed;
CREATE MATERIALIZED VIEW kept AS SELECT id FROM keyed;
CREATE UNIQUE INDEX ON kept (id);

CREATE TABLE secured (id int PRIMARY KEY);
ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
CREATE TABLE under_secured (s int REFERENCES secured);
"""
KEYED = TableName("public", "keyed")


def introspect(url):
    async def run():
        engine = await engines.connect(url)
        try:
            return {str(name): table for name, table in (await engine.introspect()).items()}
        finally:
            await engine.close()

    return asyncio.run(run())


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.create_database(SCHEMA)


@pytest.fixture(scope="module")
def schema(database):
    return introspect(database.url)


def test_columns_have_types_that_the_mirror_knows(schema):
    kinds = schema["kinds"]
    assert {name: (c.type, c.as_text) for name, c in kinds.columns.items()} == {
        "a": (SqlType("numeric", (8, 2)), False),
        "b": (SqlType("mood", schema="public", labels=("sad", "fine", "glad")), False),
        "c": (SqlType("varchar", (5,)), False),
        "d": (SqlType("_int4"), False),
        **dict.fromkeys("efgh", (TEXT, True)),
        "i": (SqlType("timestamptz", (3,)), False),
        "j": (SqlType("interval"), False),
    }
    assert [c.name for c in kinds.columns.values() if not c.nullable] == ["a"]
    assert (kinds.comment, kinds.columns["b"].comment) == ("All sorts", "How it feels")


def test_partial_and_expression_indexes_are_not_keys(schema):
    assert set(schema["keyed"].keys) == {
        Key(("id",), True, True),
        Key(("mail",), False, True),
        Key(("b", "a"), False, True),
    }


def test_a_foreign_key_is_enforced_only_if_it_holds_as_we_read_it(schema):
    enforced = {key.columns[0]: key.enforced for t in ("child", "muted") for key in schema[t].foreign_keys}
    assert enforced == {"sound": True, "lax": False, "mail": False, "k": False}


def test_inheritance_turns_constraints_into_premises(schema):
    assert schema["elder"].keys == (Key(("id",), True, False),)
    assert schema["elder"].foreign_keys == (ForeignKey(("k",), KEYED, ("id",), False),)


def test_a_partitioned_table_stands_for_its_partitions(schema):
    assert "part" not in schema
    assert schema["parted"].keys == (Key(("id",), True, True),)
    assert schema["parted"].foreign_keys == (ForeignKey(("k",), KEYED, ("id",), False),)
    assert schema["under_parted"].foreign_keys == (ForeignKey(("p",), schema["parted"].name, ("id",), True),)


def test_views_are_tables(schema):
    assert (schema["seen"].columns["id"].type, schema["seen"].keys) == (INT4, ())
    assert schema["kept"].keys == (Key(("id",), False, True),)


def test_row_security_on_a_parent_voids_the_foreign_key(database, schema):
    assert schema["under_secured"].foreign_keys[0].enforced
    database.execute("CREATE ROLE row_reader")
    url = database.url + ("&" if "?" in database.url else "?") + "role=row_reader"
    assert not introspect(url)["under_secured"].foreign_keys[0].enforced


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("mysql://me:hunter2@db/x", "no kind that dp4sql knows"),
        ("postgresql://me:hunter2@/x?host={folder}", "Cannot connect"),
        ("postgresql://me:hunter2@/x?host={folder}&port=many", "Cannot connect"),
    ],
)
def test_a_bad_url_is_a_setup_error_with_no_password(url, message, tmp_path):
    with pytest.raises(SetupError, match=message) as caught:
        introspect(url.format(folder=tmp_path))
    assert "hunter2" not in str(caught.value)


def test_a_view_is_zoned_if_the_sessions_time_zone_can_change_it(postgres):
    zoned = ["at::date", "at::text", "local < at", "local::timestamptz", "note::timestamptz", "current_date"]
    zoned += ["concat(at)", "'a' || at", "to_jsonb(at)", "to_jsonb(log)", "to_timestamp(length(note))::text"]
    fixed = ["concat(note, '}')", "local::text"]
    fixed += ["at", "at < now()", "at AT TIME ZONE 'UTC'", "to_char(local, 'YYYY')", "current_timestamp"]
    views = (f'CREATE VIEW "{value}" AS SELECT {value} AS value, at FROM log;' for value in zoned + fixed)
    database = postgres.create_database(
        "CREATE TABLE log (at timestamptz, local timestamp, note text);" + "".join(views)
    )
    assert {name for name, table in introspect(database.url).items() if table.zoned} == set(zoned)
