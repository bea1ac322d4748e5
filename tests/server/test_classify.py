import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dp4sql_proxy.server import limits
from dp4sql_proxy.server.classify import read_batch
from dp4sql_proxy.server.statements import Declare, Explain, Fetch, Refused, Select
from tests.server.town import database

EXAMPLES = int(os.environ.get("DP4SQL_TEST_EXAMPLES", 200))


def kind(sql):
    (statement,) = read_batch(sql)
    return statement.kind


@st.composite
def selects(draw):
    """A SELECT of one string, in any of its spellings, with semicolons wherever they can hide."""
    text = draw(st.text(";'\"\\$-/*\n ae(é", max_size=8))
    doubled = text.replace("'", "''")
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    literal = draw(
        st.sampled_from([f"'{doubled}'", f"e'{escaped}'", f"$q${text} $q$", f"E'' --'\n'{escaped}'"])
    )
    alias = draw(st.sampled_from(["a$b$", "é", '"x' + text.replace('"', '""') + '"']))
    comment = draw(st.sampled_from([" ", "/*;'/*;*/\"*/", "--;'\n", "--;\r"]))
    return f"SELECT{comment}{literal} AS {alias}{comment}"


@pytest.fixture(scope="module")
def postgresql():
    with database().connect() as connection:
        yield connection


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None)
@given(st.lists(selects(), min_size=1, max_size=4))
def test_a_batch_splits_where_postgresql_splits_it(postgresql, statements):
    batch = ";".join(statements)
    whole = [result.fetchall() for result in postgresql.execute(batch).results()]
    assert [postgresql.execute(each.sql).fetchall() for each in read_batch(batch)] == whole


@pytest.mark.parametrize(
    "unit", ["(", "/*", "'", "e'\\", "$a$ $b$", "--\n", "e'' -- --", ";", "explain ", ") delete", " "]
)
def test_a_long_query_of_any_one_thing_is_read_without_recursion_or_backtracking(unit):
    sql = "WITH " + unit * (limits.QUERY_TOKENS // 4 // len(unit))
    assert read_batch(sql)[0].sql.startswith("WITH")


def test_only_names_that_could_be_tables_are_collected():
    assert kind('SELECT a AS b FROM ONLY S."T", (u JOIN V ON w)').names == {"only", "s", "T", "u", "v"}
    assert kind("TABLE " + "x" * 70).names == {"x" * 63}


def test_a_cursor_keeps_its_options():
    assert kind('declare "C" binary cursor with hold for select 1') == Declare(
        "C", 'declare "C" binary cursor with hold for', Select("select 1", 40, frozenset()), True, True
    )


@pytest.mark.parametrize(
    ("direction", "count", "forward"),
    [("", 1, True), ("NEXT FROM", 1, True), ("FORWARD 5 IN", 5, True), ("ALL", None, True)]
    + [(other, 0, False) for other in ("-5", "0", "BACKWARD ALL", "ABSOLUTE 5", "LAST")],
)
def test_fetch_directions(direction, count, forward):
    assert kind(f"FETCH {direction} c") == Fetch("c", "FETCH", count, forward)


@pytest.mark.parametrize(
    ("options", "analyze", "form"),
    [("", False, "text"), ("ANALYZE VERBOSE", True, "text"), ("(analyze off, format 'JSON')", False, "json")],
)
def test_explain_options(options, analyze, form):
    explain = kind(f"EXPLAIN {options} (SELECT 1)")
    assert explain == Explain(explain.body, analyze, form)
    assert explain.body.sql == "(SELECT 1)"


@pytest.mark.parametrize(
    "sql", ["LISTEN x", "CALL p()", "LOAD 'x'", "CHECKPOINT", "COPY t TO 'file'", 'FETCH U&"c"']
)
def test_what_is_not_on_the_list_is_refused(sql):
    assert isinstance(kind(sql), Refused)
