"""An ensemble bound to the live graph: predicted ratings, by index."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Flags, Floats, Ints
from tastegraph.models.data.batches import in_batches
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.history import STORED, History, Overlay
from tastegraph.models.data.scale import Scale
from tastegraph.models.ensemble.blend import Blend, weigh
from tastegraph.models.ensemble.calibration import Calibration
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.evidence import weigh_evidence
from tastegraph.models.igmc.starter import load_starter
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.registry import INDUCTIVE, MODELS

UNKNOWN = -1
"""The index of a user or item that the graph does not hold."""
_MARGIN, _MARGIN_OF_GAP = 0.025, 0.25
"""How far from an end bending begins: this share of the scale, or of the way to the mean if that is less."""
_EDGES_AT_ONCE, _EDGES_LIKE_A_NODE = 5000, 30
_SUBGRAPHS_AT_ONCE, _PAIRS_AT_ONCE = 16, 1024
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
    def __init__(
        self,
        ensemble: Ensemble,
        graph: RatingGraph,
        scale: Scale,
        *,
        starter: bool = True,
        pause: Callable[[], None] = lambda: None,
    ) -> None:
        """An ensemble with no members answers by the `starter` model or, without that, by biases.

        Long work calls `pause` every few milliseconds. The caller may then do something else, and write to the graph.
        """
        self.ensemble, self.graph, self.scale, self.pause = ensemble, graph, scale, pause
        members = ensemble.members or ({"starter": load_starter()} if starter else {})
        self.scorers = {
            name: MODELS[name if ensemble.members else INDUCTIVE].scorer(member, graph, scale)
            for name, member in members.items()
        }
        self._with_subgraphs = {name for name, scorer in self.scorers.items() if scorer.needs_subgraph}
        self._cold_start = {name for name, scorer in self.scorers.items() if scorer.cold_start}
        self.cheap = [name for name in MODELS if name in members and name not in self._with_subgraphs]
        """The members that need no subgraphs, with the strongest first."""
        self._blends = {name: Blend.even(name) for name in members} | {"auto": ensemble.blend, "fallback": Blend()}
        self._costly = {name for name, blend in self._blends.items() if self._with_subgraphs & set(blend.coefficients)}
        self._ends = float(scale.low), float(scale.high)
        self._best = "auto" if ensemble.blend.coefficients else next(iter(members), "fallback")

    def source(self, model: str) -> str:
        """What answers for `model`: itself if it is trained, and otherwise the best there is."""
        return model if model in self.scorers else self._best

    def is_costly(self, model: str) -> bool:
        """Whether each pair needs a subgraph."""
        return self.source(model) in self._costly

    def batch_size(self, model: str) -> int:
        """How many pairs take a few milliseconds."""
        return _SUBGRAPHS_AT_ONCE if self.is_costly(model) else _PAIRS_AT_ONCE

    def knows_by_features(self, user: int, model: str) -> bool:
        """Whether `model` tells a user with no ratings from a stranger."""
        return any(self.scorers[name].knows_by_features(user) for name in self._blends[self.source(model)].coefficients)

    def item_factors(self, items: Ints, overlay: Overlay) -> Floats | None:
        """[items, rank], from the strongest member that has them."""
        found = (self.scorers[name].item_factors(items, overlay) for name in self.cheap)
        return next((factors for factors in found if factors is not None), None)

    def distribution(self, user: int, item: int) -> tuple[Floats, Floats] | None:
        """The rating levels and the probability of each, from the strongest member that has them."""
        return next(filter(None, (self.scorers[name].distribution(user, item) for name in self.cheap)), None)

    def warm(self, wanted: Callable[[], bool] = lambda: True) -> None:
        """Compute the items' vectors ahead of their use, for as long as that is `wanted`. In bulk it costs a tenth."""
        work = np.cumsum(self.graph.items.degree + _EDGES_LIKE_A_NODE) // _EDGES_AT_ONCE
        for items in np.split(np.arange(len(work)), np.flatnonzero(np.diff(work)) + 1):
            self.rate_for(History(self.graph, UNKNOWN), items, upper_bound=True)
            self.pause()
            if not wanted():
                return

    def parts(self, users: Ints, items: Ints, model: str = "auto") -> Parts:
        return Parts(list(self._blends[self.source(model)].coefficients), *self._blend(users, items, model, STORED)[:2])

    def rate(self, users: Ints, items: Ints, model: str = "auto", overlay: Overlay = STORED) -> Floats:
        return self._rate(users, items, model, overlay)[0]

    def rate_for(self, history: History, items: Ints, model: str = "auto", *, upper_bound: bool = False) -> Floats:
        """What `rate` would give the user if the history were stored, or an `upper_bound` that needs no subgraphs."""
        user, overlay = history.resolve()
        ratings, _ = self._rate(np.full(len(items), user), items, model, overlay, upper_bound=upper_bound)
        return ratings + 1e-5 * (self.scale.high - self.scale.low) if upper_bound else ratings

    def rate_many(self, history: History, items: Ints, model: str, *, upper_bound: bool = False) -> Floats:
        """`rate_for`, with a pause after each batch."""
        ratings = np.empty(len(items))

        def rate(batch: slice) -> None:
            ratings[batch] = self.rate_for(history, items[batch], model, upper_bound=upper_bound)

        in_batches(len(items), _PAIRS_AT_ONCE if upper_bound else self.batch_size(model), rate, self.pause)
        return ratings

    def predict(self, users: Ints, items: Ints, model: str = "auto") -> Predictions:
        ratings, by_model = self._rate(users, items, model, STORED)
        calibration = self.ensemble.calibrations.get(self.source(model), _UNTUNED)
        evidence = weigh_evidence(self.graph, users, items, self.scale)
        return Predictions(ratings, *calibration.apply(ratings, evidence, self.scale), by_model)

    def _rate(
        self, users: Ints, items: Ints, model: str, overlay: Overlay, *, upper_bound: bool = False
    ) -> tuple[Floats, Flags]:
        _, _, ratings, by_model, all_by_model = self._blend(users, items, model, overlay, upper_bound=upper_bound)
        if not all_by_model:
            evidence = weigh_evidence(self.graph, users[~by_model], items[~by_model], self.scale, overlay)
            ratings[~by_model] = evidence.estimate.clip(*self.scale)
        return ratings, by_model

    def _blend(
        self, users: Ints, items: Ints, model: str, overlay: Overlay, *, upper_bound: bool = False
    ) -> tuple[Floats, Floats, Floats, Flags, bool]:
        """With `upper_bound`, members that need subgraphs are not asked, and are taken to give the highest rating."""
        blend = self._blends[self.source(model)]
        guesses, degrees = np.empty((len(blend.coefficients), len(users))), overlay.degrees(self.graph, users, items)
        for row, name in enumerate(blend.coefficients):
            scorer = self.scorers[name]
            if scorer.needs_subgraph:
                asked, guesses[row] = self._needs_subgraph(users, items, degrees, blend), np.nan
                guesses[row, asked] = 1e30 if upper_bound else scorer.predict(users[asked], items[asked], overlay)
            else:
                guesses[row] = scorer.predict(users, items, overlay)
        mean, _ = self.graph.moments(self.scale, overlay.change)
        return guesses, *_combine(blend.table, guesses, *degrees, *self._ends, mean)

    def _needs_subgraph(self, users: Ints, items: Ints, degrees: tuple[Ints, Ints], blend: Blend) -> Flags:
        has_rated, was_rated = degrees[0] > 0, degrees[1] > 0
        asked: Flags = has_rated & was_rated
        if not self._cold_start.isdisjoint(blend.coefficients):
            # IGMC has a view of a complete stranger too. Where there are features, it would only dilute them.
            for pair in np.flatnonzero(has_rated ^ was_rated).tolist():
                side, node = (self.graph.items, items[pair]) if has_rated[pair] else (self.graph.users, users[pair])
                asked[pair] = node < 0 or not side.information.describes(node)
        return asked


