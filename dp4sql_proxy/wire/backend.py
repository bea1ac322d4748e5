"""What a server sends. The proxy reads these from the mirror, and writes them to analysts."""

from collections.abc import Iterable, Mapping, Sequence
from struct import Struct
from typing import NamedTuple

from dp4sql_proxy.wire.framing import UINT16, UINT32, Fields, frame

AUTHENTICATION_OK = frame(b"R", UINT32.pack(0))
PORTAL_SUSPENDED = frame(b"s")
COPY_DONE = frame(b"c")

_COLUMN = Struct("!IhIhih")


class Column(NamedTuple):
    name: bytes
    table_oid: int
    number: int
    type_oid: int
    type_size: int
    type_modifier: int
    format: int


def row_description(columns: Sequence[Column], formats: Sequence[int]) -> bytes:
    described = (
        column.name + b"\0" + _COLUMN.pack(*column[1:-1], form)
        for column, form in zip(columns, formats, strict=True)
    )
    return frame(b"T", UINT16.pack(len(columns)) + b"".join(described))


def decode_row_description(message: bytes) -> tuple[Column, ...]:
    fields = Fields(message)
    count = fields.number(UINT16)
    return tuple(Column(fields.string(), *_COLUMN.unpack(fields.take(_COLUMN.size))) for _ in range(count))


def decode_parameter_description(message: bytes) -> tuple[int, ...]:
    return Fields(message).numbers(UINT32)


def decode_data_row(message: bytes) -> tuple[bytes | None, ...]:
    return Fields(message).values()


def decode_parameter_status(message: bytes) -> tuple[bytes, bytes]:
    fields = Fields(message)
    return fields.string(), fields.string()


def command_complete(tag: str) -> bytes:
    return frame(b"C", tag.encode() + b"\0")


def report(
    severity: str, sqlstate: str, message: str, hint: str | None = None, codec: str = "utf-8"
) -> bytes:
    """A NoticeResponse or an ErrorResponse. Characters that the client's encoding lacks are escaped."""
    texts = {b"S": severity, b"V": severity, b"C": sqlstate, b"M": message, b"H": hint}
    fields = {
        code: text.replace("\0", "\\0").encode(codec, "backslashreplace")
        for code, text in texts.items()
        if text is not None
    }
    return encode_report(b"E" if severity in ("ERROR", "FATAL") else b"N", fields)


def encode_report(kind: bytes, fields: Mapping[bytes, bytes]) -> bytes:
    return frame(kind, b"".join(code + text + b"\0" for code, text in fields.items()) + b"\0")


def decode_report(message: bytes) -> dict[bytes, bytes]:
    return {field[:1]: field[1:] for field in message[5:].split(b"\0") if field}


def sasl_offer(mechanisms: Iterable[bytes]) -> bytes:
    return frame(b"R", UINT32.pack(10) + b"".join(name + b"\0" for name in mechanisms) + b"\0")


def sasl_continue(data: bytes) -> bytes:
    return frame(b"R", UINT32.pack(11) + data)


def sasl_final(data: bytes) -> bytes:
    return frame(b"R", UINT32.pack(12) + data)


def negotiate_version(unknown_options: Sequence[bytes]) -> bytes:
    """Tells a newer client to fall back on protocol 3.0."""
    names = b"".join(name + b"\0" for name in unknown_options)
    return frame(b"v", UINT32.pack(3 << 16) + UINT32.pack(len(unknown_options)) + names)
