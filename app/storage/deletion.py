"""Deleting ratings, users and items.

A delete is dated by its `arrival`, on this process's clock. It is remembered even if there is nothing to remove, since
the write that it follows may still be on its way.
"""

from sqlalchemy import Connection, delete, select

from tastegraph.app.storage import digests, tables, tombstones
from tastegraph.app.storage.catalogue import ITEMS, USERS, Kind
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.ratings import LAST_WRITTEN
from tastegraph.app.storage.revisions import revise

_rating = tables.ratings.c


def delete_rating(database: Database, user: str, item: str, arrival: int) -> None:
    with database.write() as connection, revise(connection) as revision:
        time = revision.clock.at(arrival)
        tombstones.remember(connection, revision, digests.of_rating(revision.state, user, item)[0], time)
        user_key, item_key = _key(connection, USERS, user), _key(connection, ITEMS, item)
        if user_key is None or item_key is None:
            return
        pair = delete(tables.ratings).where(_rating.user_key == user_key, _rating.item_key == item_key)
        if connection.execute(pair.where(time >= LAST_WRITTEN), revision.clock.parameters).rowcount:
            revision.ratings.append((user_key, item_key, None))


def delete_node(database: Database, kind: Kind, id: str, arrival: int) -> None:
    """A user or an item, with its ratings and links. Its key is never used again."""
    with database.write() as connection, revise(connection) as revision:
        digest = digests.digest(revision.state, kind.name, id)
        tombstones.remember(connection, revision, digest, revision.clock.at(arrival))
        if (key := _key(connection, kind, id)) is None:
            return
        ratings = connection.execute(delete(tables.ratings).where(_rating[f"{kind.name}_key"] == key))
        revision.state.ratings_changed += ratings.rowcount
        connection.execute(delete(kind.links).where((kind.links.c.source == key) | (kind.links.c.target == key)))
        connection.execute(delete(kind.table).where(kind.table.c.key == key))
        revision.described[kind.name].append(key)


def _key(connection: Connection, kind: Kind, id: str) -> int | None:
    key: int | None = connection.scalar(select(kind.table.c.key).where(kind.table.c.id == id))
    return key
