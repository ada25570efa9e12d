"""IGMC on the live graph: each pair's enclosing subgraph, through the networks."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import torch

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.data.scale import Scale
from tastegraph.models.igmc.network import IGMC, SubgraphNetwork
from tastegraph.models.igmc.subgraph import extract
from tastegraph.models.member import Scorer


class IGMCScorer(Scorer):
    needs_subgraph = True

    def __init__(self, model: IGMC, graph: RatingGraph, scale: Scale) -> None:
        self._model, self._graph, self._scale = model, graph, scale
        self._networks = [network.frozen() for network in cast(Iterable[SubgraphNetwork], model.networks)]
        # A CPU is fastest while a batch's states stay in its cache.
        self._batch_size = 8 if next(model.parameters()).is_cpu else 512

    def predict(self, users: Ints, items: Ints, overlay: Overlay = STORED) -> Floats:
        levels, config = self._model.levels_on(self._graph, self._scale, overlay), self._model.config
        scores, done = np.empty(len(users)), 0
        while done < len(users):
            part = slice(done, done + self._batch_size)
            batch = extract(self._graph, users[part], items[part], levels, config, overlay=overlay)
            try:
                first, *others = (network(batch) for network in self._networks)
            except torch.OutOfMemoryError:
                if self._batch_size == 1:
                    raise
                self._batch_size //= 2
            else:
                scores[part], done = sum(others, first), part.stop
        return levels.mean + levels.deviation / len(self._networks) * scores
