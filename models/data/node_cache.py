"""Vectors derived from each node's own ratings and features."""

from collections.abc import Callable

import numpy as np

from tastegraph.models.arrays import Floats, Ints, padded
from tastegraph.models.data.edits import NO_EDITS, Edits
from tastegraph.models.data.graph import Side, lower_bound
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.kernels.compiling import kernel


class NodeCache:
    """Computes a node's vector on first use, and again after the node has changed."""

    def __init__(self, side: Side, blank: Floats, compute: Callable[[Ints, Edits], Floats]) -> None:
        """`blank` is the vector of index -1."""
        self._side, self._blank, self._compute = side, blank, compute
        self._table = np.zeros((0, len(blank)), np.float32)
        self._current_below = np.zeros(0, np.int64)

    def lookup(self, nodes: Ints, overlay: Overlay) -> tuple[Floats, Ints]:
        """A table of vectors, and each node's row in it. A node that the overlay edits is folded in afresh."""
        if overlay is STORED or not len(edited := _edited(edits := overlay.of(self._side), nodes)):
            return self._current(nodes), nodes
        known, changed = overlay.folded_in.setdefault(self, {}), nodes[edited].tolist()
        distinct = set(changed)
        if missing := sorted(distinct - known.keys()):
            known.update(zip(missing, self._compute(np.array(missing), edits).astype(np.float32), strict=True))
        if len(distinct) == 1 and len(edited) == len(nodes):
            # The user of a list, who is in every pair.
            return known[changed[0]][None], np.zeros(len(nodes), np.int64)
        others = nodes.copy()
        others[edited] = -1
        table = self._current(others)[others]
        table[edited] = [known[node] for node in changed]
        return table, np.arange(len(nodes))

    def _current(self, nodes: Ints) -> Floats:
        """Every node's vector. Only those of `nodes` are sure to be current."""
        side = self._side
        if len(self._table) <= side.size:
            self._table = padded(self._table, side.size + 1)
            self._table[-1], self._current_below = self._blank, padded(self._current_below, side.size + 1)
        if len(stale := _stale(nodes, side.writes, self._current_below)):
            redo = np.unique(stale)
            self._table[redo] = self._compute(redo, NO_EDITS)
            self._current_below[redo] = side.writes[redo] + 1
        return self._table


@kernel
def _edited(edits: Edits, nodes: Ints) -> Ints:
    """The positions of the nodes that have edits."""
    found, count, edited = np.empty(len(nodes), np.int64), 0, edits.nodes
    for at in range(len(nodes)):
        edit = lower_bound(edited, 0, len(edited), nodes[at])
        found[count], count = at, count + (edit < len(edited) and edited[edit] == nodes[at])
    return found[:count]


@kernel
def _stale(nodes: Ints, writes: Ints, current_below: Ints) -> Ints:
    stale, count = np.empty(len(nodes), np.int64), 0
    for node in nodes:
        stale[count] = node
        count += node >= 0 and writes[node] >= current_below[node]
    return stale[:count]
