"""Rows that the proxy sends itself, a chunk at a time, while the mirror holds an empty portal."""

from collections.abc import AsyncGenerator, Sequence
from itertools import chain

from dp4sql_proxy.release.answer import TextRow
from dp4sql_proxy.server import limits
from dp4sql_proxy.server.faults import WrongState
from dp4sql_proxy.server.substitute import Shape

_CELL_BYTES = 64  # what Python adds to a string or a list


class Feed:
    def __init__(
        self,
        shape: Shape,
        time_zone: str,
        chunks: AsyncGenerator[Sequence[TextRow], None] | None = None,
        rows: Sequence[TextRow] = (),
    ) -> None:
        self.shape = shape
        self.time_zone = time_zone  # that its timestamps are printed in
        self.parked = False  # it outlived the request that made it
        self.size = _characters(rows)  # roughly the most memory that its rows take up
        self._chunks = chunks
        self._rows = rows
        self._taken = 0
        self._broken = False

    @property
    def open(self) -> bool:
        """It still holds a connection to the backing database."""
        return self._chunks is not None

    async def read_if_small(self) -> None:
        rows: list[TextRow] = []
        characters = 0
        while (
            self.open
            and len(rows) <= limits.SMALL_RESULT_ROWS
            and characters <= limits.SMALL_RESULT_CHARACTERS
        ):
            chunk = await self._next_chunk()
            rows += chunk
            characters += _characters(chunk) + len(chunk) * len(self.shape.names)
        self._rows = rows
        self.size = characters + _CELL_BYTES * len(rows) * (1 + len(self.shape.names))

    async def take(self, count: int | None = None) -> Sequence[TextRow]:
        """At most `count` rows, and none only at the end."""
        if self._broken:
            raise WrongState("this result was interrupted, and cannot be resumed", "Run the query again.")
        while self._taken == len(self._rows) and self.open:
            self._rows, self._taken = await self._next_chunk(), 0
        rows = self._rows[self._taken : None if count is None else self._taken + count]
        self._taken += len(rows)
        return rows

    async def close(self) -> None:
        chunks, self._chunks = self._chunks, None
        if chunks is not None:
            self._broken = True
            await chunks.aclose()

    async def _next_chunk(self) -> Sequence[TextRow]:
        assert self._chunks is not None
        try:
            chunk = await anext(self._chunks)
            # In COPY's text form, a row of no columns looks like a row of one.
            return chunk if self.shape.names else [()] * len(chunk)
        except StopAsyncIteration:
            self._chunks = None
            return ()
        except BaseException:
            # A generator that raised looks finished, which a later FETCH would take for the end.
            await self.close()
            raise


def _characters(rows: Sequence[TextRow]) -> int:
    return sum(map(len, filter(None, chain.from_iterable(rows))))
