"""How `auto` weighs its members: a softmax that is linear in the log degrees of the pair."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tastegraph.models.arrays import Floats
from tastegraph.models.fitting import most_probable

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
    def fit(cls, guesses: Mapping[str, Floats], degrees: Floats, ratings: Floats) -> "Blend":
        """`guesses` are NaN where a member has none, and each pair must have at least one."""
        names, table = list(guesses), np.stack(list(guesses.values()))
        variance = np.nanmean(np.square(table - ratings)) + 1e-12

        def named(flat: Floats) -> "Blend":
            return cls(dict(zip(names, flat.reshape(-1, 3).tolist(), strict=True)))

        def loss(flat: Floats) -> float:
            blended = np.nansum(named(flat).weights(table, degrees) * table, 0)
            return float(np.square(blended - ratings).sum() / variance / 2)

        blend = named(most_probable(loss, np.zeros(3 * len(names)), spread=1.0))
        shares = blend.weights(table, degrees).mean(1)
        rest = {name: guesses[name] for name in names if name != names[shares.argmin()]}
        if shares.min() < _NIL and np.isfinite(list(rest.values())).any(0).all():
            return cls.fit(rest, degrees, ratings)
        return blend

    def weights(self, guesses: Floats, degrees: Floats) -> Floats:
        """[members, pairs]. They sum to 1 over the members that have a guess, or are all 0 if none has."""
        coefficients = np.array(list(self.coefficients.values())).reshape(-1, 3)
        odds = np.exp(coefficients[:, :1] + coefficients[:, 1:] @ (np.log1p(degrees) / 2 - 1.5)) * np.isfinite(guesses)
        weights: Floats = odds / np.maximum(odds.sum(0), 1e-300)
        return weights
