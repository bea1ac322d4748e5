"""The IR: typed expressions and relational operators.

A column is an identity, not a name. It is defined once, by a leaf or by the operator that computes it, and
stays visible above that until an Aggregate or a Union ends it. So there is no projection that drops
columns: whoever consumes a relation says which columns it reads. There are no subquery expressions either:
lowering turns them into joins.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Literal

from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import SqlType

_identities = itertools.count()


# Expressions compare by structure, except columns, which compare by identity.


@dataclass(frozen=True, slots=True, eq=False)
class Column:
    name: str  # in a Scan, the stored name; elsewhere only for messages
    type: SqlType
    id: int = field(default_factory=lambda: next(_identities))  # orders columns reproducibly


@dataclass(frozen=True, slots=True)
class Constant:
    text: str | None  # PostgreSQL's input form; None is NULL
    type: SqlType


@dataclass(frozen=True, slots=True)
class Call:
    """An operator or function under PostgreSQL's name for it, such as `+`, `~~` or `date_trunc`.

    Syntax is a call too: `and` and `or` (of any arity), `not`, `is null`, `is not distinct from`, `in` (the
    operand, then the list), `coalesce`, `nullif`, `least`, `greatest`, `extract` (the field as a text
    constant, then the operand). `margin` is dp4sql.margin.
    """

    name: str
    args: tuple[Expr, ...]
    type: SqlType


@dataclass(frozen=True, slots=True)
class Cast:
    operand: Expr
    type: SqlType


@dataclass(frozen=True, slots=True)
class Case:
    branches: tuple[tuple[Expr, Expr], ...]  # (condition, result)
    otherwise: Expr
    type: SqlType


Expr = Column | Constant | Call | Cast | Case


@dataclass(frozen=True, slots=True)
class SortKey:
    expr: Expr
    descending: bool = False
    nulls_first: bool = False


@dataclass(frozen=True, slots=True)
class AggregateCall:
    """`count(*)` has no args. `percentile_cont(p) WITHIN GROUP (ORDER BY x)` has args (p,) and order (x,)."""

    name: str
    args: tuple[Expr, ...]
    type: SqlType
    distinct: bool = False
    filter: Expr | None = None
    order: tuple[SortKey, ...] = ()


@dataclass(frozen=True, slots=True)
class Frame:
    """Each bound is its SQL keywords, such as `CURRENT ROW`, and the offset that stands before them."""

    unit: Literal["ROWS", "RANGE", "GROUPS"]
    start: tuple[str, Constant | None]
    end: tuple[str, Constant | None]


@dataclass(frozen=True, slots=True)
class WindowCall:
    function: AggregateCall
    partition: tuple[Expr, ...] = ()
    order: tuple[SortKey, ...] = ()
    frame: Frame | None = None


# Relations compare by identity, so that they are cheap to memoise on.


@dataclass(frozen=True, slots=True, eq=False)
class Scan:
    table: TableName
    columns: tuple[Column, ...]  # every stored column, hidden ones too

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)


@dataclass(frozen=True, slots=True, eq=False)
class Values:
    columns: tuple[Column, ...]
    rows: tuple[tuple[Expr, ...], ...]  # of expressions that read no column


@dataclass(frozen=True, slots=True, eq=False)
class Series:
    """generate_series, over bounds that read no column."""

    column: Column
    start: Expr
    stop: Expr
    step: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Given:
    """Public rows that are supplied when the statement runs, such as the values of an earlier release."""

    name: str
    columns: tuple[Column, ...]
    key: tuple[Column, ...] | None = None  # no two rows agree on these, NULLs included


@dataclass(frozen=True, slots=True, eq=False)
class Filter:
    input: Relation
    predicate: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Extend:
    """The input's columns, and new ones computed from them."""

    input: Relation
    outputs: tuple[tuple[Column, Expr], ...]


JoinKind = Literal["inner", "left", "full", "semi", "anti"]


@dataclass(frozen=True, slots=True, eq=False)
class Join:
    kind: JoinKind
    left: Relation
    right: Relation
    condition: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Aggregate:
    """GROUP BY. With no calls it is DISTINCT; with no keys it has exactly one row."""

    input: Relation
    keys: tuple[Column, ...]
    calls: tuple[tuple[Column, AggregateCall], ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Union:
    """UNION ALL. Each branch names its own columns, in the order of `columns`."""

    columns: tuple[Column, ...]
    branches: tuple[tuple[Relation, tuple[Column, ...]], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Window:
    input: Relation
    calls: tuple[tuple[Column, WindowCall], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Limit:
    """The rows from `offset` on, in this order, and at most `count` of them."""

    input: Relation
    order: tuple[SortKey, ...]
    count: int | None
    offset: int = 0


Relation = Scan | Values | Series | Given | Filter | Extend | Join | Aggregate | Union | Window | Limit


@dataclass(frozen=True, slots=True, eq=False)
class Select:
    """A whole statement: these columns of a relation, in this order."""

    relation: Relation
    columns: tuple[Column, ...]
    order: tuple[SortKey, ...] = ()
