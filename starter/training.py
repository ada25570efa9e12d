"""Training the starter model on many graphs at once, so that it has met most densities and scales."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy.special import ndtr

from tastegraph.models.arrays import Floats
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.synthetic import Traits, generate
from tastegraph.models.igmc import objective as igmc_objective
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.igmc.network import IGMC, SubgraphNetwork
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.optimisation.loop import Optimiser, Term

CONFIG = IGMCConfig(
    max_nodes_per_hop=200, epochs=1, max_pairs=10**9, batch_size=96, weight_average=0.998, learning_rate=0.002
)
CENTRES = [-2.0, -1.2, -0.4, 0.4, 1.2]

_GENERATED_GRAPHS, _REAL_GRAPHS = 300, 60
_GRAPHS_A_STEP = 4


def train_starter(real: Ratings, pairs: int, budget: Budget, seed: int = 0) -> IGMC:
    """Train on `pairs` ratings, drawn from generated graphs and from thinned and rescaled copies of `real`."""
    torch.manual_seed(seed)
    rng, network = np.random.default_rng(seed), SubgraphNetwork(CONFIG, len(CENTRES))
    tasks = []
    for ratings in (*_generated(rng), *_variations(real, rng)):
        graph = RatingGraph(ratings, Nodes(int(ratings.users.max()) + 1, int(ratings.items.max()) + 1))
        levels = Levels(CENTRES, float(ratings.values.mean()), float(ratings.values.std()) or 1.0)
        tasks.append((igmc_objective.Objective(network, graph, levels, rng), ratings))

    def next_step() -> list[Term]:
        terms = []
        for objective, ratings in map(tasks.__getitem__, rng.integers(len(tasks), size=_GRAPHS_A_STEP)):
            batch = ratings[rng.integers(len(ratings), size=CONFIG.batch_size // _GRAPHS_A_STEP)]
            terms.append(Term(partial(objective.loss, batch, int(rng.integers(2**31)), 1 / _GRAPHS_A_STEP)))
        return terms

    trained = Optimiser(network, igmc_objective.schedule(CONFIG, pairs)).run(next_step, None, budget)
    return IGMC([trained], Levels(CENTRES, 0.0, 1.0), foreign=True)


def _generated(rng: np.random.Generator) -> Iterator[Ratings]:
    def spread(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    for _ in range(_GENERATED_GRAPHS):
        per_user = spread(2, 30) if rng.random() < 0.35 else spread(25, 200)
        per_item = min(max(per_user * spread(0.2, 5), 1.5), 300)
        count = int(min(max(per_user * per_item * spread(8, 200), 3000), 400_000))
        taste, genre_share = rng.uniform(0.15, 0.7), rng.random()
        traits = Traits(
            user_bias=spread(0.25, 1.0),
            item_bias=spread(0.15, 0.7),
            genre_taste=taste * genre_share**0.5,
            other_taste=taste * (1 - genre_share) ** 0.5,
            noise=0.75,
            num_genres=int(spread(3, 30)),
            num_factors=int(spread(2, 30)),
            selectivity=rng.uniform(0, 1.5),
            activity_spread=rng.uniform(0.3, 1.3),
            popularity_spread=rng.uniform(0.4, 1.6),
            popularity_from_quality=rng.uniform(-0.1, 0.7),
            strictness_from_activity=rng.uniform(-0.1, 0.4),
            user_scale_spread=rng.uniform(0.05, 0.35),
        )
        sizes = int(count / per_user), int(count / per_item)
        opinions = generate(*sizes, count, seed=int(rng.integers(2**31)), traits=traits).opinions
        yield Ratings.of(opinions.users, opinions.items, _on_some_scale(opinions.values, rng))


def _variations(real: Ratings, rng: np.random.Generator) -> Iterator[Ratings]:
    for _ in range(_REAL_GRAPHS):
        ratings = real
        fewest = rng.choice([1, 1, 3, 5, 10, 20])
        for _ in range(3):
            busy = np.bincount(ratings.users)[ratings.users] >= fewest
            ratings = ratings[busy & (np.bincount(ratings.items)[ratings.items] >= fewest / 2)]
        ratings = ratings[rng.random(len(ratings)) < rng.uniform(0.2, 1.4)]
        if rng.random() < 0.6:
            blurred = ratings.values + rng.uniform(-0.5, 0.5, len(ratings))
            ratings = Ratings.of(ratings.users, ratings.items, _on_some_scale(blurred, rng))
        yield ratings


def _on_some_scale(opinions: Floats, rng: np.random.Generator) -> Floats:
    """Round to a scale of 2 to 101 values, usually leaning high, and sometimes crowded at both ends."""
    z = (opinions - opinions.mean()) / opinions.std()
    share = ndtr(rng.uniform(0.45, 1.3) * z + rng.uniform(-0.1, 0.8))
    steps = rng.choice([2, 3, 5, 5, 5, 5, 7, 10, 10, 11, 101])
    rounded: Floats = np.minimum(np.floor(share * steps), steps - 1)
    return rounded
