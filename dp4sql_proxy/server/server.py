"""Listens for analysts, and looks after reloading and shutting down."""

import asyncio
import gc
import ipaddress
import logging
import resource
import signal
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from dp4sql_proxy.engines.base import Backend
from dp4sql_proxy.errors import Refusal, SetupError
from dp4sql_proxy.ledger.ledger import Ledger
from dp4sql_proxy.mirror.mirror import Mirror
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.release.releaser import Releaser
from dp4sql_proxy.server import limits
from dp4sql_proxy.server.channel import Channel
from dp4sql_proxy.server.faults import Fatal, PolicyChanged
from dp4sql_proxy.server.login import Gate
from dp4sql_proxy.server.monitor import Monitor
from dp4sql_proxy.server.service import Edition, Service
from dp4sql_proxy.server.session import Session, Sessions
from dp4sql_proxy.server.shares import SharedEngine
from dp4sql_proxy.wire.tls import Tls, load_tls

log = logging.getLogger(__name__)

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # at Python's 700, a large tally is scanned over and over


@dataclass(frozen=True, slots=True)
class Listen:
    host: str = "127.0.0.1"
    port: int = 6543
    tls: Tls | None = None
    tls_terminated_elsewhere: bool = False
    monitor: tuple[str, int] | None = None  # where to serve /health and /metrics


@asynccontextmanager
async def serve(policy: Policy, engine: Backend, ledger: Ledger, listen: Listen) -> AsyncIterator["Server"]:
    """Accepts connections until the block ends, and then lets running statements finish."""
    tls_required = not listen.tls_terminated_elsewhere and not await _is_loopback(listen.host)
    if tls_required and listen.tls is None:
        raise SetupError(
            f"listening on {listen.host} needs TLS, since that reaches beyond this machine",
            "Give --tls-cert and --tls-key, or --tls-terminated-elsewhere if something else provides it.",
        )
    _allow_enough_files()
    await ledger.adopt(policy)
    shared = SharedEngine(engine)
    async with AsyncExitStack() as stack:
        service = Service(
            Edition(policy, await _start_mirror(policy, engine), Releaser(policy, shared, ledger)), ledger
        )
        server = Server(Sessions(service, Gate(service, listen.tls, tls_required)), engine, shared)
        stack.push_async_callback(server.drain)
        if listen.monitor:
            monitor = await _bind(Monitor(service, engine).protocol, *listen.monitor)
            stack.callback(monitor.close)
            server.monitor_port = monitor.sockets[0].getsockname()[1]
        listener = await _bind(server.protocol, listen.host, listen.port)
        stack.callback(listener.close)
        server.port = listener.sockets[0].getsockname()[1]
        log.info("listening", extra={"host": listen.host, "port": server.port, "tls": listen.tls is not None})
        yield server


