"""Small random schemas and policies: chains, diamonds, two owners, composite keys, guests, hidden tables."""

from dataclasses import replace
from datetime import date

from tests.oracle.world import DEL, PUB, Column, Protection, Reference, Table, World, replaced_by

IDS = tuple(range(1, 17))


def draw_world(rng, name):
    world = World(name, [], [], delta=rng.random() < 0.8, enforced=rng.random() < 0.85)
    roots = rng.choice([1, 2, 2])
    for i, table_name in enumerate("abcde"[: roots + rng.randint(1, 3)]):
        world.tables.append(_draw_table(rng, world, table_name, is_root=i < roots))
    second = rng.choice([None, None, None, None, "a", "b", "b", rng.choice(world.tables).name])
    entities = {"p": "a", "q": second} if second else {"p": "a"}
    world.protections += [_draw_protection(rng, world, *item) for item in entities.items()]
    _declare_same_owners(rng, world)
    if world.enforced:
        _hide_a_table(rng, world)
        _add_ordinary_reference(rng, world)
    return world


def _draw_table(rng, world, name, is_root):
    table = Table(name, [])
    parents = [parent for parent in world.tables if parent.keys]
    for n in range(0 if is_root else rng.choice([1, 1, 1, 1, 2, 2, 2, 3])):
        # The first key leads to `a`, which is always an entity, and tends to lengthen a chain.
        chain = [parent for parent in parents if parent.name in world.owned_tables("a")]
        parent = rng.choice([chain[-1], rng.choice(chain)] if n == 0 else parents)
        _add_reference(rng, table, parent, prefix=f"{parent.name}{n or ''}")
    _add_keys(rng, table, is_root)
    table.columns += _draw_values(rng)
    bounded = rng.random() < 0.85
    for reference in table.references:
        if bounded and rng.random() < 0.95:
            table.max_frequency[reference.columns] = rng.choice([1, 2, 2, 2, 3, 3])
    for columns in [("x",), ("g",), ("x", "g"), *((r.columns[0], "g") for r in table.references)]:
        if rng.random() < 0.15:
            table.max_frequency[columns] = rng.randint(1 if len(columns) > 1 else 2, 4)
    return table


def _add_reference(rng, table, parent, prefix):
    target = rng.choice(parent.keys)
    names = {name: f"{prefix}_{name}" for name in target}
    nullable = rng.choice([target, target[-1:]]) if rng.random() < 0.3 else ()
    for name in target:
        column = replace(parent.column(name), name=names[name], nullable=name in nullable)
        table.columns.append(replace(column, exposed=rng.random() < 0.95))
    table.references.append(Reference(tuple(names.values()), parent.name, target))
    # As TPC-H's lineitem names its supplier both directly and through partsupp.
    for above in parent.references:
        if set(above.columns) < set(target) and rng.random() < 0.5:
            table.references.append(replace(above, columns=tuple(names[name] for name in above.columns)))


def _add_keys(rng, table, is_root):
    first = table.references[0].columns if table.references else ()
    required = first and not any(table.column(name).nullable for name in first)
    style = rng.choice(
        ["id"] * 4 + ["code"] + ([] if is_root else ["none", "line", "line", "shared", "unique"])
    )
    declared = {"range": [IDS[0], IDS[-1]]} if rng.random() < 0.5 else {}
    if style == "line" and required and len(first) < 3:
        table.columns.append(Column("n", "int", (1, 2, 3), declared={"range": [1, 3]}))
        table.primary_key = (*first, "n")
    elif style == "shared" and required:
        table.primary_key = first
    elif style != "none":
        table.columns.insert(0, Column("id", "int", IDS, declared=declared))
        table.primary_key = ("id",)
    if style == "code":
        table.columns.append(Column("code", "int", IDS, nullable=rng.random() < 0.7, declared=declared))
        table.unique.append(("code",))
    if style == "unique":
        table.unique.append(first)


