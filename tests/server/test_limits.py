"""Limits, deadlines and cancelling. Tests lower a limit where the real one would make them slow."""

import gc
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from dp4sql_proxy.algebra.ir import Constant
from dp4sql_proxy.release import releaser
from dp4sql_proxy.server import limits
from dp4sql_proxy.wire.framing import UINT32, frame
from dp4sql_proxy.wire.frontend import Parse, SimpleQuery
from tests.server.raw import Raw
from tests.server.town import ENDLESS, eventually

COUNT = "SELECT count(*) FROM person"
FLOOD = b"SELECT a.*, b.* FROM reading a, reading b"
OPEN = "DECLARE c{} CURSOR WITH HOLD FOR SELECT * FROM reading, district"


@pytest.fixture(scope="module")
def others(town):
    names = ["flo", "hugh"]
    for name in names:
        town.add_analyst(name)
    return names


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_a_query_past_the_size_limit_is_refused_and_one_at_it_is_answered(connection):
    padding = limits.QUERY_BYTES - len(COUNT)
    assert connection.execute(COUNT + " " * padding).fetchone() == (600,)
    for limit, sql, parameters in [
        (limits.QUERY_BYTES, COUNT + " " * (padding + 1), None),
        (limits.QUERY_TOKENS, "(" * (limits.QUERY_TOKENS + 1), None),
        (limits.MESSAGE_BYTES, COUNT + " " * 10 * limits.MESSAGE_BYTES, None),
        (limits.MESSAGE_BYTES, "SELECT %s", ["x" * limits.MESSAGE_BYTES]),
    ]:
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=str(limit)):
            connection.execute(sql, parameters)
    assert connection.execute(COUNT).fetchone() == (600,)


def test_a_connection_survives_a_first_message_that_is_too_long(town):
    with Raw(town.connect()) as raw:
        raw.send(SimpleQuery(b" " * limits.MESSAGE_BYTES))
        assert raw.until(b"Z") == [("E", "54000", None), ("Z", b"I")]
        raw.send(SimpleQuery(b""))
        assert raw.until(b"Z") == [("I", b""), ("Z", b"I")]


@pytest.mark.parametrize(
    ("message", "sqlstate"),
    [
        (b"Q" + UINT32.pack(3), "08P01"),
        (frame(b"?"), "08P01"),
        (frame(b"B", b"\0\0\xff\xff"), "08P01"),
    ],
)
def test_a_bad_message_ends_the_connection_with_a_reason(town, message, sqlstate):
    with Raw(town.connect()) as raw:
        raw.send(message)
        assert raw.until(b"Z") == [("E", sqlstate, None)]


def test_a_huge_row_is_not_buffered(town, monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 10_000)
    with town.connect() as connection, pytest.raises(psycopg.OperationalError, match="a row exceeds"):
        connection.execute("SELECT repeat('x', 100000)")


def test_a_huge_row_of_a_public_table_is_refused(connection):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=f"limit of {limits.ROW_BYTES} bytes"):
        connection.execute("SELECT repeat('x', 20000000) FROM district LIMIT 1")
    assert connection.execute(COUNT).fetchone() == (600,)


@pytest.mark.parametrize(
    ("limit", "value", "make", "free"),
    [
        ("PREPARED_STATEMENTS", 3, "PREPARE p{} AS SELECT 1", "DEALLOCATE p0"),
        ("PREPARED_BYTES", 30, "PREPARE p{} AS SELECT 1", "DEALLOCATE ALL"),
        ("PORTALS", 3, "DECLARE c{} CURSOR WITH HOLD FOR SELECT 1", "CLOSE c0"),
        ("ANALYST_OPEN_RESULTS", 3, OPEN, "CLOSE c0"),
        ("OPEN_RESULTS", 3, OPEN, "DISCARD ALL"),
    ],
)
def test_what_a_connection_holds_is_limited_until_some_is_freed(town, monkeypatch, limit, value, make, free):
    monkeypatch.setattr(limits, limit, value)
    with town.connect() as connection:
        for n in range(3):
            connection.execute(make.format(n))
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=str(value)):
            connection.execute(make.format(3))
        connection.execute(free)
        connection.execute(make.format(3))
    eventually(lambda: not town.backing_work())


