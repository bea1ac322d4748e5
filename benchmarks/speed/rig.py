"""Databases, proxies and peers to time, and the timing itself."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import median

import psycopg

from benchmarks.tpch.load import load
from dp4sql_proxy.mirror.cluster import Cluster
from tests.support.proxy import Proxy

POLICY = (Path(__file__).parents[2] / "policies/tpch-customers.yaml").read_text()
POLICY = POLICY.replace("epsilon: 100,", "epsilon: 100000000,")
PEERS = {"qrlew": "pyqrlew", "smartnoise": "smartnoise-sql"}
FRESH = "-c dp4sql.epsilon=1 -c dp4sql.replay=off"


class Rig(ExitStack):
    def __init__(self, urls, environments):
        """`urls` holds TPC-H databases by scale. The others are loaded into a cluster of our own."""
        super().__init__()
        self._urls, self._environments = urls, environments
        self.url, self.proxy, self.peer = cache(self._url), cache(self._proxy), cache(self._peer)
        self.cluster = cache(lambda: self.enter_context(Cluster.start({"shared_buffers": "2GB"})))

    def database(self, name, script=""):
        with psycopg.connect(self.cluster().url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        if script:
            self.direct(self.cluster().url(name)).execute(script)
        return self.cluster().url(name)

    def direct(self, url):
        return self.enter_context(psycopg.connect(url, autocommit=True))

    def through(self, proxy, options=FRESH):
        return self.enter_context(proxy.connect(options=options))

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
        command = [python, Path(__file__).with_name("peer.py"), name, self.url(scale)]
        process = self.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        process.stdout.readline()

        def answer(sql):
            print(json.dumps(sql), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            if isinstance(reply, str):
                raise RuntimeError(f"{name} failed on {sql}: {reply}")
            return reply

        return answer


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
