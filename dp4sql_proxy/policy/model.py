"""A policy, validated against a schema."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from dp4sql_proxy.policy.schema import Schema, TableName


@dataclass(frozen=True, slots=True)
class Cost:
    """An amount of privacy, in exact arithmetic."""

    epsilon: Fraction = Fraction(0)
    delta: Fraction = Fraction(0)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.epsilon + other.epsilon, self.delta + other.delta)


@dataclass(frozen=True, slots=True)
class Label:
    kind: Literal["DEL", "REP", "PUB"]
    columns: frozenset[str] = frozenset()  # those that REP replaces


PUB = Label("PUB")


@dataclass(frozen=True, slots=True, eq=False)
class Protection:
    name: str
    entity: TableName
    budget: Cost
    labels: Mapping[TableName, Label]
    max_query_epsilon: Fraction | None = None

    def label(self, table: TableName) -> Label:
        return self.labels.get(table, PUB)


@dataclass(frozen=True, slots=True)
class QueryRules:
    default_epsilon: Fraction = Fraction(1, 2)
    min_epsilon: Fraction = Fraction(1, 1000)
    max_epsilon: Fraction = Fraction(5)
    max_delta: Fraction = Fraction(1, 10**8)
    replay_seconds: int = 86400
    timeout_seconds: int = 300


@dataclass(frozen=True, slots=True, eq=False)
class Policy:
    tables: Schema  # the exposed tables, and the hidden ones that their foreign keys lead to
    protections: tuple[Protection, ...]
    queries: QueryRules
    fingerprint: str  # changes with anything that could change an answer

    def is_public(self, table: TableName) -> bool:
        return all(protection.label(table).kind == "PUB" for protection in self.protections)