@pytest.mark.parametrize(
    "make",
    [
        f"PREPARE p{{}} AS SELECT '{'x' * 150_000}'",
        "DECLARE c{} CURSOR WITH HOLD FOR SELECT (id, note) FROM reading LIMIT 2000",
    ],
    ids=["statements", "rows"],
)
def test_an_analysts_memory_is_limited_over_all_their_connections(town, others, monkeypatch, make):
    monkeypatch.setattr(limits, "ANALYST_BYTES", 2_000_000)
    with ExitStack() as stack:
        connections = [stack.enter_context(town.connect()) for _ in range(8)]
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="at most 2000000 bytes"):
            for n, connection in enumerate(connections):
                connection.execute(make.format(n))
        assert connection is not connections[0]
        stack.enter_context(town.connect(others[0])).execute(make.format(0))
        for each in connections:
            each.execute("DISCARD ALL")
        connection.execute(make.format(0))


def test_messages_that_are_half_sent_count_against_an_analysts_memory(town, connection, monkeypatch):
    monkeypatch.setattr(limits, "ANALYST_BYTES", 3_000_000)
    large = ["x" * 1_100_000]
    with Raw(town.connect()) as raw:
        raw.send(b"Q" + UINT32.pack(2_000_000))
        eventually(lambda: any(s._client.buffered == 2_000_000 for s in list(town.server._sessions.all)))
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="at most 3000000 bytes"):
            connection.execute("SELECT length(%s)", large)
        with town.connect() as doomed, pytest.raises(psycopg.OperationalError, match="at most 3000000"):
            doomed.execute("SELECT repeat('x', 1100000)")
    eventually(lambda: len(town.server._sessions.all) == 1)
    assert connection.execute("SELECT length(%s)", large).fetchone() == (1_100_000,)


def test_no_cache_keeps_a_large_query_for_long(connection, monkeypatch):
    def kept():
        gc.collect()
        texts = {each.text for each in gc.get_objects() if type(each) is Constant}
        return [word for word in "ab" if f"{word} 0" in texts]

    monkeypatch.setattr(releaser, "_CACHED_CHARACTERS", 3000)
    for word in "ab":
        names = ", ".join(f"'{word} {n}'" for n in range(300))
        connection.execute(f"SELECT feel, avg(age) FROM person WHERE name IN ({names}) GROUP BY feel")
        assert kept() == [word]


def test_analysts_who_flood_the_database_leave_room_for_another(town, others):
    shared, stuck = town.server._shared, b"SELECT count(*) FROM district"
    with town.database.connect() as curator, ExitStack() as stack:
        flood = [stack.enter_context(Raw(town.connect(name))) for name in others for _ in range(9)]
        curator.execute("BEGIN; LOCK district")
        for raw in flood:
            raw.send(SimpleQuery(stuck))
        eventually(lambda: len(shared._waiting) == len(flood) - 2 * limits.ANALYST_QUERIES)
        assert +shared._running == dict.fromkeys(others, limits.ANALYST_QUERIES)
        flood.append(stack.enter_context(Raw(town.connect())))
        flood[-1].send(SimpleQuery(stuck))
        eventually(lambda: shared._running["ann"])
        flood.pop(0).socket.shutdown(socket.SHUT_RDWR)
        flood.pop(7).socket.shutdown(socket.SHUT_RDWR)
        curator.execute("ROLLBACK")
        assert all(("C", b"SELECT 1\0") in raw.until(b"Z") for raw in flood)
    eventually(lambda: not shared._waiting and not shared._running.total())


@pytest.mark.parametrize("limit", ["CONNECTIONS", "ANALYST_CONNECTIONS"])
def test_connections_are_limited(town, monkeypatch, limit):
    eventually(lambda: not town.server._sessions.all)
    monkeypatch.setattr(limits, limit, 2)
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(town.connect())
        with pytest.raises(psycopg.OperationalError, match="too many connections"):
            town.connect()


def test_a_silent_client_is_dropped(town, monkeypatch):
    monkeypatch.setattr(limits, "LOGIN_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", town.port), timeout=60) as client:
        assert b"the login took more than" in client.recv(4096)


