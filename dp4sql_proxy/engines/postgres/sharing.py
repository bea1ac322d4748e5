"""PostgreSQL computes each aggregate's operands anew, even where several aggregates have the same ones."""

from collections import Counter
from dataclasses import replace

from dp4sql_proxy.algebra.build import all_of, as_columns, conjuncts, fenced
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Expr, Relation
from dp4sql_proxy.algebra.walk import map_inputs, operands, reads


def share_operands(relation: Relation) -> Relation:
    """The same rows, with each repeated operand computed once.

    Only whole arguments and conditions move. Each was guarded on its own, so it cannot raise on any row.
    """
    relation = map_inputs(relation, share_operands)
    if not isinstance(relation, Aggregate):
        return relation
    uses = Counter(expr for _, call in relation.calls for expr in (*call.args, *_conditions(call)))
    repeated = [expr for expr, count in uses.items() if count > 1 and operands(expr) and reads(expr)]
    if not repeated:
        return relation
    source, columns = as_columns(relation.input, repeated)
    shared: dict[Expr, Expr] = dict(zip(repeated, columns, strict=True))

    def reusing(call: AggregateCall) -> AggregateCall:
        condition = call.filter and all_of(shared.get(part, part) for part in _conditions(call))
        return replace(call, args=tuple(shared.get(arg, arg) for arg in call.args), filter=condition)

    # The fence keeps PostgreSQL from copying the expressions back, and still lets it plan in parallel.
    calls = tuple((column, reusing(call)) for column, call in relation.calls)
    return Aggregate(fenced(source), relation.keys, calls)


def _conditions(call: AggregateCall) -> list[Expr]:
    return conjuncts(call.filter) if call.filter else []
