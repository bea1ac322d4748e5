"""Counts the rows that lie outside their declared values or range."""

from dp4sql_proxy.algebra.build import any_of, constant, not_, predicate, scan
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Column, Expr, Select
from dp4sql_proxy.policy.schema import Table, TableColumn
from dp4sql_proxy.policy.types import INT8
from dp4sql_proxy.release.ports import Snapshot


async def bounds_warnings(snapshot: Snapshot, table: Table) -> list[str]:
    """One scan serves all the table's columns. No private value is named."""
    rows = scan(table)
    declared = [column for column in table.exposed_columns if column.values or column.range]
    if not declared:
        return []
    calls = tuple(
        (
            Column(each.name, INT8),
            AggregateCall("count", (), INT8, filter=_outside(each, rows.column(each.name))),
        )
        for each in declared
    )
    (counts,) = await snapshot.fetch(Select(Aggregate(rows, (), calls), tuple(dict(calls))), {})
    return [
        f"{table.name}.{column.name} is outside its declared {'values' if column.values else 'range'} in "
        f"{count:,} {'row' if count == 1 else 'rows'}. Privacy holds, but answers are biased: GROUP BY "
        "leaves such rows out, and sums clamp them. Widen the declaration."
        for column, count in zip(declared, counts, strict=True)
        if count
    ]


def _outside(declared: TableColumn, column: Column) -> Expr:
    if declared.values:
        return not_(predicate("in", column, *(constant(value, column.type) for value in declared.values)))
    ends = (constant(end, column.type) for end in declared.range or ())
    return any_of(predicate(operator, column, end) for operator, end in zip("<>", ends, strict=True))
