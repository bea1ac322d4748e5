"""One client's connection, from its first byte to its last."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from contextlib import suppress

from dp4sql_proxy.errors import LimitExceeded, Refusal
from dp4sql_proxy.server import limits
from dp4sql_proxy.server.channel import Channel
from dp4sql_proxy.server.dispatch import dispatch, reject
from dp4sql_proxy.server.extended import Conversation
from dp4sql_proxy.server.faults import Disconnected, Fatal, InternalError, PolicyChanged
from dp4sql_proxy.server.link import Link
from dp4sql_proxy.server.login import Gate, Visitor
from dp4sql_proxy.server.service import Service
from dp4sql_proxy.server.shares import ANALYST
from dp4sql_proxy.server.takeover import Analyst
from dp4sql_proxy.wire import backend
from dp4sql_proxy.wire.framing import MessageTooLong, ProtocolError, frame
from dp4sql_proxy.wire.frontend import CancelRequest

log = logging.getLogger(__name__)


class Sessions:
    """All the connections of one server."""

    def __init__(self, service: Service, gate: Gate) -> None:
        self.service, self.gate = service, gate
        self.all: set[Session] = set()
        self.by_key: dict[bytes, Session] = {}
        self.by_analyst: Counter[str] = Counter()

    def accept(self, client: Channel) -> None:
        if len(self.all) - len(self.by_key) >= limits.PENDING_LOGINS:
            client.close()
            return
        session = Session(self, client)
        self.all.add(session)
        session.task.add_done_callback(lambda _: self.all.discard(session))

    def enter(self, name: str) -> None:
        if self.by_analyst.total() >= limits.CONNECTIONS:
            raise Fatal("53300", f"too many connections: the limit is {limits.CONNECTIONS}")
        if self.by_analyst[name] >= limits.ANALYST_CONNECTIONS:
            raise Fatal(
                "53300", f'too many connections for "{name}": the limit is {limits.ANALYST_CONNECTIONS}'
            )
        self.by_analyst[name] += 1
        self.service.metrics.connections.inc()

    def leave(self, name: str) -> None:
        self.by_analyst[name] -= 1
        self.service.metrics.connections.dec()


class Session:
    def __init__(self, sessions: Sessions, client: Channel) -> None:
        self._sessions, self._client = sessions, client
        self.visitor: Visitor | None = None
        self.analyst: Analyst | None = None
        self._conversation: Conversation | None = None
        self._key = b""
        self._idle_since: float | None = None
        self._in_request = False  # between a client's message and the ReadyForQuery that ends it
        self._ending: Fatal | Disconnected | None = None
        self._retiring: Fatal | None = None
        self._started = False
        self.task = asyncio.get_running_loop().create_task(self._run())
        client.on_lost = lambda: self.end(Disconnected())

    def end(self, cause: Fatal | Disconnected) -> None:
        """Stops whatever the session is doing, a measurement included."""
        if self._ending is None:
            self._ending = cause
            if self._started:
                self.task.cancel()

    def retire(self, cause: Fatal) -> None:
        """Ends the session once it has answered the request in hand."""
        self._retiring = cause
        if not self._in_request:
            self.end(cause)

    def enforce_deadlines(self, now: float) -> None:
        """These are the proxy's own, because an analyst can lift any time-out in the mirror."""
        if self._conversation is None:
            return
        link = self._conversation.link
        run_time = self._sessions.service.edition.policy.queries.timeout_seconds
        idle_since = (
            self._idle_since if self._in_request or link.status != b"I" or self._holds_results else None
        )
        for since, seconds, sqlstate, what in (
            (self._client.stalled_since, limits.UNREAD_SECONDS, "08006", "left its results unread"),
            (link.waiting_since, run_time + limits.OVERRUN_SECONDS, "57014", "ran one statement"),
            (idle_since, limits.IDLE_IN_TRANSACTION_SECONDS, "25P03", "was idle in a transaction"),
        ):
            if since is not None and now - since > seconds:
                self.end(Fatal(sqlstate, f"terminating connection because it {what} for {seconds} seconds"))

    async def cancel(self) -> None:
        if self._conversation and self.analyst and self._idle_since is None:
            self._conversation.interrupt.request()
            if self._conversation.link.waiting_since is not None:
                await self.analyst.mirror.cancel(self._conversation.link.pid)

    @property
    def _holds_results(self) -> bool:
        portals = self._conversation.registry.portals.values() if self._conversation else ()
        return any(portal.feed and portal.feed.open for portal in portals)

    async def _run(self) -> None:
        self._started = True
        cause: BaseException | None = self._ending
        try:
            if cause is None and (conversation := await self._log_in()):
                await self._converse(conversation)
        except asyncio.CancelledError:
            self.task.uncancel()
            cause = self._ending
        except Exception as error:
            cause = error
        self._ending = Disconnected()  # nothing may interrupt the tidying up
        self._say_farewell(cause)
        await self._tidy_up()
        await self._client.linger(limits.OVERRUN_SECONDS)

    async def _log_in(self) -> Conversation | None:
        sessions, client = self._sessions, self._client
        try:
            async with asyncio.timeout(limits.LOGIN_SECONDS):
                visitor = await sessions.gate.admit(client)
                if isinstance(visitor, CancelRequest):
                    if target := sessions.by_key.get(visitor.key):
                        await target.cancel()
                    return None
                sessions.enter(visitor.name)
                self.visitor = visitor
                return await self._join_mirror(visitor)
        except TimeoutError:
            raise Fatal("57014", f"the login took more than {limits.LOGIN_SECONDS} seconds") from None

    async def _join_mirror(self, visitor: Visitor) -> Conversation:
        service, client = self._sessions.service, self._client
        mirror = service.edition.mirror
        login = await mirror.admit(visitor.name)
        self.analyst = Analyst(visitor.name, mirror, login)
        link = await Link.open(login.socket, client)
        conversation = self._conversation = Conversation(service, self.analyst, link)
        await link.start(
            {b"user": login.user.encode(), b"database": login.database.encode(), **visitor.settings}
        )
        if mirror is not service.edition.mirror:
            raise PolicyChanged
        link.mirror.on_lost = lambda: self.end(link.last_words())
        # The mirror's process number, so that it matches pg_backend_pid(), with a secret of our own.
        self._key = link.key[:4] + secrets.token_bytes(4)
        self._sessions.by_key[self._key] = self
        client.framer.limit = limits.MESSAGE_BYTES
        ANALYST.set(visitor.name)
        conversation.quota.holders.add(conversation.held)
        client.framer.admit = link.mirror.framer.admit = conversation.quota.claim_if_large
        log.info("connected", extra={"analyst": visitor.name, "client": client.peer})
        link.report_settings()
        client.send(frame(b"K", self._key))
        await conversation.ready()
        return conversation

    async def _converse(self, conversation: Conversation) -> None:
        link = conversation.link
        while not (self._retiring and not self._in_request):
            try:
                message = self._client.framer.message() or await self._wait_for_message(link)
            except (MessageTooLong, LimitExceeded) as error:
                refusal = error if isinstance(error, LimitExceeded) else LimitExceeded(str(error))
                kind = self._client.framer.skip()
                await reject(conversation, kind, refusal)
            else:
                kind, self._in_request = message[:1], True
                if kind == b"X":
                    return
                await dispatch(conversation, message)
            self._in_request = link.failed or kind not in b"SQF"
            if link.mirror.full:
                await link.settle()
        raise self._retiring

    async def _wait_for_message(self, link: Link) -> bytes:
        await link.settle()
        await self._client.flush()
        self._idle_since = time.monotonic()
        try:
            return await self._client.receive()
        finally:
            self._idle_since = None

    def _say_farewell(self, cause: BaseException | None) -> None:
        about = {"analyst": self.visitor.name if self.visitor else None, "client": self._client.peer}
        fatal: Fatal | Refusal | None
        match cause:
            case None | Disconnected():
                fatal = None
            case Fatal() | Refusal():
                fatal = cause
            case ProtocolError():
                fatal = Fatal("54000" if isinstance(cause, MessageTooLong) else "08P01", str(cause))
            case _:
                log.error("internal error", exc_info=cause, extra=about)
                fatal = InternalError()
        if fatal:
            codec = self._conversation.link.codec if self._conversation else "utf-8"
            self._client.send(backend.report("FATAL", fatal.sqlstate, fatal.message, fatal.hint, codec))
        if self.visitor:
            log.info("disconnected", extra=about | ({"reason": fatal.message} if fatal else {}))
        self._client.close()

    async def _tidy_up(self) -> None:
        self._sessions.by_key.pop(self._key, None)
        try:
            if self._conversation and self.analyst:
                link = self._conversation.link
                self._conversation.quota.holders.discard(self._conversation.held)
                # A busy server process would not notice the closed socket.
                if link.key and link.busy and not link.mirror.lost:
                    with suppress(Refusal):
                        await self.analyst.mirror.terminate(link.pid)
                link.close()
                self._conversation.registry.portals.clear()
                await self._conversation.take_over.sweep()
        except Exception:
            log.exception("internal error while closing a connection")
        finally:
            if self.visitor:
                self._sessions.leave(self.visitor.name)
