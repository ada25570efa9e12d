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

Source = Literal["auto", "gcmc", "igmc", "fallback"]

UNKNOWN = -1
"""The index of a user or item that the graph does not hold."""
_SPARE_CANDIDATES = 50
"""How many more items than asked for are retrieved, so that weighing has something to choose from."""
_POPULARITY_BELOW = 1e-6
"""Popularity orders the items with no affinity, and stays below any affinity that matters."""


class Predictions(NamedTuple):
    ratings: Floats
    user_known: Flags
    item_known: Flags
    source: Source
    """What answered where both are known. The other pairs get the fallback."""


class Shortlist(NamedTuple):
    items: Ints
    affinity: Floats


class Recommender:
    def __init__(self, model: Model, graph: RatingGraph, scale: Scale) -> None:
        self.model, self.graph, self.scale = model, graph, scale
        self._scorers: dict[str, Scorer] = {name: member.scorer(graph) for name, member in model.members.items()}
        self._popularity: tuple[tuple[int, int], Floats] | None = None

    def source(self, model: ModelName) -> Source:
        """What answers for `model`: itself if it is trained, and otherwise the best there is."""
        if model in self._scorers:
            return model
        return "auto" if len(self._scorers) > 1 else next(iter(self.model.members), "fallback")

    def predict(self, users: Ints, items: Ints, model: ModelName = "auto") -> Predictions:
        user_known, item_known = _known(self.graph.users, users), _known(self.graph.items, items)
        source = self.source(model)
        weights = self.model.blend if source == "auto" else {source: 1.0}
        known = user_known & item_known & (source != "fallback")
        ratings = np.zeros(len(users))
        if known.any():
            for name, weight in weights.items():
                ratings[known] += weight * self._scorers[name].predict(users[known], items[known])
        if not known.all():
            ratings[~known] = predict_by_biases(self.graph, users[~known], items[~known], self._mean)
        return Predictions(ratings.clip(*self.scale), user_known, item_known, source)

    def has_history(self, user: int) -> bool:
        return user != UNKNOWN and bool(self.graph.users.degree[user])

    def shortlist(self, user: int, k: int) -> Shortlist:
        """The unrated items to choose `k` from: those nearest the user's history, then well-liked ones."""
        affinity = _POPULARITY_BELOW * self._well_liked()
        if self.has_history(user):
            history, ratings = self.graph.users.row(user)
            z = ((ratings - self._mean) / self._deviation).clip(-2, 2)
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

    @property
    def _mean(self) -> float:
        return self.graph.mean if self.graph.count else (self.scale.low + self.scale.high) / 2

    @property
    def _deviation(self) -> float:
        return max(self.graph.deviation, (self.scale.high - self.scale.low) / 1000)

    def _like_chance(self, ratings: Floats) -> Floats:
        chance: Floats = expit(2 * (ratings - self.scale.liked) / self._deviation)
        return chance.clip(min=1e-12)

    def _well_liked(self) -> Floats:
        """Each item's expected number of likes, as a share of the highest."""
        items = self.graph.items
        edition = self.graph.writes, items.size
        if self._popularity is None or self._popularity[0] != edition:
            likes = (items.degree + 0.1) * self._like_chance((items.total + 5 * self._mean) / (items.degree + 5))
            self._popularity = edition, likes / likes.max(initial=0)
        return self._popularity[1]


def _known(side: Side, nodes: Ints) -> Flags:
    known: Flags = nodes != UNKNOWN
    known[known] = side.degree[nodes[known]] > 0
    return known
