"""The one clock that dates every change: the database's, since the clocks of replicas disagree."""

from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, bindparam, case, cast, func, select

from tastegraph.app.domain.values import SECOND
from tastegraph.app.storage import tables


class Clock(NamedTuple):
    """A reading. All times are microseconds since 1970."""

    now: int
    lead: int
    """How far it is ahead of this process's clock. It errs high, by the time that a query takes to get there."""
    trusted_until: int
    """If it has ever been set back: the last moment at which it is known to have been right before that."""

    def at(self, local_time: int) -> int:
        """What it showed at a time of this process's clock. So a request is dated after all that preceded it."""
        return min(local_time + self.lead, self.now)

    @property
    def parameters(self) -> dict[str, int]:
        """For a statement that uses `believed`."""
        return {"now": self.now, "trusted_until": self.trusted_until}


def believed(stored: ColumnElement[int]) -> ColumnElement[int]:
    """What a stored time counts as when it is compared.

    One that lies in the future was taken while the clock ran ahead. It counts as the last moment before that, so it
    beats what came earlier and yields to what comes later. It is never rewritten: the clock may be the one that is
    wrong now.
    """
    now, trusted_until = (bindparam(name, type_=BigInteger) for name in ("now", "trusted_until"))
    return case((stored > now, trusted_until), else_=stored)


def last_right_moment(connection: Connection, now: int) -> int:
    """For a clock that has been set back to `now`: just after the latest known time that is not in the future.

    The log has the times that senders gave, even for ratings that have since been replaced or deleted.
    """
    columns = tables.changes.c.timestamp, tables.changes.c.newest_rating_at, tables.ratings.c.timestamp
    return max(0, *(connection.scalar(select(func.max(time)).where(time < now)) or 0 for time in columns)) + 1


def in_microseconds(postgres_time: ColumnElement[Any]) -> ColumnElement[int]:
    return cast(func.extract("epoch", postgres_time) * SECOND, BigInteger)
