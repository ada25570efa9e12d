"""Compiling the kernels ahead of their first real use."""

import numpy as np
import torch

from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.history import History
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.devices import seeded
from tastegraph.models.ensemble.blend import Blend
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.predictor import UNKNOWN, Predictor
from tastegraph.models.lists.affinity import Affinity
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.pipeline import Lists, Query
from tastegraph.models.lists.reasons import for_entry
from tastegraph.models.lists.weights import ListWeights
from tastegraph.models.registry import MODELS


def compile_kernels() -> None:
    """Answer once on a toy graph. It takes seconds the first time; the result is then kept on disk."""
    ratings = Ratings.of([0, 0, 1], [0, 1, 0], [1, 2, 2])
    graph = RatingGraph(ratings[:2], Nodes(2, 3))
    graph.put(ratings[2:])
    graph.items.describe(2, {"unrated": 1})
    with seeded(0, torch.device("cpu")):
        levels = Levels.fit(ratings.values)
        members = {name: entry.member.untrained(graph, levels).eval() for name, entry in MODELS.items()}
    affinity = Affinity(np.array([0, 1]), np.ones(1, np.int32), np.ones(1, np.float32), np.ones((2, 1, 1), np.float32))
    predictor = Predictor(Ensemble(members, Blend.even(*members)), graph, Scale(1, 2))
    predictor.predict(np.array([1, UNKNOWN]), np.array([1, 1]))
    lists = Lists(predictor, ListWeights(affinity), Content(graph.items))
    lists.recommend(History(graph, 1), Query(1))
    lists.recommend(visitor := History(graph, UNKNOWN, {0: 2.0}), Query(1))
    for_entry(lists, visitor, Query(1), 1, 0.0)
