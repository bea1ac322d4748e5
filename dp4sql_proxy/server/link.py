"""The connection to the mirror: the client's messages and the proxy's own, and who sees each reply."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dp4sql_proxy.errors import LimitExceeded, Refusal
from dp4sql_proxy.server import limits
from dp4sql_proxy.server.channel import Channel
from dp4sql_proxy.server.faults import Disconnected, Failed, Fatal
from dp4sql_proxy.wire import backend, frontend
from dp4sql_proxy.wire.framing import INT32, MessageTooLong, ProtocolError
from dp4sql_proxy.wire.frontend import PORTAL, STATEMENT, Bind, Close, Describe, Execute, Parse
from dp4sql_proxy.wire.values import codec_of

# The name of the proxy's own statement and portal. The unnamed ones are the client's.
OWN = b"dp4sql$own"
# Every type of reply but an error and a change of setting.
EVERYTHING = b"123tTnDCIsZNHdc"

_LAST_REPLIES = {b"P": b"1", b"B": b"2", b"C": b"3", b"D": b"Tn", b"E": b"CIs", b"S": b"Z", b"Q": b"Z"}
_CLOSE_OWN_PORTAL = Close(PORTAL, OWN).encode()
_EXECUTE_OWN = Execute(OWN).encode()


@dataclass(slots=True)
class Reply:
    """What to do with the mirror's replies to one message."""

    request: bytes  # the message's type
    hide: bytes  # the types to keep from the client
    shift: int | None  # to add to an error's position; None if the client did not write the text
    swap: bytes | None  # a message that stands in for the mirror's of the same type
    undo: Callable[[], None] | None  # if the message fails, or is skipped after an error
    kept: list[bytes] = field(default_factory=list)

    def find(self, kind: bytes) -> bytes | None:
        return next((message for message in self.kept if message.startswith(kind)), None)

    @property
    def types(self) -> tuple[int, ...]:
        return backend.decode_parameter_description(self.kept[0])

    @property
    def columns(self) -> tuple[backend.Column, ...]:
        description = self.find(b"T")
        return backend.decode_row_description(description) if description else ()

    @property
    def row(self) -> tuple[bytes | None, ...]:
        return backend.decode_data_row(self.find(b"D") or b"")


