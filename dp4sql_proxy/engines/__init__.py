"""Backing databases. An engine supplies introspection, types, its dialect's differences and execution."""

from dp4sql_proxy.engines.base import Backend
from dp4sql_proxy.errors import SetupError


async def connect(url: str) -> Backend:
    match url.partition(":")[0]:
        case "postgresql" | "postgres":
            from dp4sql_proxy.engines.postgres.engine import PostgresEngine

            return await PostgresEngine.connect(url)
    # The URL may hold a password, so it is not repeated.
    raise SetupError(
        "The database URL is of no kind that dp4sql knows.", "Write postgresql://USER@HOST:PORT/DATABASE."
    )
