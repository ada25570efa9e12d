"""Training IGMC on the enclosing subgraphs of observed ratings."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from tastegraph.models.graph import RatingGraph
from tastegraph.models.igmc import IGMC
from tastegraph.models.ratings import Ratings
from tastegraph.models.training import Loss, Schedule


def loss(network: IGMC, graph: RatingGraph, ratings: Ratings, seed: int, share: float = 1.0) -> Tensor:
    """The squared error in standard units plus ARR, times the `share` of its step that this batch is."""
    levels = network.levels
    wanted = torch.from_numpy((ratings.values - levels.mean) / levels.deviation).to(network.device)
    error = (network(network.extract(graph, ratings.users, ratings.items, seed)) - wanted).square().mean()
    return share * (error + network.config.arr * network.adjacent_rating_penalty())  # type: ignore[no-any-return]


def steps(network: IGMC, graph: RatingGraph, ratings: Ratings, rng: np.random.Generator) -> Iterator[list[Loss]]:
    """Endless shuffled batches. On a CPU each is split, because one operation is too small to share out."""
    size = network.config.batch_size
    threads = min(torch.get_num_threads(), size // 16 or 1) if network.device.type == "cpu" else 1
    while True:
        for batch in np.array_split(rng.permutation(len(ratings)), math.ceil(len(ratings) / size)):
            seed = int(rng.integers(1, 2**31))
            shards = np.array_split(batch, min(threads, len(batch)))
            yield [partial(loss, network, graph, ratings[rows], seed, len(rows) / len(batch)) for rows in shards]


def schedule(network: IGMC, count: int) -> Schedule:
    config = network.config
    return Schedule(
        steps=config.epochs * math.ceil(count / config.batch_size),
        learning_rate=config.learning_rate,
        one_cycle=True,
        average=config.weight_average,
        weight_decay=config.weight_decay,
        checks=10,
        patience=3,
    )
