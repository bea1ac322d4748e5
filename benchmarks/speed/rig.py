"""Databases, proxies and peers to time, and the timing itself."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from secrets import token_hex
from statistics import median
from urllib.parse import unquote, urlsplit

import asyncpg
import psycopg

from benchmarks.tpch.load import load
from dp4sql_proxy.mirror.cluster import Cluster
from tests.support.proxy import Proxy, free_port

POLICY = (Path(__file__).parents[2] / "policies/tpch-customers.yaml").read_text()
POLICY = POLICY.replace("epsilon: 100,", "epsilon: 100000000,")
PEERS = {"qrlew": "pyqrlew", "smartnoise": "smartnoise-sql"}
JDBC = "/usr/share/java/postgresql.jar"  # where Debian puts it
FRESH = "-c dp4sql.epsilon=1 -c dp4sql.replay=off"


class Rig(ExitStack):
    def __init__(self, urls, environments):
        """`urls` holds TPC-H databases by scale. The others are loaded into a cluster of our own."""
        super().__init__()
        self._urls, self._environments = urls, environments
        self.url, self.proxy, self.peer = cache(self._url), cache(self._proxy), cache(self._peer)
        self.cluster, self._password = cache(self._cluster), token_hex()

    def database(self, name, script=""):
        with psycopg.connect(self.cluster().url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        url = f"postgresql://postgres:{self._password}@127.0.0.1:{self.cluster().port}/{name}"
        if script:
            self.direct(url).execute(script)
        return url

    def direct(self, url):
        return self.enter_context(psycopg.connect(url, autocommit=True))

    def through(self, proxy, options=FRESH):
        return self.enter_context(proxy.connect(options=options))

    def through_asyncpg(self, url, sql):
        """A function that runs the prepared query with a parameter in place of {}, and gives its seconds."""
        runner = self.enter_context(asyncio.Runner())
        connection = runner.run(asyncpg.connect(url))
        self.callback(connection.terminate)

        async def timed(parameter):
            start = time.perf_counter()
            await connection.fetch(sql.format("$1"), parameter)
            return time.perf_counter() - start

        return lambda parameter: runner.run(timed(parameter))

    def through_jdbc(self, url, sql):
        """Likewise."""
        parts = urlsplit(url)
        command = ["java", "-cp", JDBC, Path(__file__).with_name("Prepared.java")]
        command += [f"jdbc:postgresql://{parts.hostname}:{parts.port}{parts.path}", parts.username]
        return partial(_exchange, self._start([*command, unquote(parts.password or ""), sql.format("?")]))

    def _cluster(self):
        """On TCP, as the proxy is."""
        settings = {"shared_buffers": "2GB", "listen_addresses": "127.0.0.1", "port": str(free_port())}
        cluster = self.enter_context(Cluster.start(settings))
        self.direct(cluster.url()).execute(f"ALTER ROLE postgres PASSWORD '{self._password}'")
        return cluster

    def _start(self, command):
        return self.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )

    def _url(self, scale):
        if scale not in self._urls:
            self._urls[scale] = self.database(f"tpch_{len(self._urls)}")
            load(self._urls[scale], scale)
        return self._urls[scale]

    def _proxy(self, scale):
        return self.enter_context(Proxy(self.url(scale), POLICY))

    def _peer(self, name, scale):
        """A function that has the peer answer a query, and gives the seconds on the clock and of its CPU."""
        python = self._environments / name / "bin/python"
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", PEERS[name], "psycopg2-binary"], check=True)
        process = self._start([python, Path(__file__).with_name("peer.py"), name, self.url(scale)])
        process.stdout.readline()

        def answer(sql):
            reply = _exchange(process, sql)
            if isinstance(reply, str):
                raise RuntimeError(f"{name} failed on {sql}: {reply}")
            return reply

        return answer


def _exchange(process, request):
    print(json.dumps(request), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def seconds(connection, sql, parameters=None):
    start = time.perf_counter()
    connection.execute(sql, parameters, prepare=False).fetchall()
    return time.perf_counter() - start


def interleaved(runs, least_rounds=3, budget=1.5):
    """The median of each function's results, after one round to warm up. Quick ones get more rounds."""
    for run in runs.values():
        run()
    times, deadline = {name: [] for name in runs}, time.monotonic() + budget
    while len(next(iter(times.values()))) < least_rounds or time.monotonic() < deadline:
        for name, run in runs.items():
            times[name].append(run())
    return {name: median(values) for name, values in times.items()}


def cpu_seconds(pid):
    """Of all the process's threads. Linux only."""
    return (
        sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
