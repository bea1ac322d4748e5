import asyncio
from contextlib import aclosing

import asyncpg

from dp4sql_proxy.engines.postgres.streaming import copy_rows
from tests.support.postgres import create_database


def test_closing_a_stream_near_its_end_does_not_hang_the_next_statement():
    database = create_database()
    sent = "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND state = 'idle'"

    async def close_early(rows):
        """The rows come one by one, so for some number of them the last is waiting for room."""
        connection = await asyncpg.connect(database.url)
        sql = f"SELECT repeat('x', 10000), pg_sleep(0.03) FROM generate_series(1, {rows})"
        async with aclosing(copy_rows(connection, sql)) as chunks:
            await anext(chunks)
            while not await asyncio.to_thread(database.rows, sent, [connection.get_server_pid()]):
                await asyncio.sleep(0.01)
        assert await asyncio.wait_for(connection.fetchval("SELECT 1"), 20) == 1
        await connection.close()

    for rows in range(2, 7):
        asyncio.run(close_early(rows))
