"""Connections and transactions, with the differences between SQLite and Postgres."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

import psycopg
from sqlalchemy import URL, Connection, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from tastegraph.app.errors import InvalidInput
from tastegraph.app.settings import Settings

FAILURES = (exc.OperationalError, exc.TimeoutError, psycopg.OperationalError, sqlite3.OperationalError)
"""What the database raises when it is unreachable, locked or full."""

T = TypeVar("T")
Upsert = postgresql.Insert | sqlite.Insert

CONNECT_SECONDS = 5
_SQLITE_LOCK_SECONDS = 300


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            self.engine = create_engine(self.url, hide_parameters=True)
            event.listen(self.engine, "connect", _configure_sqlite)
        else:
            self.engine = create_engine(
                self.url,
                hide_parameters=True,
                pool_pre_ping=True,
                isolation_level="READ COMMITTED",
                connect_args={"connect_timeout": CONNECT_SECONDS},
            )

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
        with self.engine.connect() as connection, writing(connection):
            yield connection

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def writing(connection: Connection, *, lock: bool = True) -> Iterator[None]:
    """A transaction that commits on success. With `lock` off, it may write to temporary tables only."""
    with connection.begin():
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE" if lock else "BEGIN")
        yield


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


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.make_home() / "tastegraph.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise InvalidInput(
        "TASTEGRAPH_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///path/to/file"
    )


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    connection.execute(f"PRAGMA busy_timeout = {_SQLITE_LOCK_SECONDS * 1000}")
    # Switching to WAL can fail at once, without the busy timeout, while another process does the same.
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON", "cache_size = -65536"):
        connection.execute(f"PRAGMA {pragma}")
