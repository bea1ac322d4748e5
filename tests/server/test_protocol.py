"""Each script must get the same messages from the proxy as from a read-only PostgreSQL."""

import struct
from itertools import groupby

import pytest

from dp4sql_proxy.wire.framing import frame
from dp4sql_proxy.wire.frontend import FLUSH, PORTAL, STATEMENT, SYNC, Bind, Close, Describe, Execute, Parse
from dp4sql_proxy.wire.frontend import SimpleQuery as _Query
from tests.server.raw import Raw
from tests.server.town import BY_FEEL

COUNT = "SELECT count(*) FROM person"
OLDER = "SELECT count(*) AS n, sum(age) FROM person WHERE age > $1"
SMALL = "SELECT * FROM district ORDER BY id"
LARGE = "SELECT * FROM reading ORDER BY id"
SOURCES = {"private": BY_FEEL, "small": SMALL, "large": LARGE, "catalog": "SELECT generate_series(1, 3)"}


def query(sql):
    return _Query(sql.encode())


def parse(sql, name="", types=()):
    return Parse(name.encode(), sql.encode(), types)


def bind(*values, portal="", statement="", formats=(), results=()):
    return Bind(portal.encode(), statement.encode(), values, formats, results)


def execute(portal="", rows=0):
    return Execute(portal.encode(), rows)


def run(sql, *values, results=()):
    return [parse(sql), bind(*values, results=results), Describe(PORTAL, b""), execute()]


def queries(*texts):
    return [query(text) for text in texts]


