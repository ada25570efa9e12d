import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.levels import MAX_LEVELS, Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale

writes = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 30), st.sampled_from([-1.5, 0, 0.1, 4, None])), max_size=120
)


def graph_of(stored, nodes):
    stored = {pair: value for pair, value in stored.items() if value is not None}
    return RatingGraph(Ratings.of([u for u, _ in stored], [i for _, i in stored], list(stored.values())), nodes)


@given(writes, writes, writes, st.integers(0, 5), st.integers(0, 30))
def test_live_writes_give_the_graph_that_a_snapshot_gives(before, after, batch, gone_user, gone_item):
    stored = {(user, item): value for user, item, value in before}
    live = graph_of(stored, Nodes(6, 31))
    for user, item, value in after:
        live.grow(user * 2 + 1, item + 1)
        live.put(Ratings.of([user * 2], [item], [value]))
        stored[user * 2, item] = value
    live.put(Ratings.of(*np.array(batch, float).reshape(-1, 3).T))
    stored |= {(user, item): value for user, item, value in batch}
    live.erase(live.users, gone_user)
    live.erase(live.items, gone_item)
    stored = {pair: value for pair, value in stored.items() if pair[0] != gone_user and pair[1] != gone_item}
    loaded = graph_of(stored, Nodes(live.users.size, live.items.size))

    assert live.count == loaded.count
    assert live.moments(Scale(-2, 4)) == pytest.approx(loaded.moments(Scale(-2, 4)))
    for one, other in ((live.users, loaded.users), (live.items, loaded.items)):
        np.testing.assert_allclose(one.total, other.total, atol=1e-9)
        for node in range(one.size):
            np.testing.assert_array_equal(one.row(node), other.row(node))


def test_each_of_a_few_distinct_ratings_is_a_level():
    levels = Levels.fit(np.array([0, 0.5, 0.5, -2, 10]))
    assert levels.ratings == pytest.approx([-2, 0, 0.5, 10])
    assert levels.of(np.array([-9, -2, 0.2, 0.3, 10, 11])).tolist() == [0, 0, 1, 2, 3, 3]


def test_continuous_ratings_share_a_few_levels_that_keep_their_mean():
    ratings = np.random.default_rng(0).exponential(20, 5000)
    levels = Levels.fit(ratings)
    assert 5 <= len(levels) <= MAX_LEVELS
    assert levels.ratings[levels.of(ratings)].mean() == pytest.approx(ratings.mean(), rel=0.01)


@pytest.mark.parametrize(("scale", "liked", "not_liked"), [((1, 5), 4, 3.5), ((0, 10), 7, 6.9), ((0, 1), 0.7, 0.69)])
def test_liked_begins_at_seven_tenths_of_the_scale(scale, liked, not_liked):
    assert float(np.float32(liked)) >= Scale(*scale).liked > not_liked
