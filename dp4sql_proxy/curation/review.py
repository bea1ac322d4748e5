"""A policy in plain words, and the warnings that the schema alone gives cause for."""

import math
from collections.abc import Iterable, Iterator

from dp4sql_proxy.curation.survey import Survey
from dp4sql_proxy.policy.model import Policy, Protection
from dp4sql_proxy.policy.ownership import Ownership
from dp4sql_proxy.policy.schema import Table, TableName
from dp4sql_proxy.policy.soundness import with_ancestors
from dp4sql_proxy.policy.tables import spell
from dp4sql_proxy.policy.types import quote_name


def describe(policy: Policy) -> Iterator[str]:
    """What each protection hides, and what stays public."""
    for protection in policy.protections:
        budget = f"ε = {float(protection.budget.epsilon):g}, δ = {float(protection.budget.delta):g}"
        yield f'Protection "{protection.name}" ({budget}) hides, for any one row of {protection.entity}:'
        ownership = Ownership(policy.tables, protection.entity)
        for name, label in protection.labels.items():
            if label.kind != "PUB":
                most = ownership.rows(name)
                rows = "row" if most == 1 else "rows" if math.isinf(most) else f"rows (at most {most})"
                hidden = [column for column in policy.tables[name].columns if column in label.columns]
                what = f"{', '.join(hidden)} in" if hidden else "the existence and content of"
                yield f"  {name}: {what} their {rows}"
        yield ""
    public = {table.name: _public_columns(policy, table) for table in _exposed(policy)}
    if any(columns is not None for columns in public.values()):
        yield "Analysts can read these exactly, and for free:"
    else:
        yield "No row and no table size is public."
    for name, columns in public.items():
        if columns is not None:
            yield f"  {name}: the number of rows" + (
                f", and each one's {', '.join(columns)}" if columns else ""
            )
    yield "The names, types, keys, comments and declared bounds of the exposed columns are public too."


def warnings(policy: Policy, survey: Survey) -> Iterator[str]:
    yield from _public_copies(policy, survey)
    for protection in policy.protections:
        ownership = Ownership(policy.tables, protection.entity)
        yield from _weak_settings(policy, protection)
        yield from _sizes_that_may_tell(protection, ownership)
        yield from _blocks_to_capping(policy, protection, ownership)
    yield from dict.fromkeys(_missing_indexes(policy, survey))
    if writable := [str(name) for name in policy.tables if name in survey and survey[name].writable]:
        yield (
            f"The database role can write to {_some(writable)}. dp4sql only reads, so give it a role with "
            "nothing but SELECT."
        )


def _exposed(policy: Policy) -> list[Table]:
    return [table for table in policy.tables.values() if table.exposed]


def _public_columns(policy: Policy, table: Table) -> list[str] | None:
    """None if even the rows' existence is private."""
    if _is_private(policy, table.name, None):
        return None
    return [each.name for each in table.exposed_columns if not _is_private(policy, table.name, each.name)]


def _is_private(policy: Policy, table: TableName, column: str | None) -> bool:
    labels = (protection.label(table) for protection in policy.protections)
    return any(label.kind == "DEL" or column in label.columns for label in labels)


def _public_copies(policy: Policy, survey: Survey) -> Iterator[str]:
    """Labels treat each table and column by itself, whatever the database computes it from."""
    for table in _exposed(policy):
        if _is_private(policy, table.name, None) or table.name not in survey:
            continue
        sources = {
            f"{source}.{column}" if column else str(source)
            for source, column in survey[table.name].derivations
            if _is_private(policy, source, column)
        }
        if sources:
            yield (
                f"{table.name} is public, in whole or part, but draws on the private "
                f"{_some(sorted(sources))}. Hide it or label it, unless you mean to publish that."
            )


