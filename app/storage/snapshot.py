"""Everything that is stored, as of one revision, for a serving process, a trainer or an evaluation."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Table, func, select

from tastegraph.app.domain.descriptions import Description
from tastegraph.app.errors import DatabaseAway
from tastegraph.app.storage import tables
from tastegraph.app.storage.catalogue import ITEMS, USERS, Kind, read_described
from tastegraph.app.storage.revisions import State, read_state
from tastegraph.models.arrays import Flags, Ints
from tastegraph.models.data.graph import Nodes
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.side_information import Features, SideInformation

_TYPES = {"i4": "int4", "i8": "int8", "f8": "float8"}
_AN_INDEX = "tastegraph_ratings_by_item"


@dataclass(frozen=True)
class Snapshot:
    state: State
    users: dict[int, Description]
    items: dict[int, Description]
    nodes: Nodes
    ratings: Ratings
    """If dated, they are for training, and sorted so that the same data trains the same on either database."""
    times: Ints | None
    """Of each rating. Serving has no use for them, so they are read only if asked for."""

    @classmethod
    def read(cls, connection: Connection, *, dated: bool = False) -> Self:
        require_whole(connection)
        state = read_state(connection)
        users, items = read_described(connection, USERS), read_described(connection, ITEMS)
        information = (
            _information(connection, USERS, users, state.user_keys),
            _information(connection, ITEMS, items, state.item_keys),
        )
        wanted = {"user_key": "i4", "item_key": "i4", "rating": "f8"} | ({"timestamp": "i8"} if dated else {})
        rows = _read(connection, tables.ratings, state.user_keys, **wanted)
        ratings = Ratings.of(rows["user_key"], rows["item_key"], rows["rating"])
        times = rows["timestamp"].astype(np.int64) if dated else None
        snapshot = cls(state, users, items, Nodes(state.user_keys, state.item_keys, *information), ratings, times)
        return snapshot.keeping(ratings.order()) if dated else snapshot

    def keeping(self, rows: Flags | Ints) -> Self:
        return replace(self, ratings=self.ratings[rows], times=None if self.times is None else self.times[rows])


def require_whole(connection: Connection) -> None:
    """A restore that is not one transaction fills the tables one by one, and makes their indexes last."""
    if connection.dialect.name == "postgresql" and not connection.scalar(select(func.to_regclass(_AN_INDEX))):
        raise DatabaseAway(f"it lacks the index {_AN_INDEX}, as in the middle of a restore")


def _information(connection: Connection, kind: Kind, described: dict[int, Description], keys: int) -> SideInformation:
    features: dict[int, Features] = {
        key: node.model_features() for key, node in described.items() if node.features or node.categories
    }
    links = _read(connection, kind.links, keys, source="i4", target="i4")
    return SideInformation.of(features, links["source"].astype(np.int32), links["target"].astype(np.int32))


def _read(connection: Connection, table: Table, keys: int, **columns: str) -> NDArray[np.void]:
    """Whole columns of numbers, as a record array of the given dtypes. The first column holds `keys` keys."""
    driver: Any = connection.connection.dbapi_connection
    if connection.dialect.name == "sqlite":
        return np.fromiter(driver.execute(f"SELECT {', '.join(columns)} FROM {table.name}"), list(columns.items()))
    # Postgres packs the rows itself, big-endian, a range of keys at a time: a Python object for each costs far more.
    packed = " || ".join(f"{_TYPES[dtype]}send({name})" for name, dtype in columns.items())
    first, data, step = next(iter(columns)), bytearray(), max(keys // 64, 2000)
    query = f"SELECT string_agg({packed}, '') FROM {table.name} WHERE {first} >= %s AND {first} < %s"
    for start in range(0, keys, step):
        data += driver.execute(query, (start, start + step), binary=True, prepare=False).fetchone()[0] or b""
    return np.frombuffer(data, [(name, f">{dtype}") for name, dtype in columns.items()])