SCRIPTS = {
    "empty queries": [*queries("", ";", "-- nothing", "/* open"), *run(""), SYNC],
    "text parameter": [*run(OLDER, b"40"), *run(OLDER, None)[:1], SYNC],
    "binary parameter": [
        parse(OLDER, types=(20,)),
        bind(struct.pack("!q", 40), formats=(1,), results=(1, 0)),
        *(Describe(PORTAL, b""), execute(), SYNC),
    ],
    "parameter in the select list": [
        *run("SELECT $1::text, count(*) + $2 FROM person", b"it's \\", b"1"),
        SYNC,
    ],
    "bad parameter": [*run(OLDER, b"forty"), SYNC, query(COUNT)],
    "too few parameters": [*run(OLDER), SYNC],
    "too many formats": [*run(COUNT, results=(0, 0)), SYNC],
    "named statement, used twice": [
        *(parse(OLDER, "s"), Describe(STATEMENT, b"s"), SYNC),
        *(bind(b"30", statement="s"), execute(), bind(b"60", statement="s"), execute(), SYNC),
        *(Close(STATEMENT, b"s"), bind(b"30", statement="s"), execute(), SYNC),
    ],
    "a duplicate name keeps the first statement": [
        *(parse(COUNT, "s"), SYNC, parse("SELECT 1", "s"), SYNC, bind(statement="s"), execute(), SYNC),
        *(parse("SELECT 1", "t"), SYNC, parse(COUNT, "t"), SYNC, bind(statement="t"), execute(), SYNC),
    ],
    "a skipped Close keeps the statement": [
        *(parse(COUNT, "s"), SYNC, *run("SELECT 1 / 0"), Close(STATEMENT, b"s"), SYNC),
        *(bind(statement="s"), execute(), SYNC),
    ],
    "long names are truncated": [parse(COUNT, "s" * 70), bind(statement="s" * 63), execute(), SYNC],
    "the unnamed statement outlives a sync but not a query": [
        *(parse(COUNT), SYNC, bind(), execute(), SYNC, query(COUNT), bind(), execute(), SYNC),
    ],
    "a failed query leaves no unnamed statement": [
        query(f"DECLARE c CURSOR FOR {COUNT}"),
        bind(),
        execute(),
        SYNC,
    ],
    "duplicate portal": [parse(COUNT), bind(portal="p"), bind(portal="p"), execute("p"), SYNC],
    "unknown portal": [execute("p"), SYNC, Describe(PORTAL, b"p"), SYNC],
    "error before": [*run("SELECT 1 / 0"), *run(COUNT), SYNC, *run(COUNT), SYNC],
    "error after": [*run(COUNT), *run("SELECT nothing FROM person"), *run(COUNT), SYNC],
    "a query is skipped after an error": [parse("SELEC"), query(COUNT), SYNC],
    "a query with no sync before it": [*run(COUNT), query(COUNT)],
    "flush": [parse(COUNT), FLUSH, bind(), FLUSH, execute(), FLUSH, SYNC],
    "two statements in one Parse": [*run(f"{COUNT}; SELECT 1"), SYNC],
    "stray copy messages": [frame(b"d", b"x"), frame(b"c"), query(COUNT)],
    "aborted transaction": [
        *(parse(COUNT, "s"), SYNC, *queries("BEGIN", "SELECT 1 / 0", COUNT, f"{COUNT}; {COUNT}")),
        *(bind(statement="s"), execute(), SYNC, query(f"ROLLBACK; {COUNT}")),
    ],
    "savepoints": queries(
        "BEGIN",
        f"SAVEPOINT a; {COUNT}; SELECT 1 / 0; {COUNT}",
        f"ROLLBACK TO a; RELEASE a; {COUNT}",
        "COMMIT",
    ),
    "error positions": queries(
        " /* é */ SELECT nothing FROM person",
        f"{COUNT}; SELECT nothing FROM person",
        f"{COUNT}; SELECT nothing",
        f"{COUNT}; COPY (SELECT nothing FROM person) TO STDOUT",
        "SELEC 1",
    ),
    "a batch is checked before it runs": queries(f"{COUNT}; SELEC 1", "BEGIN", f"{COUNT}; SELEC 1", "END"),
    "a batch is one transaction": queries(
        f"SET application_name = a; {COUNT}; SELECT 1 / 0",
        f"SET LOCAL work_mem = 77; {COUNT}; SHOW work_mem",
        "SHOW application_name; SHOW work_mem",
    ),
    "transactions within a batch": queries(
        f"{COUNT}; BEGIN; {COUNT}", f"COMMIT; {COUNT}; COMMIT; {COUNT}; ROLLBACK", f"{COUNT}; SAVEPOINT a"
    ),
    "semicolons that end nothing": queries(
        r"""SELECT ';', E'\';', $a$;$$;$a$ AS "x;", count(*) /* ; /* ; */ ; */ FROM person -- ;"""
        + "\n;;"
        + COUNT
    ),
    "escaped table name": queries(
        r'SELECT count(*) FROM U&"p\0065rson"', 'SELECT count(*) FROM public."person"'
    ),
    "no columns": queries(
        "SELECT FROM district", "BEGIN; DECLARE c CURSOR FOR SELECT FROM district; FETCH 2 c"
    ),
    "row values": queries("SELECT (id, name), ARRAY[id] FROM district ORDER BY id"),
    "a table's name in a catalog query": queries("SELECT 1 AS a, person FROM (SELECT 2) t(person)"),
    "prepare and execute": queries(
        f"PREPARE p AS {OLDER}; EXECUTE p(20 + 20); EXECUTE p('60')",
        "EXECUTE p",
        f"DEALLOCATE p; PREPARE p AS {COUNT}; EXECUTE p",
        "DEALLOCATE ALL; PREPARE p AS SELECT 7; EXECUTE p",
        "DISCARD ALL",
        "EXECUTE p",
    ),
    "SQL and the protocol share statements": [
        *(parse(OLDER, "s"), SYNC, query("EXECUTE s(50)"), *run(f"PREPARE t (int) AS {OLDER}"), SYNC),
        *(bind(b"50", statement="t"), execute(), *run("EXECUTE t(30)", results=(1,)), SYNC),
    ],
    "cursor with a parameter": [
        *(
            query("BEGIN"),
            *run(f"DECLARE c CURSOR FOR {OLDER}", b"50"),
            *run("FETCH ALL c", results=(1,)),
            SYNC,
        ),
    ],
    "scrolling": queries(
        f"BEGIN; DECLARE c SCROLL CURSOR FOR {BY_FEEL}; DECLARE d SCROLL CURSOR FOR {SMALL}",
        "FETCH LAST c; FETCH BACKWARD 2 c; FETCH ABSOLUTE 2 d; FETCH PRIOR d",
    ),
    "cursor outside a transaction": queries(f"DECLARE c CURSOR FOR {COUNT}"),
    "copy of a table": queries("COPY district TO STDOUT", "COPY public.district (name, id) TO STDOUT CSV"),
    "copy under other settings": queries("SET DateStyle = German", "COPY district TO STDOUT"),
    "copy of no rows": queries(
        "COPY (SELECT * FROM reading WHERE id < 0) TO STDOUT (FORMAT csv, HEADER)",
        "COPY (SELECT * FROM reading WHERE id < 0) TO STDOUT (FORMAT binary)",
    ),
    "copy with a bad option": queries(f"COPY ({COUNT}) TO STDOUT (DELIMITER 'ab')"),
    "date styles": [
        query("SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET extra_float_digits = -3"),
        *queries("SET TIME ZONE 'Asia/Kolkata'", SMALL, "SELECT * FROM reading WHERE id < 3 ORDER BY id"),
        *run("SELECT count(*) FROM person WHERE born < $1", b"03/02/1980"),
        *run("SELECT id, $2::interval FROM district WHERE area = $1", b"0.3333333333333333", b"-1 2:03:04"),
        *(*run("SHOW DateStyle"), SYNC),
        query("PREPARE p AS SELECT count(*) FROM person WHERE born < $1; EXECUTE p('03/02/1980')"),
    ],
    "the clock": queries(
        "BEGIN", "SELECT now() = transaction_timestamp(), count(*) FROM person WHERE born < current_date"
    ),
    "latin-1": [
        *queries("SET client_encoding = LATIN1", SMALL, "COPY district TO STDOUT"),
        _Query("SELECT id AS \"é\" FROM district WHERE name LIKE 'Sü%'".encode("latin1")),
        *(*run("SELECT name FROM district WHERE name LIKE $1", "Sü%".encode("latin1"), results=(1,)), SYNC),
    ],
    "invalid bytes": [_Query(b"SELECT '\xff' FROM person"), query(COUNT)],
    "old-style strings": queries(
        "SET standard_conforming_strings = off; SET escape_string_warning = off",
        r"SELECT 'a\';b', count(*) FROM person; COPY (SELECT * FROM district) TO STDOUT",
    ),
    "writes": queries(
        "INSERT INTO district VALUES (9, 'x')",
        "UPDATE person SET age = 1",
        "DELETE FROM person",
        "TRUNCATE person",
        "CREATE TEMP TABLE t (a int)",
        "DROP TABLE person",
        "SELECT * INTO t FROM person",
        "SELECT * FROM district FOR UPDATE",
        "WITH gone AS (DELETE FROM person RETURNING *) SELECT count(*) FROM gone",
        "WITH t AS (SELECT 1) UPDATE person SET age = 1",
        "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END; SELECT 1",
        "CREATE TABEL t",
        "INSERT INTO nowhere VALUES (1)",
    ),
    "writes in the extended protocol": [
        *(parse("DELETE FROM person WHERE id = $1"), Describe(STATEMENT, b""), bind(b"1"), execute(), SYNC),
        *(query("BEGIN"), *run("CREATE TABLE t (a int)"), SYNC, query("ROLLBACK")),
    ],
    "columns named as writes are": queries(
        'SELECT (update), 1 AS into, t.for FROM (SELECT 1, 2) t(update, "for")'
    ),
}
for source, sql in SOURCES.items():
    SCRIPTS |= {
        f"{source}: simple": [query(sql)],
        f"{source}: binary": [*run(sql, results=(1,)), SYNC],
        f"{source}: suspended": [
            *(query("BEGIN"), parse(sql), bind(portal="p"), execute("p", 2), SYNC, query(COUNT)),
            *(
                Describe(PORTAL, b"p"),
                execute("p", 1),
                execute("p", 12_000),
                execute("p"),
                execute("p"),
                SYNC,
            ),
            *(query("COMMIT"), execute("p"), SYNC),
        ],
        f"{source}: cursor": [
            *queries(
                f"BEGIN; DECLARE c CURSOR FOR {sql}", "FETCH c; MOVE 1 IN c", "FETCH FORWARD 11000 FROM c"
            ),
            *(parse("FETCH 5 c"), bind(results=(1,)), execute(rows=3), execute(), SYNC),
            *queries("MOVE ALL c", "FETCH ALL c", "CLOSE c", "FETCH c"),
        ],
        f"{source}: held cursor": queries(
            f"DECLARE c BINARY CURSOR WITH HOLD FOR {sql}",
            "FETCH 2 c",
            "BEGIN; ROLLBACK",
            "FETCH c",
            "CLOSE ALL",
            "FETCH c",
        ),
        f"{source}: cursor rolled back": queries(
            f"BEGIN; SAVEPOINT a; DECLARE c CURSOR FOR {sql}; ROLLBACK TO a",
            "FETCH c",
            "ROLLBACK TO a; DECLARE c CURSOR FOR SELECT 7; FETCH c",
        ),
        f"{source}: copy": [
            *(
                query(f"COPY ({sql}) TO STDOUT (FORMAT csv, HEADER)"),
                *run(f"COPY ({sql}) TO STDOUT BINARY"),
                SYNC,
            ),
        ],
    }


