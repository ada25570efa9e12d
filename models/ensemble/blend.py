"""How `auto` weighs its members: a softmax that is linear in the log degrees of the pair.

    prediction = sum_m w_m prediction_m        w = softmax_m(c_m + a_m g(user's degree) + b_m g(item's degree))

Here `g(d) = log(1 + d) / 2 - 1.5`, and the softmax is over the members that have a prediction for the pair. Arrays of
predictions and of weights are [members, pairs], and degrees are [2, pairs].
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.ensemble.fitting import map_estimate
from tastegraph.models.kernels.compiling import kernel

_LEAST_WEIGHT = 0.03
"""A member with a smaller mean weight is dropped, so that requests spend no time on it."""


@dataclass(frozen=True)
class Blend:
    coefficients: dict[str, list[float]] = field(default_factory=dict)
    """`[c, a, b]` for each member in the blend."""

    @classmethod
    def even(cls, *names: str) -> Self:
        return cls({name: [0.0, 0.0, 0.0] for name in names})

    @classmethod
    def fit(
        cls,
        predictions: Mapping[str, Floats],
        degrees: Floats,
        ratings: Floats,
        min_gains: Mapping[str, float] | None = None,
    ) -> "Blend":
        """Minimise `sum (blended - rating)^2 / (2 variance)`, under a standard normal prior on the coefficients.

        `predictions` are NaN where a member has none, and each pair must have at least one. A member in `min_gains`
        stays only if it lowers the RMSE by that share.
        """
        names, table = list(predictions), np.stack(list(predictions.values()))
        variance = np.nanmean(np.square(table - ratings)) + 1e-12

        def named(flat: Floats) -> "Blend":
            return cls(dict(zip(names, flat.reshape(-1, 3).tolist(), strict=True)))

        def loss(flat: Floats) -> float:
            return float(np.square(named(flat).blended(predictions, degrees) - ratings).sum() / variance / 2)

        blend = named(map_estimate(loss, np.zeros(3 * len(names)), prior_deviation=1.0))
        shares = blend.weights(table, degrees).mean(1)
        for name in (names[shares.argmin()], *(min_gains or ())):
            rest = {other: predictions[other] for other in names if other != name}
            if name not in names or not rest or not np.isfinite(list(rest.values())).any(0).all():
                continue
            without = cls.fit(rest, degrees, ratings, min_gains)
            gain = (
                without.error(predictions, degrees, ratings) / (blend.error(predictions, degrees, ratings) + 1e-12) - 1
            )
            if shares[names.index(name)] < _LEAST_WEIGHT or gain < (min_gains or {}).get(name, -np.inf):
                return without
        return blend

    def error(self, predictions: Mapping[str, Floats], degrees: Floats, ratings: Floats) -> float:
        return float(np.linalg.norm(self.blended(predictions, degrees) - ratings) / len(ratings) ** 0.5)

    def blended(self, predictions: Mapping[str, Floats], degrees: Floats) -> Floats:
        table = np.stack([predictions[name] for name in self.coefficients])
        ratings: Floats = np.nansum(self.weights(table, degrees) * table, 0)
        return ratings

    def weights(self, predictions: Floats, degrees: Floats) -> Floats:
        """[members, pairs]. They sum to 1 over the members that have a prediction, or are all 0 if none has."""
        return weigh(self.table, predictions, degrees[0], degrees[1])

    @cached_property
    def table(self) -> Floats:
        return np.array(list(self.coefficients.values()), float).reshape(-1, 3)


@kernel
def weigh(
    coefficients: Floats, predictions: Floats, user_degrees: Floats | Ints, item_degrees: Floats | Ints
) -> Floats:
    weights = np.zeros(predictions.shape)
    for pair in range(predictions.shape[1]):
        user, item, total = np.log(1 + user_degrees[pair]) / 2 - 1.5, np.log(1 + item_degrees[pair]) / 2 - 1.5, 0.0
        for member, (constant, by_user, by_item) in enumerate(coefficients):
            if np.isfinite(predictions[member, pair]):
                weights[member, pair] = np.exp(constant + by_user * user + by_item * item)
                total += weights[member, pair]
        for member in range(len(coefficients)):
            weights[member, pair] /= max(total, 1e-300)
    return weights
