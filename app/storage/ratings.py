"""Writing and listing ratings. One rating per pair: the latest wins, and on a tie the later arrival."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    and_,
    bindparam,
    case,
    func,
    or_,
    select,
    tuple_,
)

from tastegraph.app.domain.values import UNDATED, Rating
from tastegraph.app.errors import InvalidInput
from tastegraph.app.storage import digests, early, tables, tombstones
from tastegraph.app.storage.catalogue import ITEMS, USERS, ensure_keys
from tastegraph.app.storage.clock import Clock, believed
from tastegraph.app.storage.database import Database, Upsert, upsert
from tastegraph.app.storage.revisions import Revision, revise
from tastegraph.app.storage.scale import outside
from tastegraph.models.data.scale import Scale

_stored = tables.ratings.c

WRITTEN = [_stored.user_key, _stored.item_key, _stored.rating, _stored.timestamp, _stored.stamped]
LAST_WRITTEN = believed(func.coalesce(_stored.repeated_at, _stored.timestamp))


class StoredRating(NamedTuple):
    user: str
    item: str
    rating: float
    timestamp: int


class Position(NamedTuple):
    """Where a page of ratings ended."""

    timestamp: int
    user_key: int
    item_key: int


def replaces(rating: ColumnElement[float], time: ColumnElement[int]) -> ColumnElement[bool]:
    """Whether an arriving row wins over the stored one. The statement needs the clock's parameters."""
    return or_(time > LAST_WRITTEN, and_(time == LAST_WRITTEN, rating != _stored.rating))


def merging(statement: Upsert) -> Upsert:
    """Make an insert into the ratings table keep the winning row of each pair.

    A row with no time that only repeats another such is most likely its retry. It changes nothing that can be seen,
    but whatever is dated before it still loses.
    """
    new = statement.excluded
    repeats = and_(new.stamped, _stored.stamped, new.rating == _stored.rating)
    return statement.on_conflict_do_update(
        index_elements=[_stored.user_key, _stored.item_key],
        set_={
            "rating": new.rating,
            "timestamp": case((repeats, _stored.timestamp), else_=new.timestamp),
            "stamped": new.stamped,
            "repeated_at": case((repeats, new.timestamp)),
        },
        where=replaces(new.rating, new.timestamp),
    )


def write_ratings(database: Database, requests: Sequence[Sequence[Rating]]) -> list[int | InvalidInput]:
    """Commit several requests together. Each gets its count of changed ratings, or why it was refused whole."""
    with database.write() as connection, revise(connection) as revision:
        refusals = [_refusal(request, revision.state.scale) for request in requests]
        accepted = {number: request for number, request in enumerate(requests) if not refusals[number]}
        times = early.effective_times(connection, revision, [row for request in accepted.values() for row in request])
        times = _not_deleted(connection, revision, times)
        revision.newest_rating_at = max((row.timestamp for row in times if row.timestamp is not None), default=None)
        user_keys = ensure_keys(connection, revision.state, USERS, (row.user for row in times))
        item_keys = ensure_keys(connection, revision.state, ITEMS, (row.item for row in times))
        changed = [0] * len(requests)
        for round_ in _rounds(accepted, times):
            senders = {(user_keys[row.user], item_keys[row.item]): number for number, row in round_}
            keyed = [
                (*pair, row.rating, times[row], row.timestamp is None)
                for pair, (_, row) in zip(senders, round_, strict=True)
            ]
            for user, item, rating, repeated_at in _merge(connection, revision.clock, keyed):
                if repeated_at is None:
                    changed[senders[user, item]] += 1
                    revision.ratings.append((user, item, rating))
    return [refusal or count for refusal, count in zip(refusals, changed, strict=True)]


def list_ratings(
    database: Database, user: str | None, item: str | None, limit: int, after: Position | None
) -> tuple[list[StoredRating], Position | None]:
    """A page, newest first, and where it ended if more follow."""
    order = (_stored.timestamp, _stored.user_key, _stored.item_key)
    query = (
        select(tables.users.c.id, tables.items.c.id, _stored.rating, *order)
        .join_from(tables.ratings, tables.users, tables.users.c.key == _stored.user_key)
        .join(tables.items, tables.items.c.key == _stored.item_key)
        .order_by(*(column.desc() for column in order))
        .limit(limit + 1)
    )
    for table, column, id in ((tables.users, _stored.user_key, user), (tables.items, _stored.item_key, item)):
        if id is not None:
            # As a constant, the key lets the planner walk the index in order instead of sorting a hub's rows.
            owner = table.alias()
            query = query.where(column == select(owner.c.key).where(owner.c.id == id).scalar_subquery())
    if after:
        query = query.where(tuple_(*order) < tuple(after))
    with database.read() as connection:
        rows = connection.execute(query).all()
    last = rows[limit - 1] if len(rows) > limit else None
    return [StoredRating(*row[:4]) for row in rows[:limit]], last and Position(*last[3:])


def _not_deleted(connection: Connection, revision: Revision, times: dict[Rating, int]) -> dict[Rating, int]:
    """The rows that are later than every delete of their pair, their user and their item."""
    state = revision.state
    doubted = {row: digests.of_rating(state, *row[:2]) for row in times if tombstones.any_since(state, times[row])}
    if not doubted:
        return times
    deleted_at = tombstones.read_times(connection, revision, {each for own in doubted.values() for each in own})
    gone = {row for row, own in doubted.items() if any(deleted_at.get(each, UNDATED) >= times[row] for each in own)}
    return {row: time for row, time in times.items() if row not in gone}


def _merge(connection: Connection, clock: Clock, rows: list[tuple[Any, ...]]) -> Sequence[tuple[Any, ...]]:
    """The rows that won. Postgres takes an array a column, so that one prepared statement serves all."""
    dialect, names = connection.dialect.name, [column.name for column in WRITTEN]
    given: Any
    if dialect == "sqlite":
        given = [dict(zip(names, row, strict=True)) | clock.parameters for row in rows]
    else:
        given = {f"all_{name}": list(values) for name, values in zip(names, zip(*rows, strict=True), strict=True)}
        given |= clock.parameters
    return connection.execute(_merge_rows(dialect), given).all()


@cache
def _merge_rows(dialect: str) -> Any:
    statement = upsert(dialect, tables.ratings)
    if dialect != "sqlite":
        arrays = (func.unnest(bindparam(f"all_{each.name}", type_=ARRAY(each.type))) for each in WRITTEN)
        statement = statement.from_select(WRITTEN, select(*arrays))
    return merging(statement).returning(_stored.user_key, _stored.item_key, _stored.rating, _stored.repeated_at)


def _refusal(request: Sequence[Rating], scale: Scale) -> InvalidInput | None:
    for number, row in enumerate(request):
        if not scale.holds(row.rating):
            field = f"[{number}].rating" if len(request) > 1 else "rating"
            return InvalidInput(f"{field}: {outside(row.rating, scale)}")
    return None


def _rounds(requests: dict[int, Sequence[Rating]], times: dict[Rating, int]) -> Iterator[list[tuple[int, Rating]]]:
    """Each request's winning rows, in order, cut so that no statement holds a pair twice: Postgres refuses it."""
    round_: dict[tuple[str, str], tuple[int, Rating]] = {}
    for number, request in requests.items():
        in_order = sorted(filter(times.__contains__, request), key=times.__getitem__)
        latest = {(row.user, row.item): (number, row) for row in in_order}
        if not round_.keys().isdisjoint(latest):
            yield list(round_.values())
            round_ = {}
        round_ |= latest
    if round_:
        yield list(round_.values())
