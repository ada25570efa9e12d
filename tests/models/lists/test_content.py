import numpy as np
import pytest

from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.lists.content import Content


def similarity_to_first(*descriptions):
    graph = RatingGraph(Ratings.of([], [], []), Nodes(1, len(descriptions)))
    content = Content(graph.items)
    for item, features in enumerate(descriptions):
        graph.items.describe(item, features)
    return content.similarity(np.arange(1, len(descriptions)), np.array([0]), np.ones(1))


@pytest.mark.parametrize("shared", [0, 5, 10])
def test_similarity_is_the_share_of_tags_in_common_up_to_hashing_noise(shared):
    def tags(item):
        return {"tags": [f"tag{n}" if n < shared else f"tag{item}-{n}" for n in range(10)]}

    found = similarity_to_first(*map(tags, range(600)))
    assert found.mean() == pytest.approx(shared / 10, abs=0.1)
    assert found.std() < 0.1


def test_names_signs_and_sizes_tell_features_apart():
    same = [{"ab": ["c"], "price": 100}, {"price": 104.0, "ab": "c"}]
    assert similarity_to_first({"ab": "c", "price": 100}, *same) == pytest.approx(1, abs=1e-5)
    assert abs(similarity_to_first({"ab": "c"}, {"a": "bc"}, {"c": "ab"}, {"ab": "cc"})).max() < 0.3
    others = [{"price": -100}, {"price": 300}, {"price": 0}, {"cost": 100}]
    assert abs(similarity_to_first({"price": 100}, *others)).max() < 0.3