VERSION = "SHOW server_version_num"


def play(connection, script):
    with Raw(connection) as raw:
        raw.send(*script, query("ROLLBACK"), query("VALUES ('the end')"))
        seen = []
        while not any(b"the end" in row for kind, row, *_ in seen[-3:] if kind == "D"):
            seen += raw.until(b"Z") or pytest.fail(f"the connection closed after {seen[-3:]}")
    # The order in which changed settings are reported differs between versions.
    runs = groupby(seen, key=lambda message: message[0] == "S")
    return [message for is_status, run in runs for message in (sorted(run) if is_status else run)]


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_proxy_replies_as_postgresql_does(town, name):
    if name == "a query with no sync before it" and int(town.database.rows(VERSION)[0][0]) >= 180000:
        pytest.xfail("PostgreSQL 18 leaves the pipeline's transaction open, and the proxy ends it")
    options = "-c default_transaction_read_only=on -c TimeZone=UTC"
    expected = play(town.database.connect(options=options, sslmode="disable"), SCRIPTS[name])
    seen = play(town.connect(), SCRIPTS[name])
    differs = next((n for n, pair in enumerate(zip(seen, expected, strict=False)) if pair[0] != pair[1]), 0)
    assert seen[differs : differs + 3] == expected[differs : differs + 3]
    assert len(seen) == len(expected)
