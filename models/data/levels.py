"""Rating levels: the few ordered edge types that both graph models tell apart."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.kernels.compiling import kernel

MAX_LEVELS = 11


@dataclass(frozen=True)
class Levels:
    """A rating belongs to the level with the nearest centre.

    Centres are in standard units, `(rating - mean) / deviation`, so other ratings map onto the same levels
    once `mean` and `deviation` are theirs.
    """

    centres: list[float]
    mean: float
    deviation: float

    @classmethod
    def fit(cls, ratings: Floats) -> Self:
        """One level for each distinct rating or, if there are too many, one-dimensional k-means."""
        values, counts = np.unique(ratings, return_counts=True)
        centres = values = values.astype(np.float64)
        mean = float(np.average(values, weights=counts))
        deviation = float(np.average((values - mean) ** 2, weights=counts) ** 0.5) or 1.0
        if len(values) > MAX_LEVELS:
            centres = np.linspace(values[0], values[-1], MAX_LEVELS - 1)
            members_below, sums_below = np.append(0, counts.cumsum()), np.append(0, (counts * values).cumsum())
            for _ in range(200):
                cuts = np.unique([0, *np.searchsorted(values, (centres[1:] + centres[:-1]) / 2), len(values)])
                centres = np.diff(sums_below[cuts]) / np.diff(members_below[cuts])
        return cls(((centres - mean) / deviation).tolist(), mean, deviation)

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def ratings(self) -> Floats:
        """Each level's centre, as a rating."""
        return np.array([self.mean + self.deviation * centre for centre in self.centres])

    @cached_property
    def bounds(self) -> Floats:
        """The ratings at which one level ends and the next begins."""
        ratings = self.ratings
        return ((ratings[1:] + ratings[:-1]) / 2).astype(np.float32)

    def of(self, ratings: Floats) -> Ints:
        return np.searchsorted(self.bounds, ratings)


@kernel
def level_of(bounds: Floats, rating: float) -> int:
    level = 0
    for index in range(len(bounds)):
        level += rating > bounds[index]
    return level
