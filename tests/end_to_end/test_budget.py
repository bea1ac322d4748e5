"""No race, crash or outage gets more answers than the budget pays for."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.end_to_end.people import Analyst, policy
from tests.support.postgres import create_database
from tests.support.proxy import Proxy

COUNT = "SELECT count(*) FROM users"


def race(proxies):
    """One connection to each proxy listed, all asking at once. Gives each one's SQLSTATE, or `answered`."""
    start = threading.Barrier(len(proxies), timeout=120)

    def ask(proxy):
        with Analyst(proxy) as analyst:
            start.wait()
            try:
                analyst.rows(COUNT)
            except psycopg.Error as error:
                return error.sqlstate
            return "answered"

    with ThreadPoolExecutor(len(proxies)) as pool:
        return sorted(pool.map(ask, proxies))


def living():
    """Each running process's parent, by its id."""
    listing = subprocess.run(
        ["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True, check=True
    )
    fields = map(str.split, listing.stdout.splitlines())
    return {int(pid): int(parent) for pid, parent, state in fields if not state.startswith("Z")}


def descendants(pid):
    parents, family = living(), {pid}
    while born := {child for child, parent in parents.items() if parent in family} - family:
        family |= born
    return family - {pid}


def test_thirty_racing_connections_get_ten_answers_and_a_kill_gives_none_back(people_database):
    with Proxy(people_database.url, policy(epsilon=10)) as proxy:
        assert race([proxy] * 30) == ["53400"] * 20 + ["answered"] * 10

        with Analyst(proxy):
            children = descendants(proxy.process.pid)
            assert len(children) >= 3, "the mirror's processes were not found"
            proxy.kill()
            while children & living().keys():  # an orphan runs into the test's time-out
                time.sleep(0.05)

        proxy.start()
        with Analyst(proxy) as ann:
            assert ann.spent() == 10
            with pytest.raises(psycopg.Error, match="ε = 0 is left") as refusal:
                ann.rows(COUNT)
            assert refusal.value.sqlstate == "53400"
            assert ann.value("SELECT count(*) FROM ballots") == 100

        proxy.stop()
        proxy.policy_file.write_text(policy(epsilon=10, name="renamed"))
        with pytest.raises(AssertionError, match="dp4sql protection rename users"):
            proxy.start()


def test_a_rollback_gives_nothing_back(ann):
    before = ann.spent()
    with ann.connection.transaction(force_rollback=True):
        ann.rows(COUNT)
    assert ann.spent() == before + 1


def test_three_proxies_share_one_ledger(people_database):
    ledger = create_database()
    with ExitStack() as stack:
        proxies = [
            stack.enter_context(
                Proxy(people_database.url, policy(epsilon=13), analysts=new, ledger=ledger.url)
            )
            for new in (["ann"], [], [])
        ]
        first, second, third = analysts = [stack.enter_context(Analyst(proxy)) for proxy in proxies]

        for analyst in analysts:
            analyst.set(replay="on")
        doors = "SELECT door, count(*) FROM visits GROUP BY 1 ORDER BY 1"
        assert first.rows(doors) == second.rows(doors) == third.rows(doors)
        assert third.spent() == 1

        first.rows("SELECT count(*) FROM visits")
        proxies[0].kill()
        assert second.spent() == 2
        proxies[0].start()

        name, admin = conninfo_to_dict(ledger.url)["dbname"], people_database
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        with pytest.raises(psycopg.Error, match="ledger is unavailable"):
            second.rows("SELECT sum(age) FROM users")
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        second.rows("SELECT sum(age) FROM users")

        assert race(proxies * 10) == ["53400"] * 20 + ["answered"] * 10
        assert third.spent() == 13
