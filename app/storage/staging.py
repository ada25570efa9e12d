"""Importing any amount of data, all or nothing.

Each file is staged and compared with what is stored first. Only the rows that change something are then merged under
the revision lock, so live writes wait for those alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from sqlalchemy import BigInteger, Column, Connection, MetaData, Subquery, Table, exists, func, insert, literal, select

from tastegraph.app.storage.catalogue import Kind
from tastegraph.app.storage.database import Database, bulk_load, writing
from tastegraph.app.storage.revisions import Revision, revise

_FOR_BULK_WORK = """
    SELECT set_config(name, greatest(setting::int, 65536)::text, false), set_config('jit', 'off', false)
    FROM pg_settings WHERE name = 'work_mem'
"""
"""For one connection. With the usual 4 MiB, joins and sorts go to disk in many passes; compiling never pays here."""


@dataclass(frozen=True)
class Counts:
    added: int
    updated: int
    unchanged: int
    """The same as what is stored, or older."""
    repeated: int
    """Rows for something that the file has more than once, beyond the one that counts."""


class Staged(Protocol):
    counts: Counts

    def merge(self, revision: Revision) -> None: ...


@contextmanager
def staging(database: Database, *, dry_run: bool = False) -> Iterator[tuple[Connection, list[Staged]]]:
    """Yields a connection to stage on, and a list for what is staged. All of that is then merged in one commit."""
    parts: list[Staged] = []
    with database.engine.connect() as connection:
        # Closing the connection for good is what drops its temporary tables, whatever happens.
        connection.detach()
        with writing(connection, lock=False):
            if not database.is_sqlite:
                connection.exec_driver_sql(_FOR_BULK_WORK)
            yield connection, parts
        if not dry_run:
            with writing(connection), revise(connection) as revision:
                for part in parts:
                    part.merge(revision)


def temporary(name: str, *columns: Column[Any]) -> Table:
    return Table(f"tastegraph_{name}", MetaData(), Column("line", BigInteger), *columns, prefixes=["TEMPORARY"])


def fill(connection: Connection, table: Table, rows: Iterable[Sequence[object]]) -> None:
    table.create(connection)
    bulk_load(connection, table, rows)
    analyse(connection, table)


def analyse(connection: Connection, table: Table) -> None:
    """Postgres plans joins badly on a table that was just filled, and never analyses a temporary one."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"ANALYZE {table.name}")


def create_missing(connection: Connection, revision: Revision, kind: Kind, mentions: Subquery) -> None:
    """Give keys to the new ones among `mentions`, rows of `id` and `line`, in the order of their first lines."""
    seen = select(mentions.c.id, func.min(mentions.c.line).label("line")).group_by(mentions.c.id).subquery()
    key = func.row_number().over(order_by=(seen.c.line, seen.c.id)) + literal(kind.take_keys(revision.state, 0) - 1)
    missing = select(key, seen.c.id).where(~exists().where(kind.table.c.id == seen.c.id))
    statement = insert(kind.table).from_select(["key", "id"], missing).execution_options(preserve_rowcount=True)
    created = connection.execute(statement).rowcount
    kind.take_keys(revision.state, created)
    if created > 1000:
        analyse(connection, kind.table)
