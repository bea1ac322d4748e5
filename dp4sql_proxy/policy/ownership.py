"""Ownership: an entity owns its own row, and every row that reaches it along foreign keys.

Only `owned_tables` and `Ownership.keys` may be asked about a schema whose ownership runs in a cycle.
"""

from functools import lru_cache

from dp4sql_proxy.policy.schema import ForeignKey, Schema, TableName


def owned_tables(schema: Schema, entity: TableName) -> frozenset[TableName]:
    """The entity's table, and those that reach it."""
    owned = {entity}
    while children := {
        table.name
        for table in schema.values()
        if table.name not in owned and any(key.parent in owned for key in table.foreign_keys)
    }:
        owned |= children
    return frozenset(owned)


class Ownership:
    """How the rows of each table reach one kind of entity."""

    def __init__(self, schema: Schema, entity: TableName) -> None:
        self.schema = schema
        self.entity = entity
        self.tables = owned_tables(schema, entity)
        # Diamonds would make the recursion exponential.
        self.owners = lru_cache(maxsize=None)(self._owners)
        self.rows = lru_cache(maxsize=None)(self._rows)
        self.depth = lru_cache(maxsize=None)(self._depth)

    def keys(self, table: TableName) -> tuple[ForeignKey, ...]:
        """The table's foreign keys that lead towards the entity."""
        return tuple(key for key in self.schema[table].foreign_keys if key.parent in self.tables)

    def shortcuts(self, key: ForeignKey) -> tuple[ForeignKey, ...]:
        """The key, and those of its parts that already name a row further up, on the way to its one owner.

        A line item's (part, supplier) names a stock row, whose supplier column names the supplier.
        """
        column_for = dict(zip(key.parent_columns, key.columns, strict=True))
        onward = self.step(key.parent)
        if onward is None or not column_for.keys() >= set(onward.columns):
            return (key,)
        columns = tuple(column_for[name] for name in onward.columns)
        return (key, *self.shortcuts(ForeignKey(columns, onward.parent, onward.parent_columns, True)))

    def step(self, table: TableName) -> ForeignKey | None:
        """The one key that gives every row's owner, by the shortest way. None if there is no such key."""
        owners = self.owners(table)
        deciding = self._deciding(table, owners[0]) if len(owners) == 1 else ()
        return min(deciding, key=lambda key: self.depth(key.parent), default=None)

    def is_required(self, table: TableName, key: ForeignKey) -> bool:
        return all(map(self.schema[table].never_null, key.columns))

    def _owners(self, table: TableName) -> tuple[tuple[ForeignKey, ...], ...]:
        """The owning keys, in classes. The keys of one class must lead to the same entity."""
        classes: list[tuple[ForeignKey, ...]] = []
        for key in sorted(self.keys(table), key=lambda key: not self.is_required(table, key)):
            # A key that may be NULL vouches for no other, so it can join a class but never link two.
            alike = [
                c
                for c in classes
                if any(self.is_required(table, k) and self._agree(table, key, k) for k in c)
            ]
            alike = alike if self.is_required(table, key) else alike[:1]
            classes = [keys for keys in classes if keys not in alike]
            classes.append((*(other for keys in alike for other in keys), key))
        return tuple(classes)

    def _agree(self, table: TableName, a: ForeignKey, b: ForeignKey) -> bool:
        declared = self.schema[table].same_owner
        if a in declared and b in declared and self._one_entity(a.parent) and self._one_entity(b.parent):
            return True
        return any(x.link == y.link for x in self.shortcuts(a) for y in self.shortcuts(b))

    def _one_entity(self, table: TableName) -> bool:
        """Does each row reach exactly one row of the entity's table?"""
        if table == self.entity:
            return True
        key = self.step(table)
        return key is not None and self.is_required(table, key) and self._one_entity(key.parent)

    def _deciding(self, table: TableName, keys: tuple[ForeignKey, ...]) -> tuple[ForeignKey, ...]:
        """Those keys of a class that every row owned through the class follows."""
        return keys if len(keys) == 1 else tuple(key for key in keys if self.is_required(table, key))

    def _rows(self, table: TableName) -> int | float:
        """own(table): the most rows that one entity owns. own(R) = Σ mf(key) · own(parent)."""
        if table == self.entity:
            return 1
        return sum(
            min(
                self.schema[table].frequency(shortcut.columns) * self.rows(shortcut.parent)
                for key in self._deciding(table, keys)
                for shortcut in self.shortcuts(key)
            )
            for keys in self.owners(table)
        )

    def _depth(self, table: TableName) -> int:
        """The fewest foreign keys between the table and the entity."""
        return min((1 + self.depth(key.parent) for key in self.keys(table)), default=0)
