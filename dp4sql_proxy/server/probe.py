"""Questions that the proxy asks in the analyst's own connection, unseen by the client."""

from collections.abc import Sequence
from dataclasses import dataclass

from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.mirror.resolver import PARSE_SETTINGS
from dp4sql_proxy.policy.types import array_literal
from dp4sql_proxy.server.link import EVERYTHING, OWN, Link
from dp4sql_proxy.server.settings import OWN_SETTINGS, STANDARD_OUTPUT, Values, has_standard_output
from dp4sql_proxy.server.statements import ExecutePrepared
from dp4sql_proxy.wire.backend import Column, decode_data_row
from dp4sql_proxy.wire.frontend import BINARY, PORTAL, Close, Execute
from dp4sql_proxy.wire.values import codec_of

_SETTINGS = tuple({*OWN_SETTINGS, *PARSE_SETTINGS, *STANDARD_OUTPUT, "statement_timeout", "client_encoding"})
_READ_SETTINGS = (
    "SELECT " + ", ".join(f"pg_catalog.current_setting('{name}')" for name in _SETTINGS)
).encode()
_SET_OUTPUT = (
    "SELECT "
    + ", ".join(f"pg_catalog.set_config('{name}', ${n}, true)" for n, name in enumerate(STANDARD_OUTPUT, 1))
).encode()
_NAME_TYPES = b"""SELECT pg_catalog.format_type(type, modifier)
    FROM ROWS FROM (pg_catalog.unnest($1::pg_catalog.oid[]), pg_catalog.unnest($2::int[]))
    AS t(type, modifier)"""
_ECHO = OWN + b"$echo"  # a second name, for a statement or portal that must last while OWN is in use
_ECHOED_AT_ONCE = 1600  # a SELECT has at most 1664 columns
_REMEMBERED_TYPES = 4096


@dataclass(frozen=True, slots=True)
class Arguments:
    """A statement's parameters, as the client sent them."""

    types: tuple[int, ...]
    values: tuple[bytes | None, ...]
    formats: tuple[int, ...]


class Probe:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._settings: Values | None = None
        self._touched = False
        self._type_names: dict[tuple[int, int, str], str] = {}

    def touch(self) -> None:
        """The mirror is about to run something that could change a setting."""
        self._settings, self._touched = None, True

    def ready(self) -> None:
        """A transaction may have ended, and with it whatever was set locally."""
        if self._touched:
            self._settings, self._touched = None, False

    async def settings(self) -> Values:
        """Also waits for all outstanding replies, and raises Failed if one was an error."""
        link = self._link
        if self._settings is not None:
            await link.check()
            return self._settings
        reply = link.run(_READ_SETTINGS)
        await link.check()
        texts = ((value or b"").decode(link.codec, "replace") for value in reply.row)
        values = dict(zip(_SETTINGS, texts, strict=True))
        # The mirror reports a new encoding only with ReadyForQuery, so the statement may have been misread.
        if codec_of(values["client_encoding"]) != link.codec:
            raise Unsupported("client_encoding changed within a pipeline", "Send Sync after changing it.")
        self._settings = values
        return values

    async def type_names(self, columns: Sequence[Column], settings: Values) -> list[str]:
        keys = [(column.type_oid, column.type_modifier, settings["search_path"]) for column in columns]
        if not all(key in self._type_names for key in keys):
            reply = self._link.run(
                _NAME_TYPES, [array_literal([str(key[n]) for key in keys]).encode() for n in (0, 1)]
            )
            await self._link.check()
            if len(self._type_names) > _REMEMBERED_TYPES:
                self._type_names.clear()
            rows = (decode_data_row(message) for message in reply.kept if message.startswith(b"D"))
            for key, (name,) in zip(keys, rows, strict=True):
                self._type_names[key] = (name or b"").decode(self._link.codec)
        return [self._type_names[key] for key in keys]

    async def evaluate(self, execute: ExecutePrepared, types: tuple[int, ...]) -> Arguments:
        """The arguments of EXECUTE, by PostgreSQL's own rules. Binary values depend on no setting."""
        link = self._link
        self.touch()
        link.prepare(_echo(len(types)), types, name=_ECHO)
        reply = link.run(
            b'EXECUTE "%b" %b' % (_ECHO, execute.arguments.encode(link.codec)), result_formats=(BINARY,)
        )
        link.release(_ECHO)
        await link.check()
        return Arguments(types, reply.row, (BINARY,) * len(types))

    async def as_text(self, arguments: Arguments, settings: Values) -> tuple[str | None, ...]:
        texts: list[str | None] = []
        for start in range(0, len(arguments.types), _ECHOED_AT_ONCE):
            part = slice(start, start + _ECHOED_AT_ONCE)
            self._link.prepare(_echo(len(arguments.types[part])), arguments.types[part])
            texts += await self._in_standard_form(arguments.values[part], arguments.formats[part], settings)
        return tuple(texts)

    async def now(self, settings: Values) -> str | None:
        self._link.prepare(b"SELECT pg_catalog.now()")
        return (await self._in_standard_form((), (), settings))[0]

    async def _in_standard_form(
        self, values: tuple[bytes | None, ...], formats: tuple[int, ...], settings: Values
    ) -> list[str | None]:
        """Runs our statement. Bind reads under the client's settings, and Execute prints under ours."""
        link = self._link
        if has_standard_output(settings):
            link.bind(values, formats)
            link.release()
            reply = link.execute()
        else:
            link.bind(values, formats, portal=_ECHO)
            link.run(_SET_OUTPUT, [value.encode() for value in STANDARD_OUTPUT.values()])
            reply = link.send(Execute(_ECHO).encode(), EVERYTHING, shift=None)
            link.send(Close(PORTAL, _ECHO).encode(), EVERYTHING)
            link.run(_SET_OUTPUT, [settings[name].encode() for name in STANDARD_OUTPUT])
        await link.check()
        return [None if value is None else value.decode(link.codec) for value in reply.row]


def _echo(count: int) -> bytes:
    return b"SELECT " + b", ".join(b"$%d" % n for n in range(1, count + 1))
