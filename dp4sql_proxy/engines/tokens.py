"""PostgreSQL's tokens, for the few edits that are made to SQL text. Joined, they give the text back."""

import re
from collections.abc import Callable, Iterator

_PATTERN = r"""
      \s+ | --[^\n\r]* | /\*
    | [eE]{escaped} | {plain}
    | "[^"]*+(?:""[^"]*+)*+"
    | \$\d+
    | (?P<tag>\$(?:[A-Za-z_\x80-\U0010ffff][\w\x80-\U0010ffff]*)?\$).*?(?P=tag)
    | [\w\x80-\U0010ffff][\w$\x80-\U0010ffff]*
    | :: | .
"""
# Two strings with a line break between them are one string, whose second part takes the first one's escapes.
_ESCAPED = r"'(?:[^'\\]++|\\.|''|'(?:[ \t\f]|--[^\n\r]*+)*+[\n\r](?:\s|--[^\n\r]*+)*+')*+'"
_STANDARD = r"'[^']*+(?:''[^']*+)*+'"
_TOKEN = {
    standard: re.compile(
        _PATTERN.format(escaped=_ESCAPED, plain=_STANDARD if standard else _ESCAPED),
        re.VERBOSE | re.DOTALL | re.ASCII,
    )
    for standard in (True, False)
}
_COMMENT_MARK = re.compile(r"/\*|\*/")


def tokens(sql: str, standard_strings: bool = True) -> Iterator[str]:
    position = 0
    while match := _TOKEN[standard_strings].match(sql, position):
        end = _comment_end(sql, position) if match[0] == "/*" else match.end()
        yield sql[position:end]
        position = end


def replace_parameters(sql: str, replacement: Callable[[int], str], standard_strings: bool = True) -> str:
    """Puts `replacement(n)` in place of each `$n`."""
    return "".join(
        replacement(int(token[1:])) if token[0] == "$" and token[1:].isdecimal() else token
        for token in tokens(sql, standard_strings)
    )


def name_of(token: str) -> str:
    """The identifier that a token of deparsed SQL stands for. Any that needs case folding is quoted there."""
    return token[1:-1].replace('""', '"') if token[0] == '"' else token


def _comment_end(sql: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(sql)
