"""Enough of PostgreSQL's lexical rules to split a batch and to read a statement's outline.

The guarantee does not rest on this: a statement that is misread goes to the mirror, which holds no data.
"""

import re
import string
from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

from dp4sql_proxy.errors import LimitExceeded
from dp4sql_proxy.server import limits

Kind = Literal["word", "name", "escaped_name", "string", "parameter", "number", "symbol"]


class Token(NamedTuple):
    kind: Kind
    value: str  # a word in lower case, a quoted name without its quotes, or else the text itself
    start: int
    end: int

    @property
    def key(self) -> str:
        """The keyword or symbol that this is, if any."""
        return self.value if self.kind in ("word", "symbol") else ""


def _pattern(standard_strings: bool) -> re.Pattern[str]:
    letter = r"A-Za-z_\x80-\U0010ffff"
    plain = r"'(?:[^']++|'')*+'?"
    escaped = r"'(?:[^'\\]++|''|\\.?)*+'?"
    # A string goes on after a line break, and keeps the rules that it began with.
    gap = r"(?:[ \t\f]|--[^\n\r]*+)*+[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+)*+"
    texts = (
        rf"[eE]{escaped}(?:{gap}{escaped})*+",
        rf"(?:[uU]&|[bBxX]){plain}",
        rf"[nN]?{plain if standard_strings else escaped}",
        rf"(?P<tag>\$(?:[{letter}][{letter}0-9]*+)?\$).*?(?:(?P=tag)|\Z)",
    )
    return re.compile(
        rf"""(?:[ \t\n\r\f\v]++|--[^\n\r]*+)*+
        (?: (?P<comment>/\*)
          | (?P<string>{"|".join(texts)})
          | (?P<escaped_name>[uU]&"(?:[^"]++|"")*+"?)
          | (?P<word>[{letter}][{letter}0-9$]*+)
          | (?P<name>"(?:[^"]++|"")*+"?)
          | (?P<parameter>\$[0-9]++)
          | (?P<number>[0-9]++)
          | (?P<symbol>.) )""",
        re.VERBOSE | re.DOTALL,
    )


_PATTERNS = {standard: _pattern(standard) for standard in (False, True)}
_COMMENT_MARK = re.compile(r"/\*|\*/")
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_NAME_BYTES = 63


def tokenize(sql: str, standard_strings: bool = True) -> Iterator[Token]:
    """Never fails: whatever is left open runs to the end, and the mirror reports it."""
    match, at = _PATTERNS[standard_strings].match, 0
    while found := match(sql, at):
        kind = cast(Kind | Literal["comment"], found.lastgroup)
        start, at = found.span(kind)
        text = found[kind]
        if kind == "word":
            yield Token(kind, truncate(text.lower() if text.isascii() else text.translate(_LOWER)), start, at)
        elif kind == "name":
            yield Token(kind, truncate(text[1:-1].replace('""', '"')), start, at)
        elif kind != "comment":
            yield Token(kind, text, start, at)
        elif (at := _comment_end(sql, at)) < 0:
            yield Token("string", sql[start:], start, len(sql))
            return


def split(sql: str, standard_strings: bool = True) -> Iterator[list[Token]]:
    """The tokens of each statement that is not empty."""
    tokens: list[Token] = []
    depth = 0
    for count, token in enumerate(tokenize(sql, standard_strings)):
        if count == limits.QUERY_TOKENS:
            raise LimitExceeded(
                f"the query exceeds the limit of {count} tokens", "Pass long lists as arrays."
            )
        key = token.key
        if key == ";" and depth <= 0:
            if tokens:
                yield tokens
            tokens, depth = [], 0
            continue
        depth += (key == "(") - (key == ")")
        if tokens and tokens[0].key == "create":
            # The body of a function holds semicolons of its own.
            opens = key == "case" or (key == "atomic" and tokens[-1].key == "begin")
            depth += opens - (key == "end")
        tokens.append(token)
    if tokens:
        yield tokens


def truncate(name: str) -> str:
    """As much of a name as PostgreSQL keeps."""
    return name if len(name) <= _NAME_BYTES // 4 else name.encode()[:_NAME_BYTES].decode(errors="ignore")


def _comment_end(sql: str, at: int) -> int:
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, at):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return -1
