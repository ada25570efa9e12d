"""Item-to-item affinity: how much rating one item says that a user will rate another."""

from dataclasses import dataclass, field

import numpy as np

from tastegraph.models.arrays import Flags, Floats, Ints
from tastegraph.models.data.graph import RatingGraph, Rows, lower_bound
from tastegraph.models.kernels.compiling import kernel, loose_kernel
from tastegraph.models.kernels.hashing import mix

_FULLY_WALKED_ITEMS, _WALKED_RATERS, _WALKED_RATINGS = 50, 30, 60
_NEWCOMER_BOOST = 2.0
"""An item that came after training has had less time to gather ratings than the items that it competes with."""


@dataclass(frozen=True)
class Affinity:
    """Each item's strongest weights towards others as a CSR matrix, and a low-rank part. Empty before training."""

    offsets: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    targets: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    weights: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    svd_factors: Floats = field(default_factory=lambda: np.zeros((2, 0, 0), np.float32))
    """[2, rank, items]: the low-rank part of the weights is `svd_factors[0].T @ svd_factors[1]`."""
    boosts: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """What each item's affinity is multiplied by in a user's list, if trends are used."""

    def is_trained(self, num_items: int) -> Flags:
        trained = np.zeros(num_items, np.bool_)
        trained[: len(self.offsets) - 1] = np.diff(self.offsets)[:num_items] > 0
        return trained

    def scores(
        self, graph: RatingGraph, history: Ints, strengths: Floats, svd_weight: float, newcomers: Ints
    ) -> Floats:
        """Every item's affinity to a history, in which each item counts by its strength.

        Short walks over the live graph stand in for the weights that training could not give: from history items
        that have none, and towards `newcomers`.
        """
        # The kernel checks no bounds, so there is room for every item that training knew.
        scores = np.zeros(max(graph.items.size, len(self.offsets)), np.float32)
        untrained = _add_rows(scores, self.offsets, self.targets, self.weights, history, strengths)
        scores = scores[: graph.items.size]
        if svd_weight and self.svd_factors.size:
            _add_svd_factors(scores, self.svd_factors, history, strengths * np.float32(svd_weight))
        if len(untrained):
            _walk_from(scores, graph.users.rows, graph.items.rows, history[untrained], strengths[untrained])
        if len(newcomers):
            _walk_to(scores, graph.users.rows, graph.items.rows, history, strengths, newcomers)
        return scores

    def boost(self, scores: Floats) -> None:
        if len(self.boosts):
            scores[: len(self.boosts)] *= self.boosts[: len(scores)]

    def towards(self, graph: RatingGraph, history: Ints, item: int, svd_weight: float) -> Floats:
        """What each history item, at strength 1, adds to one item's score."""
        parts = _column(self.offsets, self.targets, self.weights, history, item)
        if item < self.svd_factors.shape[2]:
            inside = history < self.svd_factors.shape[2]
            parts[inside] += svd_weight * (self.svd_factors[1, :, item] @ self.svd_factors[0][:, history[inside]])
        trained = self.is_trained(graph.items.size)
        walked = ~trained[history] | ~trained[item]
        if walked.any():
            back = np.zeros(graph.items.size, np.float32)
            _walk_from(back, graph.users.rows, graph.items.rows, np.array([item], np.int32), np.ones(1, np.float32))
            degree = graph.items.degree
            parts[walked] = (back[history] * (degree[item] + 2) / (degree[history] + 2))[walked]
        return parts * self.boosts[item] if item < len(self.boosts) else parts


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


@loose_kernel
def _add_svd_factors(scores: Floats, svd_factors: Floats, history: Ints, strengths: Floats) -> None:
    for factor in range(svd_factors.shape[1]):
        interest = np.float32(0)
        for index, item in enumerate(history):
            if item < svd_factors.shape[2]:
                interest += strengths[index] * svd_factors[0, factor, item]
        for item in range(min(len(scores), svd_factors.shape[2])):
            scores[item] += interest * svd_factors[1, factor, item]


@kernel
def _column(offsets: Ints, targets: Ints, weights: Floats, history: Ints, item: int) -> Floats:
    parts = np.zeros(len(history), np.float32)
    for index, source in enumerate(history):
        if source + 1 < len(offsets):
            at = lower_bound(targets, offsets[source], offsets[source + 1], item)
            parts[index] = weights[at] if at < offsets[source + 1] and targets[at] == item else 0
    return parts


@kernel
def _spaced(rows: Rows, node: int, most: int, origin: int) -> Ints:
    """Evenly spaced neighbours, so that a hub costs what a capped node costs.

    The first is chosen by a hash of the node and the walk's `origin`, which gives every neighbour the same chance.
    """
    start, degree = rows.start[node], rows.degree[node]
    step = max(-(-degree // most), 1)
    return rows.neighbours[start + (mix(origin, node) * step >> 31) : start + degree : step]


@kernel
def _raters_each(items: int) -> int:
    """The more items that are walked from, the fewer raters of each."""
    return max(_WALKED_RATERS * _FULLY_WALKED_ITEMS // max(items, _FULLY_WALKED_ITEMS), 3)


@kernel
def _walk_from(scores: Floats, by_user: Rows, by_item: Rows, history: Ints, strengths: Floats) -> None:
    """Item to rater to item."""
    most = _raters_each(len(history))
    for index in range(len(history)):
        raters = _spaced(by_item, history[index], most, history[index])
        for user in raters:
            items = _spaced(by_user, user, _WALKED_RATINGS, history[index])
            for item in items:
                scores[item] += strengths[index] / (len(raters) + 2) / len(items)


@kernel
def _walk_to(scores: Floats, by_user: Rows, by_item: Rows, history: Ints, strengths: Floats, ends: Ints) -> None:
    """The same walk, followed backwards from where it ends, so that sampling cannot miss a rare item."""
    shares = np.zeros(len(scores), np.float32)
    for index, item in enumerate(history):
        shares[item] = strengths[index] / (by_item.degree[item] + 2)
    for end in ends:
        raters, total = _spaced(by_item, end, _raters_each(len(ends)), end), 0.0
        for user in raters:
            items = _spaced(by_user, user, _WALKED_RATINGS, end)
            for item in items:
                total += shares[item] / len(items)
        scores[end] = _NEWCOMER_BOOST * total * by_item.degree[end] / len(raters)
