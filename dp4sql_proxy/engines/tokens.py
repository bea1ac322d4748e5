"""PostgreSQL's lexical rules, for outlining a statement and for the few edits that are made to SQL text."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, cast

Kind = Literal["word", "name", "escaped_name", "string", "parameter", "number", "symbol"]


def scan(sql: str, standard_strings: bool = True) -> Iterator[tuple[Kind, int, int]]:
    """Each token's kind, start and end. Never fails: whatever is left open runs to the end."""
    match, at = _PATTERNS[standard_strings].match, 0
    while found := match(sql, at):
        kind = cast(Kind | Literal["comment"], found.lastgroup)
        start, at = found.span(kind)
        if kind != "comment":
            yield kind, start, at
        elif (at := _comment_end(sql, at)) < 0:
            yield "string", start, len(sql)
            return


def tokens(sql: str, standard_strings: bool = True) -> Iterator[str]:
    """Each token, and each gap of spaces and comments. Joined, they give the text back."""
    at = 0
    for _, start, end in scan(sql, standard_strings):
        if at < start:
            yield sql[at:start]
        yield sql[start:end]
        at = end
    if at < len(sql):
        yield sql[at:]


def replace_parameters(sql: str, replacement: Callable[[int], str], standard_strings: bool = True) -> str:
    """Puts `replacement(n)` in place of each `$n`."""
    return "".join(
        replacement(int(token[1:])) if token[0] == "$" and token[1:].isdecimal() else token
        for token in tokens(sql, standard_strings)
    )


def name_of(token: str) -> str:
    """The identifier that a token of deparsed SQL stands for. Any that needs case folding is quoted there."""
    return token[1:-1].replace('""', '"') if token[0] == '"' else token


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
          | (?P<symbol>::|.) )""",
        re.VERBOSE | re.DOTALL,
    )


_PATTERNS = {standard: _pattern(standard) for standard in (False, True)}
_COMMENT_MARK = re.compile(r"/\*|\*/")


def _comment_end(sql: str, at: int) -> int:
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, at):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return -1
