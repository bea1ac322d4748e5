"""Whether a schema still supports the policy that was validated against an earlier state of it."""

import logging
from collections.abc import Iterator

from dp4sql_proxy.engines.base import schema_moved
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import Schema, Table

log = logging.getLogger(__name__)


def require_support(schema: Schema, policy: Policy) -> None:
    """New tables, columns and constraints do no harm: nothing reads them, and no bound rests on them."""
    faults = [
        f"{name}: {fault}"
        for name, table in policy.tables.items()
        for fault in (_losses(table, schema[name]) if name in schema else ["the table is gone"])
    ]
    if faults:
        log.error("The schema has changed. Restore it, or reload the policy. %s", "; ".join(faults))
        raise schema_moved()


def _losses(then: Table, now: Table) -> Iterator[str]:
    if now.zoned and not then.zoned:
        yield "the view now depends on the time zone"
    in_use = {column.name for column in then.exposed_columns}.union(
        *(key.columns for key in then.keys),
        *(key.columns for key in then.foreign_keys),
        *then.max_frequency,
        then.not_null,
    )
    for name in sorted(in_use):
        old, new = then.columns[name], now.columns.get(name)
        if new is None:
            yield f"column {name} is gone"
        elif (new.type, new.as_text) != (old.type, old.as_text):
            yield f"the type of column {name} has changed"
        elif new.nullable and not old.nullable:
            yield f"column {name} now allows NULL"

    unique = {frozenset(key.columns) for key in now.keys if key.enforced}
    for key in then.keys:
        if key.enforced and frozenset(key.columns) not in unique:
            yield f"the key ({', '.join(key.columns)}) is no longer enforced"
    for foreign_key in then.foreign_keys:
        if foreign_key.enforced and foreign_key not in now.foreign_keys:
            yield f"the foreign key ({', '.join(foreign_key.columns)}) is no longer enforced"
