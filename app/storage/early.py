"""Ratings that arrive before the time that they bear, as local times from east of UTC do.

Such a rating counts as of its first arrival. That is remembered, so that it is no newer when it is sent again.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, Select, select

from tastegraph.app.domain.values import Rating
from tastegraph.app.storage import digests, tables
from tastegraph.app.storage.database import in_groups, upsert
from tastegraph.app.storage.revisions import Revision

_early = tables.early_ratings.c


def effective_times(connection: Connection, revision: Revision, rows: Sequence[Rating]) -> dict[Rating, int]:
    """The time that each row counts as. Those that are early for the first time are remembered."""
    times = {row: revision.clock.at(row.arrival) for row in rows}
    dated = [
        (row, digests.of_rating(revision.state, row.user, row.item)[0], row.timestamp)
        for row in rows
        if row.timestamp is not None
    ]
    known, new = dict[tuple[int, int], int](), []
    for group in in_groups(dated):
        query = select(tables.early_ratings).where(_early.digest.in_({digest for _, digest, _ in group}))
        known |= {(digest, time): arrived for digest, time, arrived in connection.execute(query)}
    for row, digest, time in dated:
        if time > times[row] and (digest, time) not in known:
            known[digest, time] = times[row]
            new.append({"digest": digest, "dated": time, "arrived": times[row]})
        times[row] = known.get((digest, time), time)
    if new:
        connection.execute(tables.early_ratings.insert(), new)
    return times


def remember_all(connection: Connection, rows: Select[int, int, int]) -> None:
    """Rows of a pair's digest, the time that it bears and its arrival."""
    statement = upsert(connection.dialect.name, tables.early_ratings).from_select(_early.keys(), rows)
    connection.execute(statement.on_conflict_do_nothing())
