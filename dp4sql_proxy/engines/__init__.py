"""Backing databases. An engine supplies introspection, types, its dialect's differences and execution."""

from collections.abc import Iterator
from contextlib import contextmanager

from dp4sql_proxy.engines.base import Backend
from dp4sql_proxy.errors import SetupError


async def connect(url: str) -> Backend:
    match url.partition(":")[0]:
        case "postgresql" | "postgres":
            from dp4sql_proxy.engines.postgres.engine import PostgresEngine

            return await PostgresEngine.connect(url)
        case "duckdb":
            with _extra("duckdb"):
                from dp4sql_proxy.engines.duckdb.engine import DuckDBEngine

            return await DuckDBEngine.connect(url)
        case "trino":
            with _extra("trino"):
                from dp4sql_proxy.engines.trino.engine import TrinoEngine

            return await TrinoEngine.connect(url)
    # The URL may hold a password, so it is not repeated.
    raise SetupError(
        "The database URL is of no kind that dp4sql knows.",
        "Write postgresql://USER@HOST:PORT/DATABASE, duckdb:PATH or trino://USER@HOST:PORT/CATALOG.",
    )


@contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"The Python package {error.name} is not installed.",
            f"Install dp4sql with its `{name}` extra: in its folder, pip install '.[{name}]'",
        ) from error
