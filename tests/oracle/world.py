"""A schema and a policy, in the oracle's own terms. The product sees them only as DDL and YAML."""

from copy import deepcopy
from dataclasses import dataclass, field

import yaml

DEL, PUB = "DEL", "PUB"  # any other label is a tuple: the columns that REP replaces


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    domain: tuple  # what generated rows hold. A range is no premise, so this may stray from `declared`
    nullable: bool = False
    declared: dict = field(default_factory=dict)  # the policy's `range` or `values`
    exposed: bool = True

    @property
    def choices(self):
        return (*self.domain, None) if self.nullable else self.domain


@dataclass(frozen=True)
class Reference:
    columns: tuple
    parent: str
    parent_columns: tuple
    owning: bool = True  # False: listed in `not_owned_through`


@dataclass
class Table:
    name: str
    columns: list
    primary_key: tuple = ()
    unique: list = field(default_factory=list)
    references: list = field(default_factory=list)
    max_frequency: dict = field(default_factory=dict)  # by tuple of columns
    same_owner: tuple = ()  # of references
    exposed: bool = True

    def column(self, name):
        return next(column for column in self.columns if column.name == name)

    @property
    def keys(self):
        return [self.primary_key, *self.unique] if self.primary_key else self.unique

    @property
    def owning_references(self):
        return [reference for reference in self.references if reference.owning]


@dataclass(frozen=True)
class Protection:
    name: str
    entity: str
    labels: dict
    max_query_epsilon: float | None = None


@dataclass
class World:
    name: str  # of the database schema that holds the tables
    tables: list  # parents come before their children
    protections: list
    delta: bool = True
    enforced: bool = True  # False: the database knows no constraints, and the policy declares them

    def table(self, name):
        return next(table for table in self.tables if table.name == name)

    def is_public(self, name):
        return all(protection.labels.get(name, PUB) == PUB for protection in self.protections)

    def owned_tables(self, entity):
        owned = [entity]
        for table in self.tables:
            if any(reference.parent in owned for reference in table.owning_references):
                owned.append(table.name)
        return owned

    def ddl(self):
        return "\n".join([f"CREATE SCHEMA {self.name};", *map(self._create_table, self.tables)])

    def fill(self, database):
        """SQL that leaves the tables that `database` names holding just its rows, in its order."""
        tables = [table for table in self.tables if table.name in database]
        statements = [f"DELETE FROM {self.qualified(table.name)};" for table in reversed(tables)]
        for table in tables:
            rows = [
                f"({_list(_literal(row[c.name]) for c in table.columns)})" for row in database[table.name]
            ]
            if rows:
                statements.append(f"INSERT INTO {self.qualified(table.name)} VALUES {_list(rows)};")
        return "".join(statements)

    def policy(self):
        exposed = [table.name for table in self.tables if table.exposed]
        document = {
            "version": 1,
            "tables": {self.qualified(name): self._describe(self.table(name)) for name in exposed},
            "public": [self.qualified(name) for name in exposed if self.is_public(name)],
            "protect": {protection.name: self._protect(protection) for protection in self.protections},
            "queries": {"max_epsilon": 10**6},
        }
        return yaml.safe_dump(document, default_flow_style=None, sort_keys=False, width=110)

    def qualified(self, name):
        return f"{self.name}.{name}"

    def _create_table(self, table):
        parts = [
            f"{c.name} {c.type}{' NOT NULL' * (self.enforced and not c.nullable)}" for c in table.columns
        ]
        if self.enforced:
            parts += [
                f"{'PRIMARY KEY' if k == table.primary_key else 'UNIQUE'} ({_list(k)})" for k in table.keys
            ]
            parts += [
                f"FOREIGN KEY ({_list(r.columns)}) "
                f"REFERENCES {self.qualified(r.parent)} ({_list(r.parent_columns)})"
                for r in table.references
            ]
        return f"CREATE TABLE {self.qualified(table.name)} ({_list(parts)});"

    def _describe(self, table):
        entry = {
            "columns": {column.name: deepcopy(column.declared) for column in table.columns if column.exposed},
            "max_frequency": {_list(columns): most for columns, most in table.max_frequency.items()},
            "same_owner": [_list(reference.columns) for reference in table.same_owner],
            "not_owned_through": [_list(r.columns) for r in table.references if not r.owning],
        }
        if not self.enforced:
            entry["primary_key"] = list(table.primary_key)
            entry["unique"] = list(map(_list, table.unique))
            entry["not_null"] = [column.name for column in table.columns if not column.nullable]
            entry["foreign_keys"] = {
                _list(r.columns): f"{self.qualified(r.parent)}({_list(r.parent_columns)})"
                for r in table.references
            }
        return {key: value for key, value in entry.items() if value}

    def _protect(self, protection):
        entry = {
            "entity": self.qualified(protection.entity),
            "budget": {"epsilon": 10**9, "delta": 0.001 if self.delta else 0},
            "labels": {
                self.qualified(name): label if label in (DEL, PUB) else {"REP": list(label)}
                for name, label in protection.labels.items()
            },
        }
        if protection.max_query_epsilon:
            entry["max_query_epsilon"] = protection.max_query_epsilon
        return entry


def replaced_by(label):
    return () if label in (DEL, PUB) else label


def _list(parts):
    return ", ".join(parts)


def _literal(value):
    return "NULL" if value is None else f"'{value}'"
