"""The first stage of a list: candidate sources, which give every item a cheap score, its affinity to a history.

`affinity_j = boost_j (sum_i strength(rating_i) W_ij + 0.002 likes_j / max(likes))`, over the history's items `i`.
The sources are the item-to-item weights `W`, popularity and, in place of the sum for an item that nobody has rated,
the similarity of its description. Affinity decides which items the ranker sees first, and no more.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Flags, Floats, Ints, padded
from tastegraph.models.data.edits import degrees
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.history import STORED, History, Overlay
from tastegraph.models.data.scale import Scale
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.top_k import top, top_with_hashed_ties
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.filters import ItemFilter
from tastegraph.models.lists.popularity import Popularity
from tastegraph.models.lists.weights import ListWeights

_STRENGTHS = (-0.15, -0.03, 0.8, 1.0, 1.2)
"""How much a rating counts, at even steps along the scale. One in the lowest quarter pushes similar items down."""
_POPULARITY, _POPULARITY_IF_SIMILAR = 0.002, 0.0002
"""The affinity of the best-liked item to any history. It orders the items that the history says nothing of."""
_MOST_UNTRAINED, _MOST_UNRATED = 200, 100
_UNRATED_RANK = 5


class Candidates(NamedTuple):
    affinity: Floats
    """[items], with -inf for an item that is no candidate."""
    seed: int
    """Of the order of ties."""
    select: Callable[[Floats, int, int], Ints] = top_with_hashed_ties

    def first(self, count: int) -> Ints:
        """The candidates with the highest affinity, in order."""
        return self.select(self.affinity, count, self.seed)

    def remaining(self) -> int:
        return int(np.count_nonzero(self.affinity > -np.inf))


class _Catalogue(NamedTuple):
    """What the sources need that is the same for every user."""

    likes: Floats
    most_likes: float
    untrained: Ints
    """The most rated of the items that training did not see."""
    unrated: Ints
    """The described items that nobody has rated."""


class Retriever:
    def __init__(self, weights: ListWeights, graph: RatingGraph, scale: Scale, content: Content) -> None:
        self._affinity, self._svd_weight = weights.affinity, weights.ranking.svd_weight
        self._graph, self._content, self._popularity = graph, content, Popularity(graph, scale)
        self._top = top_with_hashed_ties if weights.hashed_ties else lambda scores, count, seed: top(scores, count)
        self._ends = float(scale.low), float(scale.high)
        self._trained = weights.affinity.is_trained(len(weights.affinity.offsets) - 1)
        self._cached: tuple[tuple[int, ...], _Catalogue] | None = None

    def candidates(self, history: History) -> Candidates:
        """Every item but the history's own. With no history, the affinity is `boost_j likes_j / max(likes)`."""
        (items, ratings), (_, overlay) = history.row(), history.resolve()
        catalogue = self._catalogue(overlay)
        if len(items):
            scores = self._scores(items, _strengths(ratings, *self._ends), self._svd_weight, catalogue, overlay)
        else:
            scores = np.zeros(self._graph.items.size, np.float32)
        seed = _finish(scores, catalogue.likes, (_POPULARITY if len(items) else 1.0) / catalogue.most_likes, items)
        self._affinity.boost(scores)
        return Candidates(scores, seed, self._top)

    def similar_to(self, item: int, allowed: ItemFilter, count: int) -> Candidates:
        """`W_item,j`, a little popularity and `cosine(item, j)^2` of descriptions, which fades as `5 / (5 + degree)`.

        Only the best `count` of those that the filter leaves are sure to have their descriptions counted.
        """
        alone, described, catalogue = np.array([item], np.int32), self._content.flags(), self._catalogue(STORED)
        scores = self._scores(alone, np.ones(1, np.float32), 0.0, catalogue, STORED)
        _finish(scores, catalogue.likes, _POPULARITY_IF_SIMILAR / catalogue.most_likes, alone[:0])
        weight = max(scores.max(), _POPULARITY) * 5 / (5 + self._graph.items.rows.degree[item])
        scores[item] = -np.inf
        allowed.apply(scores)
        if item < len(described) and described[item] and len(best := top(scores, count)):
            within_reach = np.flatnonzero(
                described[: len(scores)] & (scores[: len(described)] >= np.float32(scores[best[-1]] - weight))
            )
            scores[within_reach] += weight * self._content.similarity(within_reach, alone, np.ones(1)).clip(0, 1) ** 2
        return Candidates(scores, item, self._top)

    def contributions(self, history: History, item: int) -> Floats:
        """[history]: what each rating adds to an item's affinity or, if nobody has rated the item, its share of it."""
        (items, ratings), (_, overlay) = history.row(), history.resolve()
        if self._graph.items.degree[item]:
            parts = self._affinity.towards(self._graph, items, item, self._svd_weight, overlay)
        else:
            described = padded(self._content.flags(), self._graph.items.size)[items]
            parts = np.zeros(len(items), np.float32)
            parts[described] = self._content.similarity(items[described], np.array([item]), np.ones(1)) * _POPULARITY
        return parts * _strengths(ratings, *self._ends)

    def _scores(
        self, items: Ints, strengths: Floats, svd_weight: float, catalogue: _Catalogue, overlay: Overlay
    ) -> Floats:
        scores = self._affinity.scores(self._graph, items, strengths, svd_weight, catalogue.untrained, overlay)
        if len(catalogue.unrated):
            # The unrated item at `rank` by cosine gets `cosine / sqrt(rank)` times the fifth best affinity. They must
            # fall away, or a large unrated catalogue would crowd out all that is known.
            scores[items] = 0
            ceiling = max(scores[top(scores, _UNRATED_RANK)[-1]], _POPULARITY)
            cosines = self._content.similarity(catalogue.unrated, items, strengths)
            best = self._top(cosines, _MOST_UNRATED, int(items.sum()))
            scores[catalogue.unrated[best]] = ceiling * cosines[best] / np.sqrt(np.arange(1, len(best) + 1))
        return scores

    def _catalogue(self, overlay: Overlay) -> _Catalogue:
        if overlay is not STORED:
            return self._read_catalogue(overlay)
        if self._cached is None or self._cached[0] != self._graph.edition:
            self._cached = self._graph.edition, self._read_catalogue(STORED)
        return self._cached[1]

    def _read_catalogue(self, overlay: Overlay) -> _Catalogue:
        items, likes = self._graph.items, self._popularity.likes(overlay)
        degree, edits = items.degree, overlay.of(items)
        if len(edits.nodes):
            degree = degree.copy()
            degree[edits.nodes] = degrees(items.rows, edits, edits.nodes)
        untrained, unrated = _without_weights(degree, self._trained, self._content.flags())
        walked = _MOST_UNTRAINED * int(self._trained.any())
        untrained = untrained[self._top(degree[untrained].astype(np.float32), walked, 0)]
        return _Catalogue(likes, float(likes.max(initial=1e-30)), untrained, unrated)


