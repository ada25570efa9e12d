"""Remembered deletes. Nothing that is dated at or before one brings back what it removed."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, Select, delete, exists, select

from tastegraph.app.storage import tables
from tastegraph.app.storage.clock import believed
from tastegraph.app.storage.database import in_groups, upsert
from tastegraph.app.storage.revisions import Revision, State

_tombstone = tables.tombstones.c
_TIMES = select(_tombstone.digest, believed(_tombstone.timestamp))


def remember(connection: Connection, revision: Revision, digest: int, deleted_at: int) -> None:
    statement = upsert(connection.dialect.name, tables.tombstones).values(digest=digest, timestamp=deleted_at)
    later = statement.on_conflict_do_update(
        index_elements=["digest"], set_={"timestamp": deleted_at}, where=believed(_tombstone.timestamp) < deleted_at
    )
    connection.execute(later, revision.clock.parameters)
    revision.state.last_delete_at = revision.clock.now


def any_since(state: State, time: int) -> bool:
    """False for nearly every live write, which is then spared the lookup."""
    return state.last_delete_at is not None and time <= state.last_delete_at


def read_times(connection: Connection, revision: Revision, digests: Iterable[int]) -> dict[int, int]:
    """When each was last deleted, for those that were."""
    queries = (_TIMES.where(_tombstone.digest.in_(group)) for group in in_groups(digests))
    return {digest: time for query in queries for digest, time in connection.execute(query, revision.clock.parameters)}


def covers(digest: ColumnElement[int], time: ColumnElement[int] | None = None) -> ColumnElement[bool]:
    """Whether a delete is remembered that is no earlier than `time`. Any counts for a row that has none."""
    found = exists().where(_tombstone.digest == digest)
    return found if time is None else found.where(believed(_tombstone.timestamp) >= time)


def forget(connection: Connection, revision: Revision, digests: Select[int]) -> None:
    connection.execute(delete(tables.tombstones).where(_tombstone.digest.in_(digests)), revision.clock.parameters)
