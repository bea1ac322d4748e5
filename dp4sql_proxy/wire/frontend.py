"""What a client sends. The proxy reads these from analysts, and writes them to the mirror."""

from collections.abc import Mapping
from dataclasses import dataclass

from dp4sql_proxy.wire.framing import (
    INT16,
    INT32,
    UINT16,
    UINT32,
    Fields,
    ProtocolError,
    frame,
    pack_numbers,
)

TEXT, BINARY = 0, 1
STATEMENT, PORTAL = b"S", b"P"
SYNC, FLUSH, TERMINATE = frame(b"S"), frame(b"H"), frame(b"X")

_CANCEL_CODE, _TLS_CODE, _GSS_CODE = 80877102, 80877103, 80877104


@dataclass(frozen=True, slots=True)
class Startup:
    parameters: Mapping[bytes, bytes]
    version: tuple[int, int] = (3, 0)

    def encode(self) -> bytes:
        pairs = b"".join(name + b"\0" + value + b"\0" for name, value in self.parameters.items())
        return frame(b"", b"".join(map(UINT16.pack, self.version)) + pairs + b"\0")


@dataclass(frozen=True, slots=True)
class CancelRequest:
    key: bytes  # the body of BackendKeyData

    def encode(self) -> bytes:
        return frame(b"", UINT32.pack(_CANCEL_CODE) + self.key)


@dataclass(frozen=True, slots=True)
class EncryptionRequest:
    tls: bool  # or else GSSAPI


@dataclass(frozen=True, slots=True)
class SimpleQuery:
    sql: bytes

    def encode(self) -> bytes:
        return frame(b"Q", self.sql + b"\0")


@dataclass(frozen=True, slots=True)
class Parse:
    name: bytes
    sql: bytes
    types: tuple[int, ...] = ()

    def encode(self) -> bytes:
        return frame(b"P", self.name + b"\0" + self.sql + b"\0" + pack_numbers(UINT32, self.types))


@dataclass(frozen=True, slots=True)
class Bind:
    portal: bytes
    statement: bytes
    values: tuple[bytes | None, ...] = ()
    value_formats: tuple[int, ...] = ()
    result_formats: tuple[int, ...] = ()

    def encode(self) -> bytes:
        parts = [self.portal, b"\0", self.statement, b"\0", pack_numbers(INT16, self.value_formats)]
        parts.append(UINT16.pack(len(self.values)))
        for value in self.values:
            parts += (INT32.pack(-1),) if value is None else (INT32.pack(len(value)), value)
        parts.append(pack_numbers(INT16, self.result_formats))
        return frame(b"B", b"".join(parts))


@dataclass(frozen=True, slots=True)
class Describe:
    what: bytes  # STATEMENT or PORTAL
    name: bytes

    def encode(self) -> bytes:
        return frame(b"D", self.what + self.name + b"\0")


@dataclass(frozen=True, slots=True)
class Close:
    what: bytes
    name: bytes

    def encode(self) -> bytes:
        return frame(b"C", self.what + self.name + b"\0")


@dataclass(frozen=True, slots=True)
class Execute:
    portal: bytes
    max_rows: int = 0  # zero or less: all of them

    def encode(self) -> bytes:
        return frame(b"E", self.portal + b"\0" + INT32.pack(self.max_rows))


Opening = Startup | CancelRequest | EncryptionRequest
Request = SimpleQuery | Parse | Bind | Describe | Close | Execute


def decode_opening(message: bytes) -> Opening:
    fields = Fields(message, 4)
    code = fields.number(UINT32)
    if code == _CANCEL_CODE:
        return CancelRequest(message[8:])
    if code in (_TLS_CODE, _GSS_CODE):
        return EncryptionRequest(tls=code == _TLS_CODE)
    major, minor = divmod(code, 1 << 16)
    if major != 3:
        raise ProtocolError(f"unsupported frontend protocol {major}.{minor}: server supports 3.0")
    parameters = {}
    while name := fields.string():
        parameters[name] = fields.string()
    fields.finish()
    return Startup(parameters, (major, minor))


def decode_request(message: bytes) -> Request:
    fields = Fields(message)
    request: Request
    match message[:1]:
        case b"Q":
            request = SimpleQuery(fields.string())
        case b"P":
            request = Parse(fields.string(), fields.string(), fields.numbers(UINT32))
        case b"B":
            portal, statement, formats = fields.string(), fields.string(), fields.numbers(INT16)
            request = Bind(portal, statement, fields.values(), formats, fields.numbers(INT16))
        case b"D":
            request = Describe(fields.take(1), fields.string())
        case b"C":
            request = Close(fields.take(1), fields.string())
        case b"E":
            request = Execute(fields.string(), fields.number(INT32))
        case _:
            raise ProtocolError(f"invalid frontend message type {message[0]}")
    fields.finish()
    return request


def decode_sasl_initial(message: bytes) -> tuple[bytes, bytes]:
    """The mechanism that the client chose, and its first message."""
    fields = Fields(decode_sasl(message), 0)
    mechanism, response = fields.string(), fields.take(fields.number(INT32))
    fields.finish()
    return mechanism, response


def decode_sasl(message: bytes) -> bytes:
    if message[:1] != b"p":
        raise ProtocolError(f"expected SASL response, got message type {message[0]}")
    return message[5:]


def each_format(formats: tuple[int, ...], count: int) -> tuple[int, ...] | None:
    """One format for each of `count` values, or None if `formats` does not fit them."""
    spelled_out = formats if len(formats) > 1 else (formats or (TEXT,)) * count
    return spelled_out if len(spelled_out) == count and {*formats} <= {TEXT, BINARY} else None
