"""What holds of a relation in every database that obeys the policy. Facts follow a column's identity."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace

from dp4sql_proxy.algebra.build import conjuncts
from dp4sql_proxy.algebra.equalities import Equality, between, equalities, uncast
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
from dp4sql_proxy.algebra.nullability import required
from dp4sql_proxy.algebra.walk import columns_of, defined, in_order, reads
from dp4sql_proxy.inference.actions import UNBOUNDED, Count, times
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import ForeignKey, Key, TableName

Columns = frozenset[Column]
NO_COLUMNS: Columns = frozenset()
# Forgetting a frequency only loosens a bound, and keeps a long chain of joins cheap to analyse.
_MOST_FREQUENCIES = 64


@dataclass(frozen=True, slots=True)
class Frequency:
    """At most `rows` rows share one value of `columns`. With no columns, it is the relation's size."""

    columns: Columns
    rows: Count
    counts_null: bool  # if not, values that hold a NULL are not bounded


@dataclass(frozen=True, slots=True)
class Dependency:
    """Rows that agree on `key`, NULLs included, hold the very same values in `columns`."""

    key: Columns
    columns: Columns


@dataclass(frozen=True, slots=True)
class Reference:
    """Where none of `columns` is NULL, they name the row of `table` that has those values in `key`."""

    table: TableName
    key: tuple[str, ...]
    columns: tuple[Column, ...]

    @staticmethod
    def of(scan: Scan, key: Key | ForeignKey) -> "Reference":
        table, names = (scan.table, key.columns) if isinstance(key, Key) else (key.parent, key.parent_columns)
        pairs = sorted(zip(names, key.columns, strict=True))
        return Reference(table, tuple(name for name, _ in pairs), tuple(scan.column(own) for _, own in pairs))


@dataclass(frozen=True, slots=True)
class Facts:
    frequencies: tuple[Frequency, ...] = ()
    dependencies: tuple[Dependency, ...] = ()
    equal: tuple[Columns, ...] = ()  # in each row, the columns of one class are equal, or all NULL
    fixed: Columns = NO_COLUMNS  # equal in all rows
    references: frozenset[Reference] = frozenset()
    complete: frozenset[Reference] = frozenset()  # each row of the table is named by exactly one row here
    not_null: Columns = NO_COLUMNS

    def frequency(self, columns: Iterable[Column], without_null: Iterable[Column] = ()) -> Count:
        """mf: the most rows that share one value of the columns, of those with no NULL in `without_null`."""
        shared = self.determined_by(columns)
        present = self.not_null.union(*map(self.equal_to, without_null))
        bounds = (
            f.rows
            for f in self.frequencies
            if f.columns <= shared and (f.counts_null or f.columns <= present)
        )
        return min(bounds, default=UNBOUNDED)

    def equal_to(self, column: Column) -> Columns:
        return next((same for same in self.equal if column in same), frozenset([column]))

    def determined_by(self, columns: Iterable[Column]) -> Columns:
        known, before = self.fixed.union(columns), None
        while known != before:
            before = known
            known = known.union(*(same for same in self.equal if not same.isdisjoint(known)))
            known = known.union(*(d.columns for d in self.dependencies if d.key <= known))
        return known

    def spelled(self, columns: Iterable[Column], among: Iterable[Column]) -> tuple[Column, ...] | None:
        """For each column, one of `among` that equals it. None if there is one without."""
        options = [(column, self.equal_to(column).intersection(among)) for column in columns]
        if not all(equal for _, equal in options):
            return None
        return tuple(column if column in equal else in_order(equal)[0] for column, equal in options)

    def through(self, reference: Reference, outputs: Mapping[Column, Column]) -> Reference | None:
        """The reference above an operator that passes on only some columns, perhaps as new ones."""
        columns = self.spelled(reference.columns, outputs)
        return None if columns is None else replace(reference, columns=tuple(outputs[c] for c in columns))


@memoised(4096)
def facts(relation: Relation, policy: Policy) -> Facts:
    return replace(_derive(relation, policy), not_null=required(relation, policy))


def fan_out(side: Facts, matched: Iterable[Equality]) -> Count:
    """The most rows of a join's side that one row of the other meets. The side is each equality's right."""
    keys = [(e.right, e.null_safe) for e in matched if isinstance(e.right, Column)]
    return side.frequency([key for key, _ in keys], [key for key, null_safe in keys if not null_safe])


def join_equalities(join: Join) -> tuple[Equality, ...]:
    return tuple(between(join.condition, frozenset(columns_of(join.left))))


