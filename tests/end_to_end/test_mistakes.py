"""Each everyday mistake gets a clear message, with no traceback and no charge."""

import subprocess

import psycopg
import pytest

from tests.end_to_end.people import policy
from tests.support.proxy import DP4SQL, free_port


@pytest.mark.parametrize(
    ("sql", "sqlstate", "message"),
    [
        ("SELEC count(*) FROM users", "42601", 'syntax error at or near "SELEC"'),
        ("SELECT sum(agee) FROM users", "42703", 'column "agee" does not exist'),
        ("SELECT count(*) FROM userz", "42P01", 'relation "userz" does not exist'),
        ("SELECT count(*) FROM users TABLESAMPLE SYSTEM (50)", "0A000", "TABLESAMPLE"),
        ("SELECT count(*) FROM users WHERE random() < 0.5", "0A000", "random"),
        ("SELECT * FROM users", "42501", "users"),
        ("DELETE FROM users", "25006", "DELETE"),
    ],
)
def test_a_bad_query_is_explained_and_free(ann, people_proxy, sql, sqlstate, message):
    before = ann.spent()
    with pytest.raises(psycopg.Error) as error:
        ann.rows(sql)
    assert error.value.sqlstate == sqlstate
    assert message in error.value.diag.message_primary
    assert ann.spent() == before
    assert "Traceback" not in people_proxy.log


def test_a_wrong_password_is_named(people_proxy):
    with pytest.raises(psycopg.OperationalError, match='password authentication failed for user "ann"'):
        psycopg.connect(people_proxy.url(password="wrong"))
    assert "Traceback" not in people_proxy.log


def failed_start(tmp_path, url, policy_text):
    (tmp_path / "policy.yaml").write_text(policy_text)
    options = [
        "--db",
        url,
        "--policy",
        "policy.yaml",
        "--state",
        "state",
        "--listen",
        f"127.0.0.1:{free_port()}",
    ]
    done = subprocess.run([DP4SQL, "serve", *options], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode != 0
    assert "Traceback" not in done.stdout + done.stderr
    return " ".join(done.stderr.split())


def test_a_bad_policy_stops_the_start_with_its_line_and_a_remedy(tmp_path, people_database):
    message = failed_start(tmp_path, people_database.url, policy().replace("city:", "citty:"))
    assert "policy.yaml:5" in message
    assert "citty" in message
    assert "city" in message


def test_an_unreachable_database_stops_the_start_without_showing_its_password(tmp_path):
    message = failed_start(tmp_path, f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/shop", policy())
    assert "connect" in message
    assert "hunter2" not in message
