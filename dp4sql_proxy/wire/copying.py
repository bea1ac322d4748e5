"""Rows as CopyData messages, in COPY's text and CSV formats with their default options."""

from collections.abc import Sequence
from itertools import chain
from typing import Literal

from dp4sql_proxy.wire.framing import UINT32

CopyFormat = Literal["text", "csv"]

_SPECIAL = {"text": "\\\b\f\n\r\t\v", "csv": ',"\n\r'}
_ESCAPES = str.maketrans(dict(zip(_SPECIAL["text"], (f"\\{letter}" for letter in "\\bfnrtv"), strict=True)))
_END_OF_DATA = "\\."


def copy_data(rows: Sequence[Sequence[str | None]], form: CopyFormat) -> bytes:
    """In UTF-8, one message to a row, as PostgreSQL sends them."""
    width = len(rows[0]) if rows else 0
    cells = list(chain.from_iterable(rows))
    # Most chunks hold nothing to escape, and one search of the whole chunk is far quicker than one a cell.
    content = "".join(filter(None, cells))
    if any(character in content for character in _SPECIAL[form]):
        escape = _escaped if form == "text" else _quoted
        cells = [cell and escape(cell) for cell in cells]
    if form == "text":
        separator, fields = "\t", ["\\N" if cell is None else cell for cell in cells]
    else:
        separator, fields = ",", ["" if cell is None else cell or '""' for cell in cells]
        if width == 1:
            fields = [f'"{field}"' if field == _END_OF_DATA else field for field in fields]
    lines = map(separator.join, zip(*[iter(fields)] * width, strict=True)) if width else [""] * len(rows)
    length = UINT32.pack
    return b"".join([b"d%b%b\n" % (length(len(line) + 5), line) for line in map(str.encode, lines)])


def _escaped(cell: str) -> str:
    return cell if cell.isprintable() and "\\" not in cell else cell.translate(_ESCAPES)


def _quoted(cell: str) -> str:
    if "," in cell or '"' in cell or "\n" in cell or "\r" in cell:
        return '"' + cell.replace('"', '""') + '"'
    return cell
