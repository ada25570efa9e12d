"""Compiling the kernels ahead of their first real use."""

import numpy as np

from tastegraph.models.config import GCMCConfig, IGMCConfig
from tastegraph.models.gcmc import GCMC
from tastegraph.models.graph import RatingGraph
from tastegraph.models.igmc import IGMC
from tastegraph.models.levels import Levels
from tastegraph.models.model import Model
from tastegraph.models.ratings import Ratings
from tastegraph.models.recommender import UNKNOWN, Recommender
from tastegraph.models.scale import Scale


def compile_kernels() -> None:
    """Answer once on a toy graph. It takes seconds the first time; numba then keeps the result on disk."""
    ratings = Ratings.of([0, 0, 1], [0, 1, 0], [1, 2, 2])
    levels = Levels.fit(ratings.values)
    members = GCMC(GCMCConfig(), levels, 2, 2).eval(), IGMC(IGMCConfig(), levels).eval()
    model = Model({"gcmc": members[0], "igmc": members[1]}, {"gcmc": 0.5, "igmc": 0.5})
    recommender = Recommender(model, RatingGraph(ratings, 2, 2), Scale(1, 2))
    recommender.predict(np.array([1, UNKNOWN]), np.array([1, 1]))
    recommender.shortlist(1, 1)
