"""Users and items: their ids, their internal keys, their descriptions and their links."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import ARRAY, Column, Connection, Select, Table, Text, any_, bindparam, insert, select

from tastegraph.app.domain.descriptions import Description, Edit
from tastegraph.app.domain.values import UNDATED
from tastegraph.app.errors import NotFound, quoted
from tastegraph.app.storage import digests, tables, tombstones
from tastegraph.app.storage.database import Database, in_groups, upsert
from tastegraph.app.storage.revisions import Revision, State, revise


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


def kind_of(file_kind: str) -> Kind:
    return USERS if file_kind.startswith("user") else ITEMS


def ensure_keys(connection: Connection, state: State, kind: Kind, ids: Iterable[str]) -> dict[str, int]:
    """Each id's key, creating the ids that are new. Needs the revision lock."""
    wanted = dict.fromkeys(ids)
    keys = _known_keys(connection, kind, wanted)
    if new := [id for id in wanted if id not in keys]:
        keys.update((id, key) for key, id in enumerate(new, kind.take_keys(state, len(new))))
        connection.execute(insert(kind.table), [{"key": keys[id], "id": id} for id in new])
    return keys


def edit(database: Database, kind: Kind, edits: Iterable[Edit], arrival: int) -> Description | None:
    """Apply all of the edits or none, creating what is new. Returns the last one's result.

    An edit is left out if a delete of its user or item has arrived after it, and has overtaken it.
    """
    with database.write() as connection, revise(connection) as revision:
        if tombstones.any_since(revision.state, time := revision.clock.at(arrival)):
            hashed = [(digests.digest(revision.state, kind.name, each.id), each) for each in edits]
            deleted_at = tombstones.read_times(connection, revision, (digest for digest, _ in hashed))
            edits = (each for digest, each in hashed if deleted_at.get(digest, UNDATED) < time)
        return apply_edits(connection, revision, kind, edits)


def apply_edits(connection: Connection, revision: Revision, kind: Kind, edits: Iterable[Edit]) -> Description | None:
    last, columns = None, [column.name for column in kind.described_by]
    for group in in_groups(edits):
        keys = _known_keys(connection, kind, {each.id for each in group})
        stored = read_described(connection, kind, keys.values())
        edited = dict(stored)
        for each in group:
            key = keys[each.id] = keys[each.id] if each.id in keys else kind.take_keys(revision.state, 1)
            last = edited[key] = each.applied_to(edited.get(key) or Description(each.id))
        rows = [
            {"key": key} | {name: getattr(node, name) for name in columns}
            for key, node in edited.items()
            if node.differs_from(stored.get(key))
        ]
        if rows:
            statement = upsert(connection.dialect.name, kind.table)
            changes = {name: statement.excluded[name] for name in columns[1:]}
            connection.execute(statement.on_conflict_do_update(index_elements=["key"], set_=changes), rows)
            revision.described[kind.name] += (row["key"] for row in rows)
    return last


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
    return {key: Description(*fields).compact() for query in queries for key, *fields in connection.execute(query)}


def _known_keys(connection: Connection, kind: Kind, ids: Iterable[str]) -> dict[str, int]:
    lookup = _lookup(connection.dialect.name, kind.table)
    return {id: key for group in in_groups(ids) for id, key in connection.execute(lookup, {"ids": group}).all()}


@cache
def _lookup(dialect: str, table: Table) -> Select[str, int]:
    """With an array, the statement is the same for any number of ids, so Postgres plans it once."""
    id = table.c.id
    wanted = (
        id.in_(bindparam("ids", expanding=True))
        if dialect == "sqlite"
        else id == any_(bindparam("ids", type_=ARRAY(Text)))
    )
    return select(id, table.c.key).where(wanted)
