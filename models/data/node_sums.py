"""Sums over each node's ratings. A hub's are adjusted by what changed, so that a write to it costs no more than any."""

from collections.abc import Callable

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.edits import Edits, degrees, edited_rows
from tastegraph.models.data.graph import Rows, Side

HUB = 2048
"""The least degree of a hub, and how many of its ratings are summed at once: float32 would lose a longer sum."""


class NodeSums:
    def __init__(self, side: Side, add_up: Callable[[Rows, Ints], Floats]) -> None:
        """`add_up` gives a row for each node. It must be a plain sum over the node's ratings, in any order."""
        self._side, self._add_up = side, add_up
        self._hubs: dict[int, tuple[int, Floats]] = {}

    def of(self, nodes: Ints, edits: Edits) -> Floats:
        rows = self._side.rows
        is_hub = degrees(rows, edits, nodes) >= HUB
        sums = self._add_up(*edited_rows(rows, edits, np.where(is_hub, -1, nodes)))
        for at in np.flatnonzero(is_hub).tolist():
            own = edits.nodes == nodes[at]
            stored = self._of_hub(int(nodes[at]))
            sums[at] = self._adjusted(stored, edits.neighbours[own].astype(np.int32), edits.olds[own], edits.news[own])
        return sums

    def _of_hub(self, node: int) -> Floats:
        side, known = self._side, self._hubs.get(node)
        if known and known[0] == side.changes:
            return known[1]
        if known and (changes := side.changes_since(known[0], node)) is not None:
            sums = self._adjusted(known[1], *changes)
        else:
            sums = self._total(*side.row(node))
        self._hubs[node] = side.changes, sums
        return sums

    def _adjusted(self, sums: Floats, neighbours: Ints, olds: Floats, news: Floats) -> Floats:
        return sums + self._total(neighbours, news) - self._total(neighbours, olds) if len(neighbours) else sums

    def _total(self, neighbours: Ints, values: Floats) -> Floats:
        """A value of NaN is no rating."""
        rated = ~np.isnan(values)
        starts = np.arange(0, count := np.count_nonzero(rated), HUB)
        pieces = Rows(starts, np.minimum(count - starts, HUB), np.zeros(0), neighbours[rated], values[rated])
        total: Floats = self._add_up(pieces, np.arange(len(starts))).sum(0, np.float64)
        return total
