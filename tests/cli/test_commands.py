import json
import re
import signal
import subprocess
import sys

import psycopg
import pytest
import typer

from dp4sql_proxy import demo
from dp4sql_proxy.cli.main import app
from tests.support.commands import dp4sql
from tests.support.proxy import DP4SQL, free_port


@pytest.fixture(scope="module")
def university(postgres):
    url = postgres.create_database(demo.university_sql(students=50)).url
    return {"DP4SQL_DB": url, "DP4SQL_POLICY": str(demo.POLICY)}


def test_the_demo_answers_what_it_suggests_and_leaves_nothing_behind():
    command = [DP4SQL, "demo", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            welcome = ""
            for line in process.stdout:
                welcome += line
                if line.startswith("Ctrl-C"):
                    break
            *answered, refused = re.findall(r"(?m)^  ((?:SELECT|EXPLAIN).*)", welcome)
            with psycopg.connect(re.search(r"psql (\S+)", welcome)[1], autocommit=True) as connection:
                answers = [connection.execute(sql).fetchall() for sql in answered]
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(refused)
        finally:
            process.send_signal(signal.SIGINT)
    assert all(answers)
    assert sum(count for _, count in answers[0]) == pytest.approx(4000, abs=150)
    assert process.returncode == 0
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(re.search(r"true data is at (\S+)", welcome)[1])


def test_explain_quotes_the_cost_to_each_protection(university):
    result = dp4sql("explain", "--json", "--epsilon", 2, "SELECT sum(salary) FROM faculty;", env=university)
    document = json.loads(result.stdout)
    assert document["sensitivity"] == {"students": [0], "pay": [250000]}
    assert document["cost"]["pay"]["epsilon"] == 0.25


def test_explain_gives_a_refusal_with_its_hint(university):
    assert re.search(r"42501.*\nhint: ", dp4sql("explain", "TABLE student", env=university, status=1).stderr)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check --db postgresql://ann:hunter2@127.0.0.1:PORT/x", "connect"),
        ("check --db mysql://ann:hunter2@127.0.0.1:PORT/x", "postgresql://"),
        ("budget --ledger postgresql://ann:hunter2@127.0.0.1:PORT/x", "ledger"),
        ("check --db postgresql://ann:hunter2/@127.0.0.1:PORT/x", "percent-encoded"),
        ("check --db postgresql://ann:hunter2?@127.0.0.1:PORT/x", "percent-encoded"),
        ("budget --ledger postgresql://ann:[hunter2]@127.0.0.1:PORT/x", "percent-encoded"),
        ("check --policy absent.yaml", "absent.yaml"),
        ("evaluate absent.sql", "absent.sql: No such file"),
        ("explain SELECT'caf\udce9'", "not UTF-8"),
        ("serve", "--state DIR"),
        ("serve --listen 6543", "HOST:PORT"),
        ("serve --tls-cert cert.pem", "go together"),
    ],
)
def test_a_fault_is_explained_with_no_password(words, message, university):
    output = dp4sql(*words.replace("PORT", str(free_port())).split(), env=university, status=1).output
    assert message in output
    assert "hunter2" not in output


def test_each_option_is_also_a_variable():
    def options(command):
        yield from (each for each in command.params if each.param_type_name == "option")
        for below in getattr(command, "commands", {}).values():
            yield from options(below)

    found = {each.opts[0]: each.envvar for each in options(typer.main.get_command(app))}
    del found["--version"]
    assert found["--tls-cert"] == "DP4SQL_TLS_CERT"
    assert found == {name: "DP4SQL" + name[1:].upper().replace("-", "_") for name in found}


def test_starting_imports_no_heavy_library():
    script = "import sys, dp4sql_proxy.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"sqlglot", "pydantic", "asyncpg", "opendp", "numpy"}.isdisjoint(loaded.split())
