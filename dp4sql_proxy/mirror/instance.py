"""One life of the mirror: a cluster, set up for a policy, and the proxy's own connections to it."""

import asyncio
import logging
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Self

import asyncpg

from dp4sql_proxy.engines.base import Collation
from dp4sql_proxy.mirror.cluster import Cluster
from dp4sql_proxy.mirror.definitions import definitions
from dp4sql_proxy.mirror.resolver import PRINT_SETTINGS, Resolver
from dp4sql_proxy.mirror.tree import TreeReader
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import quote_text

log = logging.getLogger(__name__)

DATABASE = "dp4sql"
SUPERUSER = "dp4sql"
MEMORY_BYTES = 768 << 20  # of address space, for each connection
_RESOLVERS = 4

_SETTINGS = {
    "shared_buffers": "32MB",
    "dynamic_shared_memory_type": "mmap",  # in the cluster's folder, so a killed server leaves none behind
    "temp_file_limit": "512MB",
    "max_parallel_workers_per_gather": "0",
    "jit": "off",
    # After a crash we start afresh, which is the same whatever has died.
    "restart_after_crash": "off",
    # With no statistics, no analyst can watch another's.
    "track_counts": "off",
    "autovacuum": "off",
    "update_process_title": "off",
    # The log holds no analyst's text, and no analyst can fill the disk through it.
    "log_min_messages": "fatal",
    "log_min_error_statement": "panic",
    "client_connection_check_interval": "250ms",
    "default_text_search_config": "pg_catalog.english",
}
_ADMIN_SETTINGS = {"search_path": "", "default_transaction_read_only": "off", "statement_timeout": "0"}


@dataclass(slots=True)
class Instance:
    cluster: Cluster
    admin: asyncpg.Connection
    resolver: Resolver
    _cleanup: AsyncExitStack
    roles: set[str] = field(default_factory=set)

    @classmethod
    async def start(cls, policy: Policy, collation: Collation, connections: int) -> Self:
        settings = {**_SETTINGS, "max_connections": str(connections + _RESOLVERS + 16)}
        async with AsyncExitStack() as cleanup:
            cluster = await asyncio.to_thread(
                Cluster.start, settings, superuser=SUPERUSER, memory_bytes=MEMORY_BYTES
            )
            cleanup.push_async_callback(asyncio.to_thread, cluster.stop)
            await _create_database(cluster, policy, collation)
            admin = await asyncpg.connect(cluster.url(DATABASE), server_settings=_ADMIN_SETTINGS)
            cleanup.callback(admin.terminate)
            await admin.execute(files(__package__).joinpath("containment.sql").read_text())
            await admin.execute(definitions(policy) + ";")
            pool = await asyncpg.create_pool(
                cluster.url(DATABASE, "dp4sql_resolver"),
                min_size=1,
                max_size=_RESOLVERS,
                statement_cache_size=0,
                server_settings=PRINT_SETTINGS,
            )
            cleanup.callback(pool.terminate)
            return cls(cluster, admin, Resolver(pool, await TreeReader.load(admin)), cleanup.pop_all())

    async def stop(self) -> None:
        await self._cleanup.aclose()


async def _create_database(cluster: Cluster, policy: Policy, collation: Collation) -> None:
    defaults = {
        "default_transaction_read_only": "on",
        "statement_timeout": str(min(policy.queries.timeout_seconds * 1000, 2**31 - 1)),
        "dp4sql.epsilon": str(float(policy.queries.default_epsilon)),
        "dp4sql.route": "auto",
        "dp4sql.replay": "on",
    }
    connection = await asyncpg.connect(cluster.url("template1"))
    try:
        await connection.execute("DROP DATABASE postgres")
        for options in _locale_options(collation):
            try:
                await connection.execute(f"CREATE DATABASE {DATABASE} TEMPLATE template0 {options}")
                break
            except (
                asyncpg.SyntaxOrAccessError,
                asyncpg.DataError,
                asyncpg.FeatureNotSupportedError,
            ) as error:
                log.warning("Noisy answers may sort text otherwise than the backing database does: %s", error)
        for name, value in defaults.items():
            await connection.execute(f"ALTER DATABASE {DATABASE} SET {name} = {quote_text(value)}")
    finally:
        await connection.close()


def _locale_options(collation: Collation) -> list[str]:
    """The backing database's own locale, and then ever rougher likenesses for a host that lacks it."""
    if collation.provider != "libc" and collation.locale:
        own = (
            f"LOCALE_PROVIDER {collation.provider} {collation.provider}_LOCALE {quote_text(collation.locale)}"
        )
    else:
        own = f"LC_COLLATE {quote_text(collation.collate)} LC_CTYPE {quote_text(collation.ctype)}"
    language = collation.collate.partition(".")[0]
    if collation.provider == "builtin" or language in ("C", "POSIX"):
        return [own, "LC_CTYPE 'C.UTF-8'", ""]
    return [own, f"LOCALE_PROVIDER icu ICU_LOCALE {quote_text(language.replace('_', '-'))}", ""]