def name_one_row(a: Reference, b: Reference, left: Facts, right: Facts, on: Iterable[Equality]) -> bool:
    """Do the join's equalities make its left side's `a` and its right side's `b` name the same row?"""
    if (a.table, a.key) != (b.table, b.key):
        return False
    return all(
        any(e.left in left.equal_to(x) and e.right in right.equal_to(y) for e in on)
        for x, y in zip(a.columns, b.columns, strict=True)
    )


def looked_up(child: Facts, parent: Facts, on: Iterable[Equality], condition: Expr) -> Reference | None:
    """The foreign key, if the join is a key join: the parent is whole, and the condition is just that key."""
    strict = [equality for equality in on if not equality.null_safe]
    for key in child.references:
        if len(key.columns) == len(strict) == len(conjuncts(condition)) == len(set(key.columns)) and any(
            name_one_row(key, row, child, parent, strict) for row in parent.complete
        ):
            return key
    return None


def _derive(relation: Relation, policy: Policy) -> Facts:
    match relation:
        case Scan():
            return _scan(relation, policy)
        case Values(_, rows):
            return Facts((Frequency(NO_COLUMNS, len(rows), True),))
        case Series(column):
            return _keyed(Facts(), [column], [])
        case Given(_, columns, key):
            return Facts() if key is None else _keyed(Facts(), key, columns)
        case Filter(source, condition):
            return _assume(replace(facts(source, policy), complete=frozenset()), condition)
        case Extend(source, outputs):
            return _extend(facts(source, policy), outputs)
        case Join():
            return _join(relation, facts(relation.left, policy), facts(relation.right, policy))
        case Aggregate(source):
            return _aggregate(relation, facts(source, policy))
        case Union():
            return _union(relation, policy)
        case Window(source, calls):
            known = facts(source, policy)
            for column, call in calls:
                partition = [expr for expr in call.partition if isinstance(expr, Column)]
                if call.function.name == "row_number" and len(partition) == len(call.partition):
                    known = _keyed(known, [*partition, column], columns_of(relation))
            return known
        case Limit(source, _, count):
            known = facts(source, policy)
            size = Frequency(NO_COLUMNS, UNBOUNDED if count is None else count, True)
            return replace(known, frequencies=_tightest([*known.frequencies, size]), complete=frozenset())


def _scan(scan: Scan, policy: Policy) -> Facts:
    table = policy.tables[scan.table]
    keys = [frozenset(map(scan.column, key.columns)) for key in table.keys]
    declared = [(frozenset(map(scan.column, names)), rows) for names, rows in table.max_frequency.items()]
    own = frozenset(Reference.of(scan, key) for key in table.keys)
    return Facts(
        _tightest(Frequency(columns, rows, False) for columns, rows in [*((k, 1) for k in keys), *declared]),
        tuple(Dependency(key, frozenset(scan.columns)) for key in keys if key <= required(scan, policy)),
        references=own | {Reference.of(scan, key) for key in table.foreign_keys},
        complete=own,
    )


def _keyed(known: Facts, key: Iterable[Column], columns: Iterable[Column]) -> Facts:
    unique = frozenset(key)
    return replace(
        known,
        frequencies=_tightest([Frequency(unique, 1, True), *known.frequencies]),
        dependencies=(*known.dependencies, Dependency(unique, frozenset(columns))),
    )


def _assume(known: Facts, condition: Expr) -> Facts:
    for equality in equalities(condition):
        known = _equate(_equate(known, equality.left, equality.right), equality.right, equality.left)
    return known


def _equate(known: Facts, column: Expr, value: Expr) -> Facts:
    if isinstance(column, Column) and isinstance(value, Column):
        same = known.equal_to(column) | known.equal_to(value)
        return replace(known, equal=(*(other for other in known.equal if other.isdisjoint(same)), same))
    if isinstance(column, Column) and not reads(value):
        return replace(known, fixed=known.fixed | {column})
    return known


def _extend(known: Facts, outputs: Iterable[tuple[Column, Expr]]) -> Facts:
    for column, expr in outputs:
        needs = reads(expr)
        grown = (
            replace(d, columns=d.columns | {column}) if needs <= d.columns else d for d in known.dependencies
        )
        known = _equate(replace(known, dependencies=tuple(grown)), column, uncast(expr))
    return known