@kernel
def _combine(
    coefficients: Floats, guesses: Floats, user_degrees: Ints, item_degrees: Ints, low: float, high: float, mean: float
) -> tuple[Floats, Floats, Flags, bool]:
    """Weights, ratings, where a member had a guess, and whether that is everywhere.

    It bends the guesses into the scale. Cutting them off would tie the best items, and hide what a new rating does.
    The bends keep clear of the mean, or where most ratings lie at one end they would move every guess away from it.
    """
    pairs = len(user_degrees)
    if len(guesses) == 1:
        # Most lists are ranked by one member, whose weight needs no logarithms.
        weights: Floats = np.empty((1, pairs))
        for pair in range(pairs):
            weights[0, pair] = np.isfinite(guesses[0, pair])
    else:
        weights = weigh(coefficients, guesses, user_degrees, item_degrees)
    ratings, by_model = np.zeros(pairs), np.zeros(pairs, np.bool_)
    below = max(min(_MARGIN * (high - low), _MARGIN_OF_GAP * (mean - low)), 1e-300)
    above = max(min(_MARGIN * (high - low), _MARGIN_OF_GAP * (high - mean)), 1e-300)
    for pair in range(pairs):
        for member in range(len(guesses)):
            if weights[member, pair]:
                inside = min(max(guesses[member, pair], low + below), high - above)
                beyond = guesses[member, pair] - inside
                margin = above if beyond > 0 else below
                guesses[member, pair] = inside + beyond * margin / (margin + abs(beyond))
                ratings[pair] += weights[member, pair] * guesses[member, pair]
                by_model[pair] = True
        ratings[pair] = min(max(ratings[pair], low), high)
    return weights, ratings, by_model, bool(by_model.all())
