"""The mirror: a private PostgreSQL with the exposed schema and no rows, which analysts' sessions talk to."""

import asyncio
import hashlib
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import asyncpg

from dp4sql_proxy.algebra.query import Resolved
from dp4sql_proxy.engines.base import Collation
from dp4sql_proxy.errors import SetupError, Unavailable
from dp4sql_proxy.mirror.instance import DATABASE, Instance
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.names import NAME_BYTES
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import quote_name

log = logging.getLogger(__name__)

BUDGET = TableName("dp4sql", "budget")

_FAULTS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_VACUUM_EVERY = 1000  # statements resolved


@dataclass(frozen=True, slots=True)
class Login:
    """How to reach the mirror as one analyst. It asks for no password."""

    socket: Path
    user: str
    database: str


class Mirror:
    def __init__(self, policy: Policy, collation: Collation, connections: int, instance: Instance) -> None:
        self._setup = (policy, collation, connections)
        self._instance = instance
        self._lock = asyncio.Lock()  # over the instance, and its one superuser connection
        self._closed = False

    @classmethod
    async def start(cls, policy: Policy, collation: Collation | None = None, connections: int = 500) -> Self:
        setup = (policy, collation or Collation(), connections)
        try:
            return cls(*setup, await Instance.start(*setup))
        except _FAULTS as error:
            raise SetupError(f"The exposed schema could not be copied into the mirror: {error}") from error

    @property
    def pid(self) -> int | None:
        return self._instance.cluster.pid

    async def admit(self, analyst: str) -> Login:
        """Makes sure that the mirror runs, and has a role for the analyst."""
        role = _role_of(analyst)
        instance = await asyncio.shield(self._revive(role))
        return Login(instance.cluster.socket, role, DATABASE)

    async def resolve(
        self,
        sql: str,
        parameter_type_oids: Sequence[int] = (),
        session_settings: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> Resolved:
        """One SELECT, as a session of `user` with these PARSE_SETTINGS would read it."""
        statement = (sql, parameter_type_oids, session_settings or {}, user)
        with suppress(*_FAULTS):
            resolver = self._instance.resolver
            if resolver.rolled_back >= _VACUUM_EVERY:
                resolver.rolled_back = 0
                await self._administer("VACUUM pg_proc, pg_depend, pg_shdepend")
            return await resolver.resolve(*statement)
        instance = await asyncio.shield(self._revive())
        try:
            return await instance.resolver.resolve(*statement)
        except _FAULTS as error:
            raise _unavailable(error) from None

    async def cancel(self, pid: int) -> None:
        await self._administer(f"SELECT pg_cancel_backend({pid:d})")

    async def terminate(self, pid: int) -> None:
        await self._administer(f"SELECT pg_terminate_backend({pid:d})")

    async def close(self) -> None:
        async with self._lock:
            self._closed = True
            await self._instance.stop()

    async def _administer(self, sql: str) -> None:
        """For commands that have nothing left to do if the mirror has died."""
        async with self._lock:
            with suppress(*_FAULTS):
                await self._instance.admin.execute(sql)

    async def _revive(self, role: str | None = None) -> Instance:
        async with self._lock:
            if self._closed:
                raise Unavailable("the proxy is shutting down")
            try:
                if not await self._is_alive():
                    log.error("The mirror has died. Starting another.")
                    await self._instance.stop()
                    self._instance = await Instance.start(*self._setup)
                if role and role not in self._instance.roles:
                    await self._instance.admin.execute(f"CREATE ROLE {quote_name(role)} LOGIN")
                    self._instance.roles.add(role)
            except (*_FAULTS, SetupError) as error:
                raise _unavailable(error) from None
            return self._instance

    async def _is_alive(self) -> bool:
        with suppress(*_FAULTS):
            await self._instance.admin.execute("SELECT")
            return self.pid is not None
        return False


def _role_of(analyst: str) -> str:
    """The analyst's own name, unless PostgreSQL or we have another use for it."""
    reserved = analyst in ("", "public", "none") or analyst.startswith(("pg_", "dp4sql"))
    if reserved or len(analyst.encode()) > NAME_BYTES:
        return f"dp4sql_analyst_{hashlib.sha256(analyst.encode()).hexdigest()[:32]}"
    return analyst


def _unavailable(error: Exception) -> Unavailable:
    log.error("The mirror is not available: %s", error)
    return Unavailable("the proxy's own PostgreSQL is not available", "Try again shortly.")
