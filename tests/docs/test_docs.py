"""Runs what the manual shows. Only addresses are changed, and lines that install or build are left out."""

import os
import re
import subprocess
from pathlib import Path

import psycopg
import pytest
import typer

from dp4sql_proxy import demo
from dp4sql_proxy.cli.main import app
from dp4sql_proxy.mirror.installation import find_binaries
from tests.support.commands import dp4sql
from tests.support.proxy import DP4SQL, Proxy, free_port

ROOT = Path(__file__).parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGES[page])


# Every page's shell blocks and inline code, one piece a line.
CODE = "\n".join(
    piece
    for page, text in PAGES.items()
    for piece in (*blocks(page, "sh"), *re.findall(r"`([^`\n]+)`", text))
)


@pytest.fixture(scope="module")
def university(postgres):
    return postgres.create_database(demo.university_sql())


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("README.md", r"economics +\| +\d{3}\n"),
        ("docs/curator.md", r"students by major +majors +inferred"),
        ("docs/operations.md", r"(?s)charged \(student epsilon=0.5.*dp4sql_logins_total.*Moved the ledger"),
    ],
    ids=["readme", "curator", "operations"],
)
def test_the_commands_of_a_page_work_in_order(page, expected, university, postgres, tmp_path):
    port = str(free_port())
    script = re.sub(r"(?m)^(make|python|pip|\.venv/bin/python) .*", "", "".join(blocks(page, "sh")))
    for shown, real in {
        "6543": port,
        "9187": str(free_port()),
        "postgresql://reader:secret@localhost/university": f"'{university.url}'",
        "postgresql://keeper:secret@localhost/ledger": f"'{postgres.create_database().url}'",
    }.items():
        script = script.replace(shown, real)
    path = os.pathsep.join([str(Path(DP4SQL).parent), str(find_binaries()), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-c", Path(__file__).with_name("prelude.sh").read_text() + script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "PROXY_PORT": port, "DP4SQL_LISTEN": f"127.0.0.1:{port}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(expected, done.stdout), done.stdout + done.stderr


@pytest.fixture(scope="module")
def proxy(university):
    with Proxy(university.url, demo.POLICY.read_text()) as proxy:
        yield proxy


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sql")])
def test_the_sql_of_a_page_is_answered_unless_it_is_marked_as_refused(page, proxy):
    statements = re.split(r";[ \t]*(?:--.*)?\n", "".join(blocks(page, "sql")))
    with proxy.connect() as connection:
        for sql in filter(str.strip, statements):
            try:
                connection.execute(sql)
                refusal = None
            except (psycopg.errors.InsufficientPrivilege, psycopg.errors.FeatureNotSupported) as error:
                refusal = error
            assert (refusal is not None) == ("-- refused" in sql), (sql, refusal)


def test_the_example_policy_is_sound(university, tmp_path):
    (policy,) = blocks("docs/policy.md", "yaml")
    (tmp_path / "policy.yaml").write_text(policy)
    assert "is sound" in dp4sql("check", "--db", university.url, "--policy", tmp_path / "policy.yaml").stdout


def test_each_command_and_option_that_a_page_names_exists():
    mentions = re.findall(r"(?m)(?:^|[ /])dp4sql ([a-z][^#|\n]*)", CODE)
    assert mentions
    for mention in mentions:
        command, words = typer.main.get_command(app), mention.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if re.fullmatch(r"--[a-z-]+", word)} <= known, mention


def test_each_make_target_that_a_page_names_exists():
    named = set(re.findall(r"(?m)^make ([a-z-]+)", CODE))
    assert {"demo", "test"} <= named <= set(re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text()))
