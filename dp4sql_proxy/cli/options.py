"""The options that several commands share. Each option is also DP4SQL_<NAME> in the environment."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from enum import StrEnum
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from dp4sql_proxy.errors import SetupError

if TYPE_CHECKING:
    from dp4sql_proxy.algebra.query import Settings
    from dp4sql_proxy.engines.base import Backend
    from dp4sql_proxy.policy.model import Policy


def option(name: str, help: str, metavar: str | None = None, **details: Any) -> Any:
    variable = f"DP4SQL_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=help, metavar=metavar, **details)


class RouteChoice(StrEnum):
    auto = "auto"
    inferred = "inferred"
    capped = "capped"


DEFAULT_ADDRESS = "127.0.0.1:6543"

Db = Annotated[
    str, option("db", "The backing database: postgresql://USER@HOST/DATABASE, or duckdb:PATH.", "URL")
]
PolicyPath = Annotated[Path, option("policy", "The policy file.", "FILE")]
State = Annotated[Path | None, option("state", "The folder that holds the ledger.", "DIR")]
LedgerUrl = Annotated[str | None, option("ledger", "A ledger in PostgreSQL, in place of --state.", "URL")]
Address = Annotated[str, option("listen", "Where clients connect. Port 0 picks a free one.", "HOST:PORT")]
QueryEpsilon = Annotated[str | None, option("epsilon", "Each query's ε, if not the policy's default.", "E")]
Route = Annotated[RouteChoice, option("route", "As dp4sql.route.")]
AsJson = Annotated[bool, option("json", "Print JSON.")]


@asynccontextmanager
async def connected(url: str) -> AsyncIterator["Backend"]:
    from dp4sql_proxy import engines

    engine = await engines.connect(well_formed(url))
    try:
        yield engine
    finally:
        await engine.close()


def ledger_location(state: Path | None, url: str | None) -> Path | str:
    # Preferring one of the two could pass over the ledger that holds the spending.
    if state and url:
        raise SetupError(
            "--state and --ledger name two ledgers", "Give one; check DP4SQL_STATE and DP4SQL_LEDGER."
        )
    if state:
        return state
    if url:
        return well_formed(url)
    raise SetupError("no ledger is named", "Give --state DIR, or --ledger URL.")


def well_formed(url: str) -> str:
    """A driver would take part of an unescaped password for the host or port, and quote it in its error."""
    if not url.startswith("postgres"):
        return url
    with suppress(ValueError):
        parts = urlsplit(url)
        user, _, hosts = parts.netloc.rpartition("@")
        for host in hosts.split(","):
            _ = urlsplit(f"//{host}").port  # raises unless it is a number
        if "@" not in user + parts.path + parts.fragment:
            return url
    raise SetupError(
        "a database URL is malformed",
        "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any of @ / ? # [ ] in a name or password "
        "percent-encoded: @ as %40.",
    )


def query_settings(policy: "Policy", epsilon: str | None, route: RouteChoice) -> "Settings":
    """The curator may try any ε, even one that the policy denies to analysts."""
    from dp4sql_proxy.algebra.query import Settings

    if (chosen := read_epsilon(epsilon)) == 0:
        raise SetupError("a query's ε must be above 0", "Write a number such as 0.5.")
    return Settings(chosen or policy.queries.default_epsilon, route.value, replay=False)


def read_address(text: str, name: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.port is not None and parts.netloc == text:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise SetupError(
        f"{name} is not HOST:PORT", f"Write it as {DEFAULT_ADDRESS}, 0.0.0.0:6543 or [::1]:6543."
    )


def read_epsilon(text: str | None) -> Fraction | None:
    from dp4sql_proxy.policy.format import exact_number

    try:
        if text is None:
            return None
        if (epsilon := exact_number(text)) >= 0:
            return epsilon
    except ValueError:
        pass
    raise SetupError(f"{text!r} is not an ε", "Write a number that is not negative, such as 0.5.")
