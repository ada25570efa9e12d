"""Users and items: their ids, their internal keys and what describes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, Table, bindparam, insert, select, update

from tastegraph.app.storage import tables
from tastegraph.app.storage.database import Database, in_groups
from tastegraph.app.storage.revisions import State, revise


@dataclass(frozen=True)
class Kind:
    """Users or items, wherever the two are handled alike."""

    name: str
    table: Table

    def take_keys(self, state: State, count: int) -> int:
        """Reserve `count` new keys, and return the first."""
        first: int = getattr(state, f"{self.name}_keys")
        setattr(state, f"{self.name}_keys", first + count)
        return first


USERS, ITEMS = Kind("user", tables.users), Kind("item", tables.items)


class Item(NamedTuple):
    id: str
    title: str | None
    categories: list[str] | None


def ensure_keys(connection: Connection, state: State, kind: Kind, ids: Iterable[str]) -> dict[str, int]:
    """Each id's key, creating the ids that are new. Needs the revision lock."""
    wanted, column = dict.fromkeys(ids), kind.table.c
    lookup = select(column.id, column.key).where(column.id.in_(bindparam("ids", expanding=True)))
    keys: dict[str, int] = {}
    for group in in_groups(wanted):
        keys.update((id, key) for id, key in connection.execute(lookup, {"ids": group}))
    if new := [id for id in wanted if id not in keys]:
        keys.update((id, key) for key, id in enumerate(new, kind.take_keys(state, len(new))))
        connection.execute(insert(kind.table), [{"key": keys[id], "id": id} for id in new])
    return keys


def describe_items(database: Database, items: Sequence[Item]) -> None:
    with database.write() as connection, revise(connection) as revision:
        keys = ensure_keys(connection, revision.state, ITEMS, (item.id for item in items))
        connection.execute(
            update(tables.items).where(tables.items.c.key == bindparam("target")),
            [{"target": keys[item.id], "title": item.title, "categories": item.categories} for item in items],
        )
        revision.reload = True


def read_users(connection: Connection, first_key: int = 0) -> dict[str, int]:
    column = tables.users.c
    return dict(connection.execute(select(column.id, column.key).where(column.key >= first_key)).all())


def read_items(connection: Connection, first_key: int = 0) -> dict[int, Item]:
    rows = connection.execute(select(tables.items).where(tables.items.c.key >= first_key))
    return {key: Item(*described) for key, *described in rows}
