"""Item-to-item affinity: how much rating one item says that a user will rate another."""

from dataclasses import dataclass, field

import numpy as np

from tastegraph.models.arrays import Flags, Floats, Ints
from tastegraph.models.data.edits import degrees
from tastegraph.models.data.graph import RatingGraph, lower_bound
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.kernels.compiling import kernel, loose_kernel
from tastegraph.models.lists.walks import walk_from, walk_to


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
        self,
        graph: RatingGraph,
        history: Ints,
        strengths: Floats,
        svd_weight: float,
        untrained: Ints,
        overlay: Overlay = STORED,
    ) -> Floats:
        """[items]: `score_j = sum_i strength_i (W + svd_weight L)_ij`, over the history's items `i`.

        `W` is the sparse part and `L` the low-rank one. Short walks over the live graph stand in for the weights that
        training could not give: from history items that have none, and towards the `untrained` items.
        """
        # The kernel checks no bounds, so there is room for every item that training knew.
        scores = np.zeros(max(graph.items.size, len(self.offsets)), np.float32)
        rowless = _add_rows(scores, self.offsets, self.targets, self.weights, history, strengths)
        scores = scores[: graph.items.size]
        if svd_weight and self.svd_factors.size:
            _add_svd_factors(scores, self.svd_factors, history, strengths * np.float32(svd_weight))
        if len(rowless):
            walk_from(scores, graph, overlay, history[rowless], strengths[rowless])
        if len(untrained):
            walk_to(scores, graph, overlay, history, strengths, untrained)
        return scores

    def boost(self, scores: Floats) -> None:
        if len(self.boosts):
            scores[: len(self.boosts)] *= self.boosts[: len(scores)]

    def towards(self, graph: RatingGraph, history: Ints, item: int, svd_weight: float, overlay: Overlay) -> Floats:
        """[history]: what each history item, at strength 1, adds to one item's score."""
        parts = _column(self.offsets, self.targets, self.weights, history, item)
        if item < self.svd_factors.shape[2]:
            inside = history < self.svd_factors.shape[2]
            parts[inside] += svd_weight * (self.svd_factors[1, :, item] @ self.svd_factors[0][:, history[inside]])
        trained = self.is_trained(graph.items.size)
        walked = ~trained[history] | ~trained[item]
        if walked.any():
            back = np.zeros(graph.items.size, np.float32)
            walk_from(back, graph, overlay, np.array([item], np.int32), np.ones(1, np.float32))
            degree = degrees(graph.items.rows, overlay.of(graph.items), history)
            parts[walked] = (back[history] * (graph.items.degree[item] + 2) / (degree + 2))[walked]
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
