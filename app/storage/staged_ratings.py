"""The ratings of an import."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Integer,
    Subquery,
    case,
    cast,
    func,
    insert,
    or_,
    select,
    text,
    true,
)

from tastegraph.app.errors import InvalidInput
from tastegraph.app.storage import tables
from tastegraph.app.storage.catalogue import ITEMS, USERS, Kind
from tastegraph.app.storage.database import upsert
from tastegraph.app.storage.ratings import merging, replaces
from tastegraph.app.storage.revisions import DEFAULT_SCALE, MOST_LOGGED, Revision, State, read_state
from tastegraph.app.storage.scale import find_stray, outside, stored_range
from tastegraph.app.storage.staging import Counts, analyse, create_missing, fill, temporary
from tastegraph.models.scale import Scale

Row = tuple[int, str, str, float, int, bool]
"""A line number, then the fields of a `values.Rating`."""

_REPEATED, _ADDED, _UPDATED = range(3)


def _columns() -> list[Column[Any]]:
    types: dict[str, Any] = {"user_number": Integer(), "item_number": Integer(), "rating": Double()}
    types |= {"timestamp": BigInteger(), "stamped": Boolean()}
    return [Column(name, type) for name, type in types.items()]


# An id is staged once, numbered in order of arrival. Numbers sort and join faster than text.
_named = {kind: temporary(f"named_{kind.name}s", Column("id", tables.Id)) for kind in (USERS, ITEMS)}
_staged, _judged = temporary("staged", *_columns()), temporary("judged", *_columns(), Column("outcome", Integer))
_stored = tables.ratings.c


def _stage(connection: Connection, rows: Iterable[Row]) -> None:
    users, items = dict[str, int](), dict[str, int]()
    numbered = (
        (line, users.setdefault(user, len(users)), items.setdefault(item, len(items)), rating, timestamp, stamped)
        for line, user, item, rating, timestamp, stamped in rows
    )
    fill(connection, _staged, numbered)
    for kind, ids in ((USERS, users), (ITEMS, items)):
        fill(connection, _named[kind], enumerate(ids))


def _as_one(user: ColumnElement[int], item: ColumnElement[int]) -> ColumnElement[int]:
    """One number to sort by: Postgres has a fast comparison for the first column of a sort alone."""
    return cast(user, BigInteger) * 2**31 + item


def _keys(kind: Kind) -> Subquery:
    """The key of each staged id that is stored."""
    named = _named[kind]
    return select(named.c.line, kind.table.c.key).join_from(named, kind.table, kind.table.c.id == named.c.id).subquery()


class StagedRatings:
    def __init__(self, connection: Connection, rows: Iterable[Row], scale: Scale | None = None) -> None:
        """`scale` stands in for the stored one in the checks that come before the merge."""
        self._connection = connection
        _stage(connection, rows)
        rating = _staged.c.rating
        count, *found = connection.execute(select(func.count(), func.min(rating), func.max(rating))).one()
        if not count:
            raise InvalidInput("there are no ratings in it")
        self._found, state = Scale(*found), read_state(connection)
        self._compared_at = state.token
        if scale:
            state.scale_low, state.scale_high = scale
        elif state.scale_low is None and not all(map(DEFAULT_SCALE.holds, found)):
            self._refuse_stray()
        self._settle_scale(state)
        outcomes = dict.fromkeys((_REPEATED, _ADDED, _UPDATED), 0) | self._judge()
        self.counts = Counts(outcomes[_ADDED], outcomes[_UPDATED], count - sum(outcomes.values()), outcomes[_REPEATED])

    def merge(self, revision: Revision) -> None:
        connection, row, users, items = self._connection, _judged.c, _keys(USERS), _keys(ITEMS)
        self._settle_scale(revision.state)
        overtaken = revision.state.token != self._compared_at
        for kind, named in _named.items():
            # An id that has been deleted since comes back only if a rating of it is still to be written.
            wanted = named.c.line.in_(select(row[f"{kind.name}_number"])) if overtaken else true()
            create_missing(connection, revision, kind, select(named).where(wanted).subquery())
        keyed = (
            select(users.c.key, items.c.key, row.rating, row.timestamp, row.stamped)
            .join_from(_judged, users, users.c.line == row.user_number)
            .join(items, items.c.line == row.item_number)
            .where(row.outcome != _REPEATED)
            .order_by(_as_one(users.c.key, items.c.key))
        )
        statement = upsert(connection.dialect.name, tables.ratings).from_select(_stored.keys(), keyed)
        # Postgres inserts twice as fast when it need not look for conflicts.
        if self.counts.updated or overtaken:
            statement = merging(statement)
        if self.counts.added + self.counts.updated > MOST_LOGGED:
            with _indexing_afterwards(connection):
                changed = connection.execute(statement.execution_options(preserve_rowcount=True)).rowcount
            revision.state.ratings_changed += changed
            revision.reload = True
            analyse(connection, tables.ratings)
        else:
            rows = connection.execute(statement.returning(_stored.user_key, _stored.item_key, _stored.rating))
            revision.ratings += ((user, item, rating) for user, item, rating in rows)

    def _judge(self) -> dict[int, int]:
        """Each pair's latest row counts. Keep all but the rows that match what is stored, and count their outcomes."""
        row, users, items = _staged.c, _keys(USERS), _keys(ITEMS)
        rank = func.row_number().over(
            partition_by=_as_one(row.user_number, row.item_number), order_by=(row.timestamp.desc(), row.line.desc())
        )
        ranked = select(_staged, rank.label("rank")).subquery()
        repeated, new = ranked.c.rank > 1, _stored.user_key.is_(None)
        judged = (
            select(*(ranked.c[each.name] for each in row), case((repeated, _REPEATED), (new, _ADDED), else_=_UPDATED))
            .outerjoin(users, users.c.line == ranked.c.user_number)
            .outerjoin(items, items.c.line == ranked.c.item_number)
            .outerjoin(tables.ratings, (_stored.user_key == users.c.key) & (_stored.item_key == items.c.key))
            .where(or_(repeated, new, replaces(ranked.c)))
        )
        _judged.create(self._connection)
        self._connection.execute(insert(_judged).from_select(_judged.c.keys(), judged))
        analyse(self._connection, _judged)
        return dict(self._connection.execute(select(_judged.c.outcome, func.count()).group_by(_judged.c.outcome)).all())

    def _refuse_stray(self) -> None:
        rating = _staged.c.rating
        counts = self._connection.execute(select(rating, func.count()).group_by(rating).order_by(rating))
        if (stray := find_stray([(value, count) for value, count in counts])) is not None:
            line = self._connection.scalar(select(func.min(_staged.c.line)).where(rating == stray))
            raise InvalidInput(
                f"line {line}: the rating {stray:.12g} lies far from the others, and the first import sets the "
                "scale. Correct it, or state the scale with TASTEGRAPH_SCALE=MIN:MAX."
            )

    def _settle_scale(self, state: State) -> None:
        found = self._found
        if state.scale_low is None:
            ends = (*found, *(stored_range(self._connection) or ()))
            if min(ends) < max(ends):
                state.scale_low, state.scale_high = min(ends), max(ends)
            elif not DEFAULT_SCALE.holds(found.low):
                raise InvalidInput(
                    f"every rating is {found.low:.12g}, which gives no scale. State it with TASTEGRAPH_SCALE=MIN:MAX."
                )
        self.scale = state.scale
        if not all(map(state.scale.holds, found)):
            row = _staged.c
            first = select(row.line, row.rating).where(~row.rating.between(*state.scale)).order_by(row.line).limit(1)
            line, rating = self._connection.execute(first).one()
            raise InvalidInput(f"line {line}: the rating {outside(rating, state.scale)}")


@contextmanager
def _indexing_afterwards(connection: Connection) -> Iterator[None]:
    """For a first import. Sorting builds an index in a fraction of the time that scattered inserts take to fill it."""
    owns = text("SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass(:name)")
    is_empty = connection.scalar(select(_stored.user_key).limit(1)) is None
    allowed = connection.dialect.name == "sqlite" or connection.scalar(owns, {"name": tables.ratings.name})
    indexes = tables.ratings.indexes if is_empty and allowed else set()
    for index in indexes:
        index.drop(connection)
    yield
    for index in indexes:
        index.create(connection)
