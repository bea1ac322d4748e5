"""The whole path from SQL to an answer, in this process and with no wire. Every method is synchronous.

with Harness(database, POLICY) as harness:  # starting a mirror takes a second, so share one in a module
    names, types, rows, notice = harness.ask("SELECT count(*) FROM student", epsilon=1)
"""

import asyncio
import tempfile
from contextlib import ExitStack
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psycopg

from dp4sql_proxy import engines
from dp4sql_proxy.algebra.query import Query, Settings
from dp4sql_proxy.mirror.mirror import Mirror
from dp4sql_proxy.policy.load import parse_policy
from dp4sql_proxy.policy.types import quote_text
from dp4sql_proxy.release.answer import Stream

ANALYST = "ann"


class Result(NamedTuple):
    names: list[str]
    types: list[str]  # as format_type gives them, with no modifier
    rows: list[tuple]  # as psycopg decodes them
    notice: str | None


def plain(database, sql, parameters=(), time_zone="UTC"):
    """What PostgreSQL itself answers, to compare with."""
    with database.connect() as connection:
        connection.execute(f"SET TIME ZONE {quote_text(time_zone)}")
        _, names, types = _describe(connection, sql)
        rows = psycopg.RawCursor(connection).execute(sql, list(parameters)).fetchall()
    return Result(names, types, rows, None)


class Harness:
    def __init__(self, database, policy_text):
        """`database` is a test Database, or an engine's URL."""
        self._cleanup = ExitStack()
        self.run = self._cleanup.enter_context(asyncio.Runner()).run  # runs a coroutine in the harness's loop
        self.database = database
        self.engine = self._closing(engines.connect(getattr(database, "url", database)))
        self.schema = self.run(self.engine.introspect())
        self.policy = parse_policy(policy_text, self.schema)

    @cached_property
    def mirror(self):
        return self._closing(Mirror.start(self.policy, self.engine.collation, connections=20))

    @cached_property
    def ledger(self):
        from dp4sql_proxy.ledger.ledger import Ledger

        ledger = self._closing(Ledger.open(Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))))
        self.run(ledger.adopt(self.policy))
        self.run(ledger.add_analyst(ANALYST, "no password"))
        return ledger

    @cached_property
    def releaser(self):
        from dp4sql_proxy.release.releaser import Releaser

        return Releaser(self.policy, self.engine, self.ledger)

    @cached_property
    def session(self):
        return self._cleanup.enter_context(self.connect())

    def connect(self, analyst=ANALYST):
        """A psycopg connection to the mirror, under an analyst's role."""
        login = self.run(self.mirror.admit(analyst))
        host = str(login.socket.parent)
        return psycopg.connect(host=host, port=5432, user=login.user, dbname=login.database, autocommit=True)

    def resolve(self, sql, **session_settings):
        """The types of any $n are inferred. Settings go by their names: TimeZone="Asia/Tokyo"."""
        oids = _describe(self.session, sql)[0] if "$1" in sql else ()
        return self.run(self.mirror.resolve(sql, oids, session_settings))

    def query(self, sql, parameters=(), time_zone="UTC"):
        """`parameters` are text."""
        resolved = self.resolve(sql, TimeZone=time_zone)
        self.session.execute(f"SET TIME ZONE {quote_text(time_zone)}")
        now = self.session.execute("SELECT now()::text").fetchone()[0] if resolved.reads_clock else None
        return Query(resolved, tuple(parameters), now)

    def fetch(self, select, given=None, time_zone="UTC"):
        """Runs IR on the backing database."""

        async def fetch():
            async with self.engine.snapshot(self.policy, time_zone) as snapshot:
                return await snapshot.fetch(select, given or {})

        return self.run(fetch())

    def stream(self, select, given=None, time_zone="UTC"):
        """Runs IR or a public Query on the backing database, and gives rows of text."""

        async def stream():
            async with self.engine.snapshot(self.policy, time_zone) as snapshot:
                return await _collect(snapshot.stream(select, given or {}))

        return self.run(stream())

    def explain(self, sql, epsilon=1, route="auto"):
        return self.run(self.releaser.explain(self.query(sql), Settings(Fraction(str(epsilon)), route)))

    def ask(self, sql, epsilon=1, *, route="auto", replay=False, time_zone="UTC", parameters=()):
        query = self.query(sql, parameters, time_zone)
        _, names, types = _describe(self.session, sql)
        settings = Settings(Fraction(str(epsilon)), route, replay, time_zone)
        answer = self.run(self.releaser.answer(query, settings, ANALYST, sql))
        columns = ", ".join(f"c{i}" for i in range(len(types)))
        if isinstance(answer, Stream):
            rows = self.run(_collect(answer.chunks))
            arrays = [[row[i] for row in rows] for i in range(len(types))]
            source = f"unnest({', '.join(f'${i + 1}::text[]' for i in range(len(types)))})"
        else:
            arrays, source = [list(array) for array in answer.parameters], f"({answer.sql})"
        casts = ", ".join(f"CAST(c{i} AS {type})" for i, type in enumerate(types))
        cursor = psycopg.RawCursor(self.session).execute(
            f"SELECT {casts} FROM {source} t ({columns})", arrays
        )
        return Result(names, types, cursor.fetchall(), answer.notice)

    def close(self):
        self._cleanup.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _closing(self, opening):
        opened = self.run(opening)
        self._cleanup.callback(lambda: self.run(opened.close()))
        return opened


async def _collect(chunks):
    return [tuple(row) async for chunk in chunks for row in chunk]


def _describe(connection, sql):
    """The OIDs of the parameters' types, and the names and types of the columns."""
    prepared = connection.pgconn.prepare(b"", sql.encode())
    if prepared.status != psycopg.pq.ExecStatus.COMMAND_OK:
        raise psycopg.errors.error_from_result(prepared)
    described = connection.pgconn.describe_prepared(b"")
    fields = range(described.nfields)
    types = "SELECT ARRAY(SELECT format_type(t, -1) FROM unnest(%s::oid[]) t)"
    return (
        [described.param_type(i) for i in range(described.nparams)],
        [described.fname(i).decode() for i in fields],
        connection.execute(types, [[described.ftype(i) for i in fields]]).fetchone()[0],
    )
