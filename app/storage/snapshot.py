"""Every stored rating as arrays, for a serving process or a trainer."""

from typing import Any

import numpy as np
from sqlalchemy import Connection

from tastegraph.app.storage import tables
from tastegraph.models.ratings import Ratings

_QUERY = f"SELECT user_key, item_key, rating FROM {tables.ratings.name}"
_ROW = np.dtype([("user", np.int32), ("item", np.int32), ("rating", np.float32)])


def read_ratings(connection: Connection) -> Ratings:
    """Sorted by user, then item, so that the same data trains the same on either database."""
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        rows = np.fromiter(driver.execute(_QUERY), _ROW)
    else:
        with driver.cursor().copy(f"COPY ({_QUERY}) TO STDOUT (FORMAT BINARY)") as copy:
            copy.set_types(["int4", "int4", "float8"])
            rows = np.fromiter(copy.rows(), _ROW)
    rows = rows[np.argsort(rows["user"].astype(np.int64) << 32 | rows["item"], kind="stable")]
    return Ratings.of(rows["user"], rows["item"], rows["rating"])
