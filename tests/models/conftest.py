import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from tastegraph.models.config import Config
from tastegraph.models.data.graph import Nodes
from tastegraph.models.data.scale import Scale
from tastegraph.models.data.synthetic import generate
from tastegraph.models.factors.config import FactorsConfig
from tastegraph.models.gcmc.config import GCMCConfig
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.training import pipeline

CPU = torch.device("cpu")
STARS = Scale(1, 5)
NODES = Nodes(200, 80)
QUICK = Config(
    gcmc=GCMCConfig(hidden=50, embedding=16, epochs=200),
    igmc=IGMCConfig(epochs=2, max_nodes_per_hop=30),
    factors=FactorsConfig(sweeps=60),
)


def train(ratings, nodes=NODES, scale=STARS, config=QUICK, seconds=600, device=CPU, times=None, **options):
    data = pipeline.Data(ratings, nodes, scale, times)
    return pipeline.train(data, Budget(time.monotonic() + seconds), device, config=config, **options).model


@pytest.fixture(scope="session")
def world():
    world = generate(NODES.num_users, NODES.num_items, 12_000)
    return replace(world, opinions=world.opinions[np.random.default_rng(0).permutation(6000)])


@pytest.fixture(scope="session")
def seen(world):
    return world.ratings[:5000]


@pytest.fixture(scope="session")
def unseen(world):
    return world.ratings[5000:]


@pytest.fixture(scope="session")
def model(seen):
    return train(seen)
