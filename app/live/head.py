"""The database's latest revision, read before every answer on a connection kept for that alone."""

import asyncio
import os
import socket
from contextlib import suppress
from typing import Any

import psycopg

from tastegraph.app.errors import DatabaseAway
from tastegraph.app.storage import tables
from tastegraph.app.storage.database import POSTGRES_OPTIONS, Database

_QUERY = f"SELECT token FROM {tables.state.name}"
_ANSWER_SECONDS, _SHORTEST_CONNECT = 1.5, 2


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
    def __init__(self, database: Database, *, timed_by_server: bool = False) -> None:
        """Postgres does not notice that a client has left while its query waits for a lock, unless it is timed."""
        _, arguments = database.engine.dialect.create_connect_args(database.url)
        self._arguments = {**POSTGRES_OPTIONS, "connect_timeout": _SHORTEST_CONNECT, **arguments, "autocommit": True}
        self._prelude = f"SET LOCAL statement_timeout = {_ANSWER_SECONDS * 1000:.0f}; " if timed_by_server else ""
        self._cursor: psycopg.AsyncCursor[Any] | None = None

    async def token(self) -> int:
        if self._cursor:
            with suppress(psycopg.OperationalError):
                return await self._ask(self._cursor)
        self._cursor = (await psycopg.AsyncConnection.connect(**self._arguments)).cursor()
        return await self._ask(self._cursor)

    async def close(self) -> None:
        if self._cursor:
            cursor, self._cursor = self._cursor, None
            await cursor.connection.close()

    async def _ask(self, cursor: psycopg.AsyncCursor[Any]) -> int:
        timer = asyncio.get_running_loop().call_later(_ANSWER_SECONDS, _hang_up, cursor.connection)
        try:
            await cursor.execute(self._prelude + _QUERY, prepare=False if self._prelude else None)
            cursor.nextset()
            if (row := await cursor.fetchone()) is None:
                raise DatabaseAway("its tables are empty, as in the middle of a restore")
            return int(row[0])
        except psycopg.Error:
            await self.close()
            raise
        finally:
            timer.cancel()


def _hang_up(connection: psycopg.AsyncConnection[Any]) -> None:
    """Fail the query at once. Cancelling it would make psycopg wait on the same silent server."""
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as line:
        line.shutdown(socket.SHUT_RDWR)
