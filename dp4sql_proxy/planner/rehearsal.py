"""Small statements that fail before the charge, where a measurement would fail after it."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

from dp4sql_proxy.algebra.build import as_columns, cast, not_null
from dp4sql_proxy.algebra.ir import Aggregate, Call, Column, Constant, Expr, Relation, Select, Values
from dp4sql_proxy.algebra.signatures import call
from dp4sql_proxy.algebra.walk import expressions, nodes, reads, subexpressions
from dp4sql_proxy.planner.estimation import arithmetic as sql
from dp4sql_proxy.planner.estimator import Estimator
from dp4sql_proxy.policy.types import NUMERIC, TEXT, TIMESTAMP

# The capped route scales each value by a factor of two digits, which it finds only after the charge.
_USUAL_FACTOR = Fraction(27, 100)


def rehearsal(relations: Iterable[Relation]) -> Select | None:
    """Reads no table. It fails on a bad time zone or regular expression, which only the database knows."""
    probes = dict.fromkeys(
        not_null(probe)
        for relation in relations
        for node in nodes(relation)
        for expr in subexpressions(*expressions(node))
        if (probe := _probe(expr)) and not reads(probe)
    )
    return Select(*as_columns(Values((), ((),)), list(probes))) if probes else None


def sums_of_products(estimator: Estimator) -> Iterator[Select]:
    """To be vetted and never run. They take about as many digits as the release's variances do."""
    for sample, product, is_capped in estimator.products():
        summed = sql.sum_of(sql.apply("*", *(cast(sample.values[i].value, NUMERIC) for i in product)))
        total = Column("sum", summed.type)
        scaled = sql.times(_USUAL_FACTOR**2, total) if is_capped else total
        yield Select(*as_columns(Aggregate(sample.rows.relation, (), ((total, summed),)), [scaled]))


def _probe(expr: Expr) -> Expr | None:
    match expr:
        case Call("timezone", (zone, _)) | Call("date_trunc", (_, _, zone)):
            return call("timezone", zone, Constant("2000-01-01", TIMESTAMP))
        case Call("~" | "~*" | "!~" | "!~*" | "substring", (_, pattern)) | Call(
            "regexp_replace", (_, pattern, *_)
        ) if pattern.type.is_text:
            return call("~", Constant("", TEXT), pattern)
    return None
