"""Item-to-item affinity: how much rating one item says that a user will rate another."""

from dataclasses import dataclass, field

import numpy as np

from tastegraph.models.arrays import Floats, Ints, kernel
from tastegraph.models.graph import RatingGraph, Rows

_WALKED_ITEMS, _WALKED_RATERS, _WALKED_RATINGS = 50, 40, 100


@dataclass(frozen=True)
class Affinity:
    """Each item's strongest weights towards other items, as a CSR matrix. Empty before any training."""

    offsets: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    targets: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    weights: Floats = field(default_factory=lambda: np.zeros(0, np.float32))

    def scores(self, graph: RatingGraph, history: Ints, strengths: Floats) -> Floats:
        """Every item's affinity to a history, in which each item counts by its strength.

        An item that has no trained weights spreads its strength by a short walk over the live graph.
        """
        scores = np.zeros(graph.items.size, np.float32)
        untrained = _add_rows(scores, self.offsets, self.targets, self.weights, history, strengths)
        if len(untrained):
            _walk(scores, graph.users.rows, graph.items.rows, history[untrained], strengths[untrained])
        return scores


@kernel
def _add_rows(scores: Floats, offsets: Ints, targets: Ints, weights: Floats, history: Ints, strengths: Floats) -> Ints:
    untrained, count = np.empty(len(history), np.int64), 0
    for index, item in enumerate(history):
        if item + 1 < len(offsets) and offsets[item] < offsets[item + 1]:
            strength = strengths[index]
            for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                scores[np.uint32(targets[entry])] += strength * weights[entry]
        else:
            untrained[count] = index
            count += 1
    return untrained[:count]


@kernel
def _walk(scores: Floats, by_user: Rows, by_item: Rows, history: Ints, strengths: Floats) -> None:
    """Item to rater to item, over evenly spaced neighbours, so that a hub costs what a capped node costs."""
    starts = min(len(history), _WALKED_ITEMS)
    for start in range(starts):
        index = start * len(history) // starts
        item = history[index]
        raters = min(by_item.degree[item], _WALKED_RATERS)
        for draw in range(raters):
            user = by_item.neighbours[by_item.start[item] + draw * by_item.degree[item] // raters]
            degree = by_user.degree[user]
            steps = min(degree, _WALKED_RATINGS)
            share = strengths[index] / (raters + 2) / steps
            for step in range(steps):
                scores[by_user.neighbours[by_user.start[user] + step * degree // steps]] += share
