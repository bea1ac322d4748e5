"""The extended protocol. A simple query that the proxy must act on takes this same path."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from dp4sql_proxy.errors import LimitExceeded, Refusal, Unsupported
from dp4sql_proxy.server import limits
from dp4sql_proxy.server.classify import read_batch
from dp4sql_proxy.server.delivery import Delivery
from dp4sql_proxy.server.faults import (
    Disconnected,
    Failed,
    Fatal,
    InternalError,
    InvalidBytes,
    Untranslatable,
)
from dp4sql_proxy.server.feed import Feed
from dp4sql_proxy.server.interrupt import Interrupt
from dp4sql_proxy.server.link import EVERYTHING, OWN, Link
from dp4sql_proxy.server.portals import Portal, Registry, Undo
from dp4sql_proxy.server.probe import Probe
from dp4sql_proxy.server.service import Service
from dp4sql_proxy.server.statements import (
    CloseCursor,
    CopyOut,
    Deallocate,
    Declare,
    DiscardAll,
    ExecutePrepared,
    Explain,
    Fetch,
    Kind,
    Plain,
    Prepare,
    Refused,
    Select,
    Statement,
    Transaction,
)
from dp4sql_proxy.server.takeover import Analyst, TakeOver
from dp4sql_proxy.wire import backend
from dp4sql_proxy.wire.framing import frame
from dp4sql_proxy.wire.frontend import (
    BINARY,
    PORTAL,
    SYNC,
    TEXT,
    Bind,
    Close,
    Describe,
    Execute,
    Parse,
    each_format,
)

log = logging.getLogger(__name__)

_SHORT_QUERY_BYTES = 4 * limits.KIB  # a longer one is read on a thread, so that it stalls nobody
_REMEMBERED_STATEMENTS = 8
_read_and_remember = lru_cache(maxsize=512)(read_batch)


class Conversation:
    """`hide` names the replies that the client must not see, because it did not send the message."""

    def __init__(self, service: Service, analyst: Analyst, link: Link) -> None:
        self.link = link
        self.probe = Probe(link)
        self.quota = service.quotas[analyst.name]
        self.registry = Registry(link, self.quota)
        self.interrupt = Interrupt()
        self.take_over = TakeOver(service, analyst, link, self.probe, self.interrupt, self.registry)
        self._delivery = Delivery(link, self.probe, self.interrupt)
        self._service, self._analyst = service, analyst

    def held(self) -> int:
        """About how many bytes this connection keeps in the proxy."""
        return self.registry.size + self.link.client.buffered + self.link.mirror.buffered

    async def read(self, sql: bytes) -> tuple[Statement, ...]:
        if len(sql) > limits.QUERY_BYTES:
            raise LimitExceeded(
                f"the query exceeds the limit of {limits.QUERY_BYTES} bytes", "Pass long lists as arrays."
            )
        try:
            text = sql.decode(self.link.codec)
        except UnicodeDecodeError as error:
            raise InvalidBytes(
                f"invalid byte sequence for the client's encoding: 0x{sql[error.start]:02x}"
            ) from None
        if len(sql) > _SHORT_QUERY_BYTES:
            return await asyncio.to_thread(read_batch, text, self.link.standard_strings)
        read = _read_and_remember if text.count(";") <= _REMEMBERED_STATEMENTS else read_batch
        return read(text, self.link.standard_strings)

    def parse(self, parse: Parse, statement: Statement, hide: bytes = b"", shift: int = 0) -> None:
        if isinstance(statement.kind, Refused) and not statement.kind.harmless:
            # The mirror checks its syntax, but keeps nothing that a later message could run.
            self.link.prepare(parse.sql, parse.types, shift)
            self.link.release()
            parse = replace(parse, sql=b"")
        undo = self.registry.add_statement(parse.name, statement)
        self.link.send(parse.encode(), hide, shift=shift, undo=undo)

    async def bind(self, bind: Bind, hide: bytes = b"", shift: int = 0) -> None:
        link, registry = self.link, self.registry
        statement = registry.statement(bind.statement)
        kind = self._effective(statement.kind) if statement else Plain()
        registry.check_room_for_portal(kind.name if isinstance(kind, Declare) else bind.portal)
        portal = None
        if isinstance(kind, Refused):
            # Planning it might fail in some other way, so the portal is empty, and Execute gives the refusal.
            link.describe(bind.statement)
            link.prepare(b"")
            bind = Bind(bind.portal, OWN)
        elif statement and (select := self.take_over.watched(kind)):
            portal, bind = await self.take_over.bind(statement, select, bind, shift) or (None, bind)
        elif isinstance(kind, Fetch) and (cursor := registry.portal(kind.name)):
            portal = Portal(kind, bind.result_formats, cursor.columns)
        undo = registry.add_portal(bind.portal, portal or Portal(kind, bind.result_formats))
        link.send(bind.encode(), hide, shift=None if portal else shift, undo=undo)
        if bind.statement == OWN:
            link.release()

    def describe(self, describe: Describe, hide: bytes = b"") -> None:
        portal = self.registry.portal(describe.name) if describe.what == PORTAL else None
        original = None
        if portal and portal.columns and (formats := each_format(portal.formats, len(portal.columns))):
            original = backend.row_description(portal.columns, formats)
        self.link.send(describe.encode(), hide, swap=original)

    def close(self, close: Close, hide: bytes = b"") -> None:
        drop = self.registry.drop_portals if close.what == PORTAL else self.registry.drop_statements
        self.link.send(close.encode(), hide, undo=drop(close.name))

    async def execute(self, execute: Execute, shift: int = 0) -> None:
        link = self.link
        portal = self.registry.portal(execute.portal) or Portal(Plain())
        kind = portal.kind
        source = self.registry.portal(kind.name) if isinstance(kind, Fetch) else portal
        feed = source.feed if source else None
        if isinstance(kind, Refused):
            link.send(execute.encode(), EVERYTHING)
            raise kind.error()
        if feed and not isinstance(kind, Declare):
            # The empty portal in the mirror fails wherever the real one would.
            link.send(execute.encode(), EVERYTHING)
            await self._deliver(portal, feed, max(execute.max_rows, 0) or None)
            return
        if not portal.pure:
            self.probe.touch()
        link.send(execute.encode(), shift=None if portal.columns else shift, undo=self._record(portal))

    async def sync(self) -> None:
        self.link.send(SYNC, b"Z")
        await self.settle()

    async def settle(self) -> None:
        """Waits for the ReadyForQuery that ends the last message."""
        await self.link.settle()
        self.probe.ready()
        if self.link.status == b"I":
            self.registry.end_transaction()

    async def ready(self) -> None:
        self.interrupt.clear()
        self.link.report_settings()
        self.link.client.send(frame(b"Z", self.link.status))
        await self.link.client.flush()
        await self.take_over.sweep(parking=True)

    @contextmanager
    def refusals(self) -> Iterator[None]:
        """Turns whatever stops a statement into an error that the client can carry on from."""
        refusal: Refusal
        try:
            yield
            return
        except Failed:
            return
        except (Fatal, Disconnected):
            raise
        except Refusal as error:
            refusal = error
        except UnicodeEncodeError:
            refusal = Untranslatable("a character has no equivalent in the client's encoding", "Use UTF8.")
        except Exception:
            log.exception("internal error", extra={"analyst": self._analyst.name})
            refusal = InternalError()
        self.refuse(refusal)

    def refuse(self, refusal: Refusal) -> None:
        self._service.metrics.refusals.labels(refusal.sqlstate).inc()
        self.link.refuse(refusal)

    def _effective(self, kind: Kind) -> Kind:
        """EXECUTE can also name what Parse prepared, and that may be any kind of statement."""
        target = self.registry.statement(kind.name) if isinstance(kind, ExecutePrepared) else None
        if target is None or isinstance(target.kind, Select | Plain | Transaction):
            return kind
        if isinstance(target.kind, Refused):
            return target.kind
        return Refused(
            Unsupported, "EXECUTE of a utility statement is not supported", "Use Bind and Execute."
        )

    def _record(self, portal: Portal) -> Undo | None:
        """Notes what running the statement does to the connection's statements and cursors."""
        registry = self.registry
        match portal.kind:
            case Prepare(name, body):
                return registry.add_statement(name, Statement(body.sql, 0, body))
            case Deallocate(name):
                return registry.drop_statements(name)
            case Declare(name=name, hold=hold, binary=binary):
                cursor = replace(portal, kind=Plain(), formats=(BINARY if binary else TEXT,), hold=hold)
                return registry.add_portal(name, cursor)
            case CloseCursor(name):
                return registry.drop_portals(name)
            case DiscardAll():
                restore_statements, restore_portals = (
                    registry.drop_statements(None),
                    registry.drop_portals(None),
                )

                def undo() -> None:
                    restore_statements()
                    restore_portals()

                return undo
        return None

    async def _deliver(self, portal: Portal, feed: Feed, max_rows: int | None) -> None:
        kind, client = portal.kind, self.link.client
        if isinstance(kind, CopyOut):
            await self._delivery.copy(feed, kind)
            return
        count, verb = max_rows, "SELECT"
        if isinstance(kind, Fetch):
            if not kind.forward:
                raise Unsupported(
                    "this cursor is streamed, so it can only fetch forward",
                    f"To scroll, select at most {limits.SMALL_RESULT_ROWS} rows, with no row values.",
                )
            verb, max_rows = kind.verb, None if kind.verb == "MOVE" else max_rows
            left = None if kind.count is None else kind.count - portal.fetched
            count = min((limit for limit in (left, max_rows) if limit is not None), default=None)
        sent = await self._delivery.rows(feed, count, None if verb == "MOVE" else portal.formats)
        portal.fetched += sent
        if sent == max_rows:
            client.send(backend.PORTAL_SUSPENDED)
        else:
            client.send(
                backend.command_complete("EXPLAIN" if isinstance(kind, Explain) else f"{verb} {sent}")
            )
