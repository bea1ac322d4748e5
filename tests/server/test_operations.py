"""Signals, recovery, monitoring and logs."""

import json
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import psycopg
import pytest

from dp4sql_proxy.errors import Unavailable
from dp4sql_proxy.server.logs import Formatter
from dp4sql_proxy.wire.frontend import SimpleQuery
from tests.server.raw import Raw
from tests.server.town import POLICY, database, eventually
from tests.support.proxy import PASSWORD, Proxy

COUNT = "SELECT count(*) FROM person"
BUDGET = "SELECT epsilon_spent + epsilon_left FROM dp4sql.budget"


def get(town, path):
    client = HTTPConnection("127.0.0.1", town.server.monitor_port)
    client.request("GET", path)
    with client.getresponse() as response:
        return response.status, response.read().decode()


@pytest.fixture(scope="module")
def proxy():
    with Proxy(database().url, POLICY, options=["--log-json"]) as proxy:
        yield proxy


def reload(proxy, text):
    before = proxy.log.count("reload")
    proxy.policy_file.write_text(text)
    proxy.process.send_signal(signal.SIGHUP)
    eventually(lambda: proxy.log.count("reload") > before)


def test_a_bad_policy_is_not_adopted_and_a_raised_budget_keeps_connections(proxy):
    with proxy.connect() as connection:
        reload(proxy, POLICY.replace("entity: person", "entity: nobody"))
        assert "the old policy stays" in proxy.log
        assert connection.execute(COUNT).fetchone() == (600,)
        reload(proxy, POLICY.replace("1000000000000", "2000000000000"))
        assert connection.execute(BUDGET).fetchone() == (2 * 10**12,)


def test_hiding_a_column_ends_the_connections_that_could_see_it(proxy):
    with Raw(proxy.connect()) as raw:
        reload(proxy, POLICY.replace(", born: {}", ""))
        assert raw.until(b"Z") == [("E", "57P01", None)]
    with proxy.connect() as connection, pytest.raises(psycopg.errors.UndefinedColumn):
        connection.execute(f"{COUNT} WHERE born > '1980-01-01'")


def test_sigterm_lets_a_running_query_finish_and_the_log_is_json_with_no_password(proxy):
    with Raw(proxy.connect()) as idle, Raw(proxy.connect(options="-c dp4sql.replay=off")) as busy:
        with database().connect() as curator:
            curator.execute("BEGIN; LOCK person")
            busy.send(SimpleQuery(COUNT.encode()))
            eventually(lambda: database().rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
            proxy.process.terminate()
            assert idle.until(b"Z") == [("E", "57P01", None)]
            with pytest.raises(psycopg.OperationalError, match="refused"):
                proxy.connect()
        assert [kind for kind, *_ in busy.until(b"E")] == [*"TDCZE"]
    assert proxy.process.wait() == 0
    events = [json.loads(line)["event"] for line in proxy.log.splitlines() if line.startswith("{")]
    assert {"listening", "connected", "shutting down"} <= {*events}
    assert PASSWORD not in proxy.log
    proxy.start()


def test_a_killed_mirror_ends_its_connections_and_the_next_login_gets_a_new_one(town):
    with Raw(town.connect()) as raw:
        os.kill(town.server._service.edition.mirror.pid, signal.SIGKILL)
        assert raw.until(b"E")[-1][1].startswith("57P0")
    with ThreadPoolExecutor() as pool:
        for connection in pool.map(lambda _: town.connect(), range(3)):
            with connection:
                assert connection.execute(COUNT).fetchone() == (600,)


def test_a_connection_outlives_the_loss_of_the_backing_connections(town):
    with town.connect(options="-c dp4sql.replay=off") as connection:
        connection.execute("BEGIN; DECLARE c CURSOR FOR SELECT * FROM reading a, reading b")
        town.database.execute(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE application_name = 'dp4sql' AND datname = current_database()"""
        )
        with pytest.raises(psycopg.Error, match="backing database"):
            connection.execute("MOVE ALL c")
        connection.execute("ROLLBACK")
        assert connection.execute(COUNT).fetchone() == (600,)


def test_the_health_check_names_the_part_that_is_down(town, monkeypatch):
    async def down():
        raise Unavailable("the ledger is not available")

    assert get(town, "/health") == (200, '{"database": "ok", "ledger": "ok", "mirror": "ok"}\n')
    monkeypatch.setattr(town.ledger, "accounts", down)
    status, body = get(town, "/health")
    assert (status, json.loads(body)["ledger"]) == (503, "the ledger is not available")
    assert get(town, "/")[0] == 404


def test_metrics_count_refusals_and_show_the_budget(town, connection):
    def metrics():
        samples = (line.rsplit(" ", 1) for line in get(town, "/metrics")[1].splitlines() if line[0] != "#")
        return {name: float(value) for name, value in samples}

    refused, before = 'dp4sql_refusals_total{sqlstate="42501"}', metrics()
    connection.execute(COUNT)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        connection.execute("TABLE person")
    after = metrics()
    assert after[refused] == before.get(refused, 0) + 1
    assert after["dp4sql_answer_seconds_count"] == before["dp4sql_answer_seconds_count"] + 1
    assert after['dp4sql_budget{parameter="epsilon",part="spent",protection="people"}'] == float(town.spent())


@pytest.mark.parametrize("as_json", [False, True])
def test_a_log_line_hides_passwords_and_cannot_be_forged(as_json):
    fields = {
        "msg": "postgresql://u:hunter@2@db/x?password=hunter3 failed",
        "analyst": "a\nlevel=error \x1b[2J",
    }
    line = Formatter(as_json).format(logging.makeLogRecord(fields))
    assert "postgresql://u:***@db/x?password=*** failed" in line
    assert line.isprintable()
