"""Importing any number of ratings, all or nothing.

Rows are staged in a temporary table and compared with the stored ones first. Only the rows that change
something are merged under the revision lock, so live writes wait for those alone.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    MetaData,
    Table,
    exists,
    func,
    insert,
    literal,
    or_,
    select,
    true,
)

from tastegraph.app.errors import InvalidInput
from tastegraph.app.storage import tables
from tastegraph.app.storage.catalogue import ITEMS, USERS, Kind
from tastegraph.app.storage.database import Database, bulk_load, upsert, writing
from tastegraph.app.storage.ratings import merging, replaces
from tastegraph.app.storage.revisions import DEFAULT_SCALE, Revision, read_state, revise
from tastegraph.app.storage.scale import find_stray, outside, stored_range
from tastegraph.models.scale import Scale

Row = tuple[int, str, str, float, int, bool]
"""A line number, then the fields of a `values.Rating`."""

_LOGGED_ROWS = 1000
"""A change of more ratings than this makes serving processes reload instead of replaying it."""


def _temporary(name: str) -> Table:
    return Table(
        name,
        MetaData(),
        Column("line", BigInteger),
        Column("user_id", tables.Id),
        Column("item_id", tables.Id),
        Column("rating", Double),
        Column("timestamp", BigInteger),
        Column("stamped", Boolean),
        prefixes=["TEMPORARY"],
    )


_staged, _winners = _temporary("tastegraph_staged"), _temporary("tastegraph_winners")
_stored = tables.ratings.c


@dataclass(frozen=True)
class Imported:
    rows: int
    changed: int
    scale: Scale


def import_ratings(database: Database, rows: Iterable[Row]) -> Imported:
    with database.engine.connect() as connection:
        # Closing the connection for good is what drops its temporary tables, whatever happens.
        connection.detach()
        with writing(connection, lock=False):
            _stage(connection, _staged, rows)
            count, low, high = connection.execute(
                select(func.count(), func.min(_staged.c.rating), func.max(_staged.c.rating))
            ).one()
            if not count:
                raise InvalidInput("there are no ratings in it")
            if read_state(connection).scale_low is None:
                _refuse_stray(connection)
            _keep_winners(connection)
        with writing(connection), revise(connection) as revision:
            _settle_scale(connection, revision, Scale(low, high))
            changed = _merge(connection, revision)
    return Imported(count, changed, revision.state.scale)


def _stage(connection: Connection, table: Table, rows: Iterable[Row]) -> None:
    table.create(connection)
    bulk_load(connection, table, rows)
    _analyse(connection, table)


def _analyse(connection: Connection, table: Table) -> None:
    """Postgres plans joins badly on a table that was just filled, and never analyses a temporary one."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"ANALYZE {table.name}")


def _keep_winners(connection: Connection) -> None:
    """Keep each pair's latest row, and only if it would change what is stored."""
    row = _staged.c
    rank = func.row_number().over(
        partition_by=(row.user_id, row.item_id), order_by=(row.timestamp.desc(), row.line.desc())
    )
    ranked = select(_staged, rank.label("rank")).subquery()
    users, items = tables.users, tables.items
    winners = (
        select(*(ranked.c[name] for name in row.keys()))  # noqa: SIM118
        .outerjoin(users, users.c.id == ranked.c.user_id)
        .outerjoin(items, items.c.id == ranked.c.item_id)
        .outerjoin(tables.ratings, (_stored.user_key == users.c.key) & (_stored.item_key == items.c.key))
        .where(ranked.c.rank == 1, or_(_stored.user_key.is_(None), replaces(ranked.c)))
    )
    _winners.create(connection)
    connection.execute(insert(_winners).from_select(row.keys(), winners))
    _analyse(connection, _winners)


def _first_line(connection: Connection, rating: float) -> int:
    return int(connection.execute(select(func.min(_staged.c.line)).where(_staged.c.rating == rating)).scalar_one())


def _refuse_stray(connection: Connection) -> None:
    rating = _staged.c.rating
    counts = connection.execute(select(rating, func.count()).group_by(rating).order_by(rating))
    if (stray := find_stray([(value, count) for value, count in counts])) is not None:
        raise InvalidInput(
            f"line {_first_line(connection, stray)}: the rating {stray:.12g} lies far from the others, and the "
            "first import sets the scale. Correct it, or state the scale with TASTEGRAPH_SCALE=MIN:MAX."
        )


def _settle_scale(connection: Connection, revision: Revision, found: Scale) -> None:
    state = revision.state
    if state.scale_low is None:
        ends = (*found, *(stored_range(connection) or ()))
        if min(ends) < max(ends):
            state.scale_low, state.scale_high = min(ends), max(ends)
        elif not DEFAULT_SCALE.holds(found.low):
            raise InvalidInput(
                f"every rating is {found.low:.12g}, which gives no scale. State it with TASTEGRAPH_SCALE=MIN:MAX."
            )
    if not all(map(state.scale.holds, found)):
        row = _staged.c
        first = select(row.line, row.rating).where(~row.rating.between(*state.scale)).order_by(row.line).limit(1)
        line, rating = connection.execute(first).one()
        raise InvalidInput(f"line {line}: the rating {outside(rating, state.scale)}")


def _create_missing(connection: Connection, revision: Revision, kind: Kind) -> None:
    id, table = _winners.c[f"{kind.name}_id"], kind.table
    seen = select(id.label("id"), func.min(_winners.c.line).label("line")).group_by(id).subquery()
    key = func.row_number().over(order_by=seen.c.line) + literal(kind.take_keys(revision.state, 0) - 1)
    missing = select(key, seen.c.id).where(~exists().where(table.c.id == seen.c.id))
    statement = insert(table).from_select(["key", "id"], missing).execution_options(preserve_rowcount=True)
    created = connection.execute(statement).rowcount
    kind.take_keys(revision.state, created)
    if created > _LOGGED_ROWS:
        _analyse(connection, table)


def _merge(connection: Connection, revision: Revision) -> int:
    for kind in (USERS, ITEMS):
        _create_missing(connection, revision, kind)
    row, users, items = _winners.c, tables.users, tables.items
    keyed = (
        select(users.c.key, items.c.key, row.rating, row.timestamp, row.stamped)
        .join_from(_winners, users, users.c.id == row.user_id)
        .join(items, items.c.id == row.item_id)
        .where(true())  # Without a WHERE, SQLite reads the ON of ON CONFLICT as part of the join.
        .order_by(users.c.key, items.c.key)
    )
    statement = merging(upsert(connection.dialect.name, tables.ratings).from_select(_stored.keys(), keyed))
    if connection.execute(select(func.count()).select_from(_winners)).scalar_one() > _LOGGED_ROWS:
        revision.reload = True
        return connection.execute(statement.execution_options(preserve_rowcount=True)).rowcount
    changed = connection.execute(statement.returning(_stored.user_key, _stored.item_key, _stored.rating))
    revision.ratings = [(user, item, rating) for user, item, rating in changed]
    return len(revision.ratings)
