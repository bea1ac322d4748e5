"""Splits a batch, and tells each statement's kind from its outline. Kinds are allowed by list.

Syntax is the mirror's to check, and it checks a statement before the proxy acts on it.
"""

from collections.abc import Sequence
from functools import cached_property

from dp4sql_proxy.errors import ReadOnly, Unsupported
from dp4sql_proxy.server.faults import UnknownSetting
from dp4sql_proxy.server.lexer import Token, split
from dp4sql_proxy.server.settings import OWN_SETTINGS
from dp4sql_proxy.server.statements import (
    CloseCursor,
    CopyOut,
    Deallocate,
    Declare,
    DiscardAll,
    ExecutePrepared,
    Explain,
    Fetch,
    Kind,
    Plain,
    Prepare,
    Refused,
    Select,
    Statement,
    Transaction,
)
from dp4sql_proxy.wire.copying import CopyFormat

_QUERIES = {"select", "with", "values", "table", "("}
_ROW_WRITES = {"insert", "update", "delete", "merge"}
_OBJECT_WRITES = {"create", "alter", "drop"}
_OTHER_WRITES = {
    **{word: word.upper() for word in ("grant", "revoke", "comment", "vacuum", "reindex", "cluster")},
    "truncate": "TRUNCATE TABLE",
    "refresh": "REFRESH MATERIALIZED VIEW",
    "reassign": "REASSIGN OWNED",
    "analyze": "ANALYZE",
    "analyse": "ANALYZE",
    "security": "SECURITY LABEL",
    "import": "IMPORT FOREIGN SCHEMA",
}
_OBJECT_MODIFIERS = {
    "or",
    "replace",
    "global",
    "local",
    "temp",
    "temporary",
    "unlogged",
    "unique",
    "recursive",
}
_LOCKS = (("update",), ("share",), ("no", "key", "update"), ("key", "share"))
_BEFORE_A_TABLE = {"from", "join", "only", "table", ",", "(", "."}
_LEAVE_ROWS_ALONE = {"with", "(", ",", ")", "format", "header", "true", "false", "on", "off"}
_ESCAPED_NAME = Refused(
    Unsupported, 'a U&"…" name for a cursor or a prepared statement is not supported', "Write it plainly."
)


def read_batch(sql: str, standard_strings: bool = True) -> tuple[Statement, ...]:
    return tuple(
        Statement(sql[tokens[0].start : tokens[-1].end], tokens[0].start, _Outline(sql, tokens).kind())
        for tokens in split(sql, standard_strings)
    )


