"""The names that the mirror cannot hold. Engines other than PostgreSQL allow them, and so do views."""

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.policy.model import Policy

NAME_BYTES = 63  # PostgreSQL ignores the rest of a name

_SYSTEM_COLUMNS = ("tableoid", "ctid", "xmin", "xmax", "cmin", "cmax")


def require_usable_names(policy: Policy) -> None:
    remedy = "Rename it in the data or through a view, or leave it out of the policy."
    for table in policy.tables.values():
        if table.exposed and (fault := _length_fault(*table.name)):
            raise SetupError(f"table {table.name} cannot be exposed: {fault}", remedy)
        for column in table.exposed_columns:
            if fault := column_name_fault(column.name):
                raise SetupError(f"column {table.name}.{column.name} cannot be exposed: {fault}", remedy)


def column_name_fault(name: str) -> str | None:
    return "PostgreSQL keeps the name for a system column" if name in _SYSTEM_COLUMNS else _length_fault(name)


def _length_fault(*names: str) -> str | None:
    if any(len(name.encode()) > NAME_BYTES for name in names):
        return f"PostgreSQL allows a name only {NAME_BYTES} bytes"
    return None
