"""A connection's opening: TLS, the start-up message and the password."""

import asyncio
import logging
import time
from dataclasses import dataclass

from dp4sql_proxy.policy.names import NAME_BYTES
from dp4sql_proxy.server import limits
from dp4sql_proxy.server.channel import Channel
from dp4sql_proxy.server.faults import Fatal
from dp4sql_proxy.server.service import Service
from dp4sql_proxy.wire import backend, frontend, scram
from dp4sql_proxy.wire.framing import ProtocolError
from dp4sql_proxy.wire.frontend import CancelRequest, EncryptionRequest, Startup
from dp4sql_proxy.wire.tls import Tls

log = logging.getLogger(__name__)

_REMEMBERED_SOURCES = 10_000


@dataclass(frozen=True, slots=True)
class Visitor:
    """A client that has proved who it is."""

    name: str
    verifier: str
    settings: dict[bytes, bytes]  # from its start-up message


@dataclass(slots=True)
class _Failures:
    count: int
    next_turn: float


class Throttle:
    """Slows guessing at one user from one address. A right password waits too, or the wait would tell."""

    def __init__(self) -> None:
        self._failures: dict[tuple[str, str], _Failures] = {}

    def wait(self, source: tuple[str, str], now: float) -> float:
        """Takes the next turn, so that guessing on many connections at once is no faster."""
        failures = self._failures.get(source)
        if failures is None or failures.count < limits.FREE_LOGIN_FAILURES:
            return 0
        if now > failures.next_turn + limits.LOGIN_FAILURE_MEMORY_SECONDS:
            self.forget(source)
            return 0
        doublings = min(failures.count - limits.FREE_LOGIN_FAILURES, 16)
        delay = min(limits.FIRST_LOGIN_DELAY_SECONDS * 2.0**doublings, limits.MAX_LOGIN_DELAY_SECONDS)
        turn = max(failures.next_turn, now) + delay
        if turn - now > limits.LOGIN_SECONDS / 2:
            raise Fatal("28000", "too many failed logins", "Wait a minute, and try again.")
        failures.next_turn = turn
        return turn - now

    def fail(self, source: tuple[str, str], now: float) -> None:
        failures = self._failures.pop(source, _Failures(0, now))
        self._failures[source] = _Failures(failures.count + 1, max(failures.next_turn, now))
        if len(self._failures) > _REMEMBERED_SOURCES:
            self.forget(next(iter(self._failures)))

    def forget(self, source: tuple[str, str]) -> None:
        self._failures.pop(source, None)


class Gate:
    def __init__(self, service: Service, tls: Tls | None, tls_required: bool) -> None:
        self.tls = tls
        self._service, self._tls_required = service, tls_required
        self._throttle = Throttle()

    async def admit(self, client: Channel) -> Visitor | CancelRequest:
        opening, tls = await self._open(client)
        # Most clients cancel in the clear, whatever the connection that they cancel uses.
        if isinstance(opening, CancelRequest):
            return opening
        if self._tls_required and tls is None:
            raise Fatal("28000", "this server requires TLS", "Connect with sslmode=require or verify-full.")
        settings = dict(opening.parameters)
        extensions = [name for name in settings if name.startswith(b"_pq_.")]
        if extensions or opening.version != (3, 0):
            client.send(backend.negotiate_version(extensions))
        user = settings.get(b"user", b"")[:NAME_BYTES]
        if not user:
            raise Fatal("28000", "no PostgreSQL user name specified in startup packet")
        if settings.get(b"replication", b"off").lower() not in (b"off", b"false", b"no", b"0"):
            raise Fatal("0A000", "replication is not supported")
        for name in (*extensions, b"user", b"database", b"replication"):
            settings.pop(name, None)
        return Visitor(*await self._authenticate(client, user, tls), settings)

    async def _open(self, client: Channel) -> tuple[Startup | CancelRequest, Tls | None]:
        tls, asked = None, set()
        while True:
            while (message := client.framer.opening()) is None:
                await client.fill()
            opening = frontend.decode_opening(message)
            if not isinstance(opening, EncryptionRequest):
                return opening, tls
            # Bytes sent ahead of the handshake would otherwise pass for encrypted ones.
            if tls or opening in asked or len(client.framer):
                raise ProtocolError("unexpected data in the negotiation of encryption")
            asked.add(opening)
            tls = self.tls if opening.tls else None
            client.send(b"S" if tls else b"N")
            await (client.start_tls(tls.context) if tls else client.flush())

    async def _authenticate(self, client: Channel, user: bytes, tls: Tls | None) -> tuple[str, str]:
        ledger, certificate = self._service.ledger, tls.certificate if tls else None
        name = user.decode(errors="replace")
        decoy = scram.decoy_verifier(user, ledger.secret)
        verifier = await ledger.verifier(name) or decoy

        client.send(backend.sasl_offer(scram.mechanisms(certificate)))
        await client.flush()
        mechanism, first = frontend.decode_sasl_initial(await client.receive())
        exchange = scram.Exchange(mechanism, verifier, certificate)
        client.send(backend.sasl_continue(exchange.challenge(first)))
        await client.flush()
        final = frontend.decode_sasl(await client.receive())

        source = (client.peer, name)
        if wait := self._throttle.wait(source, time.monotonic()):
            await asyncio.sleep(wait)
        signature = exchange.verify(final)
        self._service.metrics.logins.labels("accepted" if signature else "failed").inc()
        if signature is None:
            self._throttle.fail(source, time.monotonic())
            # An unknown name is often a password, typed into the wrong box.
            known = "(unknown)" if verifier is decoy else name
            log.warning("login failed", extra={"analyst": known, "client": client.peer})
            raise Fatal("28P01", f'password authentication failed for user "{name}"')
        self._throttle.forget(source)
        client.send(backend.sasl_final(signature) + backend.AUTHENTICATION_OK)
        return name, verifier
