"""Splits a batch into statements, and each into the tokens that its outline is read from.

The guarantee does not rest on this: a statement that is misread goes to the mirror, which holds no data.
"""

import string
from collections.abc import Iterator
from typing import NamedTuple

from dp4sql_proxy.engines.tokens import Kind, scan
from dp4sql_proxy.errors import LimitExceeded
from dp4sql_proxy.policy.names import NAME_BYTES
from dp4sql_proxy.server import limits

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Token(NamedTuple):
    kind: Kind
    value: str  # a word in lower case, a quoted name without its quotes, or else the text itself
    start: int
    end: int

    @property
    def key(self) -> str:
        """The keyword or symbol that this is, if any."""
        return self.value if self.kind in ("word", "symbol") else ""


def tokenize(sql: str, standard_strings: bool = True) -> Iterator[Token]:
    for kind, start, end in scan(sql, standard_strings):
        text = sql[start:end]
        if kind == "word":
            text = truncate(text.lower() if text.isascii() else text.translate(_LOWER))
        elif kind == "name":
            text = truncate(text[1:-1].replace('""', '"'))
        yield Token(kind, text, start, end)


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
    return name if len(name) <= NAME_BYTES // 4 else name.encode()[:NAME_BYTES].decode(errors="ignore")
