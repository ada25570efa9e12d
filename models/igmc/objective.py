"""Training IGMC on the enclosing subgraphs of observed ratings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from tastegraph.models.arrays import Ints
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.igmc.network import SubgraphNetwork
from tastegraph.models.optimisation import distributed
from tastegraph.models.optimisation.loop import NextStep, Schedule, Term, one_cycle, shuffled_batches

_SMALLEST_SHARD = 16
_THINNED_TO, _FEWEST_THINNED = (0.3, 0.1, 0.04), 2000


@dataclass(frozen=True)
class Objective:
    network: SubgraphNetwork
    graph: RatingGraph
    levels: Levels
    rng: np.random.Generator

    def steps(self, ratings: Ratings) -> NextStep:
        """Shuffled batches. On a CPU each is split over threads: one operation is too small to share."""
        next_batch = shuffled_batches(len(ratings), self.network.config.batch_size, self.rng)
        threads = 1 if next(self.network.parameters()).is_cuda else torch.get_num_threads()

        def next_step() -> list[Term]:
            own, share = distributed.part_of(next_batch())
            loss_of = partial(self._loss_of, ratings, int(self.rng.integers(1, 2**31)))
            shards = np.array_split(own, min(threads, len(own) // _SMALLEST_SHARD or 1))
            return [Term.over(rows, share * len(rows) / len(own), loss_of) for rows in shards]

        return next_step

    def loss(self, ratings: Ratings, seed: int, share: float = 1.0) -> Tensor:
        """Squared error plus adjacent rating regularisation (ARR), times the `share` of its step that this batch is.

            mean_(u, v) (f(subgraph of u, v) - (r_uv - mean) / deviation)^2 + arr sum_layers sum_r |W_(r+1) - W_r|^2

        A subgraph never holds its own pair's rating. `W_r` is [in, out], and the norm is Frobenius's.
        """
        network, levels = self.network, self.levels
        predictions: Tensor = network(network.subgraphs(self.graph, levels, ratings.users, ratings.items, seed))
        targets = torch.from_numpy((ratings.values - levels.mean) / levels.deviation).to(predictions.device)
        return share * (
            (predictions - targets).square().mean() + network.config.arr * network.adjacent_rating_penalty()
        )

    def _loss_of(self, ratings: Ratings, seed: int, rows: Ints, share: float) -> Callable[[], Tensor]:
        return partial(self.loss, ratings[rows], seed, share)


def with_thinned_graphs(objective: Objective, ratings: Ratings, nodes: Nodes) -> NextStep:
    """Take a share of the steps on random subsamples of the ratings, so as to do well on sparse neighbourhoods."""
    share, rng = objective.network.config.thinned_share, objective.rng
    copies = (ratings[rng.random(len(ratings)) < kept] for kept in (_THINNED_TO if share else ()))
    thinned = [
        replace(objective, graph=RatingGraph(copy, nodes)).steps(copy)
        for copy in copies
        if len(copy) >= _FEWEST_THINNED
    ]
    on_whole, has_begun = objective.steps(ratings), False

    def next_step() -> Sequence[Term]:
        nonlocal has_begun
        if has_begun and thinned and rng.random() < share:
            return thinned[rng.integers(len(thinned))]()
        has_begun = True
        return on_whole()

    return next_step


def schedule(config: IGMCConfig, count: int) -> Schedule:
    def rate(done: float) -> float:
        if config.schedule == "one_cycle":
            return config.learning_rate * one_cycle(done)
        return config.learning_rate * 0.1 ** int(done * config.epochs / config.decay_every)

    earlier = (config.epochs - number * config.ensemble_interval for number in range(1, config.ensemble))
    return Schedule(
        steps=min(config.epochs * math.ceil(count / config.batch_size), config.max_pairs // config.batch_size or 1),
        rate=rate,
        average=config.weight_average,
        checks=10,
        patience=config.patience,
        # Errors are noisy while the rate is high.
        patient_until=0.5,
        snapshots=[epoch / config.epochs for epoch in earlier if epoch > 0],
    )
