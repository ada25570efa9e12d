"""Lists, stage by stage: history -> candidate sources -> filters -> ranker -> rules -> page."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.config import RankBy
from tastegraph.models.data.history import History
from tastegraph.models.ensemble.predictor import UNKNOWN, Predictor
from tastegraph.models.kernels.top_k import top
from tastegraph.models.lists.candidates import Candidates, Retriever
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.filters import ItemFilter, rated_at_least
from tastegraph.models.lists.ranker import (
    SHORTLIST,
    Ranker,
    RatingRanker,
    RelevanceRanker,
    Scored,
    joined,
    rank,
    ranking_model,
)
from tastegraph.models.lists.rules import cut_to_page
from tastegraph.models.lists.weights import ListWeights


class Query(NamedTuple):
    k: int
    model: str = "auto"
    rank_by: RankBy = "relevance"
    filter: ItemFilter = ItemFilter()
    min_rating: float | None = None
    score_all: bool = False
    """Score every item that the filter leaves, whatever its affinity."""


class Page(NamedTuple):
    items: Ints
    scores: Floats
    ratings: Floats
    affinity: Floats
    personal: bool
    more: bool
    """Whether there may be a next page."""


class Lists:
    def __init__(
        self,
        predictor: Predictor,
        weights: ListWeights,
        content: Content,
        relevance: Callable[[str], Ranker] | None = None,
    ) -> None:
        """`relevance` gives the ranker for a model's name, in place of a `RelevanceRanker`."""
        self.predictor = predictor
        self.retriever = Retriever(weights, predictor.graph, predictor.scale, content)
        self.rankers: dict[RankBy, Callable[[str], Ranker]] = {
            "relevance": cache(
                relevance or partial(RelevanceRanker, predictor, like_exponent=weights.ranking.like_exponent)
            ),
            "rating": cache(partial(RatingRanker, predictor)),
        }

    def recommend(self, history: History, query: Query) -> Page:
        """The best `k` items that are not in the history and pass the filters."""
        candidates, personal = self.retriever.candidates(history), self._is_personal(history, query)
        query.filter.apply(candidates.affinity)
        if query.min_rating is None:
            ranker, is_partial = self.rankers[query.rank_by](query.model), False
            ranking = rank(ranker, history, candidates, query.k, self.predictor.pause, whole=query.score_all)
        else:
            ranking, is_partial = self._rank_above(history, query, candidates, query.min_rating)
        (items, scores, ratings), more = cut_to_page(ranking, query.k, is_partial=is_partial)
        if ratings is None:
            ratings = self.predictor.rate_many(history, items, query.model)
        return Page(items, scores, ratings, candidates.affinity[items], personal, more)

    def similar(self, item: int, k: int, allowed: ItemFilter, min_rating: float | None = None) -> tuple[Ints, Floats]:
        """The items most like one, and their scores. `min_rating` applies to what a stranger is predicted to give."""
        graph = self.predictor.graph
        candidates = self.retriever.similar_to(item, allowed, k if min_rating is None else graph.items.size)
        if min_rating is not None:
            stranger, order, done, found = History(graph, UNKNOWN), candidates.first(graph.items.size), 0, 0
            while found < k and done < len(order):
                items = order[done : 2 * done + k]
                passed, _ = rated_at_least(self.predictor, stranger, items, "auto", min_rating)
                candidates.affinity[np.delete(items, passed)] = -np.inf
                done, found = done + len(items), found + len(passed)
        best = candidates.first(k)
        return best, candidates.affinity[best]

    def _is_personal(self, history: History, query: Query) -> bool:
        if not history.is_empty():
            return True
        model = query.model if query.rank_by == "rating" else ranking_model(self.predictor, query.model)
        return self.predictor.knows_by_features(history.user, model)

    def _rank_above(self, history: History, query: Query, candidates: Candidates, least: float) -> tuple[Scored, bool]:
        """Go down the ranking, in pages that double, until enough items have a rating of at least `least`.

        Also returns whether any candidates were left untried.
        """
        # By rating, every item that is scored is rated in full, so the cheap order by relevance finds the shortlist.
        ranker, by_rating = self.rankers["relevance"](query.model), query.rank_by == "rating"
        untried = candidates._replace(affinity=candidates.affinity.copy())
        size = missing = untried.remaining() if query.score_all else query.k + SHORTLIST * by_rating
        found = []
        while missing > 0 and least <= self.predictor.scale.high:
            ranking = rank(ranker, history, untried, size, self.predictor.pause, whole=query.score_all)
            (items, scores, ratings), _ = cut_to_page(ranking, size)
            if not len(items):
                break
            untried.affinity[items] = -np.inf
            if ratings is None:
                passed, ratings = rated_at_least(self.predictor, history, items, query.model, least)
            else:
                passed, ratings = np.flatnonzero(ratings >= least), ratings[ratings >= least]
            found.append(Scored(items[passed], ratings if by_rating else scores[passed], ratings))
            size, missing = 2 * size, missing - len(passed)
        scored = joined(found)
        return scored.take(top(scored.scores, query.k + 1)), untried.remaining() > 0
