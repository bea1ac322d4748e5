"""The `tables` section of a policy, laid over the database's schema."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from dp4sql_proxy.policy.document import Document, Place, nearest
from dp4sql_proxy.policy.format import ColumnEntry, TableEntry
from dp4sql_proxy.policy.names import column_name_fault, table_name_fault
from dp4sql_proxy.policy.schema import ForeignKey, Key, Schema, Table, TableColumn, TableName
from dp4sql_proxy.policy.types import SqlType
from dp4sql_proxy.policy.values import distinct, read_range, read_value

# PostgreSQL cannot group by these types, nor by arrays of them.
_WITHOUT_EQUALITY = ("json", "point", "line", "lseg", "box", "path", "polygon", "circle")


class AnnotatedSchema:
    """Every table of the database, with what the policy says of it and where."""

    def __init__(self, document: Document, schema: Schema, entries: Mapping[str, TableEntry]) -> None:
        self._document = document
        self._names = spellings(schema)
        self.tables = dict(schema)
        self.places = self.find_all((spelling, ("tables", spelling)) for spelling in entries)
        self.ignored_keys: dict[TableName, tuple[ForeignKey, ...]] = {}  # those in `not_owned_through`
        listed = list(zip(self.places.items(), entries.values(), strict=True))
        for (name, place), entry in listed:
            self.tables[name] = self._with_columns(self._with_keys(schema[name], entry, place), entry, place)
        # A declared foreign key may point at a declared key, so those come first.
        for (name, place), entry in listed:
            self.tables[name] = self._with_foreign_keys(self.tables[name], entry, place)

    def find(self, spelling: str, place: Place) -> TableName:
        if spelling not in self._names:
            remedy = nearest(spelling, map(str, self.tables), _NO_SUCH_TABLE)
            raise self._document.fault(place, f'the database has no table "{spelling}"', remedy)
        return self._names[spelling]

    def find_all(self, mentions: Iterable[tuple[str, Place]]) -> dict[TableName, Place]:
        found: dict[TableName, Place] = {}
        for spelling, place in mentions:
            if (name := self.find(spelling, place)) in found:
                raise self._document.fault(place, f"table {name} is repeated", "Keep one of the two.")
            found[name] = place
        return found

    def column(self, table: Table, name: str, place: Place) -> TableColumn:
        if name not in table.columns:
            message = f'table {table.name} has no column "{name}"'
            raise self._document.fault(place, message, nearest(name, table.columns))
        return table.columns[name]

    def _column_list(self, table: Table, spelling: str, place: Place) -> tuple[str, ...]:
        names = [spelling] if spelling in table.columns else [part.strip() for part in spelling.split(",")]
        if len(set(names)) < len(names):
            raise self._document.fault(place, f'"{spelling}" repeats a column', "Name each column once.")
        return tuple(self.column(table, name, place).name for name in names)

    def _columns(self, table: Table, listed: list[str], place: Place) -> tuple[str, ...]:
        lists = (self._column_list(table, spelling, (*place, i)) for i, spelling in enumerate(listed))
        return tuple(dict.fromkeys(name for names in lists for name in names))

    def _key_columns(self, table: Table, listed: list[str], place: Place) -> tuple[str, ...]:
        for name in (names := self._columns(table, listed, place)):
            type = table.columns[name].type
            if type.labels is None and type.name.removeprefix("_") in _WITHOUT_EQUALITY:
                message = f"{name} is {type.sql}, whose values cannot be compared"
                raise self._document.fault(
                    place, message, "Leave it out, or use a view that casts it to text."
                )
        return names

    def _with_keys(self, table: Table, entry: TableEntry, place: Place) -> Table:
        keys = {frozenset(key.columns): key for key in table.keys}
        if names := self._key_columns(table, entry.primary_key, (*place, "primary_key")):
            known = keys.get(frozenset(names))
            if not any(key.primary for key in table.keys):
                keys[frozenset(names)] = Key(names, primary=True, enforced=bool(known and known.enforced))
            elif not known:
                keys[frozenset(names)] = Key(names, primary=False, enforced=False)
        for index, spelling in enumerate(entry.unique):
            names = self._key_columns(table, [spelling], (*place, "unique", index))
            keys.setdefault(frozenset(names), Key(names, primary=False, enforced=False))
        not_null = frozenset(self._columns(table, entry.not_null, (*place, "not_null")))
        return replace(table, keys=tuple(keys.values()), not_null=not_null)

    def _with_columns(self, table: Table, entry: TableEntry, place: Place) -> Table:
        if entry.columns and (fault := table_name_fault(table.name)):
            raise self._document.fault(place, f"table {table.name} cannot be exposed: {fault}", _RENAME)
        columns = dict(table.columns)
        for name, declared in entry.columns.items():
            here = (*place, "columns", name)
            columns[name] = self._exposed(self.column(table, name, here), declared, here)
            if fault := column_name_fault(name):
                message = f"column {table.name}.{name} cannot be exposed: {fault}"
                raise self._document.fault(here, message, _RENAME)
        frequencies: dict[frozenset[str], int] = {}
        for spelling, most in entry.max_frequency.items():
            here = (*place, "max_frequency", spelling)
            if (names := frozenset(self._key_columns(table, [spelling], here))) in frequencies:
                raise self._document.fault(here, f'"{spelling}" is repeated', "Keep one of the two.")
            frequencies[names] = most
        return replace(table, columns=columns, exposed=bool(entry.columns), max_frequency=frequencies)

    def _exposed(self, column: TableColumn, entry: ColumnEntry, place: Place) -> TableColumn:
        ends = values = None
        here = (*place, "range")
        try:
            if entry.range is not None:
                low, high = entry.range
                if low is None or high is None:
                    raise ValueError("a range needs both its ends")
                ends = read_range(low, high, column.type)
            if entry.values is not None:
                read = []
                for index, text in enumerate(entry.values):
                    here = (*place, "values", index)
                    if text is None:  # NULL is a group wherever the column allows it, listed or not
                        continue
                    read.append(value := read_value(text, column.type))
                    if ends and not ends[0] <= value <= ends[1]:  # type: ignore[operator]
                        raise ValueError(f"{text} lies outside the declared range")
                if not (values := distinct(read, column.type)):
                    raise ValueError("values must hold something besides NULL")
        except ValueError as error:
            remedy = "Correct it, or leave the declaration out: `values` and `range` are optional."
            raise self._document.fault(here, f"column {column.name}: {error}", remedy) from None
        return replace(column, exposed=True, values=values, range=ends)

    def _with_foreign_keys(self, table: Table, entry: TableEntry, place: Place) -> Table:
        keys = list(table.foreign_keys)
        for spelling, target in entry.foreign_keys.items():
            key = self._declared_key(table, spelling, target, (*place, "foreign_keys", spelling))
            if not any(key.link == known.link for known in keys):
                keys.append(key)
        ignored = self._named_keys(table, keys, entry.not_owned_through, (*place, "not_owned_through"))
        same = self._named_keys(table, keys, entry.same_owner, (*place, "same_owner"))
        if len(same) == 1:
            message, remedy = "same_owner needs two foreign keys or more", "List each path to the entity."
            raise self._document.fault((*place, "same_owner"), message, remedy)
        if both := [key for key in same if key in ignored]:
            message = f"{spell(both[0].columns)} is in both same_owner and not_owned_through"
            raise self._document.fault((*place, "same_owner"), message, "Keep one of the two.")
        self.ignored_keys[table.name] = ignored
        return replace(table, foreign_keys=tuple(key for key in keys if key not in ignored), same_owner=same)

    def _declared_key(self, table: Table, spelling: str, target: str, place: Place) -> ForeignKey:
        columns = self._column_list(table, spelling, place)
        explicit = None if target in self._names else re.fullmatch(r"([^(]+)\((.+)\)", target)
        parent = self.tables[self.find(explicit[1].strip() if explicit else target, place)]
        if explicit:
            named = self._column_list(parent, explicit[2], place)
            candidates = [named for key in parent.keys if set(key.columns) == set(named)]
        else:
            candidates = [key.columns for key in parent.keys if key.primary]
        if not candidates:
            message = f"{target} is not a key" if explicit else f"table {parent.name} has no primary key"
            remedy = f"Declare `primary_key` under tables.{parent.name}, or name a `unique` key: `table(a)`."
            raise self._document.fault(place, message, remedy)
        if len(columns) != len(parent_columns := candidates[0]):
            message = f"{spell(columns)} does not match the key {spell(parent_columns)} of {parent.name}"
            raise self._document.fault(place, message, "Give one column for each of the key's, in its order.")
        for own, other in zip(columns, parent_columns, strict=True):
            ours, theirs = table.columns[own].type, parent.columns[other].type
            if not comparable(ours, theirs):
                message = f"{own} is {ours.sql}, but {parent.name}.{other} is {theirs.sql}"
                raise self._document.fault(
                    place, message, "Expose a view that casts one to the other's type."
                )
        return ForeignKey(columns, parent.name, parent_columns, enforced=False)

    def _named_keys(
        self, table: Table, keys: list[ForeignKey], listed: list[str], place: Place
    ) -> tuple[ForeignKey, ...]:
        named: list[ForeignKey] = []
        for index, spelling in enumerate(listed):
            columns = self._column_list(table, spelling, (*place, index))
            if not (matches := [key for key in keys if set(key.columns) == set(columns)]):
                known = "; ".join(spell(key.columns) for key in keys) or "none"
                remedy = f"Its foreign keys are: {known}. Declare others under `foreign_keys`."
                message = f"{spell(columns)} is not a foreign key of {table.name}"
                raise self._document.fault((*place, index), message, remedy)
            named += matches
        return tuple(dict.fromkeys(named))


def spellings(schema: Schema) -> dict[str, TableName]:
    """The ways to name each table. The quoted one serves names that hold a dot."""
    return {spelling: name for name in schema for spelling in (".".join(name), str(name), name.sql)}


def spell(columns: Iterable[str]) -> str:
    """A list of columns, as a policy writes it."""
    names = list(columns)
    return names[0] if len(names) == 1 else f'"{", ".join(names)}"'


def comparable(child: SqlType, parent: SqlType) -> bool:
    """Whether `=` tells the parent's keys apart as its own type does, so that a child has one parent."""
    families = (("int2", "int4", "int8", "numeric"), ("text", "varchar"), (child.name,))
    return child.schema == parent.schema and any({child.name, parent.name} <= set(each) for each in families)


_RENAME = "Rename it in the data or through a view, or leave it out of the policy."
_NO_SUCH_TABLE = "Write `schema.name` for a table outside `public`, and check that the role may read it."
