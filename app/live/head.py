"""The database's latest revision, read before every answer on a connection kept for that alone."""

from typing import Any

import psycopg

from tastegraph.app.storage import tables
from tastegraph.app.storage.database import CONNECT_SECONDS, Database

_QUERY = f"SELECT token FROM {tables.state.name}"


class SQLiteHead:
    """Runs on the event loop: under WAL a read waits for no writer, and takes microseconds."""

    def __init__(self, database: Database) -> None:
        self._pooled = database.engine.raw_connection()
        self._connection: Any = self._pooled.driver_connection

    async def token(self) -> int:
        return int(self._connection.execute(_QUERY).fetchall()[0][0])

    async def close(self) -> None:
        self._pooled.close()


class PostgresHead:
    def __init__(self, database: Database) -> None:
        _, arguments = database.engine.dialect.create_connect_args(database.url)
        self._arguments = {"connect_timeout": CONNECT_SECONDS, **arguments, "autocommit": True}
        self._cursor: psycopg.AsyncCursor[Any] | None = None

    async def token(self) -> int:
        if self._cursor:
            try:
                return await self._ask(self._cursor)
            except psycopg.OperationalError:
                await self.close()
        self._cursor = (await psycopg.AsyncConnection.connect(**self._arguments)).cursor()
        return await self._ask(self._cursor)

    async def close(self) -> None:
        if self._cursor:
            cursor, self._cursor = self._cursor, None
            await cursor.connection.close()

    async def _ask(self, cursor: psycopg.AsyncCursor[Any]) -> int:
        await cursor.execute(_QUERY)
        return int((await cursor.fetchall())[0][0])
