"""Refuses labels under which neighbours are ill-defined, or a public fact gives a private one away."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from dp4sql_proxy.policy.document import Document, Place
from dp4sql_proxy.policy.model import Protection
from dp4sql_proxy.policy.ownership import owned_tables
from dp4sql_proxy.policy.schema import ForeignKey, Schema, TableName
from dp4sql_proxy.policy.tables import AnnotatedSchema, spell


def with_ancestors(tables: Schema, start: Iterable[TableName]) -> set[TableName]:
    """These tables, and every table that their foreign keys lead to."""
    reached, waiting = set(), list(start)
    while waiting:
        if (name := waiting.pop()) in tables and name not in reached:
            reached.add(name)
            waiting += [key.parent for key in tables[name].foreign_keys]
    return reached


def ownership_cycle(tables: Schema, owned: Iterable[TableName]) -> list[tuple[TableName, ForeignKey]]:
    """The foreign keys round one cycle among the owned tables, if there is one."""
    names = sorted(owned)
    graph = {name: sorted({key.parent for key in tables[name].foreign_keys} & set(names)) for name in names}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return [
            (child, key)
            for parent, child in pairwise(error.args[1])
            for key in tables[child].foreign_keys
            if key.parent == parent
        ]
    return []


class Soundness:
    def __init__(
        self, document: Document, schema: AnnotatedSchema, label_places: Mapping[tuple[str, TableName], Place]
    ) -> None:
        self._fault = document.fault
        self._schema = schema
        self._tables = schema.tables
        self._label_places = label_places
        self._exposed = [name for name in schema.places if self._tables[name].exposed]
        # A table that no exposed table leads to is never read, so what becomes of its rows is of no account.
        self._in_use = with_ancestors(self._tables, self._exposed)

    def check(self, protections: Sequence[Protection], public: Mapping[TableName, Place]) -> None:
        for protection in protections:
            owned = set(owned_tables(self._tables, protection.entity))
            self._ownership_is_finite(protection, owned)
            self._owning_keys_can_be_followed(protection, owned)
            self._labels_match_ownership(protection, owned)
            self._deleted_rows_leave_no_trace(protection)
            self._replaced_columns_have_no_copy(protection)
            self._generated_columns_follow_their_inputs(protection)
            self._shared_rows_are_hidden_in_both_tables(protection)
            self._owners_that_agree_are_hidden_together(protection, owned)
            self._ignored_keys_are_not_public(protection, protections, owned)
        self._each_table_is_public_or_private(protections, public)

    def _place(self, protection: Protection, table: TableName) -> Place:
        return self._label_places.get((protection.name, table), ("protect", protection.name, "labels"))

    def _ownership_is_finite(self, protection: Protection, owned: set[TableName]) -> None:
        read = self._in_use | with_ancestors(self._tables, [protection.entity])
        if cycle := ownership_cycle(self._tables, owned & read):
            table, key = next((step for step in cycle if step[0] == protection.entity), cycle[0])
            steps = ", ".join(f"{name}.{spell(each.columns)} → {each.parent}" for name, each in cycle)
            raise self._fault(
                self._schema.places.get(table, ("protect", protection.name, "entity")),
                f"under protection {protection.name}, ownership runs in a cycle: {steps}",
                f"Break it, as with `not_owned_through: [{spell(key.columns)}]` under tables.{table}.",
            )

    def _owning_keys_can_be_followed(self, protection: Protection, owned: set[TableName]) -> None:
        """Values of a type that we know only as text may be equal in the database, yet differ as text."""
        for table in (self._tables[name] for name in sorted(owned & self._in_use)):
            for key in (key for key in table.foreign_keys if key.parent in owned):
                parent = self._tables[key.parent]
                pairs = zip(key.columns, key.parent_columns, strict=True)
                if any(table.columns[own].as_text or parent.columns[other].as_text for own, other in pairs):
                    raise self._fault(
                        self._place(protection, table.name),
                        f"{table.name}.{spell(key.columns)} leads to the entity; its type is not supported",
                        "Expose views that cast the key to a built-in type, and declare their keys.",
                    )

    def _labels_match_ownership(self, protection: Protection, owned: set[TableName]) -> None:
        for table, label in protection.labels.items():
            if label.kind != "PUB" and table not in owned:
                raise self._fault(
                    self._place(protection, table),
                    f"protection {protection.name} labels {table} {label.kind}, but {protection.entity} does "
                    "not own it: no foreign keys lead from the one to the other",
                    f"Declare `foreign_keys` under tables.{table}, or give it its own protection.",
                )
        for table in sorted((owned & self._in_use) - set(protection.labels)):
            why = "" if self._tables[table].exposed else ", and it lies on the path to an exposed table"
            raise self._fault(
                self._place(protection, table),
                f"protection {protection.name} leaves {table} unlabelled, but its entity owns it{why}",
                f"Add `{table}: DEL` to its labels, or REP or PUB if less of that table is private.",
            )

    def _deleted_rows_leave_no_trace(self, protection: Protection) -> None:
        """A public pointer to a deleted row would show that it exists, so no neighbour could drop it."""
        for table, label in protection.labels.items():
            for key in self._tables[table].foreign_keys:
                hidden = label.kind == "DEL" or label.columns.issuperset(key.columns)
                if protection.label(key.parent).kind == "DEL" and not hidden:
                    columns = ", ".join(dict.fromkeys([*key.columns, *sorted(label.columns)]))
                    raise self._fault(
                        self._place(protection, table),
                        f"protection {protection.name} labels {key.parent} DEL, but {table}."
                        f"{spell(key.columns)} stays public and would show which of its rows exist",
                        f"Label {table} DEL, or {{REP: [{columns}]}}.",
                    )

    def _replaced_columns_have_no_copy(self, protection: Protection) -> None:
        for child in self._tables.values():
            for key in child.foreign_keys:
                if copied := sorted(protection.label(key.parent).columns.intersection(key.parent_columns)):
                    raise self._fault(
                        self._place(protection, key.parent),
                        f"REP lists {key.parent}.{copied[0]}, which the foreign key "
                        f"{child.name}.{spell(key.columns)} points at",
                        f"Take {copied[0]} out of the list, or label {key.parent} DEL.",
                    )

    def _generated_columns_follow_their_inputs(self, protection: Protection) -> None:
        for table, label in protection.labels.items():
            for column in self._tables[table].exposed_columns:
                if column.name not in label.columns and (inputs := column.computed_from & label.columns):
                    raise self._fault(
                        self._place(protection, table),
                        f"protection {protection.name} hides {table}.{min(inputs)}, but {column.name} is "
                        "generated from it and stays public",
                        f"Add {column.name} to the REP list, or take it out of `columns`.",
                    )

    def _shared_rows_are_hidden_in_both_tables(self, protection: Protection) -> None:
        """The rows of an inheritance child can be read through its parent too."""
        for shown in self._exposed:
            mine, table = protection.label(shown), self._tables[shown]
            for other, label in protection.labels.items():
                related = other in table.descendants or shown in self._tables[other].descendants
                bare = {column.name for column in table.exposed_columns} - mine.columns
                if related and mine.kind != "DEL" and (label.kind == "DEL" or bare & label.columns):
                    raise self._fault(
                        self._schema.places[shown],
                        f"{shown} shares rows with {other} by inheritance, and would show what protection "
                        f"{protection.name} hides there",
                        f"Give {shown} the label of {other}, or expose a view of its other rows instead.",
                    )

    def _owners_that_agree_are_hidden_together(self, protection: Protection, owned: set[TableName]) -> None:
        """If two paths reach one owner, a public path tells where the private one leads."""

        def is_public(table: TableName, key: ForeignKey) -> bool:
            return protection.label(table).columns.isdisjoint(key.columns) and has_public_owner(key.parent)

        @cache
        def has_public_owner(table: TableName) -> bool:
            keys = [key for key in self._tables[table].foreign_keys if key.parent in owned]
            return table == protection.entity or any(is_public(table, key) for key in keys)

        for table in sorted(owned & self._in_use):
            keys = [key for key in self._tables[table].same_owner if key.parent in owned]
            shown = [key for key in keys if is_public(table, key)]
            if protection.label(table).kind != "DEL" and 0 < len(shown) < len(keys):
                hidden = next(key for key in keys if key not in shown)
                raise self._fault(
                    self._place(protection, table),
                    f"protection {protection.name} hides whom {table}.{spell(hidden.columns)} leads to, but "
                    f"same_owner says that the public {spell(shown[0].columns)} leads there too",
                    f"Label {table} DEL, or REP with both keys in its list.",
                )

    def _ignored_keys_are_not_public(
        self, protection: Protection, protections: Sequence[Protection], owned: set[TableName]
    ) -> None:
        for table, keys in self._schema.ignored_keys.items():
            for key in keys:
                parent = protection.labels.get(key.parent)
                if parent is None:  # an unlabelled table's rows go when their owner's do
                    above = with_ancestors(self._tables, [key.parent]) if key.parent in owned else set()
                    private = any(protection.label(name).kind == "DEL" for name in above)
                else:
                    private = parent.kind == "DEL" or not parent.columns.isdisjoint(key.parent_columns)
                shown = filter(self._is_shown(table, protections), key.columns)
                if private and (column := next(shown, None)):
                    raise self._fault(
                        (*self._schema.places[table], "not_owned_through"),
                        f"{table}.{column} is public, but it names rows of {key.parent} that protection "
                        f"{protection.name} hides",
                        f"Take {column} out of `columns`, or make it private with DEL or REP.",
                    )

    def _is_shown(self, table: TableName, protections: Sequence[Protection]) -> Callable[[str], bool]:
        labels = [protection.label(table) for protection in protections]
        columns = self._tables[table].columns
        return lambda name: (
            columns[name].exposed
            and not any(label.kind == "DEL" or name in label.columns for label in labels)
        )

    def _each_table_is_public_or_private(
        self, protections: Sequence[Protection], public: Mapping[TableName, Place]
    ) -> None:
        for table in [*self._exposed, *public]:
            hiding = [each for each in protections if each.label(table).kind != "PUB"]
            if hiding and table in public:
                raise self._fault(
                    public[table],
                    f"{table} is in `public`, but protection {hiding[0].name} labels it "
                    f"{hiding[0].label(table).kind}",
                    "Take it out of `public`, or label it PUB.",
                )
            if not hiding and table not in public:
                raise self._fault(
                    self._schema.places[table],
                    f"table {table} is exposed, but is neither in `public` nor labelled DEL or REP",
                    "Add it to `public` if anyone may read all of it; otherwise label it in a protection.",
                )
