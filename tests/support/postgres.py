"""The backing PostgreSQL of the tests: one server for the whole run, and a fresh database on request.

DP4SQL_TEST_POSTGRES_BIN names the folder of another server's programs. DP4SQL_TEST_POSTGRES_IMAGE names a
container image to run in its place, through testcontainers.
"""

import atexit
import functools
import itertools
import os
from dataclasses import dataclass
from pathlib import Path

import psycopg

from dp4sql_proxy.mirror.cluster import Cluster

_numbers = itertools.count()


@dataclass(frozen=True)
class Database:
    url: str  # for `--db`, psql, psycopg and asyncpg alike

    def connect(self, **options):
        return psycopg.connect(self.url, autocommit=True, **options)

    def execute(self, script):
        with self.connect() as connection:
            connection.execute(script)

    def rows(self, sql, parameters=None):
        with self.connect() as connection:
            return connection.execute(sql, parameters).fetchall()


class Postgres:
    def __init__(self, url_of):
        self.url_of = url_of

    def create_database(self, script="", options=""):
        """A new database in which `script` has run. `options` are those of CREATE DATABASE."""
        name = f"test_{next(_numbers)}"
        Database(self.url_of("postgres")).execute(f"CREATE DATABASE {name} {options}")
        database = Database(self.url_of(name))
        if script:
            database.execute(script)
        return database


@functools.cache
def backing_server():
    if image := os.environ.get("DP4SQL_TEST_POSTGRES_IMAGE"):
        return _in_container(image)
    binaries = os.environ.get("DP4SQL_TEST_POSTGRES_BIN")
    cluster = Cluster.start({"max_connections": "300"}, binaries=Path(binaries) if binaries else None)
    atexit.register(cluster.stop)
    return Postgres(cluster.url)


def create_database(script="", options=""):
    return backing_server().create_database(script, options)


def _in_container(image):
    from testcontainers.postgres import PostgresContainer

    container = PostgresContainer(image, username="postgres", dbname="postgres", driver=None)
    container.with_env("POSTGRES_INITDB_ARGS", "--locale=C --encoding=UTF8").start()
    atexit.register(container.stop)
    server = container.get_connection_url().rpartition("/")[0]
    return Postgres(lambda name: f"{server}/{name}")
