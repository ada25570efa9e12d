import math
from hashlib import blake2b

import numpy as np
import pytest

from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.side_information import SideInformation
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


def test_a_pattern_is_the_hash_of_its_tuple():
    texts = ["", "it's", 'a "b"', "\\", "Zoë\n😀", *("x" * n for n in range(112, 124)), "é" * 2000]
    numbers = [0, False, True, -1, 0.5, 1999, -1e-300, 1e30]
    described = [{"tags": texts}, *({text: "a", "tags": [text]} for text in texts), *({"n": each} for each in numbers)]
    links = np.array([0, 3]), np.array([12, 12])
    nodes = Nodes(1, len(described), items=SideInformation.of(dict(enumerate(described)), *links))

    def tuples(item):
        linked = nodes.items.linked(item).tolist()
        yield from ((other,) for other in linked + [item] * bool(linked))
        for name, value in described[item].items():
            if isinstance(value, list | str):
                yield from ((name, each) for each in ([value] if isinstance(value, str) else value))
            else:
                yield name, value > 0, round(math.log(abs(value), 1.5)) if value else None

    def pattern(said):
        return np.unpackbits(np.frombuffer(blake2b(repr(said).encode(), digest_size=16).digest(), np.uint8)) * 2.0 - 1

    vectors = np.array([sum(map(pattern, tuples(item))) for item in range(len(described))])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    content, items = Content(RatingGraph(Ratings.of([], [], []), nodes).items), np.arange(len(described))
    for item in items:
        assert content.similarity(items, np.array([item]), np.ones(1)) == pytest.approx(
            vectors @ vectors[item], abs=1e-5
        )
