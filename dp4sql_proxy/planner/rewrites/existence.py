"""EXISTS or IN from public rows into private ones: which of the public values have a match?"""

from dp4sql_proxy.algebra.build import all_equal
from dp4sql_proxy.algebra.copying import fresh
from dp4sql_proxy.algebra.equalities import NULL_SAFE
from dp4sql_proxy.algebra.ir import Aggregate, Join
from dp4sql_proxy.algebra.walk import columns_of, in_order, reads, substitute


def with_matched_values(join: Join) -> Join | None:
    """The semi or anti join, with a DISTINCT over the left side's values as its right side."""
    tested = in_order(reads(join.condition).intersection(columns_of(join.left)))
    if join.kind not in ("semi", "anti") or not tested:
        return None
    copy, renamed = fresh(join.left)
    values = Aggregate(copy, tuple(renamed[column] for column in tested))
    matched = Aggregate(Join("inner", join.right, values, substitute(join.condition, renamed)), values.keys)
    return Join(join.kind, join.left, matched, all_equal(tested, values.keys, NULL_SAFE))
