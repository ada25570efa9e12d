"""A Bayesian factor model with implicit feedback on both sides, and how it follows live ratings.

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
from tastegraph.models.data.graph import RatingGraph, Rows, Side
from tastegraph.models.data.node_cache import NodeCache
from tastegraph.models.data.node_sums import NodeSums
from tastegraph.models.data.scale import Scale
from tastegraph.models.data.side_information import Vocabulary
from tastegraph.models.factors.posterior import groups, posterior, products
from tastegraph.models.kernels.compiling import loose_kernel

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


class Factors(nn.Module):
    def __init__(self, rank: int, moments: list[float], sizes: list[int], vocabularies: list[Vocabulary]) -> None:
        """`moments` are the ratings' mean and deviation. `sizes` and `vocabularies` are the users', then the items'."""
        super().__init__()
        self.rank, self.moments, self.sizes = rank, moments, sizes
        self.shift = 0.0
        """Added to every prediction."""
        self.users = FactorSide(sizes[0], sizes[1], rank + 1, vocabularies[0])
        self.items = FactorSide(sizes[1], sizes[0], rank + 1, vocabularies[1])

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

    def scorer(self, graph: RatingGraph, scale: Scale) -> "FactorScorer":
        return FactorScorer(self, graph)


class FactorScorer:
    def __init__(self, model: Factors, graph: RatingGraph) -> None:
        self._moments = model.moments[0] + model.shift, model.moments[1]
        self.users = FoldIn(model.users, model.items, graph.users, model.moments).cached()
        self.items = FoldIn(model.items, model.users, graph.items, model.moments).cached()

    def predict(self, users: Ints, items: Ints) -> Floats:
        """It also answers where a node has no ratings, or a negative index."""
        return _ratings(self.users.table(users), self.items.table(items), users, items, *self._moments)


class FoldIn:
    """One side's vectors given its live ratings, with the other side held as it was trained."""

    def __init__(self, own: FactorSide, other: FactorSide, side: Side, moments: list[float]) -> None:
        self._own, theirs = (
            {name: buffer.numpy(force=True) for name, buffer in each.named_buffers()} for each in (own, other)
        )
        self._vocabulary, self._side = own.vocabulary, side
        linked, self._described_weights = np.split(
            self._own["prior_weights"][OWN_COLUMNS:], [len(theirs["vectors"]) - 1]
        )
        self._linked = NodeSums(side, lambda rows, nodes: _linked_sums(rows, nodes, linked))
        self._products = NodeSums(
            side,
            lambda rows, nodes: products(rows, nodes, (moments[0], moments[1]), theirs["vectors"], theirs["precision"]),
        )

    def cached(self) -> NodeCache:
        """Not kept here: a cycle would hold the whole graph for good in a process that has frozen its collector."""
        return NodeCache(self._side, self._own["cold_weights"][0], self.compute)

    def compute(self, nodes: Ints) -> Floats:
        own, side, linked = self._own, self._side, self._linked.of(nodes)
        degree, trained = side.degree[nodes, None], np.minimum(nodes, len(own["vectors"]) - 1)
        priors = own["prior_weights"][0] + degree_input(degree) * own["prior_weights"][1]
        priors = (priors + linked[:, :-1] / np.sqrt(linked[:, -1:].clip(1))).astype(np.float32)
        cold, means = own["cold_weights"][0], own["offsets"][trained]
        if self._vocabulary.width:
            described = self._vocabulary.encode(side.information, nodes)
            priors += described @ self._described_weights
            cold = cold + described @ own["cold_weights"][1:]
        for group in groups(*priors.shape):
            given = (
                own["precision"][trained[group]],
                priors[group],
                own["prior_precision"],
                np.zeros_like(priors[group]),
            )
            means[group] += posterior(self._products.of(nodes[group]), *given)[0]
        return np.where(degree > 0, means, cold)


def degree_input(degrees: Ints | Floats) -> Floats:
    inputs: Floats = np.log1p(degrees) - 3
    return inputs


@loose_kernel
def _ratings(left: Floats, right: Floats, users: Ints, items: Ints, mean: float, deviation: float) -> Floats:
    ratings = np.empty(len(users))
    for pair in range(len(users)):
        user, item, total = left[users[pair]], right[items[pair]], 0.0
        for k in range(len(user)):
            total += np.float64(user[k]) * item[k]
        ratings[pair] = mean + deviation * (total - np.float64(user[0]) * item[0] + user[0] + item[0])
    return ratings


@loose_kernel
def _linked_sums(rows: Rows, nodes: Ints, weights: Floats) -> Floats:
    """The sum of the prior's weights for each node's known neighbours, and in the last column how many they are."""
    sums = np.zeros((len(nodes), weights.shape[1] + 1))
    for index, node in enumerate(nodes):
        for at in range(rows.start[node], rows.start[node] + rows.degree[node]):
            other = rows.neighbours[at]
            if other < len(weights):
                sums[index, -1] += 1
                for k in range(weights.shape[1]):
                    sums[index, k] += weights[other, k]
    return sums
