"""How `auto` weighs its members: a softmax that is linear in the log degrees of the pair."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.ensemble.fitting import most_probable
from tastegraph.models.kernels.compiling import kernel

_NIL = 0.03
"""A member with a smaller mean weight is dropped, so that requests spend no time on it."""


@dataclass(frozen=True)
class Blend:
    coefficients: dict[str, list[float]] = field(default_factory=dict)
    """For each member in the blend: a constant, then the slopes for the user's and the item's degree."""

    @classmethod
    def even(cls, *names: str) -> Self:
        return cls({name: [0.0, 0.0, 0.0] for name in names})

    @classmethod
    def fit(
        cls, guesses: Mapping[str, Floats], degrees: Floats, ratings: Floats, prices: Mapping[str, float] | None = None
    ) -> "Blend":
        """`guesses` are NaN where a member has none, and each pair must have at least one.

        A member with a price stays only if it lowers the RMSE by that share.
        """
        names, table = list(guesses), np.stack(list(guesses.values()))
        variance = np.nanmean(np.square(table - ratings)) + 1e-12

        def named(flat: Floats) -> "Blend":
            return cls(dict(zip(names, flat.reshape(-1, 3).tolist(), strict=True)))

        def loss(flat: Floats) -> float:
            return float(np.square(named(flat).blended(guesses, degrees) - ratings).sum() / variance / 2)

        blend = named(most_probable(loss, np.zeros(3 * len(names)), spread=1.0))
        shares = blend.weights(table, degrees).mean(1)
        for name in (names[shares.argmin()], *(prices or ())):
            rest = {other: guesses[other] for other in names if other != name}
            if name not in names or not rest or not np.isfinite(list(rest.values())).any(0).all():
                continue
            without = cls.fit(rest, degrees, ratings, prices)
            gain = without.error(guesses, degrees, ratings) / (blend.error(guesses, degrees, ratings) + 1e-12) - 1
            if shares[names.index(name)] < _NIL or gain < (prices or {}).get(name, -np.inf):
                return without
        return blend

    def error(self, guesses: Mapping[str, Floats], degrees: Floats, ratings: Floats) -> float:
        return float(np.linalg.norm(self.blended(guesses, degrees) - ratings) / len(ratings) ** 0.5)

    def blended(self, guesses: Mapping[str, Floats], degrees: Floats) -> Floats:
        table = np.stack([guesses[name] for name in self.coefficients])
        ratings: Floats = np.nansum(self.weights(table, degrees) * table, 0)
        return ratings

    def weights(self, guesses: Floats, degrees: Floats) -> Floats:
        """[members, pairs]. They sum to 1 over the members that have a guess, or are all 0 if none has."""
        return weigh(self.table, guesses, degrees[0], degrees[1])

    @cached_property
    def table(self) -> Floats:
        return np.array(list(self.coefficients.values()), float).reshape(-1, 3)


@kernel
def weigh(coefficients: Floats, guesses: Floats, user_degrees: Floats | Ints, item_degrees: Floats | Ints) -> Floats:
    weights = np.zeros(guesses.shape)
    for pair in range(guesses.shape[1]):
        user, item, total = np.log(1 + user_degrees[pair]) / 2 - 1.5, np.log(1 + item_degrees[pair]) / 2 - 1.5, 0.0
        for member, (constant, by_user, by_item) in enumerate(coefficients):
            if np.isfinite(guesses[member, pair]):
                weights[member, pair] = np.exp(constant + by_user * user + by_item * item)
                total += weights[member, pair]
        for member in range(len(coefficients)):
            weights[member, pair] /= max(total, 1e-300)
    return weights
