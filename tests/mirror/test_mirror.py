import asyncio
import json
import os
import signal
import sys

import psycopg
import pytest
from psycopg import errors

from dp4sql_proxy.engines.base import Collation
from dp4sql_proxy.mirror.mirror import Mirror


@pytest.fixture
def ann(mirrored):
    with mirrored.connect("ann") as connection:
        yield connection


def column(connection, sql):
    return [value for (value,) in connection.execute(sql)]


def test_catalogs_show_the_exposed_schema_and_nothing_hidden(ann):
    names = "SELECT relname FROM pg_class UNION ALL SELECT attname FROM pg_attribute"
    assert not [n for n in column(ann, f"{names} UNION ALL SELECT typname FROM pg_type") if "hidden" in n]
    assert column(ann, "SELECT reltuples FROM pg_class WHERE relname = 'users'")[0] <= 0
    assert column(ann, "SELECT unnest(enum_range(NULL::plan))") == ["free", "it's paid"]
    assert ann.execute(
        "SELECT table_name, constraint_type FROM information_schema.table_constraints"
        " WHERE constraint_type <> 'CHECK' AND table_schema <> 'pg_catalog' ORDER BY 1, 2"
    ).fetchall() == [("orders", "FOREIGN KEY"), ("orders", "PRIMARY KEY"), ("users", "PRIMARY KEY")]


def test_comments_say_what_is_private_and_what_is_declared(ann):
    assert ann.execute(
        """SELECT obj_description('users'::regclass), col_description('users'::regclass, 2),
                  obj_description(o), col_description(o, 3), col_description(o, 4)
           FROM CAST('"Sales".orders' AS regclass) o"""
    ).fetchone() == (
        "People [private rows: people]",
        "In years [private: people; range 0 to 90]",
        "[private columns: people; at most 3 rows per user_id]",
        "[private: people]",
        "[public]",
    )


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM users",
        "SELECT * FROM users WHERE false",
        "EXPLAIN SELECT 1 FROM users",
        "COPY users TO STDOUT",
        "SELECT query_to_xml('SELECT count(*) FROM users', true, true, '')",
        "DECLARE c CURSOR WITH HOLD FOR SELECT count(*) FROM users",
    ],
)
def test_no_statement_answers_from_an_empty_table(ann, sql):
    with pytest.raises(errors.FeatureNotSupported, match="cannot be read in this way"):
        if sql.startswith("COPY"):
            with ann.cursor().copy(sql) as copy:
                list(copy)
        else:
            ann.execute(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT pg_advisory_lock(1)",
        "SELECT pg_try_advisory_xact_lock_shared(1, 2)",
        "SELECT lo_create(0)",
        "SELECT pg_notify('a', 'b')",
        "SELECT pg_logical_emit_message(false, 'a', 'b')",
        "SELECT pg_read_file('postgresql.conf')",
        "SELECT * FROM pg_stat_get_activity(NULL)",
        "SELECT pg_stat_get_backend_userid(1)",
        "SELECT * FROM pg_lock_status()",
        "SELECT * FROM pg_dp4sql.pg_roles()",
        "CREATE TEMP TABLE t (a int)",
        "CREATE TABLE t (a int)",
        "DELETE FROM users",
        "DO 'BEGIN END'",
        "SET temp_file_limit = -1",
        "SET ROLE dp4sql",
    ],
)
def test_an_analyst_who_lifts_read_only_still_has_no_shared_resource(ann, sql):
    assert column(ann, "SHOW transaction_read_only") == ["on"]
    ann.execute("SET default_transaction_read_only = off")
    with pytest.raises((errors.InsufficientPrivilege, errors.FeatureNotSupported)):
        ann.execute(sql)


def test_what_connection_pools_send_still_works(ann):
    ann.execute("SET dp4sql.epsilon = 2; SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL")
    assert column(ann, "SHOW dp4sql.epsilon") == ["0.5"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits address space")
def test_one_call_cannot_take_the_hosts_memory(ann):
    with pytest.raises(errors.OutOfMemory):
        ann.execute("SELECT length(repeat('x', 900000000))")
    assert column(ann, "SELECT 1") == [1]


def test_an_analyst_sees_nothing_of_another(mirrored, ann):
    with mirrored.connect("bob") as bob, bob.transaction():
        bob.execute("SELECT 'what bob asks'")
        assert set(column(ann, "SELECT usename FROM pg_stat_activity")) == {"ann"}
        for view in ("pg_stat_activity", "pg_locks", "pg_stat_ssl"):
            pids = column(ann, f"SELECT pid FROM {view}")
            assert ann.info.backend_pid in pids
            assert bob.info.backend_pid not in pids
        for names in ("SELECT rolname FROM pg_roles", "SELECT usename FROM pg_user"):
            assert {"ann", "bob"}.intersection(column(ann, names)) == {"ann"}
        with pytest.raises(errors.InsufficientPrivilege):
            ann.execute("SELECT pg_terminate_backend(%s)", [bob.info.backend_pid])


@pytest.mark.parametrize("name", ["dp4sql", "dp4sql_resolver", "pg_monitor", "public", 'a"; b', "é" * 40])
def test_no_name_gets_an_analyst_a_privileged_role(mirrored, name):
    with mirrored.connect(name) as connection:
        assert connection.execute(
            "SELECT current_setting('is_superuser'), has_schema_privilege('pg_dp4sql', 'USAGE'),"
            " pg_has_role('pg_monitor', 'USAGE')"
        ).fetchone() == ("off", False, False)


def test_the_budget_view_shows_the_connections_balances(ann):
    assert column(ann, "SELECT protection FROM dp4sql.budget") == []
    balances = json.dumps([{"protection": "people", "epsilon_left": 9.5}])
    ann.execute("SELECT set_config('dp4sql.balances', %s, false)", [balances])
    assert ann.execute("SELECT protection, epsilon_left FROM dp4sql.budget").fetchall() == [("people", 9.5)]


def test_terminate_ends_a_connection(mirrored, ann):
    mirrored.run(mirrored.mirror.terminate(ann.info.backend_pid))
    with pytest.raises(psycopg.OperationalError):
        ann.execute("SELECT pg_sleep(60)")


def test_a_killed_mirror_is_replaced_once_and_keeps_its_locale(mirrored):
    async def scenario():
        mirror = await Mirror.start(mirrored.policy, Collation("xx_YY.missing", "C", "icu", "en-US"))
        try:
            old = await mirror.admit("ann")
            os.kill(mirror.pid, signal.SIGKILL)
            while mirror.pid:
                await asyncio.sleep(0.01)
            resolved, *logins = await asyncio.gather(
                mirror.resolve("SELECT age FROM users"), *(mirror.admit("ann") for _ in range(5))
            )
            assert "users.age" in resolved.sql
            (new,) = set(logins)
            assert not old.socket.parent.exists()
            with psycopg.connect(host=str(new.socket.parent), user=new.user, dbname=new.database) as ann:
                assert column(ann, "SELECT 'a' < 'B'") == [True]
        finally:
            await mirror.close()
        assert not new.socket.parent.exists()

    asyncio.run(scenario())
