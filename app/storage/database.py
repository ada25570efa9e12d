"""Connections and transactions, with the differences between SQLite and Postgres."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, TypeVar

import psycopg
from sqlalchemy import URL, Connection, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from tastegraph.app.errors import DatabaseAway, InvalidInput
from tastegraph.app.settings import Settings
from tastegraph.app.storage.sqlite_file import SQLiteFile

FAILURES = (exc.DBAPIError, exc.TimeoutError, psycopg.Error, sqlite3.Error, DatabaseAway)
"""What the database raises when it is unreachable, locked, full or half restored."""

given_up: ContextVar[threading.Event | None] = ContextVar("given_up", default=None)
"""Set once the caller has been told that its write failed. Committing later could overwrite a newer write."""

T = TypeVar("T")
Upsert = postgresql.Insert | sqlite.Insert

POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
"""A server that vanishes without closing its connections is noticed in seconds, not in the system's hours."""
SERVER_PROCESS = "SELECT pg_backend_pid()"


class Database:
    CONNECTIONS = 8
    """The most that a worker uses at once, apart from two for asking after the head revision."""

    def __init__(self, settings: Settings) -> None:
        self.url, self.scale_setting = _url(settings), settings.scale
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.file = SQLiteFile(self.url, self.CONNECTIONS) if self.is_sqlite else None
        if self.file:
            self.engine = self.file.engine
        else:
            self.engine = create_engine(
                self.url,
                hide_parameters=True,
                pool_pre_ping=True,
                pool_size=self.CONNECTIONS,
                isolation_level="READ COMMITTED",
                connect_args={name: value for name, value in POSTGRES_OPTIONS.items() if name not in self.url.query},
            )
            event.listen(self.engine, "connect", _adapt_to_pooler, insert=True)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction in which every query sees the same snapshot."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self.engine.connect() as connection, self.writing(connection):
            yield connection

    @contextmanager
    def writing(self, connection: Connection) -> Iterator[None]:
        """Commits on success. On Postgres, it goes on with the connection's transaction if there is one."""
        if self.file:
            connection.commit()
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield
        if (event := given_up.get()) and event.is_set():
            raise DatabaseAway("the write was given up on")
        connection.commit()
        if self.file and not self.file.is_open_in(connection.info):
            raise DatabaseAway("its file was replaced during the write")

    def close(self) -> None:
        self.engine.dispose()


def upsert(dialect: str, table: Table) -> Upsert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def bulk_load(connection: Connection, table: Table, rows: Iterable[Sequence[object]]) -> None:
    """Stream rows of plain values into every column of a table, by the driver's fastest way."""
    driver: Any = connection.connection.dbapi_connection
    if connection.dialect.name == "sqlite":
        driver.executemany(f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(table.c))})", rows)
        return
    with driver.cursor().copy(f"COPY {table.name} FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types([column.type.compile(connection.dialect).split(" COLLATE")[0].lower() for column in table.c])
        for row in rows:
            copy.write_row(row)


def in_groups(values: Iterable[T], size: int = 10_000) -> Iterator[list[T]]:
    """Lists short enough for `IN`: stock SQLite binds 32,766 parameters at most."""
    remaining = iter(values)
    while group := list(islice(remaining, size)):
        yield group


def describe_failure(error: BaseException) -> str:
    """The driver's own first line, which holds neither the statement nor the password."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def is_full(error: BaseException) -> bool:
    cause = getattr(error, "orig", error)
    return isinstance(cause, psycopg.errors.DiskFull) or getattr(cause, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.make_home() / "tastegraph.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    if "@" in (url.host or "") and url.password is not None:
        # Errors would show the rest of the password as the host's name.
        raise InvalidInput("TASTEGRAPH_DATABASE_URL: write an @ in the password as %40")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise InvalidInput(
        "TASTEGRAPH_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///path/to/file"
    )


def _adapt_to_pooler(connection: psycopg.Connection[Any], _: object) -> None:
    note_server_process(connection, connection.execute(SERVER_PROCESS, prepare=False).fetchone())
    connection.rollback()


def note_server_process(connection: psycopg.BaseConnection[Any], row: Any) -> None:
    """Stop preparing statements if a pooler stands in between, given the row that `SERVER_PROCESS` returned.

    A pooler may hand each transaction to another server process, which knows other prepared statements. To route
    cancel requests it must greet its clients with a process id of its own, which gives it away.
    """
    if row[0] != connection.info.backend_pid:
        connection.prepare_threshold = None
