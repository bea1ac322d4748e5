"""A database whose encoding is not UTF8 can fail on text that the guards let through."""

from dataclasses import replace

from dp4sql_proxy.algebra.build import any_of, predicate, where
from dp4sql_proxy.algebra.ir import Call, Cast, Constant, Select
from dp4sql_proxy.algebra.walk import expressions, nodes, operands, subexpressions
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.hardening import POSTGRES, Dialect, harden
from dp4sql_proxy.policy.types import TEXT

# The well-formed byte sequences of RFC 3629, section 4.
_TAIL = r"[\x80-\xbf]"
_CHARACTERS = (
    r"[\x01-\x7f]",
    rf"[\xc2-\xdf]{_TAIL}",
    rf"(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef]{_TAIL}|\xed[\x80-\x9f]){_TAIL}",
    rf"(?:\xf0[\x90-\xbf]|[\xf1-\xf3]{_TAIL}|\xf4[\x80-\x8f]){_TAIL}{_TAIL}",
)
_UTF8 = Constant(f"^(?:{'|'.join(_CHARACTERS)})*$", TEXT)


def postgres_dialect(encoding: str) -> Dialect:
    match encoding:
        case "UTF8":
            return POSTGRES
        case "SQL_ASCII":
            return Dialect(_harden_without_unicode, sendable=_without_broken_text)
    return Dialect(_harden_without_unicode)


def _harden_without_unicode(select: Select) -> Select:
    """Reading json raises at a \\u escape that the encoding lacks, and ascii() at a multibyte character."""
    evaluated = [expr for node in nodes(select.relation) for expr in expressions(node)]
    for expr in subexpressions(*evaluated, *(key.expr for key in select.order)):
        is_text = isinstance(expr, Cast) and expr.type.is_text
        if not is_text and any(operand.type.name in ("json", "_json") for operand in operands(expr)):
            raise _refusal("reading json", "Ask the curator to store it as jsonb.")
        if isinstance(expr, Call) and expr.name == "ascii":
            raise _refusal("ascii()", "Use left(text, 1).")
    return harden(select)


def _refusal(construct: str, hint: str) -> Unsupported:
    return Unsupported(f"{construct} is not supported on protected data unless the database is in UTF8", hint)


def _without_broken_text(select: Select) -> Select:
    """SQL_ASCII holds any bytes, and substr can split a character. Sending such a group's key would raise."""
    tests = (
        any_of([predicate("is null", column), predicate("~", column, _UTF8)])
        for column in select.columns
        if column.type.is_text
    )
    return replace(select, relation=where(select.relation, tests))
