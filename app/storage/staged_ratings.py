"""The ratings of an import."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from psycopg.errors import InsufficientPrivilege, LockNotAvailable
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Double,
    Integer,
    Select,
    Subquery,
    case,
    cast,
    false,
    func,
    insert,
    literal,
    or_,
    select,
    true,
    update,
)
from sqlalchemy.exc import DBAPIError

from tastegraph.app.errors import InvalidInput
from tastegraph.app.storage import early, tables, tombstones
from tastegraph.app.storage.catalogue import ITEMS, USERS, Kind
from tastegraph.app.storage.clock import Clock
from tastegraph.app.storage.database import upsert
from tastegraph.app.storage.ratings import WRITTEN, merging, replaces
from tastegraph.app.storage.revisions import DEFAULT_SCALE, MOST_LOGGED, Revision, State, read_state_and_clock
from tastegraph.app.storage.scale import FIXED_FROM, find_stray, infer, outside, stored_while_open
from tastegraph.app.storage.staging import Counts, Stage, analyse, create_missing, fill, temporary
from tastegraph.models.data.scale import Scale

Row = tuple[int, str, str, float, int]
"""A line number, a user, an item, a rating, and its time or UNDATED."""

_ADDED, _UPDATED, _OLDER, _DELETED, _REPEATED = range(5)


def _columns() -> list[Column[Any]]:
    types: dict[str, Any] = {"user_number": Integer(), "item_number": Integer(), "rating": Double()}
    return [Column(name, type) for name, type in (types | {"timestamp": BigInteger()}).items()]


# An id is staged once, numbered in order of arrival. Numbers sort and join faster than text.
_users, _items = (
    temporary(f"named_{kind.name}s", Column("id", tables.Id), Column("digest", BigInteger)) for kind in (USERS, ITEMS)
)
_named = {USERS: _users, ITEMS: _items}
_staged, _judged = temporary("staged", *_columns()), temporary("judged", *_columns(), Column("outcome", Integer))
_stored, _early = tables.ratings.c, tables.early_ratings.c
_PAIR_DIGEST = _users.c.digest + _items.c.digest
_DIGESTS = _PAIR_DIGEST, _users.c.digest, _items.c.digest
_IS_WRITTEN = _judged.c.outcome.in_([_ADDED, _UPDATED])


def _stage(stage: Stage, rows: Iterable[Row]) -> None:
    users, items = dict[str, int](), dict[str, int]()
    numbered = (
        (line, users.setdefault(user, len(users)), items.setdefault(item, len(items)), rating, timestamp)
        for line, user, item, rating, timestamp in rows
    )
    fill(stage.connection, _staged, numbered)
    for kind, ids in ((USERS, users), (ITEMS, items)):
        fill(stage.connection, _named[kind], ((number, id, stage.digest(kind, id)) for id, number in ids.items()))


def _as_one(user: ColumnElement[int], item: ColumnElement[int]) -> ColumnElement[int]:
    """One number to sort by: Postgres has a fast comparison for the first column of a sort alone."""
    return cast(user, BigInteger) * 2**31 + item


def _keys(kind: Kind) -> Subquery:
    """The key of each staged id that is stored."""
    named = _named[kind]
    return select(named.c.line, kind.table.c.key).join_from(named, kind.table, kind.table.c.id == named.c.id).subquery()


def _with_digests(rows: Any, *columns: Any) -> Select[*tuple[Any, ...]]:
    named = select(*columns).join_from(rows, _users, _users.c.line == rows.c.user_number)
    return named.join(_items, _items.c.line == rows.c.item_number)


def _with_keys(users: Subquery, items: Subquery, *columns: Any) -> Select[*tuple[Any, ...]]:
    """From the judged rows whose user and item are both stored."""
    keyed = select(*columns).join_from(_judged, users, users.c.line == _judged.c.user_number)
    return keyed.join(items, items.c.line == _judged.c.item_number)


class StagedRatings:
    def __init__(self, stage: Stage, rows: Iterable[Row]) -> None:
        self._stage, self._connection = stage, stage.connection
        self._arrival = read_state_and_clock(stage.connection)[1].now
        _stage(stage, rows)
        row = _staged.c
        extent = select(func.count(), func.max(row.timestamp), func.min(row.rating), func.max(row.rating))
        count, latest, *found = self._connection.execute(extent).one()
        if not count:
            raise InvalidInput("there are no ratings in it")
        self._found, self._latest = Scale(*found), latest
        state, clock = read_state_and_clock(self._connection)
        self._judge(state, clock)
        if state.last_delete_at is not None and not stage.restore_deleted:
            self._mark_deleted(clock)
        by_outcome = select(_judged.c.outcome, func.count()).group_by(_judged.c.outcome)
        outcomes = Counter(dict(self._connection.execute(by_outcome).all()))
        added, updated, older, deleted, repeated = (outcomes[outcome] for outcome in range(5))
        self.counts = Counts(added, updated, count - outcomes.total(), older, deleted, repeated)
        self._settle_scale(stage.state)

    def merge(self, revision: Revision) -> None:
        connection, row, users, items = self._connection, _judged.c, _keys(USERS), _keys(ITEMS)
        self._settle_scale(revision.state)
        if self._stage.restore_deleted:
            for digest in _DIGESTS:
                overridden = _with_digests(_judged, digest).where(_IS_WRITTEN, tombstones.covers(digest, row.timestamp))
                tombstones.forget(connection, revision, overridden)
        elif self._stage.missed_a_delete(revision):
            self._mark_deleted(revision.clock)
        if self._latest > self._arrival:
            place = func.dense_rank().over(partition_by=_PAIR_DIGEST, order_by=_staged.c.timestamp.desc())
            rows = _with_digests(_staged, _PAIR_DIGEST, _staged.c.timestamp, literal(self._arrival + 1) - place)
            early.remember_all(connection, revision, rows.where(_staged.c.timestamp > self._arrival), self._latest)
        revision.newest_rating_at = self._latest
        overtaken = revision.state.token != self._stage.state.token
        for kind, named in _named.items():
            written = named.c.line.in_(select(row[f"{kind.name}_number"]).where(_IS_WRITTEN))
            wanted = select(named).where(written if overtaken or self.counts.deleted else true())
            create_missing(connection, revision, kind, wanted.subquery())
        keyed = (
            _with_keys(users, items, users.c.key, items.c.key, row.rating, row.timestamp, false())
            .where(_IS_WRITTEN)
            .order_by(_as_one(users.c.key, items.c.key))
        )
        statement = upsert(connection.dialect.name, tables.ratings).from_select(WRITTEN, keyed)
        clock = revision.clock.parameters
        # Postgres inserts twice as fast when it need not look for conflicts.
        if self.counts.updated or overtaken:
            statement = merging(statement)
        if self.counts.added + self.counts.updated > MOST_LOGGED:
            with _indexing_afterwards(connection):
                changed = connection.execute(statement.execution_options(preserve_rowcount=True), clock).rowcount
            revision.state.ratings_changed += changed
            revision.reload = True
            analyse(connection, tables.ratings)
        else:
            changes = connection.execute(statement.returning(*WRITTEN[:3]), clock)
            revision.ratings += ((user, item, rating) for user, item, rating in changes)

    def _judge(self, state: State, clock: Clock) -> None:
        """Each pair's latest row counts. Keep all but the rows that match what is stored, each with its outcome."""
        users, items, row = _keys(USERS), _keys(ITEMS), self._ranked(state).c
        repeated, new = row.rank > 1, _stored.user_key.is_(None)
        wins = replaces(row.rating, row.timestamp)
        outcome = case((repeated, _REPEATED), (new, _ADDED), (wins, _UPDATED), else_=_OLDER)
        judged = (
            select(*(row[each.name] for each in _staged.c), outcome)
            .outerjoin(users, users.c.line == row.user_number)
            .outerjoin(items, items.c.line == row.item_number)
            .outerjoin(tables.ratings, (_stored.user_key == users.c.key) & (_stored.item_key == items.c.key))
            .where(or_(repeated, new, row.rating != _stored.rating, row.timestamp != _stored.timestamp))
        )
        _judged.create(self._connection)
        self._connection.execute(insert(_judged).from_select(_judged.c.keys(), judged), clock.parameters)
        analyse(self._connection, _judged)

    def _ranked(self, state: State) -> Subquery:
        """The staged rows with the times that they count as, and their ranks within their pairs, the latest first."""
        row = _staged.c
        time: ColumnElement[int] = case((row.timestamp > self._arrival, self._arrival), else_=row.timestamp)
        rows, latest_first = select(row.line), [row.timestamp.desc(), row.line.desc()]
        if state.early_until:
            sent_before = (_early.digest == _PAIR_DIGEST) & (_early.dated == row.timestamp)
            rows = _with_digests(_staged, row.line).outerjoin(tables.early_ratings, sent_before)
            latest_first.insert(0, (time := func.coalesce(_early.arrived, time)).desc())
        rank = func.row_number().over(partition_by=_as_one(row.user_number, row.item_number), order_by=latest_first)
        columns = row.user_number, row.item_number, row.rating, time.label("timestamp"), rank.label("rank")
        return rows.add_columns(*columns).subquery()

    def _mark_deleted(self, clock: Clock) -> None:
        rows = _judged.alias()
        for digest in _DIGESTS:
            gone = _with_digests(rows, rows.c.line).where(tombstones.covers(digest, rows.c.timestamp))
            marking = update(_judged).where(_IS_WRITTEN, _judged.c.line.in_(gone)).values(outcome=_DELETED)
            self._connection.execute(marking, clock.parameters)

    def _settle_scale(self, state: State) -> None:
        row = _staged.c
        if (stored := stored_while_open(self._connection, state)) is not None:
            own = Counter(dict(self._connection.execute(select(row.rating, func.count()).group_by(row.rating)).all()))
            ratings, values = stored.total() + self.counts.added, own + (stored - self._replaced_values())
            self._refuse_stray(values)
            state.scale_low, state.scale_high = infer(values, ratings)
            state.scale_status = "fixed" if ratings >= FIXED_FROM else "open"
        elif not all(map(state.scale.holds, self._found)):
            first = select(row.line, row.rating).where(~row.rating.between(*state.scale)).order_by(row.line).limit(1)
            line, rating = self._connection.execute(first).one()
            raise InvalidInput(f"line {line}, rating: {outside(rating, state.scale)}")

    def _replaced_values(self) -> Counter[float]:
        row, users, items = _judged.c, _keys(USERS), _keys(ITEMS)
        replaced = (
            _with_keys(users, items, _stored.rating)
            .join(tables.ratings, (_stored.user_key == users.c.key) & (_stored.item_key == items.c.key))
            .where(row.outcome == _UPDATED)
        )
        return Counter(self._connection.scalars(replaced) if self.counts.updated else ())

    def _refuse_stray(self, values: Counter[float]) -> None:
        if not all(map(DEFAULT_SCALE.holds, values)) and (stray := find_stray(sorted(values.items()))) is not None:
            line = self._connection.scalar(select(func.min(_staged.c.line)).where(_staged.c.rating == stray))
            whose = "the stored" if line is None else f"line {line}: the"
            raise InvalidInput(
                f"{whose} rating {stray:.12g} lies far from the others, "
                "and would stretch the scale. Correct it, or state the scale with --scale MIN:MAX."
            )


@contextmanager
def _indexing_afterwards(connection: Connection) -> Iterator[None]:
    """For a first import. Sorting builds an index in a fraction of the time that scattered inserts take to fill it."""
    is_empty = connection.scalar(select(_stored.user_key).limit(1)) is None
    dropped = is_empty and _drop_indexes(connection)
    yield
    for index in tables.ratings.indexes if dropped else ():
        index.create(connection)


def _drop_indexes(connection: Connection) -> bool:
    """Not if another role owns them, or if the table is in use: its user may be an import that waits for this one."""
    try:
        with connection.begin_nested():
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql(f"LOCK {tables.ratings.name} NOWAIT")
            for index in tables.ratings.indexes:
                index.drop(connection)
    except DBAPIError as error:
        if isinstance(error.orig, InsufficientPrivilege | LockNotAvailable):
            return False
        raise
    return True
