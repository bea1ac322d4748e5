"""Where the oracle's databases live. Another engine needs a class like this one, listed in BACKINGS."""

import os

from dp4sql_proxy import engines
from tests.support.postgres import create_database


class PostgresBacking:
    async def open(self, worlds):
        """Creates the worlds' tables, and gives the schema as the engine reports it."""
        database = create_database("\n".join(world.ddl() for world in worlds))
        # Foreign keys are not checked on loading, since a key in `not_owned_through` may dangle.
        self._writer = database.connect(
            options="-c session_replication_role=replica -c synchronous_commit=off"
        )
        self.engine = await engines.connect(database.url)
        return await self.engine.introspect()

    async def hold(self, world, database):
        """Afterwards `engine` finds these rows in the world's tables, stored in this order."""
        self._writer.execute(world.fill(database))

    async def close(self):
        self._writer.close()
        await self.engine.close()


BACKINGS = {"postgres": PostgresBacking}


def chosen_backing():
    return BACKINGS[os.environ.get("DP4SQL_ORACLE_ENGINE", "postgres")]()
