"""Ratings that arrive before the time that they bear, as local times from east of UTC do.

Such a rating counts as of its first arrival. That is remembered, so that it is no newer when it is sent again.
Several of one pair that arrive together are a microsecond apart, in the order of the times that they bear.
"""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, Select, select

from tastegraph.app.domain.values import Rating
from tastegraph.app.storage import digests, tables
from tastegraph.app.storage.database import in_groups, upsert
from tastegraph.app.storage.revisions import Revision

_early = tables.early_ratings.c


def effective_times(connection: Connection, revision: Revision, rows: Sequence[Rating]) -> dict[Rating, int]:
    """The time that each row counts as. Those that are early for the first time are remembered."""
    state, times, doubted = revision.state, dict[Rating, int](), []
    for row in rows:
        arrival = revision.clock.at(row.arrival)
        times[row] = time = arrival if row.timestamp is None else row.timestamp
        if row.timestamp is not None and (time > arrival or 0 < time <= state.early_until):
            doubted.append((row, (digests.of_rating(state, row.user, row.item)[0], time), arrival))
    known, new = dict[tuple[int, int], int](), []
    for group in in_groups({digest for _, (digest, _), _ in doubted}):
        query = select(tables.early_ratings).where(_early.digest.in_(group))
        known |= {(digest, time): arrived for digest, time, arrived in connection.execute(query)}
    later = Counter[tuple[int, int]]()
    for row, (digest, time), arrival in sorted(doubted, key=lambda each: -each[1][1]):
        if time > arrival and (digest, time) not in known:
            later[digest, row.arrival] += 1
            arrival -= later[digest, row.arrival] - 1
            known[digest, time], state.early_until = arrival, max(state.early_until, time)
            new.append({"digest": digest, "dated": time, "arrived": arrival})
        times[row] = known.get((digest, time), time)
    if new:
        connection.execute(tables.early_ratings.insert(), new)
    return times


def remember_all(connection: Connection, revision: Revision, rows: Select[int, int, int], latest: int) -> None:
    """Rows of a pair's digest, the time that it bears and its arrival. `latest` is the last of those times."""
    statement = upsert(connection.dialect.name, tables.early_ratings).from_select(_early.keys(), rows)
    connection.execute(statement.on_conflict_do_nothing())
    revision.state.early_until = max(revision.state.early_until, latest)
