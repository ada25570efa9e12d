"""Everything of one kind, streamed in the order of its ids, so that the same data gives the same export."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Select, case, func, select

from tastegraph.app.domain.kinds import FileKind
from tastegraph.app.storage import tables
from tastegraph.app.storage.catalogue import kind_of
from tastegraph.app.storage.revisions import read_state_and_clock

_ROWS_AT_ONCE = 20_000


def count_rows(connection: Connection, kind: FileKind) -> int:
    owner = kind_of(kind)
    table = tables.ratings if kind == "ratings" else owner.links if kind.endswith("links") else owner.table
    return int(connection.execute(select(func.count()).select_from(table)).scalar_one())


def read_rows(connection: Connection, kind: FileKind) -> Iterator[Sequence[Sequence[Any]]]:
    _, clock = read_state_and_clock(connection)
    return connection.execute(_query(kind, clock.now).execution_options(yield_per=_ROWS_AT_ONCE)).partitions()


def _query(kind: FileKind, now: int) -> Select[*tuple[Any, ...]]:
    users, items, rating = tables.users.c, tables.items.c, tables.ratings.c
    if kind == "ratings":
        # A time that was stored while the clock ran ahead would be refused by an import.
        time = case((rating.timestamp > now, now), else_=rating.timestamp)
        return (
            select(users.id, items.id, rating.rating, time)
            .join_from(tables.users, tables.ratings, users.key == rating.user_key)
            .join(tables.items, items.key == rating.item_key)
            .order_by(users.id, items.id)
        )
    if kind == "users":
        return select(users.id, users.features).order_by(users.id)
    if kind == "items":
        return select(items.id, items.title, items.categories, items.hidden, items.features).order_by(items.id)
    owner = kind_of(kind)
    one, other = owner.table.alias(), owner.table.alias()
    ends = [case((one.c.id < other.c.id, a.c.id), else_=b.c.id).label(None) for a, b in ((one, other), (other, one))]
    return (
        select(*ends)
        .join_from(owner.links, one, one.c.key == owner.links.c.source)
        .join(other, other.c.key == owner.links.c.target)
        .order_by(*ends)
    )
