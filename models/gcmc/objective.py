"""Training GC-MC by cross entropy on observed ratings."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from tastegraph.models.arrays import Ints
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.gcmc.network import GCMC
from tastegraph.models.kernels.sparse import SparseRows
from tastegraph.models.optimisation import distributed
from tastegraph.models.optimisation.loop import NextStep, Schedule, Term, shuffled_batches

_FEWEST_STEPS_A_CHECK = 10


@dataclass(frozen=True)
class Batch:
    """Ratings to score, as a pattern over the users and items that they involve. Only those are encoded."""

    users: Ints
    items: Ints
    user_features: sparse.csr_array | None
    item_features: sparse.csr_array | None
    pairs: SparseRows
    """[users, items], with an entry for each rating."""
    levels: Tensor
    """[ratings], in the order of `pairs`."""


class Objective:
    def __init__(self, network: GCMC, graph: RatingGraph, rng: np.random.Generator) -> None:
        self._network, self._graph, self._rng = network, graph, rng
        self._user_features = network.user_encoder.features(graph.users, np.arange(graph.users.size))
        self._item_features = network.item_encoder.features(graph.items, np.arange(graph.items.size))

    def steps(self, ratings: Ratings) -> NextStep:
        """Each step scores every rating or, above `batch_size`, one shuffled part of them."""
        ratings, size = ratings.sorted(), self._network.config.batch_size

        def step(rows: Ints) -> list[Term]:
            return [
                Term.over(
                    *distributed.part_of(rows), lambda own, share: partial(self.loss, self.batch(ratings[own]), share)
                )
            ]

        if len(ratings) <= size:
            whole = step(np.arange(len(ratings)))
            return lambda: whole
        next_batch = shuffled_batches(len(ratings), size, self._rng)
        return lambda: step(np.sort(next_batch()))

    def batch(self, ratings: Ratings) -> Batch:
        """`ratings` must be sorted."""
        per_user, per_item = np.bincount(ratings.users), np.bincount(ratings.items)
        users, items = np.flatnonzero(per_user), np.flatnonzero(per_item)
        offsets = np.append(0, per_user[users].cumsum()).astype(np.int32)
        columns = (np.cumsum(per_item > 0, dtype=np.int32) - 1)[ratings.items]
        device = self._network.comp.device
        return Batch(
            users,
            items,
            None if self._user_features is None else self._user_features[users],
            None if self._item_features is None else self._item_features[items],
            SparseRows(offsets, columns, len(items), device),
            torch.from_numpy(self._network.levels.of(ratings.values)).to(device),
        )

    def loss(self, batch: Batch, share: float = 1.0) -> Tensor:
        """`-mean_(u, v) log p(level of r_uv | u, v)` over the batch, times the `share` of its step that it is.

        Node dropout draws, for each step, the users and items that send no messages.
        """
        network, graph, rate = self._network, self._graph, self._network.config.node_dropout or 0.0
        dropped_users, dropped_items = (self._rng.random(size) < rate for size in network.sizes)
        logits: Tensor = network(
            network.user_encoder.input(graph.users, batch.users, batch.user_features, dropped_items),
            network.item_encoder.input(graph.items, batch.items, batch.item_features, dropped_users),
            batch.pairs,
        )
        return -share * logits.log_softmax(0).gather(0, batch.levels[None]).mean()


def schedule(network: GCMC, count: int) -> Schedule:
    config = network.config
    return Schedule(
        steps=config.epochs * math.ceil(count / config.batch_size),
        rate=lambda done: config.learning_rate,
        average=config.weight_average,
        checks=max(config.epochs // 20, 10),
        patience=config.patience,
        fewest_steps=_FEWEST_STEPS_A_CHECK,
    )
