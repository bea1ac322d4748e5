"""A Trino coordinator and a worker on loopback, and PostgreSQL test databases copied into them.

DP4SQL_TEST_TRINO names a conda environment that holds conda-forge's `trino-server`.
"""

import atexit
import functools
import itertools
import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import trino
import yaml

from dp4sql_proxy.algebra.signatures import kind
from dp4sql_proxy.engines.trino.vocabulary import TYPES
from dp4sql_proxy.policy.types import quote_name
from tests.support.copies import duplicate, introspect, retype, with_declared_keys
from tests.support.proxy import free_port

_MEMORY_CATALOGS = 8  # one for each copy
_numbers = itertools.cycle(range(_MEMORY_CATALOGS))


@functools.cache
def trino_port():
    prefix, port = Path(os.environ["DP4SQL_TEST_TRINO"]), free_port()
    folder = tempfile.TemporaryDirectory(prefix="dp4sql-trino-")
    atexit.register(folder.cleanup)
    nodes = [
        _start_node(prefix, Path(folder.name, name), own, port)
        for name, own in (("coordinator", port), ("worker", free_port()))
    ]
    while True:
        assert all(node.poll() is None for node in nodes), Path(folder.name, "coordinator", "log").read_text()
        with suppress(trino.exceptions.Error, trino.exceptions.HttpError, OSError):
            if run(port, "SELECT count(*) FROM tpch.tiny.region") == [[5]]:
                return port
        time.sleep(1)


def memory_catalog():
    return f"copy{next(_numbers)}"


def run(port, sql):
    with trino.dbapi.connect("127.0.0.1", port, user="tests", timezone="UTC") as connection:
        return connection.cursor().execute(sql).fetchall()


def _start_node(prefix, folder, port, coordinator_port):
    home = prefix / "opt" / "trino-server"
    settings = {
        "coordinator": str(port == coordinator_port).lower(),
        "http-server.http.port": port,
        "discovery.uri": f"http://127.0.0.1:{coordinator_port}",
        "query.max-length": 100_000_000,
        "task.concurrency": 1,  # the tables are tiny
        # By default it keeps every plan for 15 minutes, which fills its heap.
        "query.min-expire-age": "10s",
        "query.max-history": 10,
        "task.info.max-age": "5s",
        "compiler.expression-cache-size": 200,
    } | ({"node-scheduler.include-coordinator": "false"} if port == coordinator_port else {})
    files = {
        "config": "\n".join(f"{name}={value}" for name, value in settings.items()),
        "catalog/tpch": "connector.name=tpch\ntpch.column-naming=STANDARD\ntpch.double-type-mapping=DECIMAL",
        **{f"catalog/copy{n}": "connector.name=memory" for n in range(_MEMORY_CATALOGS)},
    }
    for made in ("etc/catalog", "plugin"):
        (folder / made).mkdir(parents=True)
    for name, text in files.items():
        (folder / "etc" / f"{name}.properties").write_text(text)
    for plugin in ("tpch", "memory"):
        (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
    properties = {
        "config": "etc/config.properties",
        "node.environment": "tests",
        "node.id": folder.name,
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "jdk.attach.allowAttachSelf": "true",
    }
    command = [prefix / "bin" / "java", "-Xmx5g", "-XX:+UseParallelGC", "-cp", f"{home}/lib/*"]
    command += [f"-D{name}={value}" for name, value in properties.items()]
    with (folder / "log").open("wb") as log:
        node = subprocess.Popen([*command, "io.trino.server.TrinoServer"], cwd=folder, stdout=log, stderr=log)
    atexit.register(lambda: (node.kill(), node.wait()))
    return node


def lower_names(text):
    """Trino has no mixed-case names, so the shop's go into lower case."""
    return re.sub(r"\b(Tier|Sessions|signedUpAt|sessionId|customerId|startedAt|utmSource|durationSeconds)\b",
                  lambda name: name[0].lower(), text)  # fmt: skip


@contextmanager
def in_trino(database, policy_text):
    """Yields the database with the true answers, and the `--db` and the policy for the copy."""
    port, reference = trino_port(), duplicate(database)
    for table in introspect(reference.url).values():
        renamed = [(f"{quote_name(name)} TO", name) for name in table.columns] + [("TO", table.name.name)]
        for what, name in renamed:
            if name != name.lower():
                reference.execute(f"ALTER TABLE {table.name.sql} RENAME {what} {name.lower()}")
    schema = introspect(reference.url)
    if any(name.name == "lineitem" for name in schema):
        path = f"tpch/sf{reference.rows('SELECT count(*) FROM supplier')[0][0] / 10_000}"
    else:
        path = memory_catalog()
        for table in schema.values():
            _copy(reference, table, port, path)
    url = f"trino://tests@127.0.0.1:{port}/{path}"
    retype(reference, url)
    yield reference, url, _with_labels(with_declared_keys(lower_names(policy_text), schema), schema)


def _with_labels(policy_text, schema):
    """Trino has no enums either. Their labels become declared values."""
    policy = yaml.safe_load(policy_text)
    for table in schema.values():
        for column in table.columns.values():
            if column.type.labels and str(table.name) in policy["tables"]:
                policy["tables"][str(table.name)]["columns"][column.name] = {
                    "values": list(column.type.labels)
                }
    return yaml.safe_dump(policy, sort_keys=False)


def _copy(database, table, port, catalog):
    columns = [column for column in table.columns.values() if kind(column.type) != "interval"]
    declared = ", ".join(f"{quote_name(c.name)} {_type(c.type)}" for c in columns)
    run(port, f"CREATE SCHEMA IF NOT EXISTS {catalog}.{table.name.schema}")
    run(port, f"DROP TABLE IF EXISTS {catalog}.{table.name.sql}")
    run(port, f"CREATE TABLE {catalog}.{table.name.sql} ({declared})")
    rows = database.rows(
        f"SELECT {', '.join(f'{quote_name(c.name)}::text' for c in columns)} FROM {table.name.sql}"
    )
    document = json.dumps(rows).replace("'", "''")
    values = ", ".join(
        f"{'TRY_' * c.nullable}CAST(r[{i}] AS {_type(c.type)})" for i, c in enumerate(columns, 1)
    )
    source = f"UNNEST(CAST(json_parse('{document}') AS ARRAY(ARRAY(VARCHAR)))) AS t (r)"
    run(port, f"INSERT INTO {catalog}.{table.name.sql} SELECT {values} FROM {source}")


def _type(type):
    if type.name == "numeric":
        return f"DECIMAL{type.modifiers}"
    return "TIMESTAMP(6) WITH TIME ZONE" if type.name == "timestamptz" else TYPES.get(type.name, "VARCHAR")
