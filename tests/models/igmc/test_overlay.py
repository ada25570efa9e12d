import math

import numpy as np
import pytest

from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.history import History
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.synthetic import generate
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.igmc.subgraph import extract

RATINGS = generate(30, 120, 2500).ratings


@pytest.mark.parametrize(("hops", "cap"), [(1, 1000), (1, 1), (2, 4)])
@pytest.mark.parametrize("edited", [-1, 0, 17])
def test_subgraphs_under_an_overlay_are_those_of_the_edited_graph(hops, cap, edited):
    """The edited user is the target of some pairs, and a neighbour in others. With a cap of 1, rows are searched."""
    rng, config = np.random.default_rng(0), IGMCConfig(hops=hops, max_nodes_per_hop=cap)
    graph, levels = RatingGraph(RATINGS, Nodes(30, 120)), Levels.fit(RATINGS.values)
    unsaved = {int(item): rng.choice([1, 5, math.nan]) for item in rng.choice(120, 60)}
    user, overlay = History(graph, edited, unsaved).resolve()
    users, items = np.where(np.arange(120) % 2, user, rng.integers(30, size=120)), np.arange(120)

    def subgraphs(**options):
        data = extract(graph, users, items, levels, config, **options).to_data()
        return data.x.numpy(), sorted(zip(*data.edge_index.tolist(), data.edge_type.tolist(), strict=True))

    x, edges = subgraphs(overlay=overlay)
    assert edges != subgraphs()[1]
    graph.grow(31, 120)
    graph.put(Ratings.of([user] * len(unsaved), list(unsaved), list(unsaved.values())))
    assert edges == subgraphs()[1]
    np.testing.assert_allclose(x, subgraphs()[0], atol=1e-5)