class Link:
    """Messages queue up until `settle`, so a pipeline costs one round trip however long it is."""

    def __init__(self, mirror: Channel, client: Channel) -> None:
        self.mirror, self.client = mirror, client
        self.key = b""  # the mirror's BackendKeyData
        self.status = b"I"  # of the transaction, at the last ReadyForQuery
        self.failed = False  # the mirror is skipping messages until Sync
        self.errors = 0
        self.codec = "utf-8"
        self.standard_strings = True
        self.waiting_since: float | None = None
        self._replies: deque[Reply] = deque()
        self._changed: dict[bytes, bytes] = {}  # ParameterStatus messages, by setting
        self._reported: dict[bytes, bytes] = {}

    @classmethod
    async def open(cls, socket: Path, client: Channel) -> "Link":
        loop = asyncio.get_running_loop()
        try:
            _, mirror = await loop.create_unix_connection(lambda: Channel(limits.ROW_BYTES), str(socket))
        except OSError:
            raise Fatal("57P03", "the proxy cannot reach its mirror", "Try again shortly.") from None
        return cls(mirror, client)

    async def start(self, parameters: Mapping[bytes, bytes]) -> None:
        self.mirror.send(frontend.Startup(parameters).encode())
        reply = Reply(b"Q", b"RKZ", shift=None, swap=None, undo=None)  # it ends as a query does
        self._replies.append(reply)
        await self.settle()
        self.key = (reply.find(b"K") or b"")[5:]

    @property
    def pid(self) -> int:
        return int(INT32.unpack_from(self.key)[0])

    @property
    def busy(self) -> bool:
        return bool(self._replies)

    def send(
        self,
        message: bytes,
        hide: bytes = b"",
        *,
        shift: int | None = 0,
        swap: bytes | None = None,
        undo: Callable[[], None] | None = None,
    ) -> Reply:
        """Queues a message. Never send a Sync that the client did not ask for: it commits."""
        reply = Reply(message[:1], hide, shift, swap, undo)
        if self.failed and message != frontend.SYNC:
            if undo:
                undo()
        else:
            self.mirror.send(message)
            self._replies.append(reply)
        return reply

    def prepare(
        self, sql: bytes, types: tuple[int, ...] = (), shift: int | None = None, name: bytes = OWN
    ) -> None:
        """Parses the proxy's own statement. An error may have left the last one behind."""
        self.release(name)
        self.send(Parse(name, sql, types).encode(), EVERYTHING, shift=shift)

    def describe(self, statement: bytes = OWN) -> Reply:
        return self.send(Describe(STATEMENT, statement).encode(), EVERYTHING, shift=None)

    def bind(
        self,
        values: Sequence[bytes | None] = (),
        value_formats: tuple[int, ...] = (),
        result_formats: tuple[int, ...] = (),
        *,
        portal: bytes = OWN,
    ) -> None:
        self.send(Close(PORTAL, portal).encode(), EVERYTHING)
        bind = Bind(portal, OWN, tuple(values), value_formats, result_formats)
        self.send(bind.encode(), EVERYTHING, shift=None)

    def execute(self, hide: bytes = EVERYTHING) -> Reply:
        reply = self.send(_EXECUTE_OWN, hide, shift=None)
        self.send(_CLOSE_OWN_PORTAL, EVERYTHING)
        return reply

    def run(
        self, sql: bytes, values: Sequence[bytes | None] = (), result_formats: tuple[int, ...] = ()
    ) -> Reply:
        """Runs a statement that the client sees nothing of, unless it fails."""
        self.prepare(sql)
        self.bind(values, (), result_formats)
        self.release()
        return self.execute()

    def release(self, name: bytes = OWN) -> None:
        """Closes the proxy's own statement. A portal outlives its statement."""
        self.send(Close(STATEMENT, name).encode(), EVERYTHING)

    def try_portal_name(self, portal: bytes) -> None:
        """Fails if the name is taken."""
        self.prepare(b"")
        self.send(Bind(portal, OWN).encode(), EVERYTHING)
        self.send(Close(PORTAL, portal).encode(), EVERYTHING)

    def refuse(self, refusal: Refusal) -> None:
        """Provokes an error in the mirror and reports ours instead, so the transaction aborts as usual."""
        error = backend.report("ERROR", refusal.sqlstate, refusal.message, refusal.hint, self.codec)
        self.send(Parse(OWN, b"!").encode(), swap=error)

    async def check(self) -> None:
        await self.settle()
        if self.failed:
            raise Failed

    async def settle(self) -> None:
        """Reads every outstanding reply, no faster than the client takes them."""
        if not self._replies:
            return
        if self._replies[-1].request not in b"SQ":
            self.mirror.send(frontend.FLUSH)
        self.mirror.push()
        try:
            while self._read():
                self.waiting_since = self.waiting_since or time.monotonic()
                if self.client.full:
                    await self.client.flush()
                else:
                    await self.mirror.fill()
        except Disconnected:
            if self.client.lost:
                raise
            raise self.last_words() from None
        except MessageTooLong:
            raise Fatal("54000", f"a row exceeds the limit of {limits.ROW_BYTES} bytes") from None
        except LimitExceeded as error:
            raise Fatal(error.sqlstate, error.message, error.hint) from None

    def report_settings(self) -> None:
        """As PostgreSQL does, reports only the settings that ended the request with a new value."""
        for name, message in self._changed.items():
            if self._reported.get(name) != message:
                self._reported[name] = message
                self.client.send(message)
        self._changed.clear()

    def last_words(self) -> Fatal:
        """Why the mirror closed the connection."""
        with suppress(ProtocolError, LimitExceeded):
            while message := self.mirror.framer.message():
                if message.startswith(b"E") and (fatal := self._fatal(backend.decode_report(message))):
                    return fatal
        return Fatal("57P02", "the proxy lost its connection to the mirror", "Connect again.")

    def close(self) -> None:
        self.mirror.send(frontend.TERMINATE)
        self.mirror.close()

    def _read(self) -> bool:
        """Handles the replies that have arrived, and tells whether more are due."""
        framer = self.mirror.framer
        while self._replies:
            message = framer.message()
            if message is None:
                return True
            reply, kind = self._replies[0], message[:1]
            if kind == b"E":
                self._fail(reply, message)
                continue
            if kind == b"d" or (kind == b"D" and kind not in reply.hide):
                message += framer.run(kind)
            if kind == b"S":
                self._note_setting(message)
            elif kind in reply.hide:
                reply.kept.append(message)
            else:
                self.client.send(reply.swap if reply.swap and reply.swap.startswith(kind) else message)
            if kind in _LAST_REPLIES[reply.request]:
                self._replies.popleft()
                self.waiting_since = None
                if kind == b"Z":
                    self.status, self.failed = message[5:], False
        return False

    def _fail(self, reply: Reply, message: bytes) -> None:
        fields = backend.decode_report(message)
        if fatal := self._fatal(fields):
            raise fatal
        if b"E" in reply.hide:
            reply.kept.append(message)
        elif reply.swap and reply.swap.startswith(b"E"):
            self.client.send(reply.swap)
        else:
            if b"P" in fields and reply.shift is not None:
                fields[b"P"] = b"%d" % (int(fields[b"P"]) + reply.shift)
            else:
                fields.pop(b"P", None)
            self.client.send(backend.encode_report(b"E", fields))
        self.errors += 1
        if reply.request in b"SQ":
            return
        # The mirror now skips everything up to Sync, which can only be last, as each one is settled at once.
        self.failed, self.waiting_since = True, None
        sync = self._replies.pop() if self._replies[-1].request == b"S" else None
        while self._replies:
            if undo := self._replies.pop().undo:
                undo()
        if sync:
            self._replies.append(sync)

    def _fatal(self, fields: Mapping[bytes, bytes]) -> Fatal | None:
        if fields.get(b"V") == b"ERROR":
            return None
        return Fatal(fields[b"C"].decode(), fields[b"M"].decode(self.codec, "replace"))

    def _note_setting(self, message: bytes) -> None:
        name, value = backend.decode_parameter_status(message)
        self._changed[name] = message
        if name == b"client_encoding":
            self.codec = codec_of(value.decode())
        elif name == b"standard_conforming_strings":
            self.standard_strings = value == b"on"
