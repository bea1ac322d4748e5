"""The implicit casts that the deparser does not write: in set operations, VALUES, USING and IN (SELECT)."""

from dp4sql_proxy.algebra.build import cast
from dp4sql_proxy.algebra.ir import Expr
from dp4sql_proxy.policy.types import TEXT, UNKNOWN, SqlType

# Within one of these, each type converts implicitly to the later ones.
_LADDERS = (
    ("int2", "int4", "int8", "numeric", "float4", "float8"),
    ("date", "timestamp", "timestamptz"),
    ("time", "timetz"),
    ("cidr", "inet"),
)


def unified_type(a: SqlType, b: SqlType) -> SqlType:
    """The type that PostgreSQL gives a column with values of both. It has checked that there is one."""
    if a == b:
        return a
    if (a.schema, a.name) == (b.schema, b.name):
        return SqlType(a.name)
    if a.is_text and b.is_text:
        return SqlType("bpchar") if a.name == "bpchar" else TEXT
    for ladder in _LADDERS:
        if a.name in ladder and b.name in ladder:
            return SqlType(max(a.name, b.name, key=ladder.index))
    return UNKNOWN


def coerce(expr: Expr, type: SqlType) -> Expr:
    return expr if type == UNKNOWN or expr.type.name == type.name else cast(expr, type)
