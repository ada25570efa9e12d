"""Scoring the whole catalogue, cheaply: by affinity to a history, or by likeness to an item."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Flags, Floats, Ints, padded
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.scale import Scale
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.top_k import fair_top, top
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.weights import ListWeights

_STRENGTHS = (-0.15, -0.03, 0.8, 1.0, 1.2)
"""How much a rating counts, at even steps along the scale. One in the lowest quarter pushes similar items down."""
_POPULARITY = 0.002
"""The affinity of the best-liked item to any history. It orders the items that the history says nothing of."""
_SOFTNESS = 0.0002
_MOST_NEWCOMERS = 200
_RIVAL = 5
_MOST_UNRATED = 100


class _Catalogue(NamedTuple):
    """What holds for every user until the graph next changes."""

    edition: tuple[int, int, int]
    most_likes: float
    newcomers: Ints
    unrated: Ints


@kernel
def positive(affinity: float) -> float:
    """Affinity made fit to multiply by, in the same order."""
    return affinity + _SOFTNESS if affinity > 0 else _SOFTNESS / (1 - affinity / _SOFTNESS)


class Retriever:
    def __init__(self, weights: ListWeights, graph: RatingGraph, scale: Scale, content: Content) -> None:
        self._weights, self._graph, self._scale, self._content = weights, graph, scale, content
        self._trained = weights.affinity.is_trained(len(weights.affinity.offsets) - 1)
        self._known: _Catalogue | None = None
        self._likes, self._current_below = np.zeros(0, np.float32), np.zeros(0, np.int64)
        self._moments = 0.0, 0.0

    def relevance(self, affinity: Floats, ratings: Floats) -> Floats:
        deviation = self._graph.moments(self._scale)[1]
        return _relevance(affinity, ratings, self._scale.liked, deviation, self._weights.ranking.like_exponent)

    def strengths(self, ratings: Floats) -> Floats:
        return _strengths(ratings, float(self._scale.low), float(self._scale.high))

    def affinities(self, history: Ints, ratings: Floats) -> Floats:
        """Every item's affinity to a history. It may be negative, and is -inf for the history's own items."""
        if len(history):
            scores = self._scores(history, self.strengths(ratings), self._weights.ranking.svd_weight)
        else:
            scores = np.zeros(self._graph.items.size, np.float32)
        self._add_popularity(scores, _POPULARITY if len(history) else 1.0)
        self._weights.affinity.boost(scores)
        scores[history] = -np.inf
        return scores

    def contributions(self, history: Ints, ratings: Floats, item: int) -> Floats:
        """What each rating adds to an item's affinity or, for an item that nobody has rated, its share of that."""
        if self._graph.items.degree[item]:
            parts = self._weights.affinity.towards(self._graph, history, item, self._weights.ranking.svd_weight)
        else:
            described = padded(self._content.flags(), self._graph.items.size)[history]
            parts = np.zeros(len(history), np.float32)
            parts[described] = self._content.likeness(history[described], np.array([item]), np.ones(1)) * _POPULARITY
        return parts * self.strengths(ratings)

    def similarities(self, item: int, restrict: Callable[[Floats], Floats], count: int) -> Floats:
        """How like it every item is: by who rates them, with descriptions deciding where ratings say little.

        Only the best `count` of those that `restrict` leaves are sure to have their descriptions counted.
        """
        alone, described = np.array([item], np.int32), self._content.flags()
        scores = self._scores(alone, np.ones(1, np.float32), 0.0)
        self._add_popularity(scores, _SOFTNESS)
        weight = max(scores.max(), _POPULARITY) * 5 / (5 + self._graph.items.degree[item])
        scores[item] = -np.inf
        scores = restrict(scores)
        if item < len(described) and described[item] and len(best := top(scores, count)):
            hopeful = np.flatnonzero(
                described[: len(scores)] & (scores[: len(described)] >= np.float32(scores[best[-1]] - weight))
            )
            scores[hopeful] += weight * self._content.likeness(hopeful, alone, np.ones(1)).clip(0, 1) ** 2
        return scores

    def _scores(self, history: Ints, strengths: Floats, svd_weight: float) -> Floats:
        catalogue = self._catalogue()
        scores = self._weights.affinity.scores(self._graph, history, strengths, svd_weight, catalogue.newcomers)
        if len(catalogue.unrated):
            # Unrated items borrow affinity by their likeness to the history. The best one rivals the fifth item of
            # the list and the others fall away, or a large unrated catalogue would crowd out all that is known.
            scores[history] = 0
            rival = max(scores[top(scores, _RIVAL)[-1]], _POPULARITY)
            likeness = self._content.likeness(catalogue.unrated, history, strengths)
            best = fair_top(likeness, _MOST_UNRATED, int(history.sum()))
            scores[catalogue.unrated[best]] = rival * likeness[best] / np.sqrt(np.arange(1, len(best) + 1))
        return scores

    def _add_popularity(self, scores: Floats, weight: float) -> None:
        weight /= self._catalogue().most_likes
        _add_scaled(scores, self._likes, np.float32(weight))

    def _catalogue(self) -> _Catalogue:
        graph, items = self._graph, self._graph.items
        edition = graph.writes, items.size, len(items.described)
        if self._known is None or self._known.edition != edition:
            self._likes, self._current_below = padded(self._likes, items.size), padded(self._current_below, items.size)
            # Rounded, so that a write usually changes the likes of its own item alone.
            step = (self._scale.high - self._scale.low) / 1000
            mean, deviation = (step * round(each / step) for each in graph.moments(self._scale))
            if (mean, deviation) != self._moments:
                self._moments, self._current_below[:] = (mean, deviation), 0
            likes = self._likes[: items.size]
            stale = np.flatnonzero(items.writes[: items.size] >= self._current_below[: items.size])
            likes[stale] = _likes(items.total[stale], items.degree[stale], mean, deviation, self._scale.liked)
            self._current_below[stale] = items.writes[stale] + 1
            newcomers, unrated = _without_weights(items.degree, self._trained, self._content.flags())
            walked = _MOST_NEWCOMERS * int(self._trained.any())
            newcomers = newcomers[fair_top(items.degree[newcomers].astype(np.float32), walked, 0)]
            self._known = _Catalogue(edition, float(likes.max(initial=1e-30)), newcomers, unrated)
        return self._known


