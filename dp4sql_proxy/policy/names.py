"""The names that PostgreSQL, and so the mirror, cannot hold. Other engines allow them, and so do views."""

from dp4sql_proxy.policy.schema import TableName

NAME_BYTES = 63  # PostgreSQL ignores the rest of a name

_RESERVED_SCHEMAS = ("dp4sql", "pg_catalog", "information_schema")
_SYSTEM_COLUMNS = ("tableoid", "ctid", "xmin", "xmax", "cmin", "cmax")


def table_name_fault(name: TableName) -> str | None:
    if name.schema in _RESERVED_SCHEMAS:
        return f"the proxy keeps the schema {name.schema} for itself"
    return _length_fault(*name)


def column_name_fault(name: str) -> str | None:
    return "PostgreSQL keeps the name for a system column" if name in _SYSTEM_COLUMNS else _length_fault(name)


def _length_fault(*names: str) -> str | None:
    if any(len(name.encode()) > NAME_BYTES for name in names):
        return f"PostgreSQL allows a name only {NAME_BYTES} bytes"
    return None
