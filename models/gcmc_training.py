"""Training GC-MC by cross entropy on observed ratings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tastegraph.models.arrays import Ints
from tastegraph.models.gcmc import GCMC
from tastegraph.models.graph import RatingGraph
from tastegraph.models.ratings import Ratings
from tastegraph.models.sparse import SparseRows
from tastegraph.models.training import Loss, Schedule


@dataclass(frozen=True)
class Batch:
    """Ratings to score, as a pattern over the users and items that they involve."""

    users: Ints
    items: Ints
    pairs: SparseRows
    levels: Tensor

    @classmethod
    def of(cls, network: GCMC, ratings: Ratings) -> Self:
        """`ratings` must be sorted by user, then item."""
        per_user, per_item = np.bincount(ratings.users), np.bincount(ratings.items)
        users, items = np.flatnonzero(per_user), np.flatnonzero(per_item)
        offsets = np.append(0, per_user[users].cumsum()).astype(np.int32)
        columns = (np.cumsum(per_item > 0, dtype=np.int32) - 1)[ratings.items]
        device = network.comp.device
        levels = torch.from_numpy(network.levels.of(ratings.values)).to(device)
        return cls(users, items, SparseRows(offsets, columns, len(items), device), levels)


def loss(network: GCMC, graph: RatingGraph, batch: Batch, rng: np.random.Generator) -> Tensor:
    rate = network.config.node_dropout
    logits: Tensor = network(
        network.user_encoder.adjacency(graph.users, batch.users, rng.random(network.num_items) < rate),
        network.item_encoder.adjacency(graph.items, batch.items, rng.random(network.num_users) < rate),
        batch.pairs,
    )
    return -logits.log_softmax(0).gather(0, batch.levels[None]).mean()


def steps(network: GCMC, graph: RatingGraph, ratings: Ratings, rng: np.random.Generator) -> Iterator[list[Loss]]:
    """Endless steps: each scores every rating or, above `batch_size`, one shuffled part of them."""
    ratings = ratings[np.lexsort((ratings.items, ratings.users))]
    parts = math.ceil(len(ratings) / network.config.batch_size)
    whole = Batch.of(network, ratings) if parts == 1 else None
    while whole:
        yield [partial(loss, network, graph, whole, rng)]
    while True:
        for rows in np.array_split(rng.permutation(len(ratings)), parts):
            yield [partial(loss, network, graph, Batch.of(network, ratings[np.sort(rows)]), rng)]


def schedule(network: GCMC, count: int) -> Schedule:
    config = network.config
    return Schedule(
        steps=config.epochs * math.ceil(count / config.batch_size),
        learning_rate=config.learning_rate,
        one_cycle=False,
        average=config.weight_average,
        weight_decay=config.weight_decay,
        checks=50,
        patience=8,
    )
