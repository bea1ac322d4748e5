"""Rows as text, in bounded memory. COPY carries them because, unlike a cursor, it keeps a plan parallel."""

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence

from asyncpg.pool import PoolConnectionProxy

from dp4sql_proxy.errors import LimitExceeded
from dp4sql_proxy.release.answer import TextRow

_CHUNK_BYTES = 1 << 16
_ROW_BYTES = 16 << 20
_PIECE_BYTES = _ROW_BYTES + (1 << 20)  # a row, and the others that came in the same read
_DRAIN_SECONDS = 0.1
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\"}


async def copy_rows(connection: "PoolConnectionProxy", sql: str) -> AsyncGenerator[Sequence[TextRow], None]:
    pieces: asyncio.Queue[bytes | None] = asyncio.Queue()
    room = asyncio.Semaphore(2)

    closing = False

    async def receive(data: bytes) -> None:
        if not closing:
            await room.acquire()  # while we wait, asyncpg stops reading the socket
            pieces.put_nowait(bytes(data[: _PIECE_BYTES + 1]))

    copying = asyncio.create_task(connection.copy_from_query(sql, output=receive))
    copying.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        # asyncpg hands over whole CopyData messages, and PostgreSQL puts one row in each.
        while (piece := await pieces.get()) is not None:
            if len(piece) > _PIECE_BYTES:
                raise LimitExceeded(f"a row exceeds the limit of {_ROW_BYTES} bytes", "Select less of it.")
            start = 0
            while start < len(piece):
                end = piece.index(b"\n", min(start + _CHUNK_BYTES, len(piece) - 1))
                yield [_fields(line) for line in piece[start:end].decode().split("\n")]
                start = end + 1
            room.release()
        await copying
    finally:
        # Cancelled inside `receive` on the last piece, asyncpg waits for ever for the server's reply. So
        # `receive` is let go first. A copy that then ends by itself also keeps its connection usable.
        closing = True
        room.release()
        try:
            if not copying.done():
                await asyncio.wait([copying], timeout=_DRAIN_SECONDS)
        finally:
            copying.cancel()
            await asyncio.gather(copying, return_exceptions=True)


def _fields(line: str) -> TextRow:
    fields = line.split("\t")
    return fields if "\\" not in line else [_unescape(field) for field in fields]


def _unescape(field: str) -> str | None:
    if "\\" not in field:
        return field
    return None if field == r"\N" else _ESCAPE.sub(lambda match: _ESCAPED[match[1]], field)
