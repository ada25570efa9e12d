"""A Bayesian factor model with implicit feedback on both sides, and how it follows live ratings.

In standard units a rating is `u[0] + v[0] + u[1:] . v[1:]` plus noise, whose precision is the product of the
user's and the item's. A node's vector has a Gaussian prior whose mean is linear in whom it is linked to by a
rating, in its degree and in its side information.
"""

from dataclasses import asdict
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from tastegraph.models.arrays import Floats, Ints, kernel, loose_kernel
from tastegraph.models.graph import RatingGraph, Rows, Side, lower_bound
from tastegraph.models.node_cache import NodeCache
from tastegraph.models.scale import Scale
from tastegraph.models.side_information import Vocabulary

OWN_COLUMNS = 2
"""The prior's first inputs: a constant and the log degree. The other side's nodes follow, then side information."""
_BLOCK = 96
"""Ratings multiplied at once: few enough that BLAS starts no threads of its own."""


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
        self.users = FactorSide(sizes[0], sizes[1], rank + 1, vocabularies[0])
        self.items = FactorSide(sizes[1], sizes[0], rank + 1, vocabularies[1])

    @classmethod
    def from_description(cls, described: dict[str, Any]) -> Self:
        vocabularies = [Vocabulary(**vocabulary) for vocabulary in described["vocabularies"]]
        return cls(described["rank"], described["moments"], described["sizes"], vocabularies)

    def description(self) -> dict[str, Any]:
        vocabularies = [asdict(side.vocabulary) for side in (self.users, self.items)]
        return {"rank": self.rank, "moments": self.moments, "sizes": self.sizes, "vocabularies": vocabularies}

    def scorer(self, graph: RatingGraph, scale: Scale) -> "FactorScorer":
        return FactorScorer(self, graph)


class FactorScorer:
    def __init__(self, model: Factors, graph: RatingGraph) -> None:
        self._moments = model.moments
        self.users = FoldIn(model.users, model.items, graph.users, model.moments).cached()
        self.items = FoldIn(model.items, model.users, graph.items, model.moments).cached()

    def predict(self, users: Ints, items: Ints) -> Floats:
        """It also answers where a node has no ratings, or a negative index."""
        return _ratings(self.users.table(users), self.items.table(items), users, items, *self._moments)


class FoldIn:
    """One side's vectors given its live ratings, with the other side held as it was trained."""

    def __init__(self, own: FactorSide, other: FactorSide, side: Side, moments: list[float]) -> None:
        self._own, self._other = (
            {name: buffer.numpy(force=True) for name, buffer in each.named_buffers()} for each in (own, other)
        )
        self._vocabulary, self._side, self._moments = own.vocabulary, side, moments

    def cached(self) -> NodeCache:
        """Not kept here: a cycle would hold the whole graph for good in a process that has frozen its collector."""
        return NodeCache(self._side, self._own["cold_weights"][0], self.compute)

    def compute(self, nodes: Ints) -> Floats:
        own, other, side = self._own, self._other, self._side
        sources, trained = len(other["vectors"]) - 1, np.minimum(nodes, len(own["vectors"]) - 1)
        weights = np.split(own["prior_weights"], [OWN_COLUMNS + sources])
        priors = rating_inputs(side, nodes, sources) @ weights[0]
        cold = np.tile(own["cold_weights"][0], (len(nodes), 1))
        if self._vocabulary.width:
            described = self._vocabulary.encode(side.information, nodes)
            priors += described @ weights[1]
            cold += described @ own["cold_weights"][1:]
        means, _, _ = posterior(
            side.rows,
            nodes,
            (self._moments[0], self._moments[1]),
            other["vectors"],
            other["precision"],
            own["precision"][trained],
            priors,
            own["prior_precision"],
            np.zeros_like(priors),
        )
        return np.where(side.degree[nodes, None] > 0, means + own["offsets"][trained], cold)


def rating_inputs(side: Side, nodes: Ints, sources: int) -> sparse.csr_array:
    """The prior's inputs, up to the side information."""
    return sparse.csr_array(_rating_inputs(side.rows, nodes, sources), (len(nodes), OWN_COLUMNS + sources))


