import asyncio
import resource
import sqlite3
import stat
from contextlib import closing, contextmanager

import pytest
from psycopg.conninfo import conninfo_to_dict

from dp4sql_proxy.errors import SetupError, Unavailable
from dp4sql_proxy.ledger import journal, move, postgres
from dp4sql_proxy.ledger.ledger import Ledger
from dp4sql_proxy.ledger.move import move_ledger
from dp4sql_proxy.ledger.tables import open_store
from tests.ledger.support import entries, in_loop, opened, pay, spent
from tests.support.postgres import create_database
from tests.support.proxy import free_port


@contextmanager
def broken(location):
    """No file can grow, or the database drops its connections and takes no more."""
    if isinstance(location, str):
        name = conninfo_to_dict(location)["dbname"]
        admin = create_database()
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        yield
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        return
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((location / "ledger.sqlite-wal").stat().st_size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@in_loop
async def test_a_failing_store_refuses_charges_and_recovers_with_nothing_lost(location, monkeypatch):
    monkeypatch.setattr(journal, "MAX_WAITING_ENTRIES", 1)
    async with opened(location) as ledger:
        await pay(ledger, 1)
        with broken(location):
            await ledger.record("ann", "waits", "exact")
            with pytest.raises(Unavailable) as refusal:
                await pay(ledger, 2)
            with pytest.raises(Unavailable):
                await ledger.record("ann", "one too many", "exact")
            await ledger.remember("key", "a paid answer goes out regardless")
        assert "test_" not in refusal.value.message
        await pay(ledger, 4)
        assert await spent(ledger) == {"people": 5}
        assert [entry.outcome for entry in await entries(ledger)] == ["charged", "exact", "charged"]


@in_loop
async def test_a_charge_that_waits_for_a_lock_stalls_neither_the_loop_nor_reads(tmp_path):
    async with opened(tmp_path) as ledger:
        with closing(sqlite3.connect(tmp_path / "ledger.sqlite", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            charge = asyncio.create_task(pay(ledger, 1))
            for _ in range(20):
                assert await ledger.verifier("ann")
                assert (await ledger.balances("ann"))[0].spent.epsilon == 0
            assert not charge.done()
        assert (await charge)[0].spent.epsilon == 1
        assert (await ledger.balances("ann"))[0].spent.epsilon == 1


@in_loop
async def test_a_ledger_that_stops_answering_is_given_up_on_and_then_used_again(monkeypatch):
    monkeypatch.setattr(postgres, "PATIENCE_SECONDS", 2)
    database = create_database()
    async with opened(database.url) as ledger:
        with database.connect() as other, other.transaction():
            other.execute("LOCK dp4sql_ledger.audit")
            with pytest.raises(Unavailable):
                await pay(ledger, 1)
        await pay(ledger, 2)
        assert await spent(ledger) == {"people": 2}


@in_loop
async def test_a_database_with_other_defaults_still_serialises_charges():
    database = create_database()
    database.execute(
        "ALTER ROLE CURRENT_USER IN DATABASE "
        + database.rows("SELECT current_database()")[0][0]
        + " SET default_transaction_isolation = 'repeatable read'"
    )
    async with opened(database.url) as first, opened(database.url) as second:
        for _ in range(5):
            await asyncio.gather(pay(first, 1), pay(second, 1))
        assert await spent(first) == {"people": 10}


@in_loop
async def test_state_files_are_readable_by_their_owner_only(tmp_path):
    async with opened(tmp_path / "state"):
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    files = {f"ledger.sqlite{suffix}": 0o600 for suffix in ("", "-wal", "-shm")}
    assert modes == {"state": 0o700, **files}


@in_loop
async def test_proxies_that_start_together_create_one_ledger(location):
    ledgers = await asyncio.gather(*(Ledger.open(location) for _ in range(4)))
    assert len({ledger.secret for ledger in ledgers}) == 1
    for ledger in ledgers:
        await ledger.close()


@in_loop
async def test_a_newer_format_is_refused_at_the_start_and_while_serving(location):
    async with opened(location) as ledger:
        store = await open_store(location, create=False)
        await store.write(lambda transaction: transaction.fetch("UPDATE ledger SET format = 2"))
        await store.close()
        with pytest.raises(Unavailable, match="upgraded"):
            await pay(ledger, 1)
    with pytest.raises(SetupError, match="has format 2"):
        await Ledger.open(location)


@in_loop
async def test_reports_do_not_create_a_ledger_in_the_wrong_place(location):
    for _ in range(2):
        with pytest.raises(SetupError, match="no ledger"):
            await Ledger.open(location, create=False)


@in_loop
async def test_a_bad_location_is_explained_without_its_password(tmp_path):
    (tmp_path / "ledger.sqlite").write_text("not a database" * 100)
    closed = f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/ledger"
    for location in (tmp_path, tmp_path / "ledger.sqlite", closed, "mysql://ann:hunter2@127.0.0.1/ledger"):
        with pytest.raises(SetupError, match="cannot") as error:
            await Ledger.open(location)
        assert "hunter2" not in str(error.value)
    assert (tmp_path / "ledger.sqlite").read_text() == "not a database" * 100


@in_loop
async def test_a_ledger_moves_whole_and_the_old_one_takes_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(move, "_PAGE_ROWS", 2)
    url = create_database().url
    async with opened(tmp_path) as old:
        for _ in range(5):
            await pay(old, 1, "1e-8")
        await old.remember("key", "answer")
        before = await old.books(), await entries(old), old.secret
        await move_ledger(tmp_path, url)
        with pytest.raises(Unavailable, match="moved"):
            await pay(old, 1)
    async with opened(url) as new:
        assert (await new.books(), await entries(new), new.secret) == before
        assert (await new.recall("key", 60)).payload == "answer"
        await pay(new, 1)
    with pytest.raises(SetupError, match="moved"):
        await Ledger.open(tmp_path)
    with pytest.raises(SetupError, match="already been moved"):
        await move_ledger(tmp_path, create_database().url)


@in_loop
async def test_a_move_never_overwrites_and_can_be_finished_after_a_failure(tmp_path):
    taken, target = create_database(), create_database()
    async with opened(tmp_path) as old, opened(taken.url):
        with pytest.raises(SetupError, match="already holds a ledger"):
            await move_ledger(tmp_path, taken.url)
        await pay(old, 3)

    await (await Ledger.open(target.url)).close()
    target.execute("ALTER TABLE dp4sql_ledger.audit ADD CONSTRAINT sabotage CHECK (false)")
    with pytest.raises(Unavailable):
        await move_ledger(tmp_path, target.url)
    with pytest.raises(SetupError, match="again to finish"):
        await Ledger.open(tmp_path)

    target.execute("ALTER TABLE dp4sql_ledger.audit DROP CONSTRAINT sabotage")
    await move_ledger(tmp_path, target.url)
    async with opened(target.url) as new:
        assert await spent(new) == {"people": 3}
