import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg
import pytest

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.mirror.cluster import Cluster

STARTS_A_CLUSTER = """
from dp4sql_proxy.mirror.cluster import Cluster
cluster = Cluster.start()
print(cluster.pid, cluster.directory, flush=True)
input()
"""


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def test_a_cluster_keeps_its_data_over_a_restart_and_sweeps_only_abandoned_folders(postgres):
    abandoned = Path(tempfile.mkdtemp(prefix="dp4sql-cluster-"))
    (abandoned / "log").touch()
    if os.geteuid() == 0:
        subprocess.run(["chown", "nobody", abandoned], check=True)
    with Cluster.start() as cluster:
        assert not abandoned.exists()
        assert postgres.create_database().rows("SELECT 1") == [(1,)]
        assert cluster.directory.stat().st_mode & 0o077 == 0
        with psycopg.connect(cluster.url()) as connection:
            connection.execute("CREATE TABLE t AS SELECT 7")
        cluster.restart()
        with psycopg.connect(cluster.url()) as connection:
            assert connection.execute("TABLE t").fetchall() == [(7,)]
        pid = cluster.pid
    assert not is_running(pid)
    assert not cluster.directory.exists()


def test_killing_the_owner_leaves_no_server_and_no_folder():
    command = [sys.executable, "-c", STARTS_A_CLUSTER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        pid, directory = owner.stdout.readline().split()
        assert is_running(pid)
        owner.kill()
    while is_running(pid) or Path(directory).exists():
        time.sleep(0.02)


def test_a_folder_with_no_server_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("DP4SQL_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(SetupError, match="holds no usable PostgreSQL server"):
        Cluster.start()


def test_a_server_that_cannot_start_says_why():
    with pytest.raises(SetupError, match="no_such_setting"):
        Cluster.start({"no_such_setting": "1"})
