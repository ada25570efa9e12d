"""Top-k lists: retrieve by affinity, then weigh by the chance of a like."""

from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Floats, Ints, top
from tastegraph.models.config import RankBy
from tastegraph.models.content import Content
from tastegraph.models.pauses import Pausing
from tastegraph.models.predictor import Predictor
from tastegraph.models.retrieval import Retriever, positive
from tastegraph.models.subject import Subject

SPARE_CANDIDATES = 50
"""How many more items than asked for are retrieved, so that weighing has something to choose from."""
_COSTLY_SLICE, _CHEAP_SLICE = 32, 1024


class Ranked(NamedTuple):
    items: Ints
    scores: Floats
    ratings: Floats
    affinity: Floats
    personal: bool


class Lists:
    def __init__(self, predictor: Predictor, content: Content) -> None:
        self.predictor = predictor
        self.retriever = Retriever(predictor.model, predictor.graph, predictor.scale, content)

    def weigher(self, model: str, rank_by: RankBy = "relevance") -> str:
        """The model that weighs a shortlist. For `auto` it is the best member that needs no subgraphs."""
        if rank_by == "rating" or self.predictor.source(model) != "auto":
            return model
        return next((name for name in ("factors", "gcmc") if name in self.predictor.scorers), model)

    def relevance(self, affinity: Floats, ratings: Floats) -> Floats:
        return positive(affinity) * self.retriever.like_chance(ratings) ** self.predictor.model.ranking.caution

    def rank(
        self, subject: Subject, k: int, model: str, rank_by: RankBy, candidates: Ints | None = None
    ) -> Pausing[Ranked]:
        """The best `k` unrated items. The caller's `candidates` are all weighed, however many."""
        history, given = subject.history()
        count = k + SPARE_CANDIDATES if candidates is None else len(candidates)
        items, affinity = self.retriever.shortlist(history, given, count, candidates)
        weigher = self.weigher(model, rank_by)
        personal = len(history) > 0 or self.predictor.knows_by_features(subject.user, weigher)
        ratings = yield from self._rate(subject, items, weigher)
        scores = ratings if rank_by == "rating" else self.relevance(affinity, ratings)
        best = top(scores, k)
        shown = ratings[best] if weigher == model else (yield from self._rate(subject, items[best], model))
        return Ranked(items[best], scores[best], shown, affinity[best], personal)

    def _rate(self, subject: Subject, items: Ints, model: str) -> Pausing[Floats]:
        ratings, size = np.empty(len(items)), slice_size(self.predictor, model)
        for start in range(0, len(items), size):
            part = items[start : start + size]
            ratings[start : start + size] = self.predictor.rate(np.full(len(part), subject.user), part, model)
            yield
        return ratings


def slice_size(predictor: Predictor, model: str) -> int:
    """How many pairs take a few milliseconds."""
    return _COSTLY_SLICE if predictor.is_costly(model) else _CHEAP_SLICE
