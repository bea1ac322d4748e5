"""A client that sends exactly the messages that it is given."""

import os
import socket

from dp4sql_proxy.wire import backend
from dp4sql_proxy.wire.framing import Framer

_FIRST_USER_OID = 16384


class Raw:
    """Takes over a connection that libpq has logged in."""

    def __init__(self, connection):
        self.connection = connection
        self.socket = socket.socket(fileno=os.dup(connection.fileno()))
        self.socket.settimeout(60)
        self._framer = Framer(1 << 30)

    def send(self, *messages):
        self.socket.sendall(b"".join(each if isinstance(each, bytes) else each.encode() for each in messages))

    def receive(self):
        """The next message, or None once the server has closed the connection."""
        while (message := self._framer.message()) is None:
            try:
                data = self.socket.recv(1 << 16)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self._framer.feed(data)
        return message

    def until(self, kind, times=1):
        """What arrives, in a form that two servers can agree on. The privacy notice is left out."""
        seen = []
        while times and (message := self.receive()):
            times -= message[:1] == kind
            if (summary := summarise(message))[:2] != ("N", "00000"):
                seen.append(summary)
        return seen

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
        self.connection.close()


def summarise(message):
    kind = message[:1].decode()
    if kind in "EN":
        fields = backend.decode_report(message)
        return kind, fields[b"C"].decode(), fields.get(b"P")
    if kind == "T":
        return kind, [
            column._replace(table_oid=bool(column.table_oid), type_oid=min(column.type_oid, _FIRST_USER_OID))
            for column in backend.decode_row_description(message)
        ]
    return kind, message[5:]
