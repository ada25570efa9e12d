"""The validation split: ratings that training keeps aside for early stopping, blending and tuning."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tastegraph.models.arrays import Ints
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.hashing import mix

_SHARE = 0.1
_MOST = 20_000


@dataclass(frozen=True)
class Holdout:
    train: Ratings
    validation: Ratings
    nodes: Nodes
    graph: RatingGraph
    """Of the training split alone."""

    @classmethod
    def of(cls, ratings: Ratings, nodes: Nodes) -> Self:
        """Split by a hash of the pair, so that a pair stays on its side from one training to the next."""
        hashes = pair_hashes(ratings.users, ratings.items)
        held = hashes < min(_SHARE, _MOST / len(ratings)) * 2**31
        held[hashes.argmax()] = False
        train = ratings[~held]
        # In hash order, the first rows of the held ratings are a fair sample of them.
        order = np.flatnonzero(held)[np.argsort(hashes[held])]
        return cls(train, ratings[order], nodes, RatingGraph(train, nodes))

    def affordable(self, seconds: float, seconds_a_pair: float) -> Ratings:
        """As many validation ratings as can be scored in the time."""
        return self.validation[: int(min(max(seconds, 0) / seconds_a_pair, len(self.validation)))]


@kernel
def pair_hashes(users: Ints, items: Ints) -> Ints:
    """Evenly spread below 2**31."""
    hashes = np.empty(len(users), np.int64)
    for row in range(len(users)):
        hashes[row] = mix(users[row], items[row])
    return hashes
