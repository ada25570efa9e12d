"""The live bipartite rating graph.

Each side keeps every node's ratings as one sorted run inside a shared pool. A write shifts part of one run;
a full run moves to the end of the pool with room to grow. A write therefore costs the degree of its two
nodes at most, kernels read plain slices, and the same ratings give the same rows in any order of arrival.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tastegraph.models.arrays import Floats, Ints, padded
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.data.side_information import Features, SideInformation
from tastegraph.models.kernels.compiling import kernel

_REMEMBERED_CHANGES = 2**16
_GROWTH, _SPARE_ENTRIES = 1.5, 4
"""A full run moves to a place this many times its length, and a few entries more."""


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
        # Copying a full pool stalls every request, so each run has room to move once. A large pool's spare pages
        # take no memory until they are used.
        pool = matrix.nnz + int(_GROWTH * matrix.nnz) + _SPARE_ENTRIES * self.size
        self.rows = Rows(
            start=matrix.indptr[:-1].astype(np.int64),
            degree=np.diff(matrix.indptr).astype(np.int64),
            total=matrix @ np.ones(matrix.shape[1]),
            neighbours=padded(matrix.indices.astype(np.int32, copy=False), pool),
            values=padded(matrix.data.astype(np.float32, copy=False), pool),
        )
        self._capacity = self.rows.degree.copy()
        self._used: int = matrix.nnz
        self.writes: Ints = np.zeros(self.size, np.int64)
        """How often each node has changed, so that what was derived from it can be redone."""
        self.described: list[int] = []
        """The nodes whose features or links were set since loading, in order."""
        self.changes = 0
        """How many edges were set since loading."""
        self._log = np.empty((4, _REMEMBERED_CHANGES))
        """A ring of the latest of them: node, neighbour, old value and new value."""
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
            self._redescribed(node)

    def unlink(self, node: int) -> None:
        """Drop a node's links, which changes what is known of the nodes at their other ends too."""
        for other in self.information.unlink(node):
            self._redescribed(other)

    def _redescribed(self, node: int) -> None:
        self.described.append(node)
        self.writes[node] += 1

    def put(self, nodes: Ints, neighbours: Ints, values: Floats) -> Floats:
        """Set edges in order, removing those whose value is NaN. Returns the values that they had."""
        olds, done = np.empty_like(values), 0
        while True:
            edges = nodes[done:], neighbours[done:], values[done:], olds[done:]
            count, self._used, needed = _put(self.rows, self._capacity, self.writes, self._used, *edges)
            if not needed:
                self.changes = _remember(self._log, self.changes, nodes, neighbours, olds, values)
                return olds
            done += count
            self.rows = self.rows._replace(
                neighbours=padded(self.rows.neighbours, needed), values=padded(self.rows.values, needed)
            )

    def changes_since(self, changes: int, node: int) -> tuple[Ints, Floats, Floats] | None:
        """Each change's neighbour, old value and new value. None if the log no longer reaches that far back."""
        if self.changes - changes > _REMEMBERED_CHANGES:
            return None
        places = np.arange(changes, self.changes) % _REMEMBERED_CHANGES
        _, neighbours, olds, news = self._log[:, places[self._log[0, places] == node]]
        return neighbours.astype(np.int32), olds.astype(np.float32), news.astype(np.float32)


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

    @property
    def edition(self) -> tuple[int, ...]:
        """It changes with anything that could change an answer."""
        return self.writes, self.users.size, self.items.size, len(self.users.described), len(self.items.described)

    def moments(self, scale: Scale, change: tuple[int, float, float] = (0, 0.0, 0.0)) -> tuple[float, float]:
        """The ratings' mean and deviation, after a `change_of_moments`.

        Two imagined ratings keep them sensible when there are few.
        """
        low, high = scale.low + 0.3 * (scale.high - scale.low), scale.low + 0.8 * (scale.high - scale.low)
        count = self.count + change[0] + 2
        mean = (self._sum + change[1] + low + high) / count
        square = (self._squares + change[2] + low**2 + high**2) / count
        return mean, max(math.sqrt(max(square - mean**2, 0)), (scale.high - scale.low) / 1000)

    def grow(self, num_users: int, num_items: int) -> None:
        self.users.grow(num_users)
        self.items.grow(num_items)

    def put(self, ratings: Ratings) -> Floats:
        """Set ratings in order, removing those whose value is NaN. Returns the values that they had."""
        olds = self.users.put(ratings.users, ratings.items, ratings.values)
        self.items.put(ratings.items, ratings.users, ratings.values)
        count, total, squares = change_of_moments(olds, ratings.values)
        self.count, self._sum, self._squares = self.count + count, self._sum + total, self._squares + squares
        self.writes += 1
        return olds

    def erase(self, side: Side, node: int) -> None:
        """Remove a node's ratings, features and links."""
        # From the end, so that nothing in its own run has to shift.
        others = side.row(node)[0][::-1]
        own = np.full(len(others), node)
        users, items = (own, others) if side is self.users else (others, own)
        self.put(Ratings.of(users, items, np.full(len(others), np.nan)))
        side.unlink(node)
        side.describe(node, {})


@kernel
def _put(
    rows: Rows, capacity: Ints, writes: Ints, used: int, nodes: Ints, neighbours: Ints, values: Floats, olds: Floats
) -> tuple[int, int, int]:
    """Returns the edges done, the pool's used length, and the length that it needs if it is too short to go on."""
    for edge, node in enumerate(nodes):
        start, end = rows.start[node], rows.start[node] + rows.degree[node]
        at = lower_bound(rows.neighbours, start, end, neighbours[edge])
        had, has = at < end and rows.neighbours[at] == neighbours[edge], not np.isnan(values[edge])
        olds[edge] = rows.values[at] if had else np.nan
        if has and not had:
            if end - start == capacity[node]:
                room = int(_GROWTH * (end - start)) + _SPARE_ENTRIES
                if used + room > len(rows.values):
                    return edge, used, used + room
                _move(rows, start, end, used - start)
                at, end = at + used - start, end + used - start
                rows.start[node], capacity[node], used = used, room, used + room
            _move(rows, at, end, 1)
        elif had and not has:
            _move(rows, at + 1, end, -1)
        if has:
            rows.neighbours[at], rows.values[at] = neighbours[edge], values[edge]
        rows.degree[node] += has - had
        rows.total[node] += (np.float64(values[edge]) if has else 0.0) - (np.float64(olds[edge]) if had else 0.0)
        writes[node] += 1
    return len(nodes), used, 0


@kernel
def _remember(log: Floats, changes: int, nodes: Ints, neighbours: Ints, olds: Floats, news: Floats) -> int:
    for edge in range(len(nodes)):
        at = (changes + edge) % log.shape[1]
        log[0, at], log[1, at], log[2, at], log[3, at] = nodes[edge], neighbours[edge], olds[edge], news[edge]
    return changes + len(nodes)


@kernel
def _move(rows: Rows, start: int, end: int, by: int) -> None:
    for step in range(end - start):
        at = end - 1 - step if by > 0 else start + step
        rows.neighbours[at + by], rows.values[at + by] = rows.neighbours[at], rows.values[at]


@kernel
def change_of_moments(olds: Floats, news: Floats) -> tuple[int, float, float]:
    """What replacing ratings adds to their number, their sum and the sum of their squares. NaN is no rating."""
    count, total, squares = 0, 0.0, 0.0
    for sign, values in ((-1, olds), (1, news)):
        for value in values:
            if not np.isnan(value):
                exact = np.float64(value)
                count, total, squares = count + sign, total + sign * exact, squares + sign * exact**2
    return count, float(total), float(squares)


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