def _draw_values(rng):
    def column(name, type, domain, declared, strays=()):
        if strays and rng.random() < 0.2:
            domain = (strays[0], *domain, *strays[1:])
        return Column(name, type, domain, rng.random() < 0.5, declared if rng.random() < 0.85 else {})

    low, high = rng.choice([(0, 3), (1, 5), (-2, 3), (-4, -1), (2, 3)])
    days = (date(2020, 12, 30), date(2020, 12, 31), date(2021, 1, 2))
    extras = [
        column("y", "numeric(6, 1)", ("-0.4", "0.1", "0.7"), {"range": [-0.4, 0.7]}, ("-900.0", "NaN")),
        column("y", "numeric", ("0.5", "1.0", "1.00", "2"), {"range": [0.5, 2]}, ("1e-9", "1e12")),
        column("y", "float8", ("-0", "0", "0.1", "7.5"), {"range": [0, 7.5]}, ("-Infinity", "1e300", "NaN")),
        column("f", "bool", (False, True), {}),
        column("t", "date", days, {"range": [days[0], days[-1]]}, (date(1999, 1, 1),)),
    ]
    return [
        column("x", "int", (low, low + 1, high), {"range": [low, high]}, (low - 7, high + 9)),
        column("g", "text", ("u", "v", "w"), {"values": ["u", "v", "w"]}, ("stray",)),
        rng.choice(extras),
    ]


def _draw_protection(rng, world, name, entity):
    labels = {}
    kinds = rng.choice([[DEL], [DEL], ["REP"], ["REP"], ["REP"], [DEL, "REP"], [DEL, "REP", PUB]])
    # An entity that vanishes while its rows move is where the rules are most delicate.
    own_kinds = rng.choice([kinds, [DEL]])
    for table in map(world.table, world.owned_tables(entity)):
        orphaned = {c for r in table.references if labels.get(r.parent) == DEL for c in r.columns}
        targets = {
            c for t in world.tables for r in t.references if r.parent == table.name for c in r.parent_columns
        }
        free = [column.name for column in table.columns if column.name not in targets]
        replaced = tuple(c for c in free if c in orphaned or rng.random() < 0.5) or ("x",)
        kind = rng.choice(own_kinds if table.name == entity else kinds)
        if orphaned & targets or (orphaned and kind == PUB):
            kind = DEL
        labels[table.name] = replaced if kind == "REP" else kind
    if all(label == PUB for label in labels.values()):
        return _draw_protection(rng, world, name, entity)
    return Protection(name, entity, labels, rng.choice([None, None, None, 0.25]))


def _declare_same_owners(rng, world):
    owned = world.owned_tables("a")
    for table in world.tables:
        paths = [reference for reference in table.references if reference.parent in owned]
        if len(paths) > 1 and rng.random() < 0.5:
            pair = tuple(rng.sample(paths, 2))
            # If one path were public and the other private, the first would give the second away.
            if all(
                len({_shows_owner(world, p, table, r) for r in pair} - {None}) < 2 for p in world.protections
            ):
                table.same_owner = pair


def _shows_owner(world, protection, table, reference):
    """Do public columns lead from the table through this key to the entity? None if the question is moot."""

    def is_public(table, reference):
        parent = world.table(reference.parent)
        onward = (r for r in parent.references if r.parent in protection.labels)
        return set(reference.columns).isdisjoint(replaced_by(protection.labels[table.name])) and (
            parent.name == protection.entity or any(is_public(parent, r) for r in onward)
        )

    moot = reference.parent not in protection.labels or protection.labels[table.name] == DEL
    return None if moot else is_public(table, reference)


def _hide_a_table(rng, world):
    table = rng.choice(world.tables)
    has_child = any(r.parent == table.name for child in world.tables for r in child.references)
    if has_child and rng.random() < 0.25:
        table.exposed, table.max_frequency, table.same_owner = False, {}, ()


def _add_ordinary_reference(rng, world):
    """A foreign key in `not_owned_through`, which may point anywhere, its own table included."""
    table, parent = rng.choice(world.tables), rng.choice(world.tables)
    if rng.random() > 0.3 or not table.exposed:
        return
    if parent.primary_key != ("id",) or world.tables.index(parent) > world.tables.index(table):
        return
    for protection in world.protections:
        label = protection.labels.get(parent.name, PUB)
        if (label == DEL or "id" in replaced_by(label)) and protection.labels.get(table.name) != DEL:
            return  # a public column may not name private rows
    table.columns.append(replace(parent.column("id"), name="ref", nullable=True))
    table.references.append(Reference(("ref",), parent.name, ("id",), owning=False))
    table.max_frequency["ref",] = 2
