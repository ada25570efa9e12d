"""Writing and listing ratings. One rating per pair: the latest wins, and on a tie the later arrival."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ARRAY,
    ColumnCollection,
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

from tastegraph.app.errors import InvalidInput
from tastegraph.app.storage import tables
from tastegraph.app.storage.catalogue import ITEMS, USERS, ensure_keys
from tastegraph.app.storage.database import Database, Upsert, upsert
from tastegraph.app.storage.revisions import revise
from tastegraph.app.storage.scale import outside
from tastegraph.app.values import Rating
from tastegraph.models.scale import Scale

_stored = tables.ratings.c


class Position(NamedTuple):
    """Where a page of ratings ended."""

    timestamp: int
    user_key: int
    item_key: int


def replaces(new: ColumnCollection[str, Any]) -> ColumnElement[bool]:
    """Whether an arriving row changes the stored one.

    A row stamped on arrival is the latest whatever the servers' clocks say, unless it only repeats a stamped
    row: then it is a retry.
    """
    differs = new.rating != _stored.rating
    later = or_(new.timestamp > _stored.timestamp, and_(new.timestamp == _stored.timestamp, differs))
    return or_(and_(new.stamped, or_(differs, ~_stored.stamped)), and_(~new.stamped, later))


def merging(statement: Upsert) -> Upsert:
    """Make an insert into the ratings table keep the winning row of each pair."""
    new = statement.excluded
    latest = case((new.timestamp > _stored.timestamp, new.timestamp), else_=_stored.timestamp)
    return statement.on_conflict_do_update(
        index_elements=[_stored.user_key, _stored.item_key],
        set_={"rating": new.rating, "timestamp": latest, "stamped": new.stamped},
        where=replaces(new),
    )


def write_ratings(database: Database, requests: Sequence[Sequence[Rating]]) -> list[int | InvalidInput]:
    """Commit several requests together. Each gets its count of changed ratings, or why it was refused whole."""
    with database.write() as connection, revise(connection) as revision:
        refusals = [_refusal(request, revision.state.scale) for request in requests]
        accepted = {number: request for number, request in enumerate(requests) if not refusals[number]}
        rows = [row for request in accepted.values() for row in request]
        user_keys = ensure_keys(connection, revision.state, USERS, (row.user for row in rows))
        item_keys = ensure_keys(connection, revision.state, ITEMS, (row.item for row in rows))
        changed = [0] * len(requests)
        for round_ in _rounds(accepted):
            senders = {(user_keys[row.user], item_keys[row.item]): number for number, row in round_}
            keyed = [(*pair, *row[2:]) for pair, (_, row) in zip(senders, round_, strict=True)]
            for user, item, rating in _merge(connection, keyed):
                changed[senders[user, item]] += 1
                revision.ratings.append((user, item, rating))
    return [refusal or count for refusal, count in zip(refusals, changed, strict=True)]


def list_ratings(
    database: Database, user: str | None, item: str | None, limit: int, after: Position | None
) -> tuple[list[Rating], Position | None]:
    """A page, newest first, and where it ended if more follow."""
    order = (_stored.timestamp, _stored.user_key, _stored.item_key)
    query = (
        select(
            tables.users.c.id,
            tables.items.c.id,
            _stored.rating,
            _stored.timestamp,
            _stored.stamped,
            *order[1:],
        )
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
    return [Rating(*row[:5]) for row in rows[:limit]], last and Position(last[3], last[5], last[6])


def _merge(connection: Connection, rows: list[tuple[Any, ...]]) -> Sequence[tuple[int, int, float]]:
    """The rows that changed something. Postgres takes an array a column, so that one prepared statement serves all."""
    dialect, names = connection.dialect.name, _stored.keys()
    given: Any
    if dialect == "sqlite":
        given = [dict(zip(names, row, strict=True)) for row in rows]
    else:
        given = {f"all_{name}": list(values) for name, values in zip(names, zip(*rows, strict=True), strict=True)}
    return connection.execute(_merge_rows(dialect), given).all()


@cache
def _merge_rows(dialect: str) -> Any:
    statement = upsert(dialect, tables.ratings)
    if dialect != "sqlite":
        arrays = (func.unnest(bindparam(f"all_{each.name}", type_=ARRAY(each.type))) for each in _stored)
        statement = statement.from_select(_stored.keys(), select(*arrays))
    return merging(statement).returning(_stored.user_key, _stored.item_key, _stored.rating)


def _refusal(request: Sequence[Rating], scale: Scale) -> InvalidInput | None:
    for number, row in enumerate(request):
        if not scale.holds(row.rating):
            field = f"[{number}].rating" if len(request) > 1 else "rating"
            return InvalidInput(f"{field}: {outside(row.rating, scale)}")
    return None


def _rounds(requests: dict[int, Sequence[Rating]]) -> Iterator[list[tuple[int, Rating]]]:
    """Each request's winning rows, in order, cut so that no statement holds a pair twice: Postgres refuses it."""
    round_: dict[tuple[str, str], tuple[int, Rating]] = {}
    for number, request in requests.items():
        latest = {(row.user, row.item): (number, row) for row in sorted(request, key=lambda row: row.timestamp)}
        if not round_.keys().isdisjoint(latest):
            yield list(round_.values())
            round_ = {}
        round_ |= latest
    if round_:
        yield list(round_.values())
