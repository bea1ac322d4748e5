"""Calls on text and JSON that need more than a template."""

import re
from dataclasses import replace

from dp4sql_proxy.engines.translation.terms import Term, Writer, any_term, literal
from dp4sql_proxy.policy.types import BOOL, SqlType

_LIKES = ("~~", "!~~", "~~*", "!~~*")
_MATCHES = ("~", "!~", "~*", "!~*")
# The syntax that means the same in every engine's regular expressions, where only a match's existence counts.
_PORTABLE_REGEX = re.compile(
    r"""(?P<end>\$) | (?P<digit>\\d) | \\[-.*+?()\[\]{}|^$\\/] | \[\^?[^\[\]\\&]+\]
      | (?:[*+?] | \{\d\d?(?:,\d?\d?)?\})(?![*+?{]) | \((?:\?:|(?!\?)) | [^\\\[\]{}*+?(]""",
    re.VERBOSE,
)


def text_call(w: Writer, name: str, args: list[Term], type: SqlType) -> Term | None:
    match name, args:
        case _, [x, Term(text=str(pattern))] if name in _LIKES + _MATCHES:
            test = _like(w, x, pattern, "*" in name) if name in _LIKES else _match(w, x, pattern, "*" in name)
            return Term(f"(NOT {test})" if name[0] == "!" else test, BOOL)
        case "->" | "->>", [document, Term(kind="text", text=str(key))] if re.fullmatch(r"\w[-\w ]*", key):
            return Term(w.spell(f"json {name}", document, literal(f'$."{key}"')), type)
        case "similar_to_escape", [Term(text=str(pattern))] if not re.search(r"[\\\[]", pattern):
            body = "".join(
                {"%": ".*", "_": ".", "(": "(?:"}.get(c, "\\" + c if c in ".^$" else c) for c in pattern
            )
            return Term(literal(f"^(?:{body})$"), type, text=f"^(?:{body})$")
        case "substr" | "substring", [x, start, *count] if start.type.is_integer:
            return Term(_substring(x, start, *count), type)
        case "left" | "right", [x, count]:
            n, length = f"CAST({count.sql} AS BIGINT)", f"length({x.sql})"
            kept = n if count.low >= 0 else f"CASE WHEN {n} < 0 THEN greatest({length} + {n}, 0) ELSE {n} END"
            start_at = "1" if name == "left" else f"greatest({length} - {kept}, 0) + 1"
            return Term(f"substr({x.sql}, {start_at}, {kept})", type)
        case "lpad" | "rpad", [x, count, *fill] if count.text is not None and all(f.text for f in fill):
            filler = fill[0].sql if fill else "' '"
            return Term(f"{name}({x.sql}, {max(int(count.text), 0)}, {filler})", type)
        case "split_part", [x, delimiter, field] if delimiter.text and field.low > 0:
            return Term(w.spell("split part", x, delimiter, field), type)
        case "replace", [x, old, new] if old.text and new.text is not None:
            sql = f"replace({x.sql}, {old.sql}, {new.sql})"
            return Term(sql if len(new.text) <= len(old.text) else bounded(x, sql), type)
        case "||", [a, b]:
            return Term(bounded(a, bounded(b, f"({a.sql} || {b.sql})")), type)
        case "position" | "strpos", [x, needle]:
            return replace(any_term(f"CAST(strpos({x.sql}, {needle.sql}) AS INTEGER)", type), low=0)
    return None


def bounded(operand: Term, sql: str) -> str:
    """NULL where a call that lengthens text is given a long one, so that repeating it cannot fill memory."""
    return sql if operand.text is not None else f"CASE WHEN length({operand.sql}) <= 65536 THEN {sql} END"


def _substring(x: Term, start: Term, count: Term | None = None) -> str:
    """Positions before the first count towards the length, and a negative length is an error."""
    at = f"CAST({start.sql} AS BIGINT)"
    first = at if start.low >= 1 else f"CASE WHEN {at} < 1 THEN 1 ELSE {at} END"
    if count is None:
        return f"substr({x.sql}, {first})"
    length = count.sql if start.low >= 1 else f"greatest({at} + {count.sql} - {first}, 0)"
    if count.low < 0 or count.nullable:
        length = f"CASE WHEN {count.sql} >= 0 THEN {length} END"
    return f"substr({x.sql}, {first}, {length})"


def _like(w: Writer, x: Term, pattern: str, ignore_case: bool) -> str:
    if w.knows("a regular expression") and pattern.count("%") > 3 and re.search(r"[_\\]", pattern):
        # A matcher that backtracks could take exponential time on one row.
        parts = re.findall(r"\\.|.", pattern, re.DOTALL)
        regex = "".join({"%": ".*", "_": "."}.get(part) or _escaped(part[-1]) for part in parts)
        return w.spell("a regular expression", x, literal(f"(?s{'i' * ignore_case})\\A{regex}\\z"))
    # PostgreSQL lets any character be escaped. The standard allows only these three.
    pattern = re.sub(r"\\(.)", lambda m: m[0] if m[1] in "%_\\" else m[1], pattern, flags=re.DOTALL)
    subject, model = (f"lower({sql})" if ignore_case else sql for sql in (x.sql, literal(pattern)))
    escape = " ESCAPE '\\'" if "\\" in pattern else ""
    return f"({subject} LIKE {model}{escape})"


def _match(w: Writer, x: Term, pattern: str, ignore_case: bool) -> str:
    found = list(_PORTABLE_REGEX.finditer(pattern))
    if "".join(match[0] for match in found) != pattern:
        raise w.refusal(
            "this regular expression", r"Use only literals, classes, groups, anchors, counts and \d."
        )
    parts = (r"\z" if m["end"] else "[0-9]" if m["digit"] else r"\A" if m[0] == "^" else m[0] for m in found)
    return w.spell("a regular expression", x, literal(f"(?s{'i' * ignore_case}){''.join(parts)}"))


def _escaped(character: str) -> str:
    return "\\" + character if character in r".*+?()[]{}|^$\\" else character
