"""What copying a PostgreSQL test database into another engine takes, whichever the engine."""

import asyncio

import yaml

from dp4sql_proxy import engines
from dp4sql_proxy.algebra.scalar_printing import print_type
from dp4sql_proxy.policy.types import TEXT, quote_name
from tests.support.postgres import create_database


def introspect(url):
    async def run():
        engine = await engines.connect(url)
        try:
            return await engine.introspect()
        finally:
            await engine.close()

    return asyncio.run(run())


def duplicate(database):
    return create_database(options=f"TEMPLATE {database.rows('SELECT current_database()')[0][0]}")


def retype(database, url):
    """Gives the database's columns the types that they have in its copy, so that it has the true answers."""
    own = introspect(database.url)
    for table in introspect(url).values():
        changes = [
            # Text is ordered by code point, and changes case by Unicode's rules.
            f"ALTER {quote_name(name)} TYPE {print_type(c.type)}" + ' COLLATE "C.utf8"' * (c.type == TEXT)
            for name, c in table.columns.items()
            if c.type == TEXT or c.type != own[table.name].columns[name].type
        ]
        if changes:
            database.execute(f"ALTER TABLE {table.name.sql} {', '.join(changes)}; ANALYZE {table.name.sql}")


def with_declared_keys(policy_text, schema):
    """The policy, declaring the constraints that a copy lacks."""
    policy = yaml.safe_load(policy_text)
    for table in schema.values():
        if entry := policy["tables"].get(str(table.name)):
            entry["foreign_keys"] = {", ".join(key.columns): str(key.parent) for key in table.foreign_keys}
            if primary := [key for key in table.keys if key.primary]:
                entry["primary_key"] = list(primary[0].columns)
            entry["unique"] = [", ".join(key.columns) for key in table.keys if not key.primary]
            entry["not_null"] = [column.name for column in table.columns.values() if not column.nullable]
    return yaml.safe_dump(policy, sort_keys=False)