@kernel
def _like_chance(rating: float, liked: float, deviation: float) -> float:
    """A smooth step at the liked rating. Lists need only its shape, and it is cheaper than a calibrated one."""
    return float(1 / (1 + np.exp(min(2.2 * (liked - rating) / deviation - 0.5, 27.0))))


@kernel
def _relevance(affinity: Floats, ratings: Floats, liked: float, deviation: float, like_exponent: float) -> Floats:
    scores = np.empty(len(ratings))
    for at in range(len(ratings)):
        scores[at] = positive(np.float64(affinity[at])) * _like_chance(ratings[at], liked, deviation) ** like_exponent
    return scores


@kernel
def _strengths(ratings: Floats, low: float, high: float) -> Floats:
    strengths, steps = np.empty(len(ratings), np.float32), len(_STRENGTHS) - 1
    for at in range(len(ratings)):
        place = min(max((ratings[at] - low) / (high - low), 0.0), 1.0) * steps
        below = min(int(place), steps - 1)
        strengths[at] = _STRENGTHS[below] + (place - below) * (_STRENGTHS[below + 1] - _STRENGTHS[below])
    return strengths


@kernel
def _add_scaled(scores: Floats, more: Floats, weight: np.float32) -> None:
    for item in range(len(scores)):
        scores[item] += weight * more[item]


@kernel
def _likes(totals: Floats, degrees: Ints, mean: float, deviation: float, liked: float) -> Floats:
    likes = np.empty(len(totals))
    for at in range(len(totals)):
        likes[at] = (degrees[at] + 0.1) * _like_chance((totals[at] + 5 * mean) / (degrees[at] + 5), liked, deviation)
    return likes


@kernel
def _without_weights(degree: Ints, trained: Flags, described: Flags) -> tuple[Ints, Ints]:
    """The rated items that training did not see, and the described ones that nobody has rated."""
    newcomers, unrated, new_count, unrated_count = np.empty_like(degree), np.empty_like(degree), 0, 0
    for item in range(len(degree)):
        if degree[item] and not (item < len(trained) and trained[item]):
            newcomers[new_count], new_count = item, new_count + 1
        elif not degree[item] and item < len(described) and described[item]:
            unrated[unrated_count], unrated_count = item, unrated_count + 1
    return newcomers[:new_count], unrated[:unrated_count]
