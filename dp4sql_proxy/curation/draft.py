"""Drafts a policy from the schema: owned tables are DEL, and the others are commented out."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from graphlib import TopologicalSorter

import yaml
from sqlglot import exp

from dp4sql_proxy.curation.constraints import conditions, promise
from dp4sql_proxy.curation.links import KeyGuesser, guess_key, rival_keys, untangle
from dp4sql_proxy.curation.survey import Survey
from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.policy.document import nearest
from dp4sql_proxy.policy.load import parse_policy
from dp4sql_proxy.policy.names import column_name_fault, table_name_fault
from dp4sql_proxy.policy.ownership import Ownership
from dp4sql_proxy.policy.schema import Schema, Table, TableColumn, TableName, Value
from dp4sql_proxy.policy.tables import spellings
from dp4sql_proxy.release.ports import Engine
from dp4sql_proxy.release.premises import Premises

_HEAD = """\
# A dp4sql policy, drafted from the schema. Read it, edit it, then run `dp4sql check`.
# Only the tables and columns listed here exist for analysts. All that this file declares is public knowledge,
# so take bounds from what is possible, never from the rows. Each is optional:
#   age: {range: [0, 120]}                      bounds sums and means, and gives GROUP BY its groups
#   plan: {values: [free, paid]}                gives GROUP BY its groups, so that none is withheld
#   day: {range: [2020-01-01, 2029-12-31]}      likewise for grouping by day, month or year
#   max_frequency: {owner_id: 50}               beside `columns`: the most rows that share one value
version: 1

tables:"""
_HIDDEN = """\
  # No foreign keys lead from the tables below to the entity, so they are hidden. To expose one, uncomment it.
  # Then list it under `public` if anyone may read all of it, or declare its `foreign_keys` and label it.
  # Views, and tables that private rows point at (such as addresses), can hold personal data too."""


async def draft_policy(engine: Engine, survey: Survey, entity: str, public: Collection[str] = ()) -> str:
    """`public` names the tables that the curator has said hold nothing private.

    Where a table has several paths to the entity, the rows are asked whether those always agree. The draft
    holds nothing else that the schema does not.
    """
    schema = await engine.introspect()
    draft = _Draft(schema, survey, entity, public)
    disproved: set[TableName] = set()
    while assumed := draft.assume_same_owners(disproved):
        policy = parse_policy(draft.text(), schema, "draft")
        async with engine.snapshot(policy, "UTC") as snapshot:
            broken = {each.premise.table for each in await Premises(policy).violations(snapshot)}
        if assumed.isdisjoint(broken):
            break
        disproved |= broken
    return draft.text()