class _Outline:
    def __init__(self, sql: str, tokens: Sequence[Token], origin: int | None = None) -> None:
        self.sql, self.tokens = sql, tokens
        self.keys = [token.key for token in tokens]
        self.origin = tokens[0].start if origin is None else origin

    def kind(self) -> Kind:
        match self.keys:
            case []:
                return Plain()
            case [first, *_] if first in _QUERIES:
                return self._select()
            case ["commit" | "rollback", "prepared", ""] | ["prepare", "transaction", ""]:
                return Refused(Unsupported, "two-phase commit is not supported", "Use COMMIT.")
            case ["begin" | "start", *_]:
                return Transaction("begin")
            case ["commit" | "end", *_]:
                return Transaction("commit")
            case ["rollback" | "abort" | "savepoint" | "release", *_]:
                return Transaction("other")
            case ["set", *_]:
                return self._set()
            case ["discard", "all"]:
                return DiscardAll()
            case ["show" | "reset" | "discard" | "unlisten", *_]:
                return Plain()
            case ["explain", *_]:
                return self._explain()
            case ["copy", *_]:
                return self._copy()
            case ["prepare" | "execute" | "declare", _, *_]:
                return self._named(self.tokens[1])
            case ["close", "all"]:
                return CloseCursor(None)
            case ["deallocate", *_, "all"]:
                return Deallocate(None)
            case ["fetch" | "move" | "close" | "deallocate", *_, _]:
                escaped = any(token.kind == "escaped_name" for token in self.tokens)
                return _ESCAPED_NAME if escaped else self._named(self.tokens[-1])
            case [first, *_] if first in _ROW_WRITES:
                return _write(first.upper(), harmless=True)
            case [first, *rest] if first in _OBJECT_WRITES:
                what = next((word for word in rest if word not in _OBJECT_MODIFIERS), "")
                return _write(f"{first} {what}".upper())
            case [first, *_] if first in _OTHER_WRITES:
                return _write(_OTHER_WRITES[first])
        return Refused(
            Unsupported,
            f"{self.keys[0].upper() or 'this statement'} is not supported",
            "dp4sql serves queries, with cursors, prepared statements, transactions and settings.",
        )

    def _select(self) -> Select | Refused:
        names: set[str] = set()
        escaped = False
        for at, token in enumerate(self.tokens[1:], 1):
            key, before = self.keys[at], self.keys[at - 1]
            if before in _BEFORE_A_TABLE and token.kind in ("word", "name"):
                names.add(token.value)
            escaped |= token.kind == "escaped_name"
            if key == "into" and before not in ("as", "."):
                return _write(before.upper() if before in _ROW_WRITES else "SELECT INTO", harmless=True)
            if key in _ROW_WRITES and before in ("(", ")") and self._starts_write(at):
                return _write(key.upper(), harmless=True)
            if key == "for" and before not in ("as", "."):
                for lock in _LOCKS:
                    if tuple(self.keys[at + 1 : at + 1 + len(lock)]) == lock:
                        return _write(f"SELECT FOR {' '.join(lock).upper()}", harmless=True)
        return Select(self._text(), self.tokens[0].start - self.origin, None if escaped else frozenset(names))

    def _starts_write(self, at: int) -> bool:
        """These words are not reserved, so they may also name a column."""
        if self.keys[at - 1] == "(":
            opens_cte = at > 1 and self.keys[at - 2] in ("as", "materialized")
            return opens_cte and self.keys[at] in ("update", "delete")
        return (
            self.keys[0] == "with"
            and "select" not in self._outermost
            and self._outermost.get(self.keys[at]) == at
        )

    def _set(self) -> Kind:
        at = 2 if self.keys[1:2] in (["local"], ["session"]) else 1
        name = "".join(token.value for token in self.tokens[at : at + 3]).lower()
        if name.startswith("dp4sql.") and self.keys[at + 1 : at + 2] == ["."] and name not in OWN_SETTINGS:
            hint = f"The settings are {', '.join(OWN_SETTINGS)}."
            return Refused(UnknownSetting, f'unrecognized configuration parameter "{name}"', hint)
        return Plain()

    def _named(self, token: Token) -> Kind:
        if token.kind == "escaped_name":
            return _ESCAPED_NAME
        name, verb = token.value, self.keys[0]
        match verb:
            case "execute":
                return ExecutePrepared(name, self._text(2))
            case "deallocate":
                return Deallocate(name)
            case "close":
                return CloseCursor(name)
            case "fetch" | "move":
                return Fetch(name, verb.upper(), *self._distance())
        end = (self._outermost.get("as" if verb == "prepare" else "for") or len(self.tokens)) + 1
        body = self._inner(end)
        if not isinstance(body, Select):
            return _refused_or_plain(body)
        if verb == "prepare":
            return Prepare(name, body)
        options = self.keys[2:end]
        return Declare(name, self._text(0, end), body, hold="with" in options, binary="binary" in options)

    def _distance(self) -> tuple[int | None, bool]:
        words = [
            token.value for token in self.tokens[1:-1] if token.key not in ("from", "in", "forward", "+")
        ]
        match words:
            case [] | ["next"]:
                return 1, True
            case ["all"]:
                return None, True
            case [count] if count.isascii() and count.isdigit() and len(count) < 20 and int(count) > 0:
                return int(count), True
        return 0, False

    def _explain(self) -> Kind:
        options: dict[str, str] = {}
        at = 1
        if self.keys[1:2] == ["("] and self.keys[2:3] and self.keys[2] not in _QUERIES:
            at = (self._outermost.get(")") or len(self.tokens)) + 1
            words = " ".join(token.value.strip("'").lower() for token in self.tokens[2 : at - 1])
            options = dict(option.strip().partition(" ")[::2] for option in words.split(","))
        while self.keys[at : at + 1] in (["analyze"], ["analyse"], ["verbose"]):
            options[self.keys[at]] = "on"
            at += 1
        body = self._inner(at)
        body = body.body if isinstance(body, Declare) else body
        if not isinstance(body, Select | ExecutePrepared):
            return _refused_or_plain(body)
        analyze = options.get("analyze", options.get("analyse", "off")) not in ("off", "false", "0")
        return Explain(body, analyze, options.get("format", "text"))

    def _copy(self) -> Kind:
        to = self._outermost.get("to")
        if "from" in self._outermost:
            return _write("COPY FROM")
        if to is None or to < 2 or self.keys[to + 1 : to + 2] not in (["stdout"], ["stdin"]):
            return Refused(Unsupported, "COPY to a file or program is not supported", "Use COPY … TO STDOUT.")
        if self.keys[1] == "(":
            body = self._inner(2, to - 1)
            if not isinstance(body, Select):
                return _refused_or_plain(body)
            return CopyOut(body, self._text(to), self._plain_format(to))
        if self.keys[1] == "binary":
            return Refused(
                Unsupported, "COPY BINARY is not supported", "Use COPY … TO STDOUT (FORMAT binary)."
            )
        columns = self._outermost.get("(")
        if columns is None or columns > to:
            sql = f"SELECT * FROM {self._text(1, to)}"
        else:
            sql = f"SELECT {self._text(columns + 1, to - 1)} FROM {self._text(1, columns)}"
        return CopyOut(Select(sql, 0, None), self._text(to), self._plain_format(to))

    def _plain_format(self, to: int) -> CopyFormat | None:
        match [key for key in self.keys[to + 2 :] if key not in _LEAVE_ROWS_ALONE]:
            case [] | ["text"]:
                return "text"
            case ["csv"]:
                return "csv"
        return None

    def _inner(self, start: int, end: int | None = None) -> Kind:
        tokens = self.tokens[start:end]
        # Nothing else can be wrapped, and this keeps a chain of wrappers from recursing.
        inner = {"declare", "execute", "create", "refresh"} if self.keys[0] == "explain" else set()
        if not tokens or tokens[0].key not in _QUERIES | _ROW_WRITES | inner:
            return Plain()
        return _Outline(self.sql, tokens, self.origin).kind()

    @cached_property
    def _outermost(self) -> dict[str, int]:
        """Where each keyword or parenthesis first stands outside all other parentheses."""
        places: dict[str, int] = {}
        depth = 0
        for at, key in enumerate(self.keys):
            depth -= key == ")"
            if depth == 0 and (at == 0 or self.keys[at - 1] != "."):
                places.setdefault(key, at)
            depth += key == "("
        return places

    def _text(self, start: int = 0, end: int | None = None) -> str:
        tokens = self.tokens[start:end]
        return self.sql[tokens[0].start : tokens[-1].end] if tokens else ""


def _refused_or_plain(body: Kind) -> Refused | Plain:
    """For a wrapper that holds no query. Unless its body is refused, the mirror will say what is wrong."""
    return body if isinstance(body, Refused) else Plain()


def _write(command: str, harmless: bool = False) -> Refused:
    return Refused(ReadOnly, f"cannot execute {command} in a read-only transaction", harmless=harmless)
