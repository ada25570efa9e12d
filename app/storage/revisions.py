"""The revision counter and the short log of changes that serving processes replay.

Every write locks the one state row, so revisions commit in order. Each also gets a random token, because a
restore from backup reuses numbers.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from tastegraph.app.errors import DatabaseAway
from tastegraph.app.storage import tables
from tastegraph.models.scale import Scale

DEFAULT_SCALE = Scale(1.0, 5.0)
LOG_LENGTH = 10_000
MOST_LOGGED = 50_000
"""More changed rows than this are not replayed: loading a new snapshot is faster."""


@dataclass
class State:
    identity: str
    """Tells this database, and restored dumps of it, from any other."""
    revision: int
    token: int
    scale_low: float | None
    scale_high: float | None
    user_keys: int
    """How many keys were ever given out. Keys count from 0, are never reused, and index the models' arrays."""
    item_keys: int
    active_version: int | None
    previous_version: int | None
    ratings_changed: int
    """How many ratings were ever added, replaced or deleted."""
    ratings_changed_when_tried: int
    """That count at the last training, or switch of version."""

    @property
    def scale(self) -> Scale:
        if self.scale_low is None or self.scale_high is None:
            return DEFAULT_SCALE
        return Scale(self.scale_low, self.scale_high)


class Change(NamedTuple):
    revision: int
    token: int
    ratings: list[tuple[int, int, float | None]]
    users: list[int]
    items: list[int]
    reload: bool

    @property
    def size(self) -> int:
        return len(self.ratings) + len(self.users) + len(self.items)


@dataclass
class Revision:
    """A write in progress: edit `state`, and record what serving processes must replay."""

    state: State
    ratings: list[tuple[int, int, float | None]] = field(default_factory=list)
    """User, item and value, which is None for a deleted one."""
    described: dict[str, list[int]] = field(default_factory=lambda: {"user": [], "item": []})
    """The keys whose description changed, or that were deleted."""
    reload: bool = False
    """The change is not in the log, so serving processes load a new snapshot."""


_STATE = select(*(column for column in tables.state.c if column.name != "id"))
_LOCKED_STATE = _STATE.with_for_update()
_UPDATE_STATE, _LOG_CHANGE = update(tables.state), insert(tables.changes)


def read_state(connection: Connection, *, lock: bool = False) -> State:
    if (row := connection.execute(_LOCKED_STATE if lock else _STATE).first()) is None:
        raise DatabaseAway("its tables are empty, as in the middle of a restore")
    return State(*row)


@contextmanager
def revise(connection: Connection) -> Iterator[Revision]:
    """Take the revision lock inside a write transaction. If nothing changes, there is no new revision."""
    before = read_state(connection, lock=True)
    revision = Revision(replace(before))
    yield revision
    state, logged = revision.state, (revision.ratings, revision.described["user"], revision.described["item"])
    if state == before and not any(logged) and not revision.reload:
        return
    state.revision, state.token = before.revision + 1, secrets.randbits(63)
    state.ratings_changed += len(revision.ratings)
    change = Change(state.revision, state.token, *logged, revision.reload)
    if change.size > MOST_LOGGED:
        change = Change(state.revision, state.token, [], [], [], reload=True)
    connection.execute(_UPDATE_STATE, vars(state))
    connection.execute(_LOG_CHANGE, change._asdict())
    if state.revision % 100 == 0:
        connection.execute(delete(tables.changes).where(tables.changes.c.revision < state.revision - LOG_LENGTH))


def was_undone(connection: Connection, revision: int, token: int) -> bool:
    """Whether a restore has removed a revision. The log cannot tell of one that is older than all of it."""
    log = tables.changes.c
    latest = connection.execute(
        select(log.revision, log.token).where(log.revision <= revision).order_by(log.revision.desc()).limit(1)
    ).first()
    return latest is not None and tuple(latest) != (revision, token)


def changes_since(connection: Connection, state: State) -> list[Change] | None:
    """What followed `state`, or None if the log cannot say or holds too much to replay."""
    log = tables.changes.c
    known = connection.scalar(select(log.token).where(log.revision == state.revision))
    if known != state.token:
        return None
    found: list[Change] = []
    latest, most = state.revision, MOST_LOGGED
    while page := connection.execute(
        select(tables.changes).where(log.revision > latest).order_by(log.revision).limit(100)
    ).all():
        found += (Change(*row) for row in page)
        most -= sum(change.size for change in found[-len(page) :])
        if most < 0 or any(row.reload for row in page):
            return None
        if len(page) < 100:
            break
        latest = page[-1].revision
    return found
