"""Vectors derived from each node's own ratings and features."""

from collections.abc import Callable

import numpy as np

from tastegraph.models.arrays import Floats, Ints, padded
from tastegraph.models.graph import Side


class NodeCache:
    """Computes a node's vector on first use, and again after the node has changed."""

    def __init__(self, side: Side, width: int, compute: Callable[[Ints], Floats]) -> None:
        self._side, self._compute = side, compute
        self._table = np.zeros((side.size, width), np.float32)
        self._current_below = np.zeros(side.size, np.int64)

    def of(self, nodes: Ints) -> Floats:
        self._table = padded(self._table, self._side.size)
        self._current_below = padded(self._current_below, self._side.size)
        stale = self._side.writes[nodes] >= self._current_below[nodes]
        if stale.any():
            redo = np.unique(nodes[stale])
            self._table[redo] = self._compute(redo)
            self._current_below[redo] = self._side.writes[redo] + 1
        return self._table[nodes]