@pytest.mark.parametrize(
    "opening", [SimpleQuery(b"BEGIN"), Parse(b"", b"SELECT 1"), SimpleQuery(OPEN.format(1).encode())]
)
def test_a_client_that_holds_something_and_falls_silent_is_dropped(town, connection, monkeypatch, opening):
    monkeypatch.setattr(limits, "IDLE_IN_TRANSACTION_SECONDS", 0.05)
    with Raw(town.connect()) as raw:
        raw.send(opening)
        assert raw.until(b"E")[-1] == ("E", "25P03", None)
    assert connection.execute("SELECT 1").fetchone() == (1,)


def test_lifting_the_mirrors_time_out_does_not_lift_the_proxys(town, monkeypatch):
    with town.connect(options="-c statement_timeout=0 -c client_connection_check_interval=0") as connection:
        pid = connection.info.backend_pid
        with (
            monkeypatch.context() as patch,
            pytest.raises(psycopg.OperationalError, match="ran one statement"),
        ):
            patch.setattr(limits, "OVERRUN_SECONDS", 0.1 - 300)
            connection.execute("SELECT pg_sleep(600)")
    eventually(lambda: not is_running(pid))


@pytest.mark.parametrize(
    ("sql", "tls"),
    [(FLOOD, "disable"), (b"SELECT generate_series(1, 1000000000), repeat('x', 999)", "require")],
)
def test_a_client_that_stops_reading_stops_the_source_and_is_then_dropped(town, monkeypatch, sql, tls):
    sessions = town.server._sessions
    eventually(lambda: not sessions.all)
    with closing(town.connect(sslmode=tls)) as connection:
        (session,) = sessions.all
        connection.pgconn.send_query(sql)
        eventually(lambda: session._client.stalled_since)
        assert session._client._transport.get_write_buffer_size() < 4 * limits.MIB
        monkeypatch.setattr(limits, "UNREAD_SECONDS", 0.05)
        eventually(lambda: not sessions.all and not town.backing_work())


def test_a_cancel_stops_the_backing_query(town, connection):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(connection.execute, ENDLESS)
        eventually(lambda: ("active",) in town.backing_work())
        connection.cancel_safe()
        assert "user request" in str(running.exception())
    eventually(lambda: not town.backing_work())
    assert connection.execute(COUNT).fetchone() == (600,)


def test_a_cancel_stops_a_private_query_that_is_waiting_for_the_database(town):
    with town.connect(options="-c dp4sql.replay=off") as connection, ThreadPoolExecutor() as pool:
        with town.database.connect() as curator:
            curator.execute("BEGIN; LOCK person")
            running = pool.submit(connection.execute, COUNT)
            eventually(lambda: town.database.rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
            connection.cancel_safe()
            assert running.exception().sqlstate == "57014"
            eventually(lambda: not town.backing_work())
        assert connection.execute(COUNT).fetchone() == (600,)


def test_a_cancel_stops_a_query_in_the_mirror_and_an_idle_one_does_nothing(town, connection):
    connection.cancel_safe()
    assert connection.execute(COUNT).fetchone() == (600,)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(connection.execute, "SELECT pg_sleep(30)")
        eventually(lambda: connection.cancel_safe() or running.done())
        assert running.exception().sqlstate == "57014"


def test_statement_timeout_covers_the_backing_query(town, connection):
    connection.execute("SET statement_timeout = '200ms'")
    with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
        connection.execute(ENDLESS)
    eventually(lambda: not town.backing_work())
    connection.execute("RESET statement_timeout")
    assert connection.execute(COUNT).fetchone() == (600,)


def test_an_interrupted_cursor_does_not_pass_for_a_finished_one(connection):
    connection.execute(
        f"BEGIN; DECLARE c CURSOR FOR {FLOOD.decode()}; SAVEPOINT a; SET statement_timeout = 200"
    )
    with pytest.raises(psycopg.errors.QueryCanceled):
        connection.execute("MOVE ALL c")
    connection.execute("ROLLBACK TO a")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        connection.execute("FETCH c")


@pytest.mark.parametrize("sql", [ENDLESS.encode(), FLOOD])
def test_a_vanished_client_stops_its_backing_query(town, sql):
    with Raw(town.connect()) as raw:
        raw.send(SimpleQuery(sql))
        eventually(lambda: ("active",) in town.backing_work())
        raw.socket.shutdown(socket.SHUT_RDWR)
    eventually(lambda: not town.backing_work())
