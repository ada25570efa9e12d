"""Scoring the whole catalogue, cheaply: by affinity to a history, or by likeness to an item."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tastegraph.models.arrays import Floats, Ints, top
from tastegraph.models.content import Content
from tastegraph.models.graph import RatingGraph
from tastegraph.models.model import Model
from tastegraph.models.scale import Scale

_STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0), (-0.15, -0.03, 0.8, 1.0, 1.2)
"""How much a rating counts, by its place in the scale. One in the lowest quarter pushes similar items down."""
_POPULARITY = 0.002
"""The affinity of the best-liked item to any history. It orders the items that the history says nothing of."""
_SOFTNESS = 0.0002
_MOST_NEWCOMERS = 200
_RIVAL = 5
_MOST_UNRATED = 100


class _Catalogue(NamedTuple):
    """What holds for every user until the graph next changes."""

    edition: tuple[int, int, int]
    well_liked: Floats
    newcomers: Ints
    unrated: Ints


def positive(affinity: Floats) -> Floats:
    """Affinity made fit to multiply by, in the same order."""
    scaled = affinity.astype(np.float64) / _SOFTNESS
    softened: Floats = _SOFTNESS * (scaled.clip(min=0) + 1 / (1 - scaled.clip(max=0)))
    return softened


class Retriever:
    def __init__(self, model: Model, graph: RatingGraph, scale: Scale, content: Content) -> None:
        self._model, self._graph, self._scale, self._content = model, graph, scale, content
        self._known: _Catalogue | None = None

    def like_chance(self, ratings: Floats) -> Floats:
        """A smooth step at the liked rating. Lists need only its shape, and it is cheaper than a calibrated one."""
        chance: Floats = expit(2.2 * (ratings - self._scale.liked) / self._graph.moments(self._scale)[1] + 0.5)
        return chance.clip(min=1e-12)

    def strengths(self, ratings: Floats) -> Floats:
        low, high = self._scale
        return np.asarray(np.interp((ratings - low) / (high - low), *_STRENGTHS), np.float32)

    def affinities(self, history: Ints, ratings: Floats) -> Floats:
        """Every item's affinity to a history. It may be negative, and is -inf for the history's own items."""
        scores = self._catalogue().well_liked.copy()
        if len(history):
            scores = _POPULARITY * scores + self._scores(history, self.strengths(ratings), self._model.ranking.breadth)
        self._model.affinity.boost(scores)
        scores[history] = -np.inf
        return scores

    def contributions(self, history: Ints, ratings: Floats, item: int) -> Floats:
        """What each rating adds to an item's affinity or, for an item that nobody has rated, its share of that."""
        if self._graph.items.degree[item]:
            parts = self._model.affinity.towards(self._graph, history, item, self._model.ranking.breadth)
        else:
            described = np.isin(history, self._content.described())
            parts = np.zeros(len(history), np.float32)
            parts[described] = self._content.likeness(history[described], np.array([item]), np.ones(1)) * _POPULARITY
        return parts * self.strengths(ratings)

    def similarities(self, item: int) -> Floats:
        """How like it every item is: by who rates them, with descriptions deciding where ratings say little."""
        alone, catalogue, described = np.array([item], np.int32), self._catalogue(), self._content.described()
        scores = self._scores(alone, np.ones(1, np.float32), 0.0) + _SOFTNESS * catalogue.well_liked
        weight = max(scores.max(), _POPULARITY) * 5 / (5 + self._graph.items.degree[item])
        scores[described] += weight * self._content.likeness(described, alone, np.ones(1)).clip(min=0) ** 2
        scores[item] = -np.inf
        return scores

    def _scores(self, history: Ints, strengths: Floats, breadth: float) -> Floats:
        catalogue = self._catalogue()
        scores = self._model.affinity.scores(self._graph, history, strengths, breadth, catalogue.newcomers)
        if len(catalogue.unrated):
            # Unrated items borrow affinity by their likeness to the history. The best one rivals the fifth item of
            # the list and the others fall away, or a large unrated catalogue would crowd out all that is known.
            scores[history] = 0
            rival = max(scores[top(scores, _RIVAL)[-1]], _POPULARITY)
            likeness = self._content.likeness(catalogue.unrated, history, strengths)
            best = top(likeness, _MOST_UNRATED)
            scores[catalogue.unrated[best]] = rival * likeness[best] / np.sqrt(np.arange(1, len(best) + 1))
        return scores

    def _catalogue(self) -> _Catalogue:
        graph, items = self._graph, self._graph.items
        edition = graph.writes, items.size, len(items.described)
        if self._known is None or self._known.edition != edition:
            mean, _ = graph.moments(self._scale)
            likes = (items.degree + 0.1) * self.like_chance((items.total + 5 * mean) / (items.degree + 5))
            trained, described = self._model.affinity.is_trained(items.size), self._content.described()
            newcomers = np.flatnonzero((items.degree > 0) & ~trained & trained.any())
            self._known = _Catalogue(
                edition,
                (likes / likes.max(initial=0)).astype(np.float32),
                newcomers[top(items.degree[newcomers].astype(float), _MOST_NEWCOMERS)],
                described[items.degree[described] == 0],
            )
        return self._known
