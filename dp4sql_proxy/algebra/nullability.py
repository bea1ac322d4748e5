"""Which columns of a relation cannot be NULL."""

from dp4sql_proxy.algebra.build import conjuncts
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Column,
    Expr,
    Extend,
    Filter,
    Given,
    Join,
    Limit,
    Relation,
    Scan,
    Series,
    Union,
    Values,
    Window,
)
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.algebra.nulls import never_null, rejects_null
from dp4sql_proxy.algebra.signatures import COUNTING
from dp4sql_proxy.algebra.walk import columns_of, reads
from dp4sql_proxy.policy.model import Policy


@memoised(4096)
def required(relation: Relation, policy: Policy) -> frozenset[Column]:
    match relation:
        case Scan(table, columns):
            return frozenset(column for column in columns if policy.tables[table].never_null(column.name))
        case Values(columns, rows):
            nothing: frozenset[Column] = frozenset()
            return frozenset(c for i, c in enumerate(columns) if all(never_null(r[i], nothing) for r in rows))
        case Series(column):
            return frozenset([column])
        case Given():
            return frozenset()
        case Filter(source, condition):
            return required(source, policy) | _forced(condition, source)
        case Extend(source, outputs):
            known = required(source, policy)
            return known | {column for column, expr in outputs if never_null(expr, known)}
        case Join("inner", left, right, condition):
            return required(left, policy) | required(right, policy) | _forced(condition, relation)
        case Join("semi", left, _, condition):
            return required(left, policy) | _forced(condition, left)
        case Join(kind, left):
            return frozenset() if kind == "full" else required(left, policy)
        case Aggregate(source, keys, calls):
            counts = {column for column, call in calls if call.name in COUNTING}
            return required(source, policy).intersection(keys) | counts
        case Window(source, windows):
            return required(source, policy) | {c for c, call in windows if call.function.name in COUNTING}
        case Union(columns, branches):
            known_in = [(required(branch, policy), own) for branch, own in branches]
            return frozenset(c for i, c in enumerate(columns) if all(own[i] in k for k, own in known_in))
        case Limit(source):
            return required(source, policy)


def _forced(condition: Expr, relation: Relation) -> frozenset[Column]:
    """The relation's columns that are not NULL wherever the condition holds."""
    return frozenset(
        column
        for part in conjuncts(condition)
        for column in reads(part)
        if rejects_null(part, frozenset([column]))
    ).intersection(columns_of(relation))
