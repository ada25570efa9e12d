"""The database's latest revision, and the last few ratings, read on the event loop by a connection of their own."""

import asyncio
import os
import socket
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import psycopg

from tastegraph.app.errors import DatabaseAway
from tastegraph.app.storage import recent, tables
from tastegraph.app.storage.database import POSTGRES_OPTIONS, SERVER_PROCESS, Database, note_server_process
from tastegraph.app.storage.revisions import Change, State

_TOKEN = f"SELECT token FROM {tables.state.name}"
_ANSWER_SECONDS, _SHORTEST_CONNECT = 1.5, 2


class Head(ABC):
    def __init__(self, placeholder: str) -> None:
        self._recent = recent.query(placeholder)

    async def token(self) -> int:
        if not (rows := await self._rows(_TOKEN, {})):
            raise DatabaseAway("its tables are empty, as in the middle of a restore")
        return int(rows[0][0])

    async def ratings_since(self, state: State) -> tuple[State, list[Change]] | None:
        """The state now and the way to it, if all that followed `state` is a few ratings by and of known nodes."""
        return recent.understood(await self._rows(self._recent, recent.parameters(state)), state)

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _rows(self, query: str, parameters: dict[str, int]) -> list[Any]: ...


class SQLiteHead(Head):
    """Runs on the event loop: under WAL a read waits for no writer, and takes microseconds."""

    def __init__(self, database: Database) -> None:
        super().__init__(":{}")
        assert database.file
        self._file, self._pooled = database.file, database.engine.raw_connection()

    async def close(self) -> None:
        self._pooled.close()

    async def _rows(self, query: str, parameters: dict[str, int]) -> list[Any]:
        if not self._file.is_open_in(self._pooled.info):
            old, self._pooled = self._pooled, self._file.engine.raw_connection()
            old.invalidate()
        connection: Any = self._pooled.driver_connection
        return list(connection.execute(query, parameters))


class PostgresHead(Head):
    def __init__(self, database: Database, *, timed_by_server: bool = False) -> None:
        """Postgres does not notice that a client has left while its query waits for a lock, unless it is timed."""
        super().__init__("%({})s")
        _, arguments = database.engine.dialect.create_connect_args(database.url)
        self._arguments = {**POSTGRES_OPTIONS, "connect_timeout": _SHORTEST_CONNECT, **arguments, "autocommit": True}
        self._prelude = f"SET LOCAL statement_timeout = {_ANSWER_SECONDS * 1000:.0f}; " if timed_by_server else ""
        self._cursor: psycopg.AsyncCursor[Any] | None = None

    async def close(self) -> None:
        if self._cursor:
            cursor, self._cursor = self._cursor, None
            await cursor.connection.close()

    async def _rows(self, query: str, parameters: dict[str, int]) -> list[Any]:
        if self._cursor:
            with suppress(psycopg.OperationalError):
                return await self._ask(self._cursor, query, parameters)
        self._cursor = cursor = (await psycopg.AsyncConnection.connect(**self._arguments)).cursor()
        note_server_process(cursor.connection, *await self._ask(cursor, SERVER_PROCESS, {}))
        return await self._ask(cursor, query, parameters)

    async def _ask(self, cursor: psycopg.AsyncCursor[Any], query: str, parameters: dict[str, int]) -> list[Any]:
        timer = asyncio.get_running_loop().call_later(_ANSWER_SECONDS, _hang_up, cursor.connection)
        try:
            await cursor.execute(self._prelude + query, parameters or None, prepare=False if self._prelude else None)
            cursor.nextset()
            return await cursor.fetchall()
        except psycopg.Error:
            await self.close()
            raise
        finally:
            timer.cancel()


def _hang_up(connection: psycopg.AsyncConnection[Any]) -> None:
    """Fail the query at once. Cancelling it would make psycopg wait on the same silent server."""
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as line:
        line.shutdown(socket.SHUT_RDWR)
