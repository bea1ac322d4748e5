"""Finding the installed PostgreSQL server."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from dp4sql_proxy.errors import SetupError

BIN_VARIABLE = "DP4SQL_POSTGRES_BIN"
# BEGIN ATOMIC and client_connection_check_interval came with this version.
OLDEST_VERSION = 14

_PACKAGE_FOLDERS = (
    "/usr/lib/postgresql/*/bin",  # Debian, Ubuntu
    "/usr/pgsql-*/bin",  # Red Hat
    "/usr/libexec/postgresql*",  # Alpine
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)
_INSTALL = (
    f"Install PostgreSQL {OLDEST_VERSION} or later (`apt install postgresql`, `brew install postgresql@17` "
    f"or `conda install -c conda-forge postgresql`), or set {BIN_VARIABLE} to the folder that holds initdb."
)


def find_binaries() -> Path:
    """The folder of a PostgreSQL server that is new enough."""
    if chosen := os.environ.get(BIN_VARIABLE):
        if not _is_usable(Path(chosen)):
            raise SetupError(
                f"{BIN_VARIABLE} is {chosen}, which holds no usable PostgreSQL server.", _INSTALL
            )
        return Path(chosen).absolute()
    for folder in _candidates():
        if _is_usable(folder):
            return folder
    raise SetupError("dp4sql needs the PostgreSQL server's programs, and found none.", _INSTALL)


def _candidates() -> Iterator[Path]:
    if on_path := shutil.which("initdb"):
        yield Path(on_path).resolve().parent
    # An environment that is not activated may hold one: a virtual one, or the conda one under it.
    yield from (Path(sys.prefix, "bin"), Path(sys.base_prefix, "bin"))
    for pattern in _PACKAGE_FOLDERS:
        yield from map(Path, sorted(glob(pattern), key=_numbers, reverse=True))


def _is_usable(folder: Path) -> bool:
    if not all(os.access(folder / program, os.X_OK) for program in ("initdb", "postgres", "pg_ctl")):
        return False
    version = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True).stdout
    return _numbers(version) >= [OLDEST_VERSION]


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]
