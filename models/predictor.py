"""A model bound to the live graph: predicted ratings, by index."""

from typing import Literal, NamedTuple, cast

import numpy as np

from tastegraph.models.arrays import Flags, Floats, Ints
from tastegraph.models.blend import Blend
from tastegraph.models.evidence import weigh_evidence
from tastegraph.models.factors import Factors
from tastegraph.models.graph import RatingGraph
from tastegraph.models.model import Model, Scorer
from tastegraph.models.scale import Scale
from tastegraph.models.starter import load_starter
from tastegraph.models.uncertainty import Calibration

Source = Literal["auto", "gcmc", "igmc", "starter", "fallback"]

UNKNOWN = -1
"""The index of a user or item that the graph does not hold."""
_MARGIN = 0.025
_COSTLY = frozenset({"igmc", "starter"})
_UNTUNED = Calibration()


class Parts(NamedTuple):
    names: list[str]
    guesses: Floats
    """[members, pairs], with NaN where a member has no guess."""
    weights: Floats


class Predictions(NamedTuple):
    ratings: Floats
    low: Floats
    high: Floats
    like: Floats
    by_model: Flags
    """False where no member had a guess, and the biases answered."""


class Predictor:
    def __init__(self, model: Model, graph: RatingGraph, scale: Scale, *, starter: bool = True) -> None:
        """A model with no members answers by the `starter` model or, without that, by biases."""
        self.model, self.graph, self.scale = model, graph, scale
        members = model.members or ({"starter": load_starter()} if starter else {})
        self.scorers: dict[str, Scorer] = {name: member.scorer(graph, scale) for name, member in members.items()}
        self._blends = {name: Blend.even(name) for name in members} | {"auto": model.blend, "fallback": Blend()}
        self._best = "auto" if model.blend.coefficients else next(iter(members), "fallback")

    def source(self, model: str) -> Source:
        """What answers for `model`: itself if it is trained, and otherwise the best there is."""
        return cast(Source, model if model in self.scorers else self._best)

    def is_costly(self, model: str) -> bool:
        """Whether each pair needs a subgraph."""
        return not self._blends[self.source(model)].coefficients.keys().isdisjoint(_COSTLY)

    def knows_by_features(self, user: int, model: str) -> bool:
        """Whether `model` tells a user with no ratings from a stranger."""
        factors = self.model.members.get("factors")
        if not isinstance(factors, Factors) or "factors" not in self._blends[self.source(model)].coefficients:
            return False
        return user >= 0 and bool(factors.users.vocabulary.encode(self.graph.users.information, np.array([user])).nnz)

    def parts(self, users: Ints, items: Ints, model: str = "auto", *, utmost: bool = False) -> Parts:
        """With `utmost`, members that need subgraphs are not asked, and are taken to give the highest rating."""
        blend = self._blends[self.source(model)]
        by_user, by_item = self.graph.users, self.graph.items
        degrees = np.stack([by_user.rows.degree[users], by_item.rows.degree[items]])
        rated = degrees.min(0) > 0
        asked = dict.fromkeys(blend.coefficients, rated) | {"factors": np.ones(len(users), np.bool_)}
        if "factors" in blend.coefficients and not rated.all():
            # IGMC has a view of a complete stranger too. Where there are features, it would only dilute them.
            asked["igmc"] = rated.copy()
            for pair in np.flatnonzero(degrees.any(0) & ~rated).tolist():
                asked["igmc"][pair] = not (by_user.knows(users[pair]) and by_item.knows(items[pair]))
        guesses = np.full((len(blend.coefficients), len(users)), np.nan)
        for row, name in enumerate(blend.coefficients):
            rows, predict = asked[name], self.scorers[name].predict
            guesses[row, rows] = 1e30 if utmost and name in _COSTLY else predict(users[rows], items[rows])
        return Parts(
            list(blend.coefficients), _within(self.scale, guesses), blend.weights(guesses, degrees.astype(float))
        )

    def rate(self, users: Ints, items: Ints, model: str = "auto") -> Floats:
        return self._rate(users, items, model)[0]

    def at_most(self, users: Ints, items: Ints, model: str) -> Floats:
        """A bound on `rate` that needs no subgraphs."""
        return self._rate(users, items, model, utmost=True)[0] + 1e-5 * (self.scale.high - self.scale.low)

    def predict(self, users: Ints, items: Ints, model: str = "auto") -> Predictions:
        ratings, by_model = self._rate(users, items, model)
        calibration = self.model.calibrations.get(self.source(model), _UNTUNED)
        evidence = weigh_evidence(self.graph, users, items, self.scale)
        return Predictions(ratings, *calibration.apply(ratings, evidence, self.scale), by_model)

    def _rate(self, users: Ints, items: Ints, model: str, *, utmost: bool = False) -> tuple[Floats, Flags]:
        _, guesses, weights = self.parts(users, items, model, utmost=utmost)
        ratings, by_model = (weights * guesses).sum(0, where=weights > 0), weights.sum(0) > 0
        if not by_model.all():
            ratings[~by_model] = weigh_evidence(self.graph, users[~by_model], items[~by_model], self.scale).estimate
        return ratings.clip(*self.scale), by_model


def _within(scale: Scale, guesses: Floats) -> Floats:
    """Bend guesses into the scale. Cutting them off would tie the best items, and hide what a new rating does."""
    margin = _MARGIN * (scale.high - scale.low)
    inside = guesses.clip(scale.low + margin, scale.high - margin)
    beyond = guesses - inside
    bent: Floats = inside + beyond * margin / (margin + np.abs(beyond))
    return bent
