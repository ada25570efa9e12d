"""Users and items: their ids, their internal keys, their descriptions and their links."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, Connection, Table, bindparam, insert, select, update

from tastegraph.app.descriptions import Description, Edit
from tastegraph.app.errors import NotFound, quoted
from tastegraph.app.storage import tables
from tastegraph.app.storage.database import Database, in_groups, upsert
from tastegraph.app.storage.revisions import State, revise


@dataclass(frozen=True)
class Kind:
    """Users or items, wherever the two are handled alike."""

    name: str
    table: Table
    links: Table

    @property
    def described_by(self) -> list[Column[Any]]:
        return [self.table.c[field] for field in Description._fields if field in self.table.c]

    def take_keys(self, state: State, count: int) -> int:
        """Reserve `count` new keys, and return the first."""
        first: int = getattr(state, f"{self.name}_keys")
        setattr(state, f"{self.name}_keys", first + count)
        return first


USERS, ITEMS = Kind("user", tables.users, tables.user_links), Kind("item", tables.items, tables.item_links)


@dataclass(frozen=True)
class Written:
    rows: int
    changed: int


def ensure_keys(connection: Connection, state: State, kind: Kind, ids: Iterable[str]) -> dict[str, int]:
    """Each id's key, creating the ids that are new. Needs the revision lock."""
    wanted, column = dict.fromkeys(ids), kind.table.c
    lookup = select(column.id, column.key).where(column.id.in_(bindparam("ids", expanding=True)))
    keys: dict[str, int] = {}
    for group in in_groups(wanted):
        keys.update(connection.execute(lookup, {"ids": group}).all())
    if new := [id for id in wanted if id not in keys]:
        keys.update((id, key) for key, id in enumerate(new, kind.take_keys(state, len(new))))
        connection.execute(insert(kind.table), [{"key": keys[id], "id": id} for id in new])
    return keys


def edit(database: Database, kind: Kind, edits: Iterable[Edit]) -> tuple[Written, Description | None]:
    """Apply all of the edits or none, creating what is new. Also returns the last one's result."""
    rows, changed, last = 0, set[int](), None
    columns = [column.name for column in kind.described_by[1:]]
    with database.write() as connection, revise(connection) as revision:
        first_new = kind.take_keys(revision.state, 0)
        for group in in_groups(edits):
            keys = ensure_keys(connection, revision.state, kind, (each.id for each in group))
            stored = read_described(connection, kind, keys.values())
            edited = dict(stored)
            for each in group:
                last = edited[keys[each.id]] = each.applied_to(edited[keys[each.id]])
            if different := [key for key in edited if edited[key] != stored[key]]:
                connection.execute(
                    update(kind.table).where(kind.table.c.key == bindparam("target")),
                    [{"target": key} | {name: getattr(edited[key], name) for name in columns} for key in different],
                )
            changed.update(different, (key for key in edited if key >= first_new))
            rows += len(group)
        revision.described[kind.name] = sorted(changed)
    return Written(rows, len(changed)), last


def link(database: Database, kind: Kind, pairs: Iterable[tuple[str, str]]) -> Written:
    """Add all of the links or none. A link from a node to itself says nothing, and is left out."""
    rows = added = 0
    with database.write() as connection, revise(connection) as revision:
        statement = upsert(connection.dialect.name, kind.links).on_conflict_do_nothing().returning(kind.links.c.source)
        for group in in_groups(pairs):
            keys = ensure_keys(connection, revision.state, kind, (id for pair in group for id in pair))
            ends = {tuple(sorted((keys[one], keys[other]))) for one, other in group if one != other}
            if ends:
                added += len(connection.execute(statement, [{"source": a, "target": b} for a, b in ends]).all())
            rows += len(group)
        revision.reload = added > 0
    return Written(rows, added)


def get(database: Database, kind: Kind, id: str) -> Description:
    with database.read() as connection:
        row = connection.execute(select(*kind.described_by).where(kind.table.c.id == id)).first()
    if row is None:
        raise NotFound(f"There is no {kind.name} {quoted(id)}.")
    return Description(**row._asdict())


def read_described(connection: Connection, kind: Kind, keys: Iterable[int] | None = None) -> dict[int, Description]:
    """Those with the given keys, or all."""
    query = select(kind.table.c.key, *kind.described_by)
    queries = [query] if keys is None else [query.where(kind.table.c.key.in_(group)) for group in in_groups(keys)]
    return {key: Description(*fields) for query in queries for key, *fields in connection.execute(query)}
