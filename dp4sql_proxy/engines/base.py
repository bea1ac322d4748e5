"""What all engines share."""

from dataclasses import dataclass
from typing import Protocol

from dp4sql_proxy.errors import Refusal, TimedOut, Unavailable
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.release.ports import Engine

POOL_SIZE = 16  # the most queries that an engine runs at once


@dataclass(frozen=True, slots=True)
class Collation:
    """How a database orders and classifies text, in the terms of PostgreSQL's CREATE DATABASE."""

    collate: str = "C"
    ctype: str = "C"
    provider: str = "libc"
    locale: str | None = None  # for a provider other than libc


class Backend(Engine, Protocol):
    @property
    def collation(self) -> Collation: ...


class SqlError(Refusal):
    """An error in PostgreSQL's own words, about a statement that read nothing private."""

    def __init__(self, sqlstate: str, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.sqlstate = sqlstate  # type: ignore[misc]


# A database's own error can quote a row or name a hidden table. These fixed ones stand in for it.

_SEE_LOG = "The curator will find the details in the proxy's log."


def failed() -> Refusal:
    return Unavailable("the backing database could not run the query", _SEE_LOG)


def unreachable() -> Refusal:
    return Unavailable("the backing database is not available", f"Try again shortly. {_SEE_LOG}")


def schema_moved() -> Refusal:
    return Unavailable("the backing database's schema no longer matches the privacy policy", _SEE_LOG)


def timed_out(policy: Policy) -> Refusal:
    return TimedOut(
        f"the query ran past the policy's limit of {policy.queries.timeout_seconds} seconds",
        "Narrow the query, or ask the curator to raise queries.timeout_seconds.",
    )
