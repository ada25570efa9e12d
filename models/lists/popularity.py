"""How many users like each item, estimated from its number of ratings and their mean."""

import numpy as np

from tastegraph.models.arrays import Floats, Ints, padded
from tastegraph.models.data.edits import tally
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.data.scale import Scale
from tastegraph.models.kernels.compiling import kernel


class Popularity:
    """`likes_j = (n_j + 0.1) like_probability((sum_j + 5 mean) / (n_j + 5))`, for an item with `n_j` ratings."""

    def __init__(self, graph: RatingGraph, scale: Scale) -> None:
        self._graph, self._scale = graph, scale
        self._likes, self._current_below = np.zeros(0, np.float32), np.zeros(0, np.int64)
        self._moments = 0.0, 0.0

    def likes(self, overlay: Overlay) -> Floats:
        """[items]. The caller must not change it."""
        items, stored = self._graph.items, self._stored()
        if overlay is STORED:
            return stored
        edits, moments = overlay.of(items), self._rounded_moments(overlay)
        redo = edits.nodes if moments == self._moments else np.arange(items.size)
        likes = stored.copy()
        likes[redo] = _likes(*tally(items.rows, edits, redo), *moments, self._scale.liked)
        return likes

    def _stored(self) -> Floats:
        items = self._graph.items
        self._likes, self._current_below = padded(self._likes, items.size), padded(self._current_below, items.size)
        if (moments := self._rounded_moments(STORED)) != self._moments:
            self._moments, self._current_below[:] = moments, 0
        stale = np.flatnonzero(items.writes[: items.size] >= self._current_below[: items.size])
        self._likes[stale] = _likes(items.degree[stale], items.total[stale], *moments, self._scale.liked)
        self._current_below[stale] = items.writes[stale] + 1
        return self._likes[: items.size]

    def _rounded_moments(self, overlay: Overlay) -> tuple[float, float]:
        """Rounded, so that a write usually changes the likes of its own item alone."""
        step = (self._scale.high - self._scale.low) / 1000
        mean, deviation = self._graph.moments(self._scale, overlay.change)
        return step * round(mean / step), step * round(deviation / step)


@kernel
def like_probability(rating: float, liked: float, deviation: float) -> float:
    """`sigmoid(2.2 (rating - liked) / deviation + 0.5)`.

    Lists need only the shape of this step at the liked rating, and it is cheaper than the calibrated one.
    """
    return float(1 / (1 + np.exp(min(2.2 * (liked - rating) / deviation - 0.5, 27.0))))


@kernel
def _likes(degrees: Ints, totals: Floats, mean: float, deviation: float, liked: float) -> Floats:
    likes = np.empty(len(totals))
    for at in range(len(totals)):
        shrunk_mean = (totals[at] + 5 * mean) / (degrees[at] + 5)
        likes[at] = (degrees[at] + 0.1) * like_probability(shrunk_mean, liked, deviation)
    return likes
