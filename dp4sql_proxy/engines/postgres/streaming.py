"""Rows as text, in bounded memory. COPY carries them because, unlike a cursor, it keeps a plan parallel."""

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence

from asyncpg.pool import PoolConnectionProxy

from dp4sql_proxy.release.answer import TextRow

_CHUNK_BYTES = 1 << 16
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\"}


async def copy_rows(connection: "PoolConnectionProxy", sql: str) -> AsyncGenerator[Sequence[TextRow], None]:
    pieces: asyncio.Queue[bytes | None] = asyncio.Queue()
    room = asyncio.Semaphore(2)

    async def receive(data: bytes) -> None:
        await room.acquire()  # while we wait, asyncpg stops reading the socket
        pieces.put_nowait(bytes(data))

    copying = asyncio.create_task(connection.copy_from_query(sql, output=receive))
    copying.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        # asyncpg hands over whole CopyData messages, and PostgreSQL puts one row in each.
        while (piece := await pieces.get()) is not None:
            start = 0
            while start < len(piece):
                end = piece.index(b"\n", min(start + _CHUNK_BYTES, len(piece) - 1))
                yield [_fields(line) for line in piece[start:end].decode().split("\n")]
                start = end + 1
            room.release()
        await copying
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