def _join(join: Join, left: Facts, right: Facts) -> Facts:
    """A join multiplies each side's frequencies by the other's fan-out."""
    if join.kind in ("semi", "anti"):
        return replace(left, complete=frozenset())
    on = join_equalities(join)
    back = [equality.flipped() for equality in on]
    # The most right rows that one left row meets, and the reverse.
    rights, lefts = fan_out(right, on), fan_out(left, back)
    complete: frozenset[Reference] = frozenset()
    if join.kind == "inner":
        for child, parent, turned in ((left, right, on), (right, left, back)):
            key = looked_up(child, parent, turned, join.condition)
            if key is not None and child.not_null.issuperset(key.columns):
                complete |= child.complete
    else:
        complete = left.complete if join.kind == "left" and rights <= 1 else complete
        rights, right = max(rights, 1), _padded(right)
    if join.kind == "full":
        lefts, left = max(lefts, 1), _padded(left)
    frequencies = [
        *(replace(f, rows=times(f.rows, rights)) for f in left.frequencies),
        *(replace(f, rows=times(f.rows, lefts)) for f in right.frequencies),
        *(_products(left, right) if join.kind == "inner" and min(lefts, rights) > 1 else ()),
    ]
    joined = Facts(
        _tightest(frequencies),
        left.dependencies + right.dependencies,
        left.equal + right.equal,
        left.fixed | right.fixed,
        left.references | right.references,
        complete,
    )
    return _assume(joined, join.condition) if join.kind == "inner" else joined


def _products(left: Facts, right: Facts) -> Iterator[Frequency]:
    for a in left.frequencies:
        for b in right.frequencies:
            yield Frequency(a.columns | b.columns, times(a.rows, b.rows), a.counts_null and b.counts_null)


def _padded(known: Facts) -> Facts:
    """What survives when any number of all-NULL rows join the relation."""
    return replace(
        known,
        frequencies=tuple(replace(f, counts_null=False) for f in known.frequencies if f.columns),
        dependencies=tuple(d for d in known.dependencies if not d.key.isdisjoint(known.not_null)),
        fixed=NO_COLUMNS,
    )


def _aggregate(aggregate: Aggregate, source: Facts) -> Facts:
    """The grouping columns become a key, and no more groups than rows share a value."""
    keys = frozenset(aggregate.keys)
    kept = [
        replace(f, columns=frozenset(columns))
        for f in source.frequencies
        if keys and (columns := source.spelled(f.columns, keys)) is not None
    ]
    references = (source.through(reference, {key: key for key in keys}) for reference in source.references)
    known = Facts(
        tuple(kept),
        equal=tuple(same & keys for same in source.equal if len(same & keys) > 1),
        fixed=source.determined_by(()) & keys,
        references=frozenset(filter(None, references)),
    )
    least = set(keys)  # without those that the others determine, the rest are a key too
    for key in reversed(aggregate.keys):
        if source.determined_by(least - {key}) >= keys:
            least.discard(key)
    columns = (*keys, *defined(aggregate))
    return _keyed(_keyed(known, keys, columns), least, columns)


def _union(union: Union, policy: Policy) -> Facts:
    """Frequencies add, and keys are lost."""
    sides = [
        (facts(branch, policy), dict(zip(union.columns, own, strict=True))) for branch, own in union.branches
    ]
    first, own = sides[0]
    outputs = {column: output for output, column in own.items()}
    spellings = (first.spelled(f.columns, outputs) for f in first.frequencies)
    frequencies = []
    for spelling in spellings:
        if spelling is not None:
            columns = frozenset(outputs[column] for column in spelling)
            in_branches = ((side, [mine[column] for column in columns]) for side, mine in sides)
            rows = sum(side.frequency(named, without_null=named) for side, named in in_branches)
            frequencies.append(Frequency(columns, rows, False))
    return Facts(
        _tightest(frequencies), references=in_every_branch(union, [f.references for f, _ in sides], policy)
    )


def in_every_branch(union: Union, held: Iterable[Set[Reference]], policy: Policy) -> frozenset[Reference]:
    """Given some references of each branch, those that all branches put in the same columns of the union."""
    passed = [
        {facts(branch, policy).through(r, dict(zip(own, union.columns, strict=True))) for r in references}
        for (branch, own), references in zip(union.branches, held, strict=True)
    ]
    return frozenset(filter(None, passed[0].intersection(*passed[1:])))


def _tightest(frequencies: Iterable[Frequency]) -> tuple[Frequency, ...]:
    kept: list[Frequency] = []
    for f in sorted((f for f in frequencies if f.rows != UNBOUNDED), key=lambda f: (len(f.columns), f.rows)):
        if not any(
            k.columns <= f.columns and k.rows <= f.rows and k.counts_null >= f.counts_null for k in kept
        ):
            kept.append(f)
            if len(kept) == _MOST_FREQUENCIES:
                break
    return tuple(kept)
