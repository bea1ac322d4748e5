"""Sends an answer's rows in the client's formats, no faster than the client reads them."""

from collections.abc import Sequence
from functools import partial

from dp4sql_proxy.release.answer import TextRow
from dp4sql_proxy.server.feed import Feed
from dp4sql_proxy.server.interrupt import Interrupt
from dp4sql_proxy.server.link import Link
from dp4sql_proxy.server.probe import Probe
from dp4sql_proxy.server.settings import Values, has_standard_output, statement_timeout
from dp4sql_proxy.server.statements import CopyOut
from dp4sql_proxy.server.substitute import TEXT_ARRAY_OID, Substitute
from dp4sql_proxy.wire import backend
from dp4sql_proxy.wire.copying import copy_data
from dp4sql_proxy.wire.framing import INT16, UINT32, frame
from dp4sql_proxy.wire.frontend import BINARY
from dp4sql_proxy.wire.values import data_rows

_BINARY_COPY_HEADER_BYTES = 19
_BINARY_COPY_TRAILER = frame(b"d", INT16.pack(-1))


def prepare_substitute(link: Link, substitute: Substitute, head: str = "") -> tuple[bytes, ...]:
    """Parses it as the proxy's own statement, and returns the values to bind."""
    values = tuple(array.encode(link.codec) for array in substitute.arrays)
    link.prepare(f"{head} {substitute.sql}".encode(link.codec), (TEXT_ARRAY_OID,) * len(values))
    return values


def copy_statement(link: Link, substitute: Substitute, tail: str) -> bytes:
    return f"COPY ({substitute.inlined()}) {tail}".encode(link.codec)


class Delivery:
    def __init__(self, link: Link, probe: Probe, interrupt: Interrupt) -> None:
        self._link, self._probe, self._interrupt = link, probe, interrupt

    async def rows(self, feed: Feed, count: int | None, formats: Sequence[int] | None) -> int:
        """Sends up to `count` rows, or skips them if `formats` is None. Returns how many there were."""
        link = self._link
        settings = await self._probe.settings()
        self._interrupt.limit(statement_timeout(settings))
        binary = formats is not None and BINARY in formats
        if binary:
            feed.shape.require_binary_form()
        as_printed = _prints_alike(feed, settings, binary)
        sent = 0
        while sent != count and (rows := await self._take(feed, None if count is None else count - sent)):
            sent += len(rows)
            if formats is None:
                continue
            if as_printed:
                link.client.send(data_rows(rows, link.codec))
            else:
                link.bind(prepare_substitute(link, feed.shape.holding(rows)), (), tuple(formats))
                link.release()
                link.execute(hide=b"C")
                await link.check()
            if link.client.full:
                await link.client.flush()
        return sent

    async def copy(self, feed: Feed, copy: CopyOut) -> None:
        """With any but the plainest options, the mirror copies each chunk in turn.

        The client gets one header and one trailer for them all.
        """
        client, tail = self._link.client, copy.tail
        settings = await self._probe.settings()
        self._interrupt.limit(statement_timeout(settings))
        response, of_no_rows = await self._copy(feed.shape.holding(), tail)
        binary = response[5] == BINARY
        if binary:
            feed.shape.require_binary_form()
        as_printed = _prints_alike(feed, settings, binary)
        shape = feed.shape.as_text() if as_printed else feed.shape
        plain_format = copy.plain_format if as_printed and self._link.codec == "utf-8" else None
        client.send(response)
        sent = 0
        while rows := await self._take(feed, None):
            if plain_format:
                data = (b"" if sent else of_no_rows) + copy_data(rows, plain_format)
            else:
                _, data = await self._copy(shape.holding(rows), tail)
                if sent:
                    data = _without_binary_header(data) if binary else data.removeprefix(of_no_rows)
            client.send(data.removesuffix(_BINARY_COPY_TRAILER) if binary else data)
            await client.flush()
            sent += len(rows)
        if not sent:
            client.send(of_no_rows)
        elif binary:
            client.send(_BINARY_COPY_TRAILER)
        client.send(backend.COPY_DONE + backend.command_complete(f"COPY {sent}"))

    async def _copy(self, substitute: Substitute, tail: str) -> tuple[bytes, bytes]:
        """The mirror's CopyOutResponse, and its CopyData messages."""
        reply = self._link.run(copy_statement(self._link, substitute, tail))
        await self._link.check()
        return reply.find(b"H") or b"", b"".join(part for part in reply.kept if part.startswith(b"d"))

    async def _take(self, feed: Feed, count: int | None) -> Sequence[TextRow]:
        return await self._interrupt.run(partial(feed.take, count))


def _prints_alike(feed: Feed, settings: Values, binary: bool) -> bool:
    """The mirror would give back the very text that it was given."""
    return not binary and has_standard_output(settings) and settings["TimeZone"] == feed.time_zone


def _without_binary_header(messages: bytes) -> bytes:
    """The header shares a message with the first row."""
    end = 1 + UINT32.unpack_from(messages, 1)[0]
    return frame(b"d", messages[5 + _BINARY_COPY_HEADER_BYTES : end]) + messages[end:]