@loose_kernel
def _ratings(left: Floats, right: Floats, users: Ints, items: Ints, mean: float, deviation: float) -> Floats:
    ratings = np.empty(len(users))
    for pair in range(len(users)):
        user, item, total = left[users[pair]], right[items[pair]], 0.0
        for k in range(len(user)):
            total += np.float64(user[k]) * item[k]
        ratings[pair] = mean + deviation * (total - np.float64(user[0]) * item[0] + user[0] + item[0])
    return ratings


@kernel
def _rating_inputs(rows: Rows, nodes: Ints, sources: int) -> tuple[Floats, Ints, Ints]:
    offsets = np.zeros(len(nodes) + 1, np.int32)
    for index, node in enumerate(nodes):
        start = rows.start[node]
        known = lower_bound(rows.neighbours, start, start + rows.degree[node], sources) - start
        offsets[index + 1] = offsets[index] + OWN_COLUMNS + known
    columns, values = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    for index, node in enumerate(nodes):
        at, known = offsets[index], offsets[index + 1] - offsets[index] - OWN_COLUMNS
        columns[at], values[at] = 0, 1
        columns[at + 1], values[at + 1] = 1, np.log1p(rows.degree[node]) - 3
        for edge in range(known):
            columns[at + OWN_COLUMNS + edge] = OWN_COLUMNS + rows.neighbours[rows.start[node] + edge]
            values[at + OWN_COLUMNS + edge] = known**-0.5
    return values, columns, offsets


@loose_kernel
def posterior(
    rows: Rows,
    nodes: Ints,
    moments: tuple[float, float],
    others: Floats,
    other_precision: Floats,
    own_precision: Floats,
    priors: Floats,
    prior_precision: Floats,
    noise: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Each node's Gaussian posterior given the other side: its mean, a draw made from `noise`, and the draw's
    squared errors, weighted by the other side's precision."""
    width, last = others.shape[1], len(others) - 1
    means, draws = np.empty((len(nodes), width), np.float32), np.empty((len(nodes), width), np.float32)
    squares = np.empty(len(nodes))
    # The last column holds the target, so one product gives the Gram matrix, the right side and the sum of squares.
    block, sums = np.empty((_BLOCK, width + 1), np.float32), np.empty((width + 1, width + 1))
    factor, mean, draw = np.empty((width, width)), np.empty(width), np.empty(width)
    for index, node in enumerate(nodes):
        sums[:] = 0
        end = rows.start[node] + rows.degree[node]
        for start in range(rows.start[node], end, _BLOCK):
            part = block[: min(_BLOCK, end - start)]
            for edge in range(len(part)):
                other = min(rows.neighbours[start + edge], last)
                root = np.sqrt(other_precision[other])
                for k in range(width):
                    part[edge, k] = root * others[other, k]
                part[edge, 0] = root
                part[edge, width] = root * ((rows.values[start + edge] - moments[0]) / moments[1] - others[other, 0])
            product = np.dot(part.T, part)
            for k in range(width + 1):
                for j in range(width + 1):
                    sums[k, j] += product[k, j]

        for k in range(width):
            mean[k] = own_precision[index] * sums[width, k]
            for j in range(width):
                mean[k] += prior_precision[k, j] * priors[index, j]
            for j in range(k + 1):
                left = own_precision[index] * sums[k, j] + prior_precision[k, j]
                for earlier in range(j):
                    left -= factor[k, earlier] * factor[j, earlier]
                factor[k, j] = np.sqrt(max(left, 1e-6)) if j == k else left / factor[j, j]
            for j in range(k):
                mean[k] -= factor[k, j] * mean[j]
            mean[k] /= factor[k, k]
            draw[k] = mean[k] + noise[index, k]
        for k in range(width - 1, -1, -1):
            mean[k], draw[k] = mean[k] / factor[k, k], draw[k] / factor[k, k]
            for j in range(k):
                mean[j] -= factor[k, j] * mean[k]
                draw[j] -= factor[k, j] * draw[k]

        error = sums[width, width]
        for k in range(width):
            means[index, k], draws[index, k] = mean[k], draw[k]
            error -= 2 * draw[k] * sums[width, k]
            for j in range(width):
                error += draw[k] * sums[k, j] * draw[j]
        squares[index] = abs(error)
    return means, draws, squares
