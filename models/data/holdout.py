"""The ratings that training keeps aside to choose when to stop and how to weigh things."""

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
    fitted: Ratings
    held: Ratings
    nodes: Nodes
    graph: RatingGraph
    """Of the fitted ratings alone."""

    @classmethod
    def of(cls, ratings: Ratings, nodes: Nodes) -> Self:
        """Split by a hash of the pair, so that a pair stays on its side from one training to the next."""
        hashes = pair_hashes(ratings.users, ratings.items)
        held = hashes < min(_SHARE, _MOST / len(ratings)) * 2**31
        held[hashes.argmax()] = False
        fitted = ratings[~held]
        # In hash order, the first rows of the held ratings are a fair sample of them.
        order = np.flatnonzero(held)[np.argsort(hashes[held])]
        return cls(fitted, ratings[order], nodes, RatingGraph(fitted, nodes))


@kernel
def pair_hashes(users: Ints, items: Ints) -> Ints:
    """Evenly spread below 2**31."""
    hashes = np.empty(len(users), np.int64)
    for row in range(len(users)):
        hashes[row] = mix(users[row], items[row])
    return hashes
