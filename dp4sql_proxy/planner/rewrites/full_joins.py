"""A FULL JOIN as a union. No one column names the owner of all its rows, but in each branch one does."""

from dp4sql_proxy.algebra.build import as_columns, constant
from dp4sql_proxy.algebra.copying import fresh
from dp4sql_proxy.algebra.ir import Join, Relation, Union
from dp4sql_proxy.algebra.walk import columns_of, map_inputs


def as_unions(relation: Relation) -> Relation:
    """The left join, and then the right side's rows that have no match."""
    join = map_inputs(relation, as_unions)
    if not isinstance(join, Join) or join.kind != "full":
        return join
    columns = tuple(dict.fromkeys(columns_of(join)))
    kept, in_kept = fresh(Join("left", join.left, join.right, join.condition))
    rest, in_rest = fresh(Join("anti", join.right, join.left, join.condition))
    right = frozenset(columns_of(join.right))
    padded = as_columns(rest, [in_rest[c] if c in right else constant(None, c.type) for c in columns])
    return Union(columns, ((kept, tuple(in_kept[column] for column in columns)), padded))