class Server:
    port: int
    monitor_port: int | None = None

    def __init__(self, sessions: Sessions, engine: Backend, shared: SharedEngine) -> None:
        self._sessions, self._service = sessions, sessions.service
        self._engine, self._shared = engine, shared
        self._watchers = [
            asyncio.create_task(self._enforce_deadlines()),
            asyncio.create_task(self._check_analysts()),
        ]

    def protocol(self) -> Channel:
        return Channel(limits.LOGIN_MESSAGE_BYTES, self._sessions.accept)

    async def run_until_signalled(self, load: Callable[[], Awaitable[Policy]]) -> None:
        """Returns on SIGTERM or SIGINT. On SIGHUP, reloads the certificate and what `load` gives."""
        # What was loaded at the start lasts for ever, and scanning it slows every large result.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        loop = asyncio.get_running_loop()
        received: asyncio.Queue[signal.Signals] = asyncio.Queue()
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            # The handlers stay, so that a second signal does not cut the drain short.
            loop.add_signal_handler(number, received.put_nowait, number)
        while await received.get() == signal.SIGHUP:
            gate, outcome = self._sessions.gate, "failed"
            try:
                tls = load_tls(*gate.tls.files) if gate.tls else None
                await self.reload(await load())
                gate.tls, outcome = tls, "done"
            except (SetupError, Refusal) as error:
                log.error("reload failed, so the old policy stays", extra={"reason": str(error)})
            except Exception:
                log.exception("reload failed, so the old policy stays")
            self._service.metrics.reloads.labels(outcome).inc()

    async def reload(self, policy: Policy) -> None:
        """Changes nothing if it raises. Connections survive unless the mirror has to be rebuilt."""
        service, old = self._service, self._service.edition
        releaser = Releaser(policy, self._shared, service.ledger)
        unchanged = _as_mirrored(policy) == _as_mirrored(old.policy)
        mirror = old.mirror if unchanged else await _start_mirror(policy, self._engine)
        to_close = mirror  # the new one, until it has taken the place of the old
        try:
            await service.ledger.adopt(policy)
            service.edition, to_close = Edition(policy, mirror, releaser), old.mirror
            log.info("policy reloaded", extra={"connections_kept": unchanged})
            if not unchanged:
                stale = [s for s in self._sessions.all if s.analyst and s.analyst.mirror is old.mirror]
                await _retire(stale, PolicyChanged())
        finally:
            if not unchanged:
                await to_close.close()

    async def drain(self) -> None:
        log.info("shutting down", extra={"connections": len(self._sessions.by_key)})
        cause = Fatal("57P01", "terminating connection because the server is shutting down")
        try:
            await _retire(list(self._sessions.all), cause)
        finally:
            for watcher in self._watchers:
                watcher.cancel()
            await self._service.edition.mirror.close()

    async def _enforce_deadlines(self) -> None:
        """One timer for all sessions, rather than several for each statement."""
        while True:
            await asyncio.sleep(0.5)
            now = time.monotonic()
            for session in self._sessions.all:
                session.enforce_deadlines(now)

    async def _check_analysts(self) -> None:
        while True:
            await asyncio.sleep(limits.ANALYST_CHECK_SECONDS)
            try:
                await self._end_invalid_logins()
            except Refusal:
                pass  # the ledger is down, so nothing new is released anyway
            except Exception:
                log.exception("internal error while checking logins")

    async def _end_invalid_logins(self) -> None:
        """Those of analysts who were removed, or whose password changed."""
        visitors = [(session, session.visitor) for session in self._sessions.all if session.visitor]
        names = {visitor.name for _, visitor in visitors}
        verifiers = {name: await self._service.ledger.verifier(name) for name in names}
        for session, visitor in visitors:
            if verifiers[visitor.name] != visitor.verifier:
                session.end(Fatal("28000", "terminating connection because its login is no longer valid"))


async def _retire(sessions: list[Session], cause: Fatal) -> None:
    if not sessions:
        return
    for session in sessions:
        session.retire(cause)
    tasks = [session.task for session in sessions]
    await asyncio.wait(tasks, timeout=limits.DRAIN_SECONDS)
    for session in sessions:
        session.end(cause)
    await asyncio.wait(tasks, timeout=limits.OVERRUN_SECONDS)


async def _start_mirror(policy: Policy, engine: Backend) -> Mirror:
    return await Mirror.start(policy, engine.collation, connections=limits.CONNECTIONS)


def _as_mirrored(policy: Policy) -> object:
    """All of a policy that shows in the mirror: everything but the budgets."""
    return (
        policy.tables,
        policy.queries,
        [(each.name, each.entity, each.labels) for each in policy.protections],
    )


async def _is_loopback(host: str) -> bool:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except OSError as error:
        raise SetupError(
            f"cannot listen on {host}: {error.strerror}", "Give an address of this machine."
        ) from None
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


async def _bind(protocol: Callable[[], asyncio.Protocol], host: str, port: int) -> asyncio.Server:
    try:
        return await asyncio.get_running_loop().create_server(
            protocol, host, port, backlog=limits.CONNECTIONS
        )
    except OSError as error:
        raise SetupError(
            f"cannot listen on {host}:{port}: {error.strerror}", "Choose another address."
        ) from None


def _allow_enough_files() -> None:
    """Each connection takes two descriptors, and many systems allow only 1024 until asked."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * limits.CONNECTIONS + limits.PENDING_LOGINS + 1024
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
