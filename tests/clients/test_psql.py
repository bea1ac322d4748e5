import pytest

from tests.clients.programs import run
from tests.server.town import BY_FEEL, READINGS

FEELS = "sad|200\ncalm|200\nglad|200\n"


def psql(town, script, *options):
    return run("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *options, town.url(), input=script)


def test_psql_gets_an_answer_and_its_notice_over_tls(town):
    done = psql(town, f"{BY_FEEL};\n\\conninfo")
    assert done.stdout.startswith(FEELS)
    assert "TLS" in done.stdout
    assert done.stderr.count("NOTICE") == 1


def test_psql_describes_the_exposed_schema_and_nothing_else(town):
    shown = psql(
        town, "\\dt+\n\\d+ person\n\\d district\n\\dT+\n\\l\n\\dn\n\\df\n\\di\n\\du\n\\dp", "-P", "t=off"
    ).stdout
    for expected in ("Parts of town", "person_pkey", "REFERENCES district(id)", "glad", "100"):
        assert expected in shown
    assert "unlisted" not in shown and "hidden" not in shown


def test_psql_copies_and_fetches_by_cursor(town):
    copied = psql(town, f"\\copy ({BY_FEEL}) TO STDOUT (DELIMITER '|')")
    assert copied.stdout == FEELS
    fetched = psql(town, f"{BY_FEEL}; SELECT id FROM reading ORDER BY id;", "-v", "FETCH_COUNT=5000")
    assert fetched.stdout == FEELS + "".join(f"{n}\n" for n in range(1, READINGS + 1))


def test_psql_carries_on_in_a_transaction_after_a_refusal(town):
    options = "-v", "ON_ERROR_ROLLBACK=on", "-v", "ON_ERROR_STOP=0"
    done = psql(town, f"BEGIN; SELECT * FROM person; {BY_FEEL}; COMMIT;", *options)
    assert done.stdout == FEELS
    assert "HINT" in done.stderr


@pytest.mark.parametrize("mode", ["simple", "extended", "prepared", "pipeline"])
def test_pgbench(town, mode):
    script = "SELECT count(*) FROM person WHERE age > :age;\nSELECT name FROM district WHERE id = 1;\n"
    if mode == "pipeline":
        mode, script = "prepared", f"\\startpipeline\n{script}\\endpipeline\n"
    done = run(
        "pgbench",
        "-n",
        "-M",
        mode,
        "-c",
        3,
        "-t",
        5,
        "-f",
        "-",
        town.url(),
        input=f"\\set age random(30, 31)\n{script}",
    )
    assert "processed: 15/15" in done.stdout
