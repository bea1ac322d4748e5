"""Cuts a stream of bytes into messages, and messages into fields."""

from collections.abc import Callable
from struct import Struct

INT16 = Struct("!h")
UINT16 = Struct("!H")
INT32 = Struct("!i")
UINT32 = Struct("!I")
_HEADER = Struct("!cI")


class ProtocolError(Exception):
    """The peer sent something that the protocol does not allow."""


class MessageTooLong(ProtocolError):
    def __init__(self, length: int, limit: int) -> None:
        super().__init__(f"a message of {length} bytes exceeds the limit of {limit}")


def frame(kind: bytes, body: bytes = b"") -> bytes:
    return kind + UINT32.pack(len(body) + 4) + body


class Framer:
    """Holds received bytes until they make a whole message. A length is judged before its body arrives."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.announced = 0  # the length of the message that is arriving, or was taken last
        self.admit: Callable[[int], None] | None = None  # sees each new length, and may raise
        self._buffer = bytearray()
        self._to_skip = 0

    def __len__(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data[self._to_skip :]
        self._to_skip = max(self._to_skip - len(data), 0)

    def skip(self) -> bytes:
        """Discards the message that was too long, as it arrives. Returns its type."""
        kind, length = _HEADER.unpack_from(self._buffer)
        self._to_skip = length + 1 - len(self._cut(length + 1))
        return bytes(kind)

    def message(self) -> bytes | None:
        """The next message with its type byte and length, or None until it is complete."""
        return self._take(1)

    def opening(self) -> bytes | None:
        """The next message of a connection's opening, which has a length but no type byte."""
        return self._take(0)

    def run(self, kind: bytes) -> bytes:
        """All the complete messages of one type at the front, in one piece: rows are relayed unread."""
        buffer, header = self._buffer, _HEADER.unpack_from
        size, end = len(buffer), 0
        while end + 5 <= size:
            found, length = header(buffer, end)
            if found != kind or length < 4 or end + length >= size:
                break
            end += length + 1
        return self._cut(end)

    def _take(self, start: int) -> bytes | None:
        if len(self._buffer) < start + 4:
            self.announced = 0
            return None
        (length,) = UINT32.unpack_from(self._buffer, start)
        if length < 4:
            raise ProtocolError("invalid message length")
        if length > self.limit:
            raise MessageTooLong(length, self.limit)
        if length > self.announced and self.admit:
            self.admit(length)
        self.announced = length
        return self._cut(start + length) if len(self._buffer) >= start + length else None

    def _cut(self, size: int) -> bytes:
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken


class Fields:
    """Reads the fields of one message, in order."""

    def __init__(self, message: bytes, start: int = 5) -> None:
        self._message = message
        self._at = start

    def take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if size < 0 or self._at > len(self._message):
            raise ProtocolError("insufficient data left in message")
        return self._message[start : self._at]

    def number(self, form: Struct) -> int:
        value: int = form.unpack(self.take(form.size))[0]
        return value

    def numbers(self, form: Struct) -> tuple[int, ...]:
        """A count, and then that many numbers."""
        return tuple(value for (value,) in form.iter_unpack(self.take(self.number(UINT16) * form.size)))

    def values(self) -> tuple[bytes | None, ...]:
        """A count, and then that many values, each with its length."""
        lengths = (self.number(INT32) for _ in range(self.number(UINT16)))
        return tuple(None if length == -1 else self.take(length) for length in lengths)

    def string(self) -> bytes:
        end = self._message.find(0, self._at)
        if end < 0:
            raise ProtocolError("invalid string in message")
        start, self._at = self._at, end + 1
        return self._message[start:end]

    def finish(self) -> None:
        if self._at != len(self._message):
            raise ProtocolError("invalid message format")


def pack_numbers(form: Struct, numbers: tuple[int, ...]) -> bytes:
    return UINT16.pack(len(numbers)) + b"".join(map(form.pack, numbers))
