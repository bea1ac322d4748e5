import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from psycopg import sql

from dp4sql_proxy.wire.copying import copy_data
from dp4sql_proxy.wire.framing import frame
from tests.support.postgres import create_database

CELLS = st.none() | st.text("\\.N,\"' \b\f\n\r\t\v\x01aé😀", max_size=3)
TABLES = st.integers(0, 3).flatmap(
    lambda width: st.lists(st.tuples(*[CELLS] * width), min_size=1, max_size=3)
)


@pytest.fixture(scope="module")
def postgres_connection():
    with create_database().connect() as connection:
        yield connection


@pytest.mark.parametrize("form", ["text", "csv"])
@settings(deadline=None, derandomize=True)
@given(rows=TABLES)
@example(rows=[("\\.",), ("",), (None,)])
@example(rows=[("\\.", "\\N")])
def test_rows_are_written_as_postgresql_writes_them(postgres_connection, form, rows):
    selects = (
        "SELECT " + ", ".join(f"{sql.Literal(cell).as_string()}::text" for cell in row) for row in rows
    )
    statement = f"COPY ({' UNION ALL '.join(selects)}) TO STDOUT (FORMAT {form})"
    with postgres_connection.cursor().copy(statement) as copy:
        assert copy_data(rows, form) == b"".join(frame(b"d", bytes(line)) for line in copy)
