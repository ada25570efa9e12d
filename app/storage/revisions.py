"""The revision counter and the short log of changes that serving processes replay.

Every write locks the one state row, so revisions commit in order. Each also gets a random token, because a
restore from backup reuses numbers.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Row, Select, delete, func, insert, select, update

from tastegraph.app.domain.values import now
from tastegraph.app.errors import DatabaseAway
from tastegraph.app.storage import tables
from tastegraph.app.storage.clock import Clock, in_microseconds, last_right_moment
from tastegraph.models.data.scale import Scale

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
    scale_status: Literal["open", "fixed", "declared"]
    """An import may change the scale only while it is open."""
    secret: str = field(repr=False)
    """The key of the digests of ids."""
    last_delete_at: int | None
    early_until: int
    """The latest time that an early rating has borne. Later ones need not be looked up."""
    revised_at: int
    """If this is in the future, the clock has been set back."""
    trusted_until: int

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
    clock: Clock
    ratings: list[tuple[int, int, float | None]] = field(default_factory=list)
    """User, item and value, which is None for a deleted one."""
    described: dict[str, list[int]] = field(default_factory=lambda: {"user": [], "item": []})
    """The keys whose description changed, or that were deleted."""
    reload: bool = False
    """The change is not in the log, so serving processes load a new snapshot."""
    newest_rating_at: int | None = None
    """The latest time that a sender gave."""


def _with_times(query: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    """When Postgres got the statement, and when it had the row. As a subquery, the lock is taken before the latter."""
    return select(query.subquery(), *map(in_microseconds, (func.statement_timestamp(), func.clock_timestamp())))


_STATE = select(*(column for column in tables.state.c if column.name != "id"))
_LOCKED_STATE = _STATE.with_for_update()
_TIMED_STATE, _TIMED_LOCKED_STATE = _with_times(_STATE), _with_times(_LOCKED_STATE)
_UPDATE_STATE, _LOG_CHANGE = update(tables.state), insert(tables.changes)


def read_state(connection: Connection, *, lock: bool = False) -> State:
    return State(*_only_row(connection, _LOCKED_STATE if lock else _STATE))


def read_state_and_clock(connection: Connection, *, lock: bool = False) -> tuple[State, Clock]:
    """The clock is read after the state, so no time that is stored lies ahead of it unless it was set back."""
    if connection.dialect.name == "sqlite":
        state, time, lead = read_state(connection), now(), 0
    else:
        asked = now()
        *fields, received, time = _only_row(connection, _TIMED_LOCKED_STATE if lock else _TIMED_STATE)
        state, lead = State(*fields), received - asked
    trusted_until = last_right_moment(connection, time) if time < state.revised_at else state.trusted_until
    return state, Clock(time, lead, trusted_until)


def _only_row(connection: Connection, query: Select[*tuple[Any, ...]]) -> Row[*tuple[Any, ...]]:
    if (row := connection.execute(query).first()) is None:
        raise DatabaseAway("its tables are empty, as in the middle of a restore")
    return row


@contextmanager
def revise(connection: Connection) -> Iterator[Revision]:
    """Take the revision lock inside a write transaction. If nothing changes, there is no new revision."""
    before, clock = read_state_and_clock(connection, lock=True)
    revision = Revision(replace(before, trusted_until=clock.trusted_until), clock)
    yield revision
    state, logged = revision.state, (revision.ratings, revision.described["user"], revision.described["item"])
    if state == before and not any(logged) and not revision.reload:
        return
    state.revision, state.token, state.revised_at = before.revision + 1, secrets.randbits(63), clock.now
    state.ratings_changed += len(revision.ratings)
    change = Change(state.revision, state.token, *logged, revision.reload)
    if change.size > MOST_LOGGED:
        change = Change(state.revision, state.token, [], [], [], reload=True)
    connection.execute(_UPDATE_STATE, vars(state))
    connection.execute(
        _LOG_CHANGE, change._asdict() | {"timestamp": clock.now, "newest_rating_at": revision.newest_rating_at}
    )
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
    query = select(*(log[name] for name in Change._fields)).order_by(log.revision).limit(100)
    while page := connection.execute(query.where(log.revision > latest)).all():
        found += (Change(*row) for row in page)
        most -= sum(change.size for change in found[-len(page) :])
        if most < 0 or any(row.reload for row in page):
            return None
        if len(page) < 100:
            break
        latest = page[-1].revision
    return found
