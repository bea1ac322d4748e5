"""A throw-away PostgreSQL cluster, which never outlives the process that started it."""

import fcntl
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.mirror.installation import BIN_VARIABLE, find_binaries

_PREFIX = "dp4sql-cluster-"
_START_SECONDS = 60
_LONGEST_SOCKET_PATH = 103

_SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "timezone": "UTC",
    # Nothing here has to survive a crash of the host.
    "fsync": "off",
    "full_page_writes": "off",
    "synchronous_commit": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
}

# Its input is a pipe that only we hold open, so `read` returns when we end, however we end.
_WATCHER = 'read _; "$1/pg_ctl" stop -m immediate -D "$2/data"; rm -rf "$2"'
# macOS has no such limit, and says so.
_WITH_MEMORY_LIMIT = 'ulimit -v "$1"; shift; exec "$@"'


class Cluster:
    """Listens on a Unix socket in a folder that only its owner can enter, so it asks for no password."""

    def __init__(
        self, binaries: Path, settings: Mapping[str, str], superuser: str, memory_bytes: int | None
    ) -> None:
        self.binaries = binaries
        self.superuser = superuser
        self._settings = {**_SETTINGS, **settings}
        self._memory_bytes = memory_bytes
        # PostgreSQL refuses to run as root. `nobody`, unlike `postgres`, owns no real database's files.
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._server: subprocess.Popen[bytes] | None = None
        self._cleanup = ExitStack()
        self.directory = Path(tempfile.mkdtemp(prefix=_PREFIX))

    @classmethod
    def start(
        cls,
        settings: Mapping[str, str] | None = None,
        *,
        binaries: Path | None = None,
        superuser: str = "postgres",
        memory_bytes: int | None = None,
    ) -> Self:
        """Blocks until the cluster takes connections. `memory_bytes` limits each of its processes."""
        cluster = cls(binaries or find_binaries(), settings or {}, superuser, memory_bytes)
        try:
            cluster._claim_directory()
            _sweep(cluster.directory.parent, cluster.directory.stat().st_uid)
            cluster._initialise()
            cluster.restart()
        except BaseException:
            cluster.stop()
            raise
        return cluster

    @property
    def port(self) -> int:
        return int(self._settings["port"])

    @property
    def socket(self) -> Path:
        return self.directory / f".s.PGSQL.{self.port}"

    @property
    def pid(self) -> int | None:
        """The postmaster's, while it runs."""
        return self._server.pid if self._server and self._server.poll() is None else None

    def url(self, database: str = "postgres", user: str | None = None) -> str:
        user, database = quote(user or self.superuser, safe=""), quote(database, safe="")
        return f"postgresql://{user}@/{database}?host={quote(str(self.directory))}&port={self.port}"

    def restart(self) -> None:
        """Starts the server on the data that it has, after a clean shutdown if it is running."""
        self.halt()
        settings = {**self._settings, "unix_socket_directories": f'"{self.directory}"'}
        command = [str(self.binaries / "postgres"), "-D", "data"]
        command += [f"--{name}={value}" for name, value in settings.items()]
        if self._memory_bytes:
            command = ["/bin/sh", "-c", _WITH_MEMORY_LIMIT, "sh", str(self._memory_bytes // 1024), *command]
        self._server = self._spawn(command)
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready():
            if self.pid is None or time.monotonic() > deadline:
                raise self._failure("PostgreSQL did not start")
            time.sleep(0.005)

    def halt(self, how: signal.Signals = signal.SIGINT) -> None:
        """Shuts the server down, and keeps its data."""
        if self._server:
            self._server.send_signal(how)
            self._server.wait()

    def stop(self) -> None:
        """Ends the server, and removes its data."""
        self.halt(signal.SIGQUIT)
        self._cleanup.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _claim_directory(self) -> None:
        if len(os.fsencode(self.socket)) > _LONGEST_SOCKET_PATH:
            raise SetupError(
                f"{self.directory.parent} is too long a path to hold a Unix socket.",
                "Set TMPDIR to a shorter one, such as /tmp.",
            )
        lock = os.open(self.directory, os.O_RDONLY)
        self._cleanup.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        self._log = self._cleanup.enter_context((self.directory / "log").open("ab"))
        if self._account:
            os.chown(self.directory, self._account.pw_uid, self._account.pw_gid)
        watcher = ["/bin/sh", "-c", _WATCHER, "dp4sql-watcher", str(self.binaries), str(self.directory)]
        self._cleanup.enter_context(self._spawn(watcher, stdin=subprocess.PIPE))

    def _initialise(self) -> None:
        command = [str(self.binaries / "initdb"), "-D", "data", f"--username={self.superuser}", "--no-sync"]
        command += ["--encoding=UTF8", "--locale=C", "--auth-local=trust", "--auth-host=scram-sha-256"]
        if self._spawn(command).wait() != 0:
            raise self._failure("initdb failed")

    def _spawn(self, command: Sequence[str], stdin: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        account = self._account
        try:
            return subprocess.Popen(
                command,
                stdin=stdin,
                stdout=self._log,
                stderr=self._log,
                cwd=self.directory,
                # Our own environment holds the backing database's password.
                env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
                user=account.pw_uid if account else None,
                group=account.pw_gid if account else None,
                extra_groups=[] if account else None,
                start_new_session=True,  # Ctrl-C is for us to handle
            )
        except OSError as error:
            raise self._failure(f"{command[0]} could not be run ({error.strerror})") from error

    def _is_ready(self) -> bool:
        try:
            lines = (self.directory / "data" / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        return len(lines) >= 8 and lines[0] == str(self.pid) and lines[7].strip() == "ready"

    def _failure(self, what: str) -> SetupError:
        log = (self.directory / "log").read_text(errors="replace").strip().splitlines()
        remedy = (
            f"Under root, PostgreSQL runs as `nobody`, who must be able to reach {self.binaries} and "
            f"{self.directory.parent}. {BIN_VARIABLE} and TMPDIR choose others."
        )
        return SetupError("\n".join([f"{what}.", *log[-5:]]), remedy if self._account else None)


def _sweep(parent: Path, owner: int) -> None:
    """Removes what is left when a watcher dies too. A server that loses its folder stops within a minute."""
    for directory in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), ExitStack() as stack:
            lock = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, lock)
            # A cluster makes its log only once it holds the lock, so this spares one that is being born.
            if os.fstat(lock).st_uid == owner and (directory / "log").exists():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(directory)
