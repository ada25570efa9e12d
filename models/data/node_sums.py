"""Sums over each node's ratings. A hub's are adjusted by what changed, so that a write to it costs no more than any."""

from collections.abc import Callable

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import Rows, Side

HUB = 2048
"""The least degree of a hub, and how many of its ratings are summed at once: float32 would lose a longer sum."""


class NodeSums:
    def __init__(self, side: Side, add_up: Callable[[Rows, Ints], Floats]) -> None:
        """`add_up` gives a row for each node. It must be a plain sum over the node's ratings, in any order."""
        self._side, self._add_up = side, add_up
        self._hubs: dict[int, tuple[int, Floats]] = {}

    def of(self, nodes: Ints) -> Floats:
        rows = self._side.rows
        is_hub = rows.degree[nodes] >= HUB
        sums = self._add_up(rows, np.where(is_hub, -1, nodes))
        for at in np.flatnonzero(is_hub).tolist():
            sums[at] = self._of_hub(int(nodes[at]))
        return sums

    def _of_hub(self, node: int) -> Floats:
        side, known = self._side, self._hubs.get(node)
        if known and (changes := side.changes_since(known[0], node)) is not None:
            neighbours, olds, news = changes
            sums: Floats = known[1] + self._total(neighbours, news) - self._total(neighbours, olds)
        else:
            sums = self._total(*side.row(node))
        self._hubs[node] = side.changes, sums
        return sums

    def _total(self, neighbours: Ints, values: Floats) -> Floats:
        """A value of NaN is no rating."""
        rated = ~np.isnan(values)
        starts = np.arange(0, count := np.count_nonzero(rated), HUB)
        pieces = Rows(starts, np.minimum(count - starts, HUB), np.zeros(0), neighbours[rated], values[rated])
        total: Floats = self._add_up(pieces, np.arange(len(starts))).sum(0, np.float64)
        return total
