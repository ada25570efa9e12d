"""The factor model on the live graph: each node is folded in from its ratings, with the other side held fixed."""

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.edits import NO_EDITS, Edits, degrees
from tastegraph.models.data.graph import RatingGraph, Rows, Side
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.data.node_cache import NodeCache
from tastegraph.models.data.node_sums import NodeSums
from tastegraph.models.data.scale import Scale
from tastegraph.models.factors.network import OWN_COLUMNS, Factors, FactorSide, degree_input
from tastegraph.models.factors.posterior import groups, posterior, products
from tastegraph.models.kernels.compiling import loose_kernel
from tastegraph.models.member import Scorer


class FactorScorer(Scorer):
    cold_start = True

    def __init__(self, model: Factors, graph: RatingGraph, scale: Scale) -> None:
        self._vocabulary, self._graph = model.users.vocabulary, graph
        self._moments = model.moments[0] + model.shift, model.moments[1]
        self.users = FoldIn(model.users, model.items, graph.users, model.moments).cached()
        self.items = FoldIn(model.items, model.users, graph.items, model.moments).cached()

    def predict(self, users: Ints, items: Ints, overlay: Overlay = STORED) -> Floats:
        """It also answers where a node has no ratings, or a negative index."""
        return _ratings(*self.users.lookup(users, overlay), *self.items.lookup(items, overlay), *self._moments)

    def knows_by_features(self, user: int) -> bool:
        return user >= 0 and bool(self._vocabulary.encode(self._graph.users.information, np.array([user])).nnz)

    def item_factors(self, items: Ints, overlay: Overlay) -> Floats:
        table, rows = self.items.lookup(items, overlay)
        return table[rows, 1:]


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

    def compute(self, nodes: Ints, edits: Edits = NO_EDITS) -> Floats:
        own, side, linked = self._own, self._side, self._linked.of(nodes, edits)
        degree, trained = degrees(side.rows, edits, nodes)[:, None], np.minimum(nodes, len(own["vectors"]) - 1)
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
            means[group] += posterior(self._products.of(nodes[group], edits), *given)[0]
        return np.where(degree > 0, means, cold)


@loose_kernel
def _ratings(left: Floats, users: Ints, right: Floats, items: Ints, mean: float, deviation: float) -> Floats:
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
