import asyncio
from datetime import date

import asyncpg
import pandas
import psycopg
import psycopg2
import pytest
import sqlalchemy

from tests.clients.programs import require
from tests.server.town import BY_FEEL, ENDLESS, PASSWORD, READINGS, eventually

FEELS = [("sad", 200), ("calm", 200), ("glad", 200)]
BORN = "SELECT count(*), sum(age) FROM person WHERE born < %s AND feel = %s"


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_prepares_pipelines_and_uses_server_cursors(town, binary):
    arguments = date(1980, 6, 1), "calm"
    expected = town.database.rows(BORN, arguments)
    with town.connect(autocommit=False, prepare_threshold=1) as connection:
        with connection.pipeline():
            cursors = [connection.execute(BORN, arguments, binary=binary) for _ in range(3)]
        assert [cursor.fetchall() for cursor in cursors] == [expected] * 3
        connection.rollback()  # which sends DEALLOCATE ALL
        with connection.cursor("private", binary=binary) as cursor:
            assert cursor.execute(BORN, arguments).fetchall() == expected
        with connection.cursor("public", binary=binary) as cursor:
            cursor.itersize = 7000
            sql = "SELECT * FROM reading WHERE id > %s ORDER BY id"
            assert list(cursor.execute(sql, [5])) == town.database.rows(sql, [5])
        with pytest.raises(psycopg.errors.InsufficientPrivilege), connection.transaction():
            connection.execute("SELECT * FROM person")
        with connection.cursor().copy(f"COPY ({BY_FEEL}) TO STDOUT") as copy:
            assert [(feel, int(n)) for feel, n in copy.rows()] == FEELS


def test_psycopg2(town):
    connection = psycopg2.connect(town.url())
    for name in (None, "named"):
        with connection, connection.cursor(name) as cursor:
            cursor.execute(BY_FEEL)
            assert cursor.fetchall() == FEELS
    connection.reset()
    connection.close()


def test_asyncpg_with_a_pool_cursors_and_a_time_out(town):
    async def main():
        async with asyncpg.create_pool(town.url(), min_size=1, max_size=1) as pool:
            assert list(map(tuple, await pool.fetch(BY_FEEL))) == FEELS
            sql = "SELECT count(*) FROM person WHERE feel = ANY($1::mood[]) AND age >= $2"
            assert await pool.fetchval(sql, ["sad", "glad"], 0) == 400
            async with pool.acquire() as connection, connection.transaction():
                ids = [row["id"] async for row in connection.cursor("SELECT id FROM reading", prefetch=6000)]
                assert sorted(ids) == list(range(1, READINGS + 1))
            with pytest.raises(TimeoutError):
                await pool.fetch(ENDLESS, timeout=0.3)
            assert await pool.fetchval("SELECT name FROM district WHERE id = $1", 1) == "Altstadt"

    asyncio.run(main())
    eventually(lambda: not town.backing_work())


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy_reflects_and_pandas_reads(town, driver):
    engine = sqlalchemy.create_engine(town.url().replace("://", f"+{driver}://"), pool_pre_ping=True)
    metadata = sqlalchemy.MetaData()
    metadata.reflect(engine)
    assert {*metadata.tables} == {"district", "person", "reading"}
    person, district = metadata.tables["person"], metadata.tables["district"]
    assert person.c.feel.type.enums == ["sad", "calm", "glad"]
    assert "hidden" not in person.c

    count = sqlalchemy.func.count().label("n")
    joined = sqlalchemy.select(district.c.id, count).join_from(person, district).where(person.c.age >= 20)
    frame = pandas.read_sql(joined.group_by(district.c.id).order_by(district.c.id), engine)
    assert frame.to_dict("list") == {"id": [1, 2, 3], "n": [200, 200, 200]}
    assert len(pandas.read_sql_table("district", engine)) == 3
    engine.dispose()


@pytest.mark.parametrize("options", ["", "UseDeclareFetch=1;Fetch=9000"])
def test_psqlodbc(town, options):
    try:
        import pyodbc
    except ImportError:
        require(False, "unixODBC")
    require("PostgreSQL Unicode" in pyodbc.drivers(), "psqlODBC")
    pyodbc.pooling = False
    where = f"Server=127.0.0.1;Port={town.port};Database=town;Uid=ann;Pwd={PASSWORD};SSLmode=require"
    connection = pyodbc.connect(f"Driver=PostgreSQL Unicode;{where};{options}")
    cursor = connection.cursor()
    assert {row.table_name for row in cursor.tables(schema="public")} == {"district", "person", "reading"}
    assert [row.column_name for row in cursor.primaryKeys("person")] == ["id"]
    assert list(map(tuple, cursor.execute(BY_FEEL))) == FEELS
    with pytest.raises(pyodbc.Error, match="42501"):
        cursor.execute("SELECT * FROM person")
    assert cursor.execute("SELECT count(*) FROM person WHERE born < ?", date(1980, 1, 11)).fetchval() == 9
    assert len(cursor.execute("SELECT id FROM reading").fetchall()) == READINGS
    connection.close()