@kernel
def _strengths(ratings: Floats, low: float, high: float) -> Floats:
    strengths, steps = np.empty(len(ratings), np.float32), len(_STRENGTHS) - 1
    for at in range(len(ratings)):
        place = min(max((ratings[at] - low) / (high - low), 0.0), 1.0) * steps
        below = min(int(place), steps - 1)
        strengths[at] = _STRENGTHS[below] + (place - below) * (_STRENGTHS[below + 1] - _STRENGTHS[below])
    return strengths


@kernel
def _finish(scores: Floats, likes: Floats, weight: float, rated: Ints) -> int:
    """Add popularity and take out the rated items. Returns the sum of their indices, to seed the order of ties."""
    for item in range(len(scores)):
        scores[item] += np.float32(weight) * likes[item]
    seed = 0
    for item in rated:
        scores[item], seed = -np.inf, seed + item
    return seed


@kernel
def _without_weights(degree: Ints, trained: Flags, described: Flags) -> tuple[Ints, Ints]:
    """The rated items that training did not see, and the described ones that nobody has rated."""
    untrained, unrated, untrained_count, unrated_count = np.empty_like(degree), np.empty_like(degree), 0, 0
    for item in range(len(degree)):
        if degree[item] and not (item < len(trained) and trained[item]):
            untrained[untrained_count], untrained_count = item, untrained_count + 1
        elif not degree[item] and item < len(described) and described[item]:
            unrated[unrated_count], unrated_count = item, unrated_count + 1
    return untrained[:untrained_count], unrated[:unrated_count]
