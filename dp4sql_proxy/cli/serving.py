"""The commands that run the proxy."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dp4sql_proxy.cli.options import (
    DEFAULT_ADDRESS,
    Address,
    Db,
    LedgerUrl,
    PolicyPath,
    State,
    connected,
    ledger_location,
    option,
    read_address,
)
from dp4sql_proxy.cli.output import command, progress, say
from dp4sql_proxy.errors import SetupError

if TYPE_CHECKING:
    from dp4sql_proxy.server.server import Listen

app = typer.Typer()

TlsCert = Annotated[Path | None, option("tls-cert", "The certificate chain, in PEM.", "FILE")]
TlsKey = Annotated[Path | None, option("tls-key", "Its private key, in PEM.", "FILE")]
TlsElsewhere = Annotated[
    bool, option("tls-terminated-elsewhere", "Listen beyond loopback without TLS, as something else adds it.")
]


@app.command()
@command
async def demo(
    listen: Address = DEFAULT_ADDRESS,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_terminated_elsewhere: TlsElsewhere = False,
) -> None:
    """Start a sample database and the proxy, and print queries to try. Nothing is kept afterwards."""
    from secrets import token_hex
    from tempfile import TemporaryDirectory

    import asyncpg

    from dp4sql_proxy import demo as sample
    from dp4sql_proxy.ledger.ledger import Ledger
    from dp4sql_proxy.mirror.cluster import Cluster
    from dp4sql_proxy.wire.scram import make_verifier

    where = _listen(listen, tls_cert, tls_key, tls_terminated_elsewhere, None)
    password = token_hex(8)
    with Cluster.start() as cluster, TemporaryDirectory(prefix="dp4sql-demo-") as state:
        with progress("Generating a university"):
            connection = await asyncpg.connect(cluster.url())
            await connection.execute(sample.university_sql())
            await connection.close()
        async with await Ledger.open(Path(state)) as ledger:
            await ledger.add_analyst("demo", make_verifier(password))

        def welcome(address: str) -> None:
            url = f"postgresql://demo:{password}@{address}/university"
            say(sample.welcome(proxy_url=url, database_url=cluster.url()))

        await _serve(cluster.url(), sample.POLICY, Path(state), where, welcome)


@app.command()
@command
async def serve(
    db: Db,
    policy: PolicyPath,
    state: State = None,
    ledger: LedgerUrl = None,
    listen: Address = DEFAULT_ADDRESS,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_terminated_elsewhere: TlsElsewhere = False,
    monitor: Annotated[str | None, option("monitor", "Serve /health and /metrics here.", "HOST:PORT")] = None,
    log_json: Annotated[bool, option("log-json", "Log one JSON object a line.")] = False,
) -> None:
    """Run the proxy. SIGHUP reloads the policy, and SIGTERM lets running queries finish."""
    from dp4sql_proxy.server.logs import configure_logs

    where = _listen(listen, tls_cert, tls_key, tls_terminated_elsewhere, monitor)
    configure_logs(as_json=log_json)

    def ready(address: str) -> None:
        say(f"Listening on {address}. Connect with: psql postgresql://ANALYST@{address}/dp4sql")

    await _serve(db, policy, ledger_location(state, ledger), where, ready)


async def _serve(
    url: str, policy: Path, location: Path | str, where: "Listen", on_ready: Callable[[str], None]
) -> None:
    from dp4sql_proxy.ledger.ledger import Ledger
    from dp4sql_proxy.policy.load import load_policy
    from dp4sql_proxy.policy.model import Policy
    from dp4sql_proxy.server import server as proxy

    async with connected(url) as engine:

        async def load() -> Policy:
            return load_policy(policy, await engine.introspect())

        loaded = await load()
        async with (
            await Ledger.open(location) as ledger,
            proxy.serve(loaded, engine, ledger, where) as server,
        ):
            on_ready(f"[{where.host}]:{server.port}" if ":" in where.host else f"{where.host}:{server.port}")
            await server.run_until_signalled(load)


def _listen(
    address: str, cert: Path | None, key: Path | None, elsewhere: bool, monitor: str | None
) -> "Listen":
    from dp4sql_proxy.server.server import Listen
    from dp4sql_proxy.wire.tls import load_tls

    if (cert is None) != (key is None):
        raise SetupError("--tls-cert and --tls-key go together", "Give both, or neither.")
    host, port = read_address(address, "--listen")
    return Listen(
        host=host,
        port=port,
        tls=load_tls(cert, key) if cert and key else None,
        tls_terminated_elsewhere=elsewhere,
        monitor=read_address(monitor, "--monitor") if monitor else None,
    )
