"""TPC-H data at any scale, from tpchgen-cli: `python -m benchmarks.tpch.load URL SCALE`.

q01.sql to q22.sql are the queries of the Transaction Processing Performance Council's specification, with
its validation parameters and row limits. Q15 is its variant with a CTE in place of a view.

At a few tiny scales, such as 0.015, the specification's formula repeats a key of partsupp and the load fails.
"""

import argparse
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Literal

import psycopg

HERE = Path(__file__).parent
TABLES = ("region", "nation", "part", "supplier", "partsupp", "customer", "orders", "lineitem")
_TPCHGEN = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"


def load(url: str, scale: float) -> None:
    """Fills an empty database, in one transaction, and leaves it vacuumed and analysed."""
    tables, keys = (HERE / "schema.sql").read_text().split("-- Keys and indexes.")
    with psycopg.connect(url, autocommit=True) as connection, tempfile.TemporaryDirectory() as directory:
        generate(scale, Path(directory), "csv")
        with connection.transaction():
            connection.execute(tables.encode())
            for table in TABLES:
                _copy(connection, Path(directory, f"{table}.csv"))
            connection.execute("SET LOCAL maintenance_work_mem = '512MB'")
            connection.execute(f"--{keys}".encode())
        connection.execute(f"VACUUM ANALYZE {', '.join(TABLES)}".encode())


def generate(scale: float, directory: Path, file_format: Literal["csv", "parquet"]) -> None:
    """One file for each table, for engines that read files."""
    subprocess.run([_TPCHGEN, file_format, "-q", "-s", str(scale), "-o", directory], check=True)


def queries() -> dict[str, str]:
    """The 22 queries, by name: `q01` to `q22`."""
    return {path.stem: path.read_text() for path in sorted(HERE.glob("q??.sql"))}


def _copy(connection: psycopg.Connection, file: Path) -> None:
    command = f"COPY {file.stem} FROM STDIN (FORMAT csv, HEADER, FREEZE)"
    with file.open("rb") as rows, connection.cursor().copy(command.encode()) as copy:
        shutil.copyfileobj(rows, copy)
    file.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Load TPC-H into an empty PostgreSQL database.")
    parser.add_argument("url")
    parser.add_argument("scale", type=float)
    arguments = parser.parse_args()
    load(arguments.url, arguments.scale)
