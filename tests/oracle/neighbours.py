"""The definition of neighbouring databases, written without a look at the product's code.

A database maps each table's name to a list of rows, and a row maps column names to values. An entity is the
table and position of its own row.
"""

from collections import Counter

from tests.oracle.world import DEL, PUB, replaced_by


def are_neighbours(world, protection, entity, before, after):
    """`after` comes from `before` by applying every label to the entity's rows, and both are possible."""
    owned = rows_of(world, protection, entity, before)
    for table in world.tables:
        label = protection.labels.get(table.name, PUB)
        replaced = replaced_by(label)
        rows = enumerate(before[table.name])
        kept = [
            (row, i in owned[table.name]) for i, row in rows if label != DEL or i not in owned[table.name]
        ]
        if len(kept) != len(after[table.name]):
            return False
        for (old, is_owned), new in zip(kept, after[table.name], strict=True):
            if any(old[name] != new[name] for name in old if not (is_owned and name in replaced)):
                return False
    return is_possible(world, before) and is_possible(world, after)


def entities(world, protection, database):
    """The rows of the entity table, and the guests: rows whose owning keys are all NULL."""
    everyone = owners(world, protection, database)
    return sorted({entity for rows in everyone.values() for row in rows for entity in row})


def rows_of(world, protection, entity, database):
    """The positions, in each table, of the rows that the entity owns."""
    everyone = owners(world, protection, database)
    return {
        table.name: {i for i, row in enumerate(everyone.get(table.name, ())) if entity in row}
        for table in world.tables
    }


def owners(world, protection, database):
    """For each row of each table that the protection's entities can own, the set of those that do."""
    found = {}
    for name in world.owned_tables(protection.entity):
        references = world.table(name).owning_references
        found[name] = [
            set().union(*(_reached(found, database, r, row) for r in references)) or {(name, i)}
            for i, row in enumerate(database[name])
        ]
    return found


def is_possible(world, database):
    """The keys, the declared frequencies and `same_owner` all hold."""
    return all(
        within_frequencies(table, database[table.name])
        and all(is_well_formed(table, row, database) for row in database[table.name])
        and all(has_same_owner(world, table, row, database) for row in database[table.name])
        for table in world.tables
    )


def within_frequencies(table, rows):
    for columns, most in [*((key, 1) for key in table.keys), *table.max_frequency.items()]:
        counts = Counter(values(row, columns) for row in rows)
        if any(count > most for value, count in counts.items() if None not in value):
            return False
    return True


def is_well_formed(table, row, database):
    return all(column.nullable or row[column.name] is not None for column in table.columns) and all(
        None in values(row, reference.columns) or parent_of(database, reference, row) is not None
        for reference in table.owning_references
    )


def has_same_owner(world, table, row, database):
    for protection in world.protections if table.same_owner else ():
        everyone = owners(world, protection, database)
        reached = [_reached(everyone, database, reference, row) for reference in table.same_owner]
        # The weakest reading: it says nothing of a path that ends in NULL, at a guest or at two entities.
        ends = {entity for found in reached if len(found) == 1 for entity in found}
        if sum(name == protection.entity for name, _ in ends) > 1:
            return False
    return True


def parent_of(database, reference, row):
    key = values(row, reference.columns)
    parents = () if None in key else database[reference.parent]
    return next((i for i, p in enumerate(parents) if values(p, reference.parent_columns) == key), None)


def values(row, columns):
    return tuple(row[column] for column in columns)


def _reached(everyone, database, reference, row):
    parent = parent_of(database, reference, row) if reference.parent in everyone else None
    return set() if parent is None else everyone[reference.parent][parent]
