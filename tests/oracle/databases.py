"""Databases and their neighbours, drawn so that worst cases are common.

Uniform data seldom reaches a bound. So one entity gets as many rows as the frequencies allow, the others
leave room for those rows to move into, and each column follows one habit throughout, such as "the heavy
entity's rows all hold the highest value, and the others the lowest".
"""

from dataclasses import dataclass

from tests.oracle import neighbours
from tests.oracle.world import DEL, PUB, Protection

MOST_HEAVY_ROWS = 8  # in one table, where no frequency stops them earlier
ATTEMPTS = 12


@dataclass(frozen=True)
class Neighbour:
    protection: Protection
    entity: tuple
    database: dict


def draw_neighbourhood(rng, world, size):
    """A database, and up to `size` distinct neighbours of it. There is always at least one."""
    for _ in range(500):
        database, found = _try_neighbourhood(rng, world, size)
        if found:
            return database, found
    raise AssertionError(f"no database has a neighbour under this policy:\n{world.policy()}")


def has_neighbours(rng, world):
    """Tight frequencies and `same_owner` can leave rows with nowhere to move."""
    return any(_try_neighbourhood(rng, world, 1)[1] for _ in range(3))


def _try_neighbourhood(rng, world, size):
    favoured = rng.choice(world.protections)
    database, found = _draw_database(rng, world, favoured), []
    for attempt in range(4 * size):
        protection = rng.choice(world.protections) if attempt else favoured
        entity = _draw_entity(rng, world, protection, database, heaviest=attempt % 3 != 2)
        other = entity and _apply_labels(rng, world, protection, entity, database)
        if other and other != database and all(other != n.database for n in found):
            assert neighbours.are_neighbours(world, protection, entity, database, other)
            found.append(Neighbour(protection, entity, other))
        if len(found) == size:
            break
    return database, found


def _draw_database(rng, world, protection):
    database = {table.name: [] for table in world.tables}
    heavy = {table.name: [] for table in world.tables}
    owned = world.owned_tables(protection.entity)
    crowd = rng.choice([1, 2, 3, 5])
    for table in world.tables:
        rows = database[table.name]
        heavy_habits, other_habits = _draw_habits(rng, table), _draw_habits(rng, table)
        if rng.random() < 0.4:
            other_habits = heavy_habits
        paths = [r for r in table.owning_references if heavy[r.parent]]
        if table.name == protection.entity or table.name not in owned:
            for _ in range(rng.randint(2, 5)):
                _add(rng, world, table, database, {}, other_habits if rows else heavy_habits)
            heavy[table.name] = rows[:1] if table.name in owned else []
            continue
        links = [_link(r, parent) for r in paths for parent in heavy[r.parent]]
        while links and len(rows) < MOST_HEAVY_ROWS:
            links = [link for link in links if _add(rng, world, table, database, link, heavy_habits)]
        heavy[table.name] = list(rows)
        for _ in range(crowd + rng.randrange(3)):
            _add(rng, world, table, database, {}, other_habits)
    assert neighbours.is_possible(world, database)
    return database


def _draw_entity(rng, world, protection, database, heaviest):
    def weight(entity):
        return sum(map(len, neighbours.rows_of(world, protection, entity, database).values()))

    everyone = neighbours.entities(world, protection, database)
    guests = [entity for entity in everyone if entity[0] != protection.entity]
    if heaviest or not everyone:
        return max(everyone, key=weight, default=None)
    return rng.choice(guests if guests and rng.random() < 0.6 else everyone)


def _apply_labels(rng, world, protection, entity, before):
    """None if the replacements that were drawn break a premise."""
    owned = neighbours.rows_of(world, protection, entity, before)
    after = {table.name: [] for table in world.tables}
    for table in world.tables:
        label, positions = protection.labels.get(table.name, PUB), sorted(owned[table.name])
        rows = after[table.name]
        rows += [row for i, row in enumerate(before[table.name]) if label == PUB or i not in positions]
        if label in (DEL, PUB):
            continue
        habits = _draw_habits(rng, table)
        for i in positions:
            old = before[table.name][i]
            kept = {name: value for name, value in old.items() if name not in label}
            if not _add(rng, world, table, after, kept, habits, unlike=old):
                return None
            rows.insert(i, rows.pop())
    return after if neighbours.is_possible(world, after) else None


def _add(rng, world, table, database, fixed, habits, unlike=None):
    """Appends a row that holds the `fixed` values, if the premises leave room for one."""
    rows = database[table.name]
    for attempt in range(ATTEMPTS):
        row = dict(fixed)
        # Habits give way gradually, those of the columns that no premise reads last of all.
        for reference in table.references:
            options = [_link(reference, parent) for parent in database[reference.parent]]
            options += [{name: None} for name in reference.columns if table.column(name).nullable]
            options = [o for o in options if all(row.get(name, value) == value for name, value in o.items())]
            if options:
                habit = habits[reference.columns] if attempt < 2 else None
                row |= _choose(rng, options, habit, len(rows), unlike and _link_of(reference, unlike))
        for column in table.columns:
            if column.name not in row:
                counted = any(column.name in c for c in (*table.keys, *table.max_frequency))
                habit = None if counted and attempt else habits[column.name]
                options = _unused(column, rows) if (column.name,) in table.keys else column.choices
                row[column.name] = _choose(rng, options, habit, len(rows), unlike and unlike[column.name])
        if (
            neighbours.within_frequencies(table, [*rows, row])
            and neighbours.is_well_formed(table, row, database)
            and neighbours.has_same_owner(world, table, row, database)
        ):
            rows.append(row)
            return True
    return False


def _draw_habits(rng, table):
    kinds = ["first", "first", "last", "last", "spread", "spread", "opposite", rng.random(), None]
    names = [column.name for column in table.columns] + [r.columns for r in table.references]
    return {name: rng.choice(kinds) for name in names}


def _choose(rng, options, habit, turn, old):
    match habit:
        case "first":
            return options[0]
        case "last":
            return next((option for option in reversed(options) if option is not None), None)
        case "spread":
            return options[turn % len(options)]
        case "opposite":
            return options[0] if old == options[-1] else options[-1]
        case float():
            return options[int(habit * len(options))]
    return rng.choice(options)


def _unused(column, rows):
    used = {row[column.name] for row in rows} - {None}
    return [value for value in column.choices if value not in used] or column.choices


def _link(reference, parent):
    return dict(zip(reference.columns, neighbours.values(parent, reference.parent_columns), strict=True))


def _link_of(reference, row):
    return {name: row[name] for name in reference.columns}
