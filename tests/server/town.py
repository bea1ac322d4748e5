"""A small database, and a proxy over it that runs on a thread, so that tests can shorten its limits."""

import asyncio
import atexit
import functools
import subprocess
import tempfile
import threading
import time
from contextlib import AsyncExitStack
from fractions import Fraction
from pathlib import Path

import psycopg
import uvloop

from dp4sql_proxy import engines
from dp4sql_proxy.ledger.ledger import Ledger
from dp4sql_proxy.policy.load import parse_policy
from dp4sql_proxy.server.server import Listen, serve
from dp4sql_proxy.wire.scram import make_verifier
from dp4sql_proxy.wire.tls import load_tls
from tests.support.postgres import create_database

PASSWORD = "correct horse"
READINGS = 25_000  # more than a small result

SCHEMA = f"""
CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
CREATE TABLE district (
    id int PRIMARY KEY, name varchar(20) NOT NULL, founded date, area float8, feel mood, trip interval
);
COMMENT ON TABLE district IS 'Parts of town';
INSERT INTO district VALUES
    (1, 'Altstadt', '1200-03-04', 1.0 / 3, 'calm', '1 day 02:00'),
    (2, 'Süd "q" \\ 2', NULL, 2.5, 'glad', '-1 day +00:30'),
    (3, '', '1999-12-31', NULL, NULL, NULL);
CREATE TABLE reading (id int PRIMARY KEY, taken timestamptz NOT NULL, level numeric(8, 2), note text);
INSERT INTO reading
SELECT n, '2024-01-01 00:00+00'::timestamptz + n * interval '1 minute', n / 7.0,
       CASE n % 5 WHEN 0 THEN NULL WHEN 1 THEN '' WHEN 2 THEN E'é\\t"x"\\n' ELSE 'n' || n END
FROM generate_series(1, {READINGS}) n;
CREATE TABLE person (
    id int PRIMARY KEY, name text NOT NULL, age int NOT NULL, born date NOT NULL, feel mood NOT NULL,
    district_id int NOT NULL REFERENCES district, hidden text
);
INSERT INTO person
SELECT n, 'SECRET ' || n, 20 + n % 50, date '1980-01-01' + n, (enum_range(NULL::mood))[1 + n % 3], 1 + n % 3
FROM generate_series(1, 600) n;
CREATE TABLE unlisted (id int);
ANALYZE;
"""

# At the default ε the noise rounds to nothing, so answers can be compared with PostgreSQL's.
POLICY = """
version: 1
tables:
  district: {columns: {id: {}, name: {}, founded: {}, area: {}, feel: {}, trip: {}}}
  reading: {columns: {id: {}, taken: {}, level: {}, note: {}}}
  person: {columns: {id: {}, name: {}, age: {range: [0, 100]}, born: {}, feel: {}, district_id: {}}}
public: [district, reading]
protect:
  people: {entity: person, budget: {epsilon: 1000000000000}, labels: {person: DEL}}
queries: {default_epsilon: 1000000, max_epsilon: 2000000}
"""
EPSILON = 1_000_000
BY_FEEL = "SELECT feel, count(*) AS n FROM person GROUP BY feel ORDER BY feel"
ENDLESS = "SELECT count(*) FROM reading a, reading b, reading c WHERE a.id + b.id > c.id"


@functools.cache
def database():
    return create_database(SCHEMA)


@functools.cache
def certificate():
    folder = Path(_scratch())
    files = folder / "cert.pem", folder / "key.pem"
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost"
    )
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", files[0], "-keyout", files[1]]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    return files


def with_tls_and_monitor():
    return Town(Listen(port=0, tls=load_tls(*certificate()), monitor=("127.0.0.1", 0)))


class Town:
    def __init__(self, listen, policy=POLICY, backing=None):
        self.database = backing or database()
        self._loop = uvloop.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._stack = AsyncExitStack()
        self.call(self._start(listen, policy))
        self.port = self.server.port

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def url(self, user="ann", password=PASSWORD):
        return f"postgresql://{user}:{password.replace(' ', '%20')}@127.0.0.1:{self.port}/town"

    def connect(self, user="ann", password=PASSWORD, **options):
        return psycopg.connect(
            self.url(user, password), **{"autocommit": True, "sslmode": "disable", **options}
        )

    def add_analyst(self, name, allowance=None):
        self.call(self.ledger.add_analyst(name, make_verifier(PASSWORD), allowance and Fraction(allowance)))

    def policy(self, text):
        return parse_policy(text, self.call(self.engine.introspect()))

    def spent(self):
        return self.call(self.ledger.accounts())[0].spent.epsilon

    def backing_work(self):
        """The proxy's backing connections that are not at rest."""
        return self.database.rows(
            """SELECT state FROM pg_stat_activity WHERE datname = current_database()
               AND application_name = 'dp4sql' AND state <> 'idle' AND backend_type = 'client backend'"""
        )

    def stop(self):
        self.call(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _start(self, listen, text):
        self.engine = await engines.connect(self.database.url)
        self._stack.push_async_callback(self.engine.close)
        self.ledger = await self._stack.enter_async_context(await Ledger.open(Path(_scratch()) / "state"))
        await self.ledger.add_analyst("ann", make_verifier(PASSWORD))
        policy = parse_policy(text, await self.engine.introspect())
        self.server = await self._stack.enter_async_context(serve(policy, self.engine, self.ledger, listen))


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def _scratch():
    folder = tempfile.TemporaryDirectory(prefix="dp4sql-town-")
    atexit.register(folder.cleanup)
    return folder.name
