"""A Bayesian factor model with implicit feedback on both sides.

In standard units a rating is `u[0] + v[0] + u[1:] . v[1:]` plus noise, whose precision is the product of the
user's and the item's. A node's vector has a Gaussian prior whose mean is linear in whom it is linked to by a
rating, in its degree and in its side information.
"""

from dataclasses import asdict
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.side_information import Vocabulary
from tastegraph.models.member import Member

OWN_COLUMNS = 2
"""The prior's first inputs: a constant and the log degree. The other side's nodes follow, then side information."""


class FactorSide(nn.Module):
    """What was learnt of users, or of items. As a neighbour, a node that training did not see has the average vector,
    which the last row holds too."""

    vectors: Tensor
    precision: Tensor
    offsets: Tensor
    """What a node's posterior mean has beyond a fold-in of its training ratings."""
    prior_weights: Tensor
    prior_precision: Tensor
    cold_weights: Tensor
    """For a node with no ratings: a constant, then side information."""

    def __init__(self, size: int, sources: int, width: int, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        for name, shape in {
            "vectors": (size + 1, width),
            "precision": (size + 1,),
            "offsets": (size + 1, width),
            "prior_weights": (OWN_COLUMNS + sources + vocabulary.width, width),
            "prior_precision": (width, width),
            "cold_weights": (1 + vocabulary.width, width),
        }.items():
            self.register_buffer(name, torch.zeros(shape))


class Factors(Member):
    def __init__(self, rank: int, moments: list[float], sizes: list[int], vocabularies: list[Vocabulary]) -> None:
        """`moments` are the ratings' mean and deviation. `sizes` and `vocabularies` are the users', then the items'."""
        super().__init__()
        self.rank, self.moments, self.sizes = rank, moments, sizes
        self.shift = 0.0
        """Added to every prediction."""
        self.users = FactorSide(sizes[0], sizes[1], rank + 1, vocabularies[0])
        self.items = FactorSide(sizes[1], sizes[0], rank + 1, vocabularies[1])

    @classmethod
    def untrained(cls, graph: RatingGraph, levels: Levels) -> Self:
        return cls(1, [levels.mean, levels.deviation], [graph.users.size, graph.items.size], [Vocabulary()] * 2)

    @classmethod
    def from_description(cls, described: dict[str, Any]) -> Self:
        vocabularies = [Vocabulary(**vocabulary) for vocabulary in described["vocabularies"]]
        model = cls(described["rank"], described["moments"], described["sizes"], vocabularies)
        model.shift = described.get("shift", 0.0)
        return model

    def description(self) -> dict[str, Any]:
        vocabularies = [asdict(side.vocabulary) for side in (self.users, self.items)]
        described = {"rank": self.rank, "moments": self.moments, "sizes": self.sizes}
        return described | {"vocabularies": vocabularies, "shift": self.shift}


def degree_input(degrees: Ints | Floats) -> Floats:
    inputs: Floats = np.log1p(degrees) - 3
    return inputs
