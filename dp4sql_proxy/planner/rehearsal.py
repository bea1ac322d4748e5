"""Only the backing database can tell a bad time zone or regular expression. It is asked before the charge."""

from collections.abc import Iterable

from dp4sql_proxy.algebra.build import as_columns, not_null
from dp4sql_proxy.algebra.ir import Call, Constant, Expr, Relation, Select, Values
from dp4sql_proxy.algebra.signatures import call
from dp4sql_proxy.algebra.walk import expressions, nodes, reads, subexpressions
from dp4sql_proxy.policy.types import TEXT, TIMESTAMP


def rehearsal(relations: Iterable[Relation]) -> Select | None:
    """A statement that reads no table, and fails if such a constant would make one of these fail."""
    probes = dict.fromkeys(
        not_null(probe)
        for relation in relations
        for node in nodes(relation)
        for expr in subexpressions(*expressions(node))
        if (probe := _probe(expr)) and not reads(probe)
    )
    return Select(*as_columns(Values((), ((),)), list(probes))) if probes else None


def _probe(expr: Expr) -> Expr | None:
    match expr:
        case Call("timezone", (zone, _)) | Call("date_trunc", (_, _, zone)):
            return call("timezone", zone, Constant("2000-01-01", TIMESTAMP))
        case Call("~" | "~*" | "!~" | "!~*" | "substring", (_, pattern)) | Call(
            "regexp_replace", (_, pattern, *_)
        ) if pattern.type.is_text:
            return call("~", Constant("", TEXT), pattern)
    return None
