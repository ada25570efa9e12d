"""The live bipartite rating graph.

Each side keeps every node's ratings as one sorted run inside a shared pool. A write shifts part of one run;
a full run moves to the end of the pool with room to grow. A write therefore costs the degree of its two
nodes at most, kernels read plain slices, and the same ratings give the same rows in any order of arrival.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tastegraph.models.arrays import Floats, Ints, kernel, padded
from tastegraph.models.ratings import Ratings
from tastegraph.models.scale import Scale
from tastegraph.models.side_information import Features, SideInformation


@dataclass(frozen=True)
class Nodes:
    num_users: int
    num_items: int
    users: SideInformation = field(default_factory=SideInformation)
    items: SideInformation = field(default_factory=SideInformation)


class Rows(NamedTuple):
    """One side's adjacency, as kernels take it. Node n's run is `start[n] : start[n] + degree[n]`.

    The per-node arrays always end in a spare row, so index -1 is a node with no ratings.
    """

    start: Ints
    degree: Ints
    total: Floats
    neighbours: Ints
    values: Floats


class Side:
    """The users with the items that each rated, or the items with their raters."""

    def __init__(self, matrix: sparse.csr_array, information: SideInformation) -> None:
        matrix.sort_indices()
        self.information = information
        self.size: int = matrix.shape[0]
        self.rows = Rows(
            start=matrix.indptr[:-1].astype(np.int64),
            degree=np.diff(matrix.indptr).astype(np.int64),
            total=matrix @ np.ones(matrix.shape[1]),
            neighbours=matrix.indices.astype(np.int32),
            values=matrix.data.astype(np.float32),
        )
        self._capacity = self.rows.degree.copy()
        self._used: int = matrix.nnz
        self.writes: Ints = np.zeros(self.size, np.int64)
        """How often each node has changed, so that what was derived from it can be redone."""
        self.described: list[int] = []
        """The nodes whose features were set since loading, in order."""
        self.grow(self.size)

    @property
    def degree(self) -> Ints:
        return self.rows.degree[: self.size]

    @property
    def total(self) -> Floats:
        return self.rows.total[: self.size]

    def row(self, node: int) -> tuple[Ints, Floats]:
        """Views of a node's neighbours, ascending, and of the ratings on those edges."""
        start = self.rows.start[node]
        run = slice(start, start + self.rows.degree[node])
        return self.rows.neighbours[run], self.rows.values[run]

    def knows(self, node: int) -> bool:
        """Whether a node has ratings or side information."""
        return node >= 0 and (bool(self.rows.degree[node]) or self.information.describes(node))

    def grow(self, size: int) -> None:
        self.size, length = max(self.size, size), size + 1
        start, degree, total, neighbours, values = self.rows
        self.rows = Rows(padded(start, length), padded(degree, length), padded(total, length), neighbours, values)
        self._capacity = padded(self._capacity, length)
        self.writes = padded(self.writes, length)

    def describe(self, node: int, features: Features) -> None:
        if features or node in self.information.features:
            self.information.features[node] = features
            self.described.append(node)
        self.writes[node] += 1

    def put(self, node: int, neighbour: int, value: float | None) -> float | None:
        """Set one edge, or remove it with None, and return the value that it had."""
        neighbours, values = self.row(node)
        at = int(neighbours.searchsorted(np.int32(neighbour)))
        old = float(values[at]) if at < len(neighbours) and neighbours[at] == neighbour else None
        if value is not None:
            if old is None:
                neighbours, values = self._lengthen(node)
                neighbours[at + 1 :], values[at + 1 :] = neighbours[at:-1], values[at:-1]
            neighbours[at], values[at] = neighbour, value
        elif old is not None:
            neighbours[at:-1], values[at:-1] = neighbours[at + 1 :], values[at + 1 :]
            self.rows.degree[node] -= 1
        self.rows.total[node] += (value or 0.0) - (old or 0.0)
        self.writes[node] += 1
        return old

    def _lengthen(self, node: int) -> tuple[Ints, Floats]:
        degree = int(self.rows.degree[node])
        if degree == self._capacity[node]:
            neighbours, values = self.row(node)
            start = self.rows.start[node] = self._used
            self._capacity[node] = degree + degree // 2 + 4
            self._used += int(self._capacity[node])
            self.rows = self.rows._replace(
                neighbours=padded(self.rows.neighbours, self._used),
                values=padded(self.rows.values, self._used),
            )
            self.rows.neighbours[start : start + degree] = neighbours
            self.rows.values[start : start + degree] = values
        self.rows.degree[node] += 1
        return self.row(node)


class RatingGraph:
    """Ratings by user and by item. Reads may run in parallel, but not beside a write."""

    def __init__(self, ratings: Ratings, nodes: Nodes) -> None:
        matrix = sparse.coo_array((ratings.values, (ratings.users, ratings.items)), (nodes.num_users, nodes.num_items))
        self.users = Side(matrix.tocsr(), nodes.users)
        self.items = Side(matrix.T.tocsr(), nodes.items)
        self.count = len(ratings)
        self.writes = 0
        self._sum = float(ratings.values.sum(dtype=np.float64))
        self._squares = float(np.square(ratings.values, dtype=np.float64).sum())

    def moments(self, scale: Scale) -> tuple[float, float]:
        """The ratings' mean and deviation. Two imagined ratings keep them sensible when there are few."""
        imagined = [scale.low + share * (scale.high - scale.low) for share in (0.3, 0.8)]
        mean = (self._sum + sum(imagined)) / (self.count + 2)
        square = (self._squares + sum(rating**2 for rating in imagined)) / (self.count + 2)
        return mean, max(math.sqrt(max(square - mean**2, 0)), (scale.high - scale.low) / 1000)

    def grow(self, num_users: int, num_items: int) -> None:
        self.users.grow(num_users)
        self.items.grow(num_items)

    def put(self, user: int, item: int, value: float | None) -> float | None:
        """Set one rating, or remove it with None, and return the value that it had."""
        value = None if value is None else float(np.float32(value))
        old = self.users.put(user, item, value)
        self.items.put(item, user, value)
        self.count += (old is None) - (value is None)
        self.writes += 1
        self._sum += (value or 0.0) - (old or 0.0)
        self._squares += (value or 0.0) ** 2 - (old or 0.0) ** 2
        return old

    @contextmanager
    def supposing(self, user: int, ratings: Mapping[int, float | None]) -> Iterator[None]:
        """Change some of a user's ratings, and afterwards put them back."""
        before = {item: self.put(user, item, value) for item, value in ratings.items()}
        try:
            yield
        finally:
            for item, value in before.items():
                self.put(user, item, value)


@kernel
def lower_bound(neighbours: Ints, low: int, high: int, wanted: int) -> int:
    """The first position in `low:high` whose neighbour is not below `wanted`."""
    while low < high:
        middle = (low + high) >> 1
        if neighbours[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low
