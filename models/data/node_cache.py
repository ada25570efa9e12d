"""Vectors derived from each node's own ratings and features."""

from collections.abc import Callable

import numpy as np

from tastegraph.models.arrays import Floats, Ints, padded
from tastegraph.models.data.graph import Side
from tastegraph.models.kernels.compiling import kernel


class NodeCache:
    """Computes a node's vector on first use, and again after the node has changed."""

    def __init__(self, side: Side, blank: Floats, compute: Callable[[Ints], Floats]) -> None:
        """`blank` is the vector of index -1."""
        self._side, self._blank, self._compute = side, blank, compute
        self._table = np.zeros((0, len(blank)), np.float32)
        self._current_below = np.zeros(0, np.int64)

    def table(self, nodes: Ints) -> Floats:
        """Every node's vector. Only those of `nodes` are sure to be current."""
        side = self._side
        if len(self._table) <= side.size:
            self._table = padded(self._table, side.size + 1)
            self._table[-1], self._current_below = self._blank, padded(self._current_below, side.size + 1)
        if len(stale := _stale(nodes, side.writes, self._current_below)):
            redo = np.unique(stale)
            self._table[redo] = self._compute(redo)
            self._current_below[redo] = side.writes[redo] + 1
        return self._table


@kernel
def _stale(nodes: Ints, writes: Ints, current_below: Ints) -> Ints:
    stale, count = np.empty(len(nodes), np.int64), 0
    for node in nodes:
        stale[count] = node
        count += node >= 0 and writes[node] >= current_below[node]
    return stale[:count]
