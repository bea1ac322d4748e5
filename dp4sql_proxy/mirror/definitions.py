"""The DDL of the mirror's empty copy of the exposed schema. Nothing hidden has a trace in it."""

from collections.abc import Iterable, Iterator

from dp4sql_proxy.algebra.build import constant
from dp4sql_proxy.mirror import as_text
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import ForeignKey, Key, Table, TableColumn, Value
from dp4sql_proxy.policy.types import quote_name, quote_text

_VALUES_SHOWN = 20


def definitions(policy: Policy) -> str:
    tables = [table for table in policy.tables.values() if table.exposed]
    enums = {c.type: c.type.labels for t in tables for c in t.exposed_columns if c.type.labels is not None}
    schemas = sorted({table.name.schema for table in tables} | {enum.schema for enum in enums})
    statements = [
        *(f"CREATE SCHEMA IF NOT EXISTS {quote_name(schema)}" for schema in schemas),
        *(f"GRANT USAGE ON SCHEMA {quote_name(schema)} TO PUBLIC" for schema in schemas),
        *(
            f"CREATE TYPE {e.sql} AS ENUM ({', '.join(map(quote_text, labels))})"
            for e, labels in enums.items()
        ),
        *(statement for table in tables for statement in _table(table, policy)),
        # Keys come after all the tables, so that the name of an index cannot take that of a table.
        *(
            f"ALTER TABLE {table.name.sql} ADD {'PRIMARY KEY' if key.primary else 'UNIQUE'} "
            f"{_list(key.columns)}"
            for table in tables
            for key in _shown_keys(table)
        ),
        *(
            f"ALTER TABLE {table.name.sql} ADD FOREIGN KEY {_list(key.columns)} "
            f"REFERENCES {key.parent.sql} {_list(key.parent_columns)}"
            for table in tables
            for key in table.foreign_keys
            if _is_shown(key, table, policy.tables[key.parent])
        ),
    ]
    return ";\n".join(statements)


def _table(table: Table, policy: Policy) -> Iterator[str]:
    name = table.name.sql
    columns = (
        f"{quote_name(c.name)} {as_text.DOMAIN if c.as_text else c.type.sql}"
        + (" NOT NULL" if table.never_null(c.name) else "")
        for c in table.exposed_columns
    )
    yield f"CREATE TABLE {name} ({', '.join(columns)})"
    yield f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY"
    yield f"CREATE POLICY dp4sql ON {name} USING (pg_dp4sql.trap())"
    # Without REFERENCES, information_schema hides the keys.
    yield f"GRANT SELECT, REFERENCES ON {name} TO PUBLIC"
    yield f"COMMENT ON TABLE {name} IS {_comment(table.comment, _table_notes(table, policy))}"
    for column in table.exposed_columns:
        comment = _comment(column.comment, _column_notes(column, table, policy))
        yield f"COMMENT ON COLUMN {name}.{quote_name(column.name)} IS {comment}"


def _comment(original: str | None, notes: Iterable[str]) -> str:
    return quote_text(f"{original or ''} [{'; '.join(notes)}]".lstrip())


def _table_notes(table: Table, policy: Policy) -> Iterator[str]:
    if policy.is_public(table.name):
        yield "public"
    for kind, what in (("DEL", "private rows"), ("REP", "private columns")):
        if names := [p.name for p in policy.protections if p.label(table.name).kind == kind]:
            yield f"{what}: {', '.join(names)}"
    for columns, rows in table.max_frequency.items():
        if _are_exposed(table, columns):
            yield f"at most {rows} rows per {', '.join(sorted(columns))}"


def _column_notes(column: TableColumn, table: Table, policy: Policy) -> Iterator[str]:
    def text(value: Value) -> str:
        return str(constant(value, column.type).text)

    labels = {protection.name: protection.label(table.name) for protection in policy.protections}
    hiding = [name for name, label in labels.items() if label.kind == "DEL" or column.name in label.columns]
    yield f"private: {', '.join(hiding)}" if hiding else "public"
    if column.range:
        yield f"range {text(column.range[0])} to {text(column.range[1])}"
    if column.values:
        more = len(column.values) - _VALUES_SHOWN
        shown = ", ".join(map(text, column.values[:_VALUES_SHOWN]))
        yield f"values {shown}" + (f" and {more} more" if more > 0 else "")


def _shown_keys(table: Table) -> list[Key]:
    return [key for key in table.keys if table.exposed and _are_exposed(table, key.columns)]


def _is_shown(key: ForeignKey, table: Table, parent: Table) -> bool:
    """Whether analysts see both ends, and PostgreSQL would accept a constraint between them."""
    types = [
        (table.columns[own].type, parent.columns[other].type)
        for own, other in zip(key.columns, key.parent_columns, strict=True)
    ]
    return (
        _are_exposed(table, key.columns)
        and any(set(unique.columns) == set(key.parent_columns) for unique in _shown_keys(parent))
        and all(
            (a.schema, a.name) == (b.schema, b.name)
            or (a.is_integer and b.is_number)
            or (a.is_text and b.is_text)
            for a, b in types
        )
    )


def _are_exposed(table: Table, columns: Iterable[str]) -> bool:
    return all(table.columns[name].exposed for name in columns)


def _list(columns: Iterable[str]) -> str:
    return f"({', '.join(map(quote_name, columns))})"
