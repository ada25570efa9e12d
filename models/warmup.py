"""Compiling the kernels ahead of their first real use."""

import numpy as np

from tastegraph.models.config import GCMCConfig
from tastegraph.models.gcmc import GCMC
from tastegraph.models.graph import Nodes, RatingGraph
from tastegraph.models.levels import Levels
from tastegraph.models.model import Model
from tastegraph.models.ratings import Ratings
from tastegraph.models.recommender import UNKNOWN, Recommender
from tastegraph.models.scale import Scale


def compile_kernels() -> None:
    """Answer once on a toy graph. It takes seconds the first time; numba then keeps the result on disk."""
    ratings = Ratings.of([0, 0, 1], [0, 1, 0], [1, 2, 2])
    graph, levels = RatingGraph(ratings, Nodes(2, 2)), Levels.fit(ratings.values)
    for model in (Model(), Model({"gcmc": GCMC.for_graph(GCMCConfig(), levels, graph).eval()})):
        recommender = Recommender(model, graph, Scale(1, 2))
        recommender.predict(np.array([1, UNKNOWN]), np.array([1, 1]))
        recommender.shortlist(1, 1)