class _Draft:
    def __init__(self, schema: Schema, survey: Survey, entity: str, public: Collection[str]) -> None:
        self._stored = schema
        self._survey = survey
        self._entity = self._find(entity)
        # A partition's rows are exposed through its parent.
        needed = {self._entity, *(key.parent for table in schema.values() for key in table.foreign_keys)}
        partitions = {name for name, found in survey.items() if found.partition} - needed
        whole = {name: table for name, table in schema.items() if name not in partitions}
        tables, self._ignored = untangle(whole, self._entity)
        self._tables = dict(tables)
        self._owned = Ownership(tables, self._entity).tables
        self._guesser = KeyGuesser(whole)
        self._public = {self._find(name) for name in public}
        if private := sorted(self._public & (self._owned | partitions)):
            raise SetupError(
                f"{private[0]} cannot be public, as {self._entity} or a parent table owns its rows",
                "To publish some of its columns, label it REP in the draft.",
            )

    def assume_same_owners(self, disproved: Collection[TableName]) -> set[TableName]:
        """Declares `same_owner` afresh, wherever it is plausible and would leave each row with one owner."""
        self._tables = {name: replace(table, same_owner=()) for name, table in self._tables.items()}
        ownership = Ownership(self._tables, self._entity)
        parents = {name: [key.parent for key in ownership.keys(name)] for name in self._owned}
        for name in TopologicalSorter(parents).static_order():
            # Two keys to one table, such as sender and recipient, are there in order to differ.
            if name in disproved or len(set(parents[name])) < len(parents[name]):
                continue
            if keys := rival_keys(ownership, name):
                tables = self._tables | {name: replace(self._tables[name], same_owner=keys)}
                if not rival_keys(tried := Ownership(tables, self._entity), name):
                    self._tables, ownership = tables, tried
        return {name for name, table in self._tables.items() if table.same_owner}

    def text(self) -> str:
        return "\n".join(self._lines()) + "\n"

    def _find(self, spelling: str) -> TableName:
        if (name := spellings(self._stored).get(spelling)) is None:
            remedy = nearest(spelling, map(str, self._stored)) if self._stored else "It has no tables at all."
            raise SetupError(f'the database has no table "{spelling}"', remedy)
        if fault := table_name_fault(name):
            raise SetupError(f"table {name} cannot be exposed: {fault}", "Rename it, or make a view of it.")
        if not self._can_expose(name):
            raise SetupError(f"the database role cannot read {name}", "Grant it USAGE and SELECT.")
        return name

    def _can_expose(self, name: TableName) -> bool:
        readable = name not in self._survey or self._survey[name].readable
        return readable and not table_name_fault(name) and bool(self._stored[name].columns)

    def _lines(self) -> Iterator[str]:
        ownership = Ownership(self._tables, self._entity)
        usable = [name for name in self._tables if self._can_expose(name)]
        owned = sorted(self._owned, key=lambda name: (ownership.depth(name), name))
        others = [name for name in usable if name not in self._owned]
        yield _HEAD
        for name in [*owned, *sorted(self._public)]:
            yield from self._table(self._tables[name], ownership)
        if hidden := [name for name in others if name not in self._public]:
            yield ""
            yield _HIDDEN
            for name in hidden:
                yield "  #"
                yield from (f"  # {line[2:]}" for line in self._table(self._tables[name], ownership))
        yield "\npublic:   # tables that analysts may read whole, exactly and for free"
        for name in others:
            yield f"  {'' if name in self._public else '# '}- {_name(name)}"
        yield f"\nprotect:\n  {_scalar(self._entity.name)}:\n    entity: {_name(self._entity)}"
        yield "    budget: {epsilon: 10, delta: 1.0e-6}   # for all analysts together; a query costs 0.5"
        yield "    labels:   # DEL hides that the rows exist; {REP: [a, b]} hides those columns alone"
        for name in owned:
            yield f"      {_name(name)}: DEL"

    def _table(self, table: Table, ownership: Ownership) -> Iterator[str]:
        yield f"  {_name(table.name)}:"
        ignored = self._ignored.get(table.name, {})
        if self._can_expose(table.name):
            held = conditions(self._survey[table.name].checks if table.name in self._survey else ())
            withheld = {name for key in ignored for name in key if table.name not in self._owned}
            yield "    columns:"
            for column in table.columns.values():
                reason = "names private rows" if column.name in withheld else column_name_fault(column.name)
                if reason:
                    yield f"      # {_scalar(column.name)}: {{}}   # {reason}"
                else:
                    yield from _column(column, held)
        if not table.keys:
            yield from _keys_to_fill_in(table, is_entity=table.name == self._entity)
        if guesses := list(self._guesser.guesses(self._stored[table.name])):
            links = ", ".join(f"{_scalar(column)}: {_name(parent)}" for column, parent in guesses)
            yield f"    # foreign_keys: {{{links}}}   # a guess from the names"
        if ignored:
            reasons = "; ".join(sorted(set(ignored.values())))
            yield f"    # These do not protect the rows that they name: {reasons}."
            yield f"    not_owned_through: {_keys(ignored)}"
        if table.same_owner:
            yield "    # These agree in every row today. If they ever differ, queries are refused."
            yield f"    same_owner: {_keys(key.columns for key in table.same_owner)}"
        elif rivals := [key.columns for key in rival_keys(ownership, table.name)]:
            bounds = ", ".join(f"{_scalar(', '.join(key))}: N" for key in rivals)
            yield "    # A row can have several owners, so queries on this table need one of the following."
            yield f"    # max_frequency: {{{bounds}}}   # and on the tables between; protects every owner"
            yield f"    # same_owner: {_keys(rivals)}   # if they always lead to the same entity"
            if not ignored:
                rivals.sort(key=lambda columns: _distance(ownership, table, columns))
                yield f"    # not_owned_through: {_keys(rivals[1:])}   # gives up protecting those owners"


def _keys_to_fill_in(table: Table, is_entity: bool) -> Iterator[str]:
    if is_entity:
        yield "    # With no key, each row is protected by itself. Make sure that nobody has two rows."
    if key := guess_key(table):
        yield f"    # primary_key: [{_scalar(key)}]   # a guess from the name"
    else:
        yield "    # primary_key: []   # the columns that together identify a row"
    yield '    # unique: []   # other keys, each a column or several in quotes: [a, "b, c"]'
    yield "    # not_null: []   # columns that are never NULL"


def _distance(ownership: Ownership, table: Table, columns: tuple[str, ...]) -> int:
    return min(ownership.depth(key.parent) for key in ownership.keys(table.name) if key.columns == columns)


def _column(column: TableColumn, held: list[exp.Expr]) -> Iterator[str]:
    start = f"      {_scalar(column.name)}:"
    if column.as_text:
        yield f"{start} {{}}   # analysts see it as text"
        return
    known = promise(column, held)
    if known.values:
        items = [_scalar(_text(value)) if isinstance(value, str) else _text(value) for value in known.values]
        if len(line := f"{start} {{values: [{', '.join(items)}]}}") <= 110:
            yield line
        else:
            yield from (start, "        values:", *(f"          - {item}" for item in items))
    elif known.low is not None and known.high is not None:
        yield f"{start} {{range: [{_text(known.low)}, {_text(known.high)}]}}"
    elif known.low is not None or known.high is not None:
        low, high = ("?" if end is None else _text(end) for end in (known.low, known.high))
        yield f"{start} {{}}   # a constraint gives half of a range: [{low}, {high}]"
    else:
        yield f"{start} {{}}"


def _text(value: Value) -> str:
    match value:
        case bool():
            return str(value).lower()
        case Decimal():
            return format(value, "f")
        case timedelta():
            return f"{value.total_seconds():f} seconds"
        case _:
            return str(value)


def _keys(keys: Iterable[tuple[str, ...]]) -> str:
    return f"[{', '.join(dict.fromkeys(_scalar(', '.join(columns)) for columns in keys))}]"


def _name(name: TableName) -> str:
    return _scalar(name.sql if "." in name.schema + name.name else str(name))


def _scalar(text: str) -> str:
    """Text that stays one scalar, on one line, wherever it stands: in a comment too."""
    style = None if text.isprintable() else '"'
    return yaml.dump(
        [text],
        Dumper=yaml.CSafeDumper,
        default_flow_style=True,
        default_style=style,
        width=2**30,
        allow_unicode=True,
    ).strip()[1:-1]
