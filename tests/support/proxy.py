"""A real `dp4sql serve`, in a process of its own.

with Proxy(database.url, POLICY) as proxy, proxy.connect() as connection:
    connection.execute("SELECT count(*) FROM student")
"""

import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import psycopg

DP4SQL = str(Path(sys.executable).with_name("dp4sql"))
PASSWORD = "correct horse battery"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Proxy:
    def __init__(self, database_url, policy_text, *, analysts=("ann",), options=(), ledger=None):
        """`options` go to `serve`. `ledger` is a PostgreSQL URL, to use in place of a state folder."""
        self._scratch = tempfile.TemporaryDirectory(prefix="dp4sql-proxy-")
        folder = Path(self._scratch.name)
        self.policy_file, self.state, self._log = folder / "policy.yaml", folder / "state", folder / "log"
        self.policy_file.write_text(policy_text)
        self.host, self.port = "127.0.0.1", free_port()
        self._store = ["--ledger", ledger] if ledger else ["--state", str(self.state)]
        self._options = ["--db", database_url, "--policy", str(self.policy_file), *options]
        for analyst in analysts:
            self.add_analyst(analyst)
        self.start()

    @property
    def log(self):
        return self._log.read_text()

    def command(self, *words, input=None):
        """The output of a dp4sql command on this proxy's ledger."""
        done = subprocess.run([DP4SQL, *words, *self._store], input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def add_analyst(self, name, *options, password=PASSWORD):
        self.command("analyst", "add", name, "--password-stdin", *options, input=password + "\n")

    def start(self):
        """Also after `stop` or `kill`, on the same port and ledger."""
        command = [DP4SQL, "serve", *self._options, *self._store, "--listen", f"{self.host}:{self.port}"]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            while not self._is_listening():
                assert self.process.poll() is None, self.log
                time.sleep(0.02)
        except BaseException:
            self.kill()
            raise

    def url(self, analyst="ann", password=PASSWORD):
        return f"postgresql://{quote(analyst)}:{quote(password)}@{self.host}:{self.port}/dp4sql"

    def connect(self, analyst="ann", **options):
        return psycopg.connect(self.url(analyst), **{"autocommit": True, **options})

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._scratch.cleanup()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0
