"""A model bound to the live graph: predictions and lists, by index."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from tastegraph.models.arrays import Flags, Floats, Ints, top
from tastegraph.models.biases import predict_by_biases
from tastegraph.models.config import ModelName
from tastegraph.models.graph import RatingGraph, Side
from tastegraph.models.model import Model, Scorer
from tastegraph.models.scale import Scale
from tastegraph.models.starter import load_starter

Source = Literal["auto", "gcmc", "igmc", "starter", "fallback"]

UNKNOWN = -1
"""The index of a user or item that the graph does not hold."""
_SPARE_CANDIDATES = 50
"""How many more items than asked for are retrieved, so that weighing has something to choose from."""
_POPULARITY_BELOW = 1e-6
"""Popularity orders the items with no affinity, and stays below any affinity that matters."""


class Predictions(NamedTuple):
    ratings: Floats
    by_model: Flags
    """False where the biases answered instead."""


class Shortlist(NamedTuple):
    items: Ints
    affinity: Floats


class Recommender:
    def __init__(self, model: Model, graph: RatingGraph, scale: Scale, *, starter: bool = True) -> None:
        """A model with no members answers by the `starter` model or, without that, by biases."""
        self.model, self.graph, self.scale = model, graph, scale
        self._scorers: dict[str, Scorer] = {name: member.scorer(graph, scale) for name, member in model.members.items()}
        self._best: Source = "auto" if len(model.members) > 1 else next(iter(model.members), "fallback")
        if starter and not model.members:
            self._scorers["starter"], self._best = load_starter().scorer(graph, scale), "starter"
        self._popularity: tuple[tuple[int, int], Floats] | None = None

    def source(self, model: ModelName) -> Source:
        """What answers for `model`: itself if it is trained, and otherwise the best there is."""
        return model if model in self._scorers else self._best

    def predict(self, users: Ints, items: Ints, model: ModelName = "auto") -> Predictions:
        source = self.source(model)
        totals, weights = np.zeros(len(users)), np.zeros(len(users))
        rated = np.flatnonzero(_has_ratings(self.graph.users, users) & _has_ratings(self.graph.items, items))
        if len(rated) and source != "fallback":
            for name, weight in (self.model.blend if source == "auto" else {source: 1.0}).items():
                if weight:
                    guesses = self._scorers[name].predict(users[rated], items[rated])
                    answered = np.isfinite(guesses)
                    totals[rated[answered]] += weight * guesses[answered]
                    weights[rated[answered]] += weight
        by_model = weights > 0
        if not by_model.all():
            rest = ~by_model
            mean, _ = self.graph.moments(self.scale)
            totals[rest], weights[rest] = predict_by_biases(self.graph, users[rest], items[rest], mean), 1
        return Predictions((totals / weights).clip(*self.scale), by_model)

    def has_history(self, user: int) -> bool:
        return user != UNKNOWN and bool(self.graph.users.degree[user])

    def shortlist(self, user: int, k: int) -> Shortlist:
        """The unrated items to choose `k` from: those nearest the user's history, then well-liked ones."""
        affinity = _POPULARITY_BELOW * self._well_liked()
        if self.has_history(user):
            history, ratings = self.graph.users.row(user)
            mean, deviation = self.graph.moments(self.scale)
            z = ((ratings - mean) / deviation).clip(-2, 2)
            strengths = (1 + self.model.ranking.emphasis * z).astype(np.float32)
            affinity += self.model.affinity.scores(self.graph, history, strengths).clip(min=0)
            affinity[history] = -1
        items = top(affinity, k + _SPARE_CANDIDATES)
        items = items[affinity[items] >= 0]
        return Shortlist(items, affinity[items])

    def weigher(self, model: ModelName) -> ModelName:
        """The model that weighs a shortlist. For `auto` it is GC-MC, at a small part of IGMC's cost."""
        return "gcmc" if self.source(model) == "auto" else model

    def relevance(self, shortlist: Shortlist, ratings: Floats) -> Floats:
        """Affinity, weighed by the chance that the user likes the item, given its predicted rating."""
        return shortlist.affinity * self._like_chance(ratings) ** self.model.ranking.caution

    def _like_chance(self, ratings: Floats) -> Floats:
        chance: Floats = expit(2 * (ratings - self.scale.liked) / self.graph.moments(self.scale)[1])
        return chance.clip(min=1e-12)

    def _well_liked(self) -> Floats:
        """Each item's expected number of likes, as a share of the highest."""
        items = self.graph.items
        edition = self.graph.writes, items.size
        if self._popularity is None or self._popularity[0] != edition:
            mean, _ = self.graph.moments(self.scale)
            likes = (items.degree + 0.1) * self._like_chance((items.total + 5 * mean) / (items.degree + 5))
            self._popularity = edition, likes / likes.max(initial=0)
        return self._popularity[1]


def _has_ratings(side: Side, nodes: Ints) -> Flags:
    known: Flags = nodes != UNKNOWN
    known[known] = side.degree[nodes[known]] > 0
    return known