def _weak_settings(policy: Policy, protection: Protection) -> Iterator[str]:
    name, budget, queries = protection.name, protection.budget, policy.queries
    if all(label.kind == "PUB" for label in protection.labels.values()):
        yield f'Protection "{name}" hides nothing: it labels no table DEL or REP.'
    if not policy.tables[protection.entity].keys:
        yield (
            f"{protection.entity} has no key, so each of its rows is protected by itself. If a person can "
            "have several rows there, take as the entity a table or view that has one row for each."
        )
    if 0 < budget.delta < queries.max_delta:
        yield f'The δ of "{name}" cannot pay for one query that chooses its groups. Lower queries.max_delta.'
    if budget.epsilon < min(queries.default_epsilon, protection.max_query_epsilon or math.inf):
        yield f'The ε of "{name}" cannot pay for one query at the default. Lower queries.default_epsilon.'


def _sizes_that_may_tell(protection: Protection, ownership: Ownership) -> Iterator[str]:
    """A surviving row needs a free parent to move to. With none, the database has no neighbour."""
    for name, label in protection.labels.items():
        for key in ownership.keys(name) if label.kind == "REP" else ():
            table = ownership.schema[name]
            if protection.label(key.parent).kind == "DEL" and table.frequency(key.columns) == 1:
                yield (
                    f"The size of {name} is public, and it has at most one row for each of {key.parent}. "
                    f"If it has one for all, that tells the size of {key.parent}. Label {name} DEL."
                )


def _blocks_to_capping(policy: Policy, protection: Protection, ownership: Ownership) -> Iterator[str]:
    for table in _exposed(policy):
        if protection.label(table.name).kind == "PUB":
            continue
        path = sorted(with_ancestors(policy.tables, [table.name]) & ownership.tables)
        reasons = list(_reasons_not_to_cap(policy, protection, ownership, table.name, path))
        if not reasons:
            continue
        most = ownership.rows(table.name)
        if math.isinf(most):
            outcome = (
                f"are refused until max_frequency is declared for {_some(_unbounded_keys(ownership, path))}"
            )
        else:
            outcome = f"get noise for the worst case of {most} rows"
        yield (
            f'Under "{protection.name}", queries on {table.name} cannot be capped: {"; ".join(reasons)}. '
            f"They {outcome}."
        )


def _reasons_not_to_cap(
    policy: Policy, protection: Protection, ownership: Ownership, table: TableName, path: list[TableName]
) -> Iterator[str]:
    for name in path:
        if len(owners := ownership.owners(name)) > 1:
            keys = ", ".join(spell(owner[0].columns) for owner in owners)
            yield f"a row of {name} can have several owners (if they agree, add `same_owner: [{keys}]`)"
        for key in ownership.keys(name):
            # Rows that vanish do not move, whatever becomes of their parents.
            if protection.label(table).kind == "REP" and protection.label(name).columns.intersection(
                key.columns
            ):
                yield f"REP on {name}.{spell(key.columns)} lets rows change owner"
    for other in policy.protections:
        if other.entity != protection.entity and other.label(table).kind != "PUB":
            yield f'"{other.name}" protects another entity in the same table'


def _unbounded_keys(ownership: Ownership, path: list[TableName]) -> list[str]:
    return [
        f"{name}.{spell(key.columns)}"
        for name in path
        for key in ownership.keys(name)
        if math.isinf(ownership.schema[name].frequency(key.columns))
    ]


def _missing_indexes(policy: Policy, survey: Survey) -> Iterator[str]:
    for protection in policy.protections:
        ownership = Ownership(policy.tables, protection.entity)
        for name in sorted(ownership.tables & survey.keys()):
            for key in ownership.keys(name):
                if not survey[name].virtual and survey[name].indexed.isdisjoint(key.columns):
                    yield (
                        f"{name}.{spell(key.columns)} leads to an entity and has no index, which can slow "
                        f"joins: CREATE INDEX ON {name.sql} ({', '.join(map(quote_name, key.columns))});"
                    )


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:6]) + (f" and {len(listed) - 6} more" if len(listed) > 6 else "")
