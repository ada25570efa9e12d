"""Importing any amount of data, all or nothing.

Each file is staged and compared with what is stored first. Only the rows that change something are then merged under
the revision lock, so live writes wait for those alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from sqlalchemy import BigInteger, Column, Connection, MetaData, Subquery, Table, exists, func, insert, literal, select

from tastegraph.app.storage import digests
from tastegraph.app.storage.catalogue import Kind
from tastegraph.app.storage.database import Database, bulk_load
from tastegraph.app.storage.revisions import Revision, State, read_state, revise
from tastegraph.app.storage.scale import check_against_setting, declare
from tastegraph.models.data.scale import Scale

_FOR_BULK_WORK = """
    SELECT set_config(name, greatest(setting::int, 65536)::text, true), set_config('jit', 'off', true)
    FROM pg_settings WHERE name = 'work_mem'
"""
"""For one transaction. With the usual 4 MiB, joins and sorts go to disk in many passes; compiling never pays here."""


@dataclass(frozen=True)
class Counts:
    added: int
    updated: int
    unchanged: int
    older: int
    """Ratings that lose to a later one that is stored."""
    deleted: int
    """Rows that would bring back what has been deleted."""
    repeated: int
    """Rows for something that the file has more than once, beyond the one that counts."""


class Staged(Protocol):
    counts: Counts

    def merge(self, revision: Revision) -> None: ...


@dataclass
class Stage:
    connection: Connection
    state: State
    """As it would be after what has been staged so far."""
    restore_deleted: bool
    parts: list[Staged] = field(default_factory=list)

    def digest(self, kind: Kind, id: str) -> int:
        return digests.digest(self.state, kind.name, id)

    def missed_a_delete(self, revision: Revision) -> bool:
        """Whether one has come since the staging began."""
        return revision.state.last_delete_at != self.state.last_delete_at


@contextmanager
def staging(
    database: Database, scale: Scale | None = None, *, dry_run: bool = False, restore_deleted: bool = False
) -> Iterator[Stage]:
    """The parts that are added to the stage are then merged in one commit, which also declares `scale`.

    On Postgres all of it is one transaction, since a pooler may hand the next one to another server process.
    """
    with database.engine.connect() as connection:
        # Closing the connection for good is what drops SQLite's temporary tables, whatever happens.
        connection.detach()
        connection.exec_driver_sql("BEGIN" if database.is_sqlite else _FOR_BULK_WORK)
        stage = Stage(connection, read_state(connection), restore_deleted)
        if scale:
            check_against_setting(database, scale)
            declare(connection, stage.state, scale)
        yield stage
        if not dry_run:
            with database.writing(connection), revise(connection) as revision:
                if scale:
                    declare(connection, revision.state, scale)
                for part in stage.parts:
                    part.merge(revision)


def temporary(name: str, *columns: Column[Any]) -> Table:
    line = Column("line", BigInteger)
    return Table(f"tastegraph_{name}", MetaData(), line, *columns, prefixes=["TEMPORARY"], postgresql_on_commit="DROP")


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
