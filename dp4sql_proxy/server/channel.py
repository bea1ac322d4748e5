"""One socket, with bounded buffers in both directions."""

import asyncio
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from dp4sql_proxy.server.faults import Disconnected
from dp4sql_proxy.server.limits import KIB
from dp4sql_proxy.wire.framing import Framer

_BUFFER_BYTES = 64 * KIB


class Channel(asyncio.Protocol):
    """Unlike asyncio's streams, this reports a lost peer at once, while its owner is busy elsewhere."""

    _transport: asyncio.Transport

    def __init__(self, limit: int, on_open: Callable[["Channel"], None] | None = None) -> None:
        self.framer = Framer(limit)
        self.on_lost: Callable[[], None] | None = None
        self.peer = ""
        self.lost = False
        self.stalled_since: float | None = None  # the peer has not been reading
        self._on_open = on_open
        self._outgoing = bytearray()
        self._waiter: asyncio.Future[None] | None = None
        self._paused = False
        self._unsent = False

    async def receive(self) -> bytes:
        while (message := self.framer.message()) is None:
            await self.fill()
        return message

    async def fill(self) -> None:
        """Waits for more input."""
        if self._paused and not self.lost:
            self._paused = False
            self._transport.resume_reading()
        await self._wait()

    def send(self, data: bytes) -> None:
        self._outgoing += data

    @property
    def full(self) -> bool:
        return len(self._outgoing) > _BUFFER_BYTES

    @property
    def buffered(self) -> int:
        unsent = 0 if self._transport.is_closing() else self._transport.get_write_buffer_size()
        return max(self.framer.announced, len(self.framer)) + len(self._outgoing) + unsent

    def push(self) -> None:
        if self._outgoing:
            data, self._outgoing = self._outgoing, bytearray()
            if not self._transport.is_closing():
                self._transport.write(data)

    async def flush(self) -> None:
        """Sends what is buffered, and waits while the peer is behind."""
        self.push()
        while self.stalled_since is not None:
            await self._wait()

    async def start_tls(self, context: ssl.SSLContext) -> None:
        self.push()
        try:
            secured = await asyncio.get_running_loop().start_tls(
                self._transport, self, context, server_side=True
            )
        except OSError:
            raise Disconnected from None
        if secured is None:
            raise Disconnected
        self._transport = secured

    def close(self) -> None:
        self.on_lost = None
        self.push()
        self._unsent = not self.lost and self._transport.get_write_buffer_size() > 0
        self._transport.close()

    async def linger(self, seconds: float) -> None:
        """After `close`, waits for the last bytes to leave. A peer that never reads cannot hold that up."""
        if self._unsent:
            with suppress(Disconnected, TimeoutError):
                async with asyncio.timeout(seconds if self.stalled_since is None else 0):
                    while True:
                        await self._wait()
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._on_open:
            self.peer = str((transport.get_extra_info("peername") or ["unknown"])[0])
            self._on_open(self)

    def data_received(self, data: bytes) -> None:
        self.framer.feed(data)
        if len(self.framer) > _BUFFER_BYTES and not self._paused:
            self._paused = True
            self._transport.pause_reading()
        self._wake()

    def pause_writing(self) -> None:
        self.stalled_since = time.monotonic()

    def resume_writing(self) -> None:
        self.stalled_since = None
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = True
        self._wake()
        if self.on_lost:
            self.on_lost()

    async def _wait(self) -> None:
        if self.lost:
            raise Disconnected
        self._waiter = asyncio.get_running_loop().create_future()
        await self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
