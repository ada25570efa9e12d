"""Everything that is stored, as of one revision, for a serving process, a trainer or an evaluation."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Table, func, select

from tastegraph.app.descriptions import Description
from tastegraph.app.errors import DatabaseAway
from tastegraph.app.storage import tables
from tastegraph.app.storage.catalogue import ITEMS, USERS, Kind, read_described
from tastegraph.app.storage.revisions import State, read_state
from tastegraph.models.arrays import Flags, Ints
from tastegraph.models.graph import Nodes
from tastegraph.models.ratings import Ratings
from tastegraph.models.side_information import Features, SideInformation

_AN_INDEX = "tastegraph_ratings_by_item"


@dataclass(frozen=True)
class Snapshot:
    state: State
    users: dict[int, Description]
    items: dict[int, Description]
    nodes: Nodes
    ratings: Ratings
    """Sorted, so that the same data trains the same on either database."""
    times: Ints | None
    """Of each rating. Serving has no use for them, so they are read only if asked for."""

    @classmethod
    def read(cls, connection: Connection, *, dated: bool = False) -> Self:
        # A restore that is not one transaction fills the tables one by one, and makes their indexes last.
        if connection.dialect.name == "postgresql" and not connection.scalar(select(func.to_regclass(_AN_INDEX))):
            raise DatabaseAway(f"it lacks the index {_AN_INDEX}, as in the middle of a restore")
        state = read_state(connection)
        users, items = read_described(connection, USERS), read_described(connection, ITEMS)
        information = _information(connection, USERS, users), _information(connection, ITEMS, items)
        wanted = {"user_key": "i4", "item_key": "i4", "rating": "f4"} | ({"timestamp": "i8"} if dated else {})
        rows = _read(connection, tables.ratings, **wanted)
        ratings = Ratings.of(rows["user_key"], rows["item_key"], rows["rating"])
        order, nodes = ratings.order(), Nodes(state.user_keys, state.item_keys, *information)
        return cls(state, users, items, nodes, ratings[order], rows["timestamp"][order] if dated else None)

    def keeping(self, rows: Flags) -> Self:
        return replace(self, ratings=self.ratings[rows], times=None if self.times is None else self.times[rows])


def _information(connection: Connection, kind: Kind, described: dict[int, Description]) -> SideInformation:
    features: dict[int, Features] = {
        key: node.model_features() for key, node in described.items() if node.features or node.categories
    }
    links = _read(connection, kind.links, source="i4", target="i4")
    return SideInformation.of(features, links["source"], links["target"])


def _read(connection: Connection, table: Table, **columns: str) -> NDArray[np.void]:
    """Whole columns of numbers, streamed from the driver into a record array of the given dtypes."""
    driver: Any = connection.connection.dbapi_connection
    query, dtype = f"SELECT {', '.join(columns)} FROM {table.name}", np.dtype(list(columns.items()))
    if connection.dialect.name == "sqlite":
        return np.fromiter(driver.execute(query), dtype)
    with driver.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT BINARY)") as copy:
        copy.set_types([table.c[name].type.compile(connection.dialect).lower() for name in columns])
        return np.fromiter(copy.rows(), dtype)
