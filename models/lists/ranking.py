"""Top-k lists: retrieve by affinity, then weigh by the chance of a like."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.config import RankBy
from tastegraph.models.ensemble.predictor import UNKNOWN, Predictor
from tastegraph.models.kernels.top_k import fair_top, top
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.retrieval import Retriever, positive
from tastegraph.models.lists.subject import Subject
from tastegraph.models.lists.weights import ListWeights

_SPARE = 50
"""How many more items than asked for are weighed at first."""
_COSTLY_DEPTH, _CHEAP_DEPTH = 500, 5000
"""How many more at most, should the first ones not settle the list."""
_SMALL_GRAPH = 30_000
"""With more ratings than this, subgraphs cost more, so costly weighing goes less deep."""
_COSTLY_SLICE, _CHEAP_SLICE = 16, 1024

_Found = tuple[Ints, Floats, Floats, bool]
"""Items, scores, ratings, and whether there may be more."""


class Eligible(NamedTuple):
    among: Ints | None = None
    """None is the whole catalogue."""
    barred: Ints = np.zeros(0, np.int64)
    min_rating: float | None = None

    def restrict(self, scores: Floats) -> Floats:
        """The scores, with -inf for every item that is left out. It may overwrite them."""
        if self.among is not None:
            whole, scores = scores, np.full_like(scores, -np.inf)
            scores[self.among] = whole[self.among]
        if len(self.barred):
            scores[self.barred] = -np.inf
        return scores


class Wanted(NamedTuple):
    k: int
    model: str = "auto"
    rank_by: RankBy = "relevance"
    eligible: Eligible = Eligible()
    weigh_all: bool = False
    """Weigh every eligible item, whatever its affinity."""


class Ranked(NamedTuple):
    items: Ints
    scores: Floats
    ratings: Floats
    affinity: Floats
    personal: bool
    more: bool
    """Whether other items may be eligible."""


class Lists:
    def __init__(self, predictor: Predictor, weights: ListWeights, content: Content) -> None:
        self.predictor = predictor
        self.retriever = Retriever(weights, predictor.graph, predictor.scale, content)

    def weigher(self, model: str, rank_by: RankBy = "relevance") -> str:
        """The model that weighs a shortlist. For `auto` it is the best member that needs no subgraphs."""
        if rank_by == "rating" or self.predictor.source(model) != "auto":
            return model
        return next(iter(self.predictor.cheap), model)

    def rank(self, subject: Subject, wanted: Wanted) -> Ranked:
        """The best `k` eligible items that the subject has not rated."""
        history, given = subject.history()
        affinity = wanted.eligible.restrict(self.retriever.affinities(history, given))
        weigher = self.weigher(wanted.model, wanted.rank_by)
        personal = len(history) > 0 or self.predictor.knows_by_features(subject.user, weigher)
        if wanted.eligible.min_rating is None:
            items, scores, ratings, more = self._best(subject, wanted, affinity)
            if weigher != wanted.model:
                ratings = self._rate(subject, items, wanted.model)
        else:
            items, scores, ratings, more = self._best_above(subject, wanted, affinity.copy())
        return Ranked(items, scores, ratings, affinity[items], personal, more)

    def similar(self, item: int, k: int, eligible: Eligible) -> tuple[Ints, Floats]:
        """`min_rating` applies to the rating that a stranger is predicted to give."""
        least = eligible.min_rating
        scores = self.retriever.similarities(
            item, eligible.restrict, k if least is None else self.predictor.graph.items.size
        )
        if least is not None:
            stranger, order = Subject(self.predictor.graph, UNKNOWN), fair_top(scores, len(scores), item)
            done = found = 0
            while found < k and done < len(order):
                items = order[done : 2 * done + k]
                passed, _ = self._reaching(stranger, items, "auto", least)
                scores[np.delete(items, passed)] = -np.inf
                done, found = done + len(items), found + len(passed)
        best = fair_top(scores, k, item)
        return best, scores[best]

    def _best(self, subject: Subject, wanted: Wanted, affinity: Floats) -> _Found:
        """With the weigher's ratings.

        Relevance never exceeds affinity, so weighing goes only as deep as an item could still enter the list. The
        order is then the same whatever `k` is, and pages join up.
        """
        k, weigher = wanted.k, self.weigher(wanted.model, wanted.rank_by)
        deepest, growth = k + _CHEAP_DEPTH, 4
        if self.predictor.is_costly(weigher):
            deepest, growth = k + _COSTLY_DEPTH * _SMALL_GRAPH // max(self.predictor.graph.count, _SMALL_GRAPH), 2
        salt = int(subject.graph.users.row(subject.user)[0].sum())
        items = fair_top(affinity, len(affinity) if wanted.weigh_all else k + _SPARE, salt)
        ratings = self._rate(subject, items, weigher)
        while True:
            pulls = affinity[items]
            scores = ratings if wanted.rank_by == "rating" else self.retriever.relevance(pulls, ratings)
            best = top(scores, k)
            done = wanted.rank_by == "rating" or not k < len(items) < deepest
            if done or scores[best[-1]] >= positive(float(pulls[-1])):
                break
            if not len(deeper := fair_top(affinity, min(growth * len(items), deepest), salt)[len(items) :]):
                break
            items, ratings = (
                np.append(items, deeper),
                np.append(ratings, self._rate(subject, deeper, weigher)),
            )
        return items[best], scores[best], ratings[best], len(items) > k

    def _best_above(self, subject: Subject, wanted: Wanted, affinity: Floats) -> _Found:
        """Go down the ranking, in pages that double, until `k` items reach the least rating."""
        k, least, model = wanted.k, wanted.eligible.min_rating, wanted.model
        assert least is not None
        # By rating, every item that is weighed is rated in full, so the cheap order by relevance finds the pool.
        by_rating = wanted.rank_by == "rating"
        enough = _count(affinity) if wanted.weigh_all else k + _SPARE * by_rating
        page, found = wanted._replace(k=enough or 1, rank_by="relevance"), [(np.zeros(0, int), *np.zeros((2, 0)))]
        while sum(len(part[0]) for part in found) < enough and _count(affinity) and least <= self.predictor.scale.high:
            items, scores, ratings, _ = self._best(subject, page, affinity)
            affinity[items] = -np.inf
            if self.weigher(model) == model:
                passed: Ints = np.flatnonzero(ratings >= least)
                ratings = ratings[passed]
            else:
                passed, ratings = self._reaching(subject, items, model, least)
            found.append((items[passed], ratings if by_rating else scores[passed], ratings))
            page = page._replace(k=2 * page.k)
        items, scores, ratings = map(np.concatenate, zip(*found, strict=True))
        best = top(scores, k)
        return items[best], scores[best], ratings[best], len(items) > k or (len(items) == k and _count(affinity) > 0)

    def _reaching(self, subject: Subject, items: Ints, model: str, least: float) -> tuple[Ints, Floats]:
        """The positions of the items whose rating is at least `least`, and those ratings."""
        bounds = self._rate(subject, items, model, _CHEAP_SLICE, self.predictor.at_most)
        hopeful = np.flatnonzero(bounds >= least)
        ratings = self._rate(subject, items[hopeful], model)
        return hopeful[ratings >= least], ratings[ratings >= least]

    def _rate(
        self,
        subject: Subject,
        items: Ints,
        model: str,
        size: int | None = None,
        rate: Callable[[Ints, Ints, str], Floats] | None = None,
    ) -> Floats:
        ratings, size = np.empty(len(items)), size or slice_size(self.predictor, model)
        for start in range(0, len(items), size):
            if start:
                self.predictor.pause()
            part = items[start : start + size]
            ratings[start : start + size] = (rate or self.predictor.rate)(np.full(len(part), subject.user), part, model)
        self.predictor.pause()
        return ratings


def slice_size(predictor: Predictor, model: str) -> int:
    """How many pairs take a few milliseconds."""
    return _COSTLY_SLICE if predictor.is_costly(model) else _CHEAP_SLICE


def _count(scores: Floats) -> int:
    return int(np.count_nonzero(scores > -np.inf))
