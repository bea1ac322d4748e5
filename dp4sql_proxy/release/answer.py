"""What the server sends on: rows to stream, or a statement for the mirror to finish."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

TextRow = Sequence[str | None]


@dataclass(frozen=True, slots=True)
class PostProcessing:
    """A SELECT that reads no table. Each parameter is a text[] of public or released values."""

    sql: str
    parameters: Sequence[Sequence[str | None]]
    notice: str | None


@dataclass(frozen=True, slots=True)
class Stream:
    """Finished rows, as text in ISO form. Closing `chunks` frees the backing connection."""

    chunks: AsyncGenerator[Sequence[TextRow], None]
    notice: str | None


Answer = PostProcessing | Stream
