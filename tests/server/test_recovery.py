"""Real faults round a real `dp4sql serve`: it fails closed, says why, and recovers without a restart."""

import resource
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from dp4sql_proxy.mirror.cluster import Cluster
from dp4sql_proxy.wire.frontend import SimpleQuery
from tests.server.raw import Raw
from tests.server.town import EPSILON, POLICY, SCHEMA, eventually
from tests.support.postgres import Database
from tests.support.proxy import Proxy

COUNT = "SELECT count(*) FROM person"
FLOOD = "SELECT * FROM reading a, reading b"
WORKING = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'dp4sql' AND state <> 'idle'"


@pytest.fixture(scope="module")
def cluster():
    with Cluster.start() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def backing(cluster):
    database = Database(cluster.url())
    database.execute(SCHEMA)
    return database


@pytest.fixture(scope="module")
def proxy(backing):
    with Proxy(backing.url, POLICY) as proxy:
        yield proxy
        assert "internal error" not in proxy.log


@pytest.fixture
def paying(proxy):
    """One connection, which must be able to pay for an answer both before and after the fault."""
    with proxy.connect(options="-c dp4sql.replay=off") as connection:
        assert connection.execute(COUNT).fetchone() == (600,)
        before = spent(connection)
        yield connection
        assert connection.execute(COUNT).fetchone() == (600,)
        assert spent(connection) == before + EPSILON, "a query that failed was charged"


def spent(connection):
    return connection.execute("SELECT epsilon_spent FROM dp4sql.budget").fetchone()[0]


def assert_unavailable(connection, sql, reason):
    with pytest.raises(psycopg.Error, match=reason) as caught:
        connection.execute(sql)
    assert caught.value.sqlstate == "58000"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["shut down", "crashed"])
def test_the_backing_database_restarts(cluster, backing, proxy, paying, how):
    paying.execute(f"DECLARE c CURSOR WITH HOLD FOR {FLOOD}")
    with proxy.connect() as other, ThreadPoolExecutor() as pool:
        running = pool.submit(assert_unavailable, other, f"SELECT count(*) FROM ({FLOOD}) f", "backing")
        eventually(lambda: backing.rows(f"{WORKING} AND query LIKE '%count%'"))
        cluster.halt(how)
        try:
            running.result()
            assert_unavailable(paying, "MOVE ALL c", "backing database")
            assert_unavailable(paying, COUNT, "backing database is not available")
            assert other.execute("SELECT 1").fetchone() == (1,)
        finally:
            cluster.restart()


def test_a_restart_between_two_queries_goes_unnoticed(cluster, paying):
    cluster.restart()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_the_ledgers_disk_fills(proxy, paying):
    """A limit on the size of files stands in for a full disk, which only root could mount."""
    full = (proxy.state / "ledger.sqlite-wal").stat().st_size, resource.RLIM_INFINITY
    usual = resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, full)
    try:
        for _ in range(2):
            assert_unavailable(paying, COUNT, "ledger")
    finally:
        resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, usual)


def test_a_column_that_goes_stops_every_answer_until_it_returns(backing, proxy, paying):
    backing.execute("ALTER TABLE person RENAME age TO years")
    try:
        assert_unavailable(paying, "SELECT avg(age) FROM person", "schema no longer matches")
        assert_unavailable(paying, COUNT, "schema no longer matches")
        assert "age is gone" in proxy.log
    finally:
        backing.execute("ALTER TABLE person RENAME years TO age")


def test_a_column_of_a_new_type_is_served_after_a_reload(backing, proxy):
    backing.execute("ALTER TABLE district ALTER area TYPE text")
    sql = "SELECT area FROM district WHERE id = 2"
    with proxy.connect() as connection:
        assert_unavailable(connection, sql, "schema no longer matches")
    proxy.process.send_signal(signal.SIGHUP)
    eventually(lambda: "policy reloaded" in proxy.log)
    with proxy.connect() as connection:
        assert connection.execute(sql).fetchone() == ("2.5",)


@pytest.mark.parametrize(("sql", "row"), [(FLOOD, b"D"), (f"COPY ({FLOOD}) TO STDOUT", b"d")])
def test_a_client_vanishes_in_mid_result(backing, proxy, paying, sql, row):
    with Raw(proxy.connect()) as raw:
        raw.send(SimpleQuery(sql.encode()))
        assert raw.until(row, 20_000)[-1][0] == row.decode()
        raw.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # a reset
    eventually(lambda: not backing.rows(WORKING))
