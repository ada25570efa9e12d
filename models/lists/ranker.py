"""The third stage of a list: a ranker scores the first candidates, and they are put in the order of its scores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.batches import in_batches
from tastegraph.models.data.history import History
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.top_k import top
from tastegraph.models.lists.candidates import Candidates
from tastegraph.models.lists.popularity import like_probability

SHORTLIST = 50
"""How many more candidates than asked for are scored at first."""
_COSTLY_DEPTH, _CHEAP_DEPTH = 500, 5000
"""How many more at most, should the first ones not settle the list."""
_SMALL_GRAPH = 30_000
"""With more ratings than this, subgraphs cost more, so fewer are extracted."""
_FLOOR = 0.0002


class Scored(NamedTuple):
    items: Ints
    scores: Floats
    ratings: Floats | None = None
    """The predicted ratings that the list shows, if they were found on the way."""

    def take(self, positions: Ints | slice) -> "Scored":
        items, scores, ratings = self
        return Scored(items[positions], scores[positions], None if ratings is None else ratings[positions])


def joined(parts: Sequence[Scored]) -> Scored:
    if len(parts) < 2:
        return parts[0] if parts else Scored(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
    items, scores, ratings = zip(*parts, strict=True)
    return Scored(
        np.concatenate(items), np.concatenate(scores), None if ratings[0] is None else np.concatenate(ratings)
    )


class Ranker(ABC):
    """Its scores may be any finite numbers, and need have nothing to do with affinity."""

    batch_size: int = 1024
    """How many candidates it scores in a few milliseconds."""
    growth: int = 4
    """How many times deeper each round of scoring goes than the one before."""

    @abstractmethod
    def score(self, history: History, items: Ints, affinity: Floats) -> Scored:
        """`items` and `affinity` are [batch]. It must not pause, so that a batch sees one state of the graph."""

    def depth(self, history: History, k: int) -> int:
        """How many candidates it scores at most, for a list of `k`."""
        return k + SHORTLIST

    def bound(self, affinity: float) -> float:
        """A score that no candidate with at most this affinity exceeds. A finite one lets scoring stop early."""
        return math.inf


class RatingRanker(Ranker):
    """The score is the predicted rating."""

    def __init__(self, predictor: Predictor, model: str) -> None:
        self._predictor, self._model, self.batch_size = predictor, model, predictor.batch_size(model)

    def score(self, history: History, items: Ints, affinity: Floats) -> Scored:
        ratings = self._predictor.rate_for(history, items, self._model)
        return Scored(items, ratings, ratings)


class RelevanceRanker(Ranker):
    """`score = soft_relu(affinity) like_probability(rating)^like_exponent`, with the rating of `ranking_model`."""

    def __init__(self, predictor: Predictor, model: str, like_exponent: float) -> None:
        self._predictor, self._model, self._like_exponent = predictor, ranking_model(predictor, model), like_exponent
        self._ratings_are_shown, self._costly = self._model == model, predictor.is_costly(self._model)
        self.batch_size, self.growth = predictor.batch_size(self._model), 2 if self._costly else 4

    def score(self, history: History, items: Ints, affinity: Floats) -> Scored:
        ratings, scale = self._predictor.rate_for(history, items, self._model), self._predictor.scale
        _, deviation = history.graph.moments(scale, history.resolve()[1].change)
        scores = _relevance(affinity, ratings, scale.liked, deviation, self._like_exponent)
        return Scored(items, scores, ratings if self._ratings_are_shown else None)

    def depth(self, history: History, k: int) -> int:
        if not self._costly:
            return k + _CHEAP_DEPTH
        ratings = history.graph.count + history.resolve()[1].change[0]
        return k + max(_COSTLY_DEPTH * _SMALL_GRAPH // max(ratings, _SMALL_GRAPH), SHORTLIST)

    def bound(self, affinity: float) -> float:
        """A probability is at most 1. So the order is the same whatever `k` is, and pages join up."""
        return soft_relu(affinity)


def ranking_model(predictor: Predictor, model: str) -> str:
    """The model whose ratings go into relevance. For `auto` it is the best member that needs no subgraphs."""
    return next(iter(predictor.cheap), model) if predictor.source(model) == "auto" else model


def rank(
    ranker: Ranker, history: History, candidates: Candidates, k: int, pause: Callable[[], None], *, whole: bool = False
) -> Scored:
    """The best `k + 1` of the candidates within the ranker's depth, or of the `whole` of them, best first.

    The one to spare only shows that there are more: a candidate that was not scored might have beaten it.
    """
    affinity = candidates.affinity
    depth = len(affinity) if whole else ranker.depth(history, k)
    reach, done = depth if whole else min(k + SHORTLIST, depth), 0
    parts: list[Scored] = []

    def score(batch: slice) -> Scored:
        items = fresh[batch]
        return ranker.score(history, items, affinity[items])

    while True:
        fresh = candidates.first(reach)[done:]
        parts += in_batches(len(fresh), ranker.batch_size, score, pause)
        scored, done = joined(parts), done + len(fresh)
        best = top(scored.scores, k + 1)
        if done < reach or reach == depth:
            break
        if len(best) >= k and scored.scores[best[k - 1]] >= ranker.bound(float(affinity[fresh[-1]])):
            break
        reach = min(ranker.growth * reach, depth)
    return scored.take(best)


@kernel
def soft_relu(affinity: float) -> float:
    """`a + f` for `a > 0` and `f / (1 - a / f)` otherwise, with a small `f`.

    It rises with `a` and is always positive, so that multiplying it by a higher probability never lowers a score.
    """
    return affinity + _FLOOR if affinity > 0 else _FLOOR / (1 - affinity / _FLOOR)


@kernel
def _relevance(affinity: Floats, ratings: Floats, liked: float, deviation: float, like_exponent: float) -> Floats:
    scores = np.empty(len(ratings))
    for at in range(len(ratings)):
        probability = like_probability(ratings[at], liked, deviation)
        scores[at] = soft_relu(np.float64(affinity[at])) * probability**like_exponent
    return scores
