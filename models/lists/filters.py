"""The second stage of a list: which candidates it may hold."""

from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.history import History
from tastegraph.models.ensemble.predictor import Predictor


class ItemFilter(NamedTuple):
    allowed: Ints | None = None
    """None is the whole catalogue."""
    blocked: Ints = np.zeros(0, np.int64)

    def apply(self, scores: Floats) -> None:
        """Set the score of every item that is left out to -inf. `scores` is [items]."""
        if self.allowed is not None:
            kept = scores[self.allowed]
            scores.fill(-np.inf)
            scores[self.allowed] = kept
        if len(self.blocked):
            scores[self.blocked] = -np.inf


def rated_at_least(
    predictor: Predictor, history: History, items: Ints, model: str, least: float
) -> tuple[Ints, Floats]:
    """The positions of the items whose predicted rating is at least `least`, and those ratings.

    It costs a prediction for each item, so unlike an `ItemFilter` it is applied down a ranking, as far as is needed.
    """
    possible = np.flatnonzero(predictor.rate_many(history, items, model, upper_bound=True) >= least)
    ratings = predictor.rate_many(history, items[possible], model)
    return possible[ratings >= least], ratings[ratings >= least]
