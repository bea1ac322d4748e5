"""The curator's path on files, which declare no keys and allow any name."""

import duckdb
import pytest

from tests.support.commands import dp4sql

LONG = "é" * 32
TABLES = {
    "users": f"SELECT i AS id, 'user ' || i AS email, 0 AS xmin, 0 AS {LONG} FROM range(9) t(i)",
    "visits": "SELECT i % 9 AS user_id, i // 9 AS number FROM range(20) t(i)",
    LONG: "SELECT 1 AS id",
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    with duckdb.connect() as connection:
        for name, sql in TABLES.items():
            connection.sql(sql).write_parquet(str(folder / f"{name}.parquet"))
    return f"duckdb:{folder}"


@pytest.fixture
def run(url, tmp_path):
    """Runs a command on the draft, after some edits."""
    draft = dp4sql("init", "--db", url, "--entity", "users").stdout

    def run(edits, *words, status=0):
        text = draft
        for old, new in edits.items():
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "policy.yaml").write_text(text, encoding="utf-8")
        return dp4sql(*words, "--db", url, "--policy", tmp_path / "policy.yaml", status=status).output

    return run


def test_the_draft_leaves_out_the_columns_that_the_mirror_cannot_hold(run):
    assert "Route: inferred" in run({}, "explain", "SELECT count(*) FROM users")


@pytest.mark.parametrize("words", [["check"], ["explain", "SELECT 1"]])
@pytest.mark.parametrize(
    ("edits", "what"),
    [
        ({"# xmin:": "xmin:"}, "column users.xmin"),
        ({f"# {LONG}: {{}}": f"{LONG}: {{}}"}, f"column users.{LONG}"),
        ({"\npublic:": f"  {LONG}: {{columns: [id]}}\npublic: [{LONG}]"}, f"table {LONG}"),
    ],
)
def test_a_name_that_the_mirror_cannot_hold_is_a_fault(run, words, edits, what):
    assert f"{what} cannot be exposed" in run(edits, *words, status=1)


def test_the_keys_that_the_draft_suggests_can_be_filled_in(run):
    edits = {
        "# primary_key": "primary_key",
        "# unique: []": "unique: [email]",
        "# not_null: []": "not_null: [email]",
    }
    assert "users has no key" in run({}, "check")
    assert "is sound" in run(edits, "check", "--strict")
