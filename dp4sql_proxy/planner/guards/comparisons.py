"""Which values can be compared, sorted and grouped without raising."""

from collections.abc import Sequence

from dp4sql_proxy.algebra.ir import Expr
from dp4sql_proxy.algebra.signatures import RECORD, element_of, kind, plain
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards.numbers import to_float
from dp4sql_proxy.planner.guards.values import Value
from dp4sql_proxy.policy.types import FLOAT8, SqlType

# Any two types of one family compare. Since version 14, a date past the last timestamp does so too.
FAMILIES = (
    "int2 int4 int8 numeric float4 float8",
    "text varchar bpchar name char",
    "date timestamp timestamptz",
    "inet cidr",
    "bit varbit",
    *("bool", "time", "timetz", "interval", "uuid", "bytea", "jsonb", "money", "oid", "macaddr", "macaddr8"),
    *("int4range", "int8range", "numrange", "daterange", "tsrange", "tstzrange", "enum"),
)
_FAMILY = {name: family for family in FAMILIES for name in family.split()}


def require_comparable(construct: str, a: SqlType, b: SqlType) -> None:
    """An array or row of a type with no order fails only when two values meet, which depends on the data."""
    family = _FAMILY.get(kind(element_of(a) or a))
    if kind(a) in ("array", "enum") or kind(b) in ("array", "enum"):
        is_sound = family is not None and (plain(a).schema, a.name) == (b.schema, b.name)
    else:
        is_sound = family is not None and family == _FAMILY.get(kind(b))
    if not is_sound:
        types = a.name if a.name == b.name else f"{a.name} and {b.name}"
        raise Unsupported(
            f"{construct} over the type {types} is not supported in a query on protected data",
            "Cast both sides to one ordinary type, such as text.",
        )


def require_sortable(construct: str, expr: Expr) -> None:
    # The guard of a row has already checked its fields.
    if expr.type != RECORD:
        require_comparable(construct, expr.type, expr.type)


def comparable(construct: str, operands: Sequence[Value]) -> list[Value]:
    """The operands, with the one implicit cast that can raise, from numeric to float, made explicit."""
    for operand in operands:
        require_comparable(construct, operands[0].type, operand.type)
    if any(operand.type.is_float for operand in operands):
        return [to_float(operand, FLOAT8) if operand.kind == "numeric" else operand for operand in operands]
    return list(operands)
