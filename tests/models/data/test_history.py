import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tastegraph.models.data.edits import edited_rows, find, pick
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.history import History
from tastegraph.models.data.ratings import Ratings
from tests.models.conftest import STARS

USERS, ITEMS = 5, 9
items, stars = st.integers(0, ITEMS - 1), st.sampled_from([1.0, 2.5, 5.0])


def graph_of(ratings, users=USERS):
    rows = np.array([(*pair, value) for pair, value in ratings.items() if not math.isnan(value)]).reshape(-1, 3)
    return RatingGraph(Ratings.of(*rows.T), Nodes(users, ITEMS))


@settings(deadline=None, max_examples=200)
@given(
    st.dictionaries(st.tuples(st.integers(0, USERS - 1), items), stars, min_size=10),
    st.integers(-1, USERS - 1),
    st.dictionaries(items, stars | st.just(math.nan), min_size=1),
)
def test_an_overlay_reads_as_the_graph_with_its_edits_stored(ratings, asked, unsaved):
    graph = graph_of(ratings)
    history = History(graph, asked, unsaved)
    user, overlay = history.resolve()
    stored = graph_of(ratings | {(user, item): rating for item, rating in unsaved.items()}, USERS + 1)

    np.testing.assert_array_equal(history.row(), stored.users.row(user))
    assert history.is_empty() == (stored.users.degree[user] == 0)
    np.testing.assert_allclose(graph.moments(STARS, overlay.change), stored.moments(STARS))
    for side, expected, others in ((graph.users, stored.users, ITEMS), (graph.items, stored.items, USERS + 1)):
        edits = overlay.of(side)
        rows, _ = edited_rows(side.rows, edits, np.arange(expected.size))
        np.testing.assert_array_equal([rows.degree, rows.total], [expected.degree, expected.total])
        for node in range(expected.size):
            neighbours, values = expected.row(node)
            for positions in (np.arange(len(values)), np.arange(1, len(values), 3)):
                found = pick(side.rows, edits, node, positions)
                np.testing.assert_array_equal(found, (neighbours[positions], values[positions]))
            rated = dict(zip(neighbours.tolist(), values.tolist(), strict=True))
            np.testing.assert_array_equal(
                [find(side.rows, edits, node, other) for other in range(others)],
                [(neighbours.searchsorted(other), rated.get(other, np.nan)) for other in range(others)],
            )


def test_a_history_follows_writes_and_a_stranger_is_not_mistaken_for_a_new_user():
    graph = graph_of({(0, 1): 2.0})
    known, stranger = History(graph, 0, {3: 5}), History(graph, -1, {3: 5})
    assert (known.row()[0].tolist(), stranger.row()[0].tolist()) == ([1, 3], [3])
    graph.grow(USERS + 1, ITEMS)
    graph.put(Ratings.of([0, 0, USERS], [2, 3, 7], [1, 1, 1]))
    np.testing.assert_array_equal(known.row(), [[1, 2, 3], [2, 1, 5]])
    np.testing.assert_array_equal(known.without(1, 3).row(), [[2], [1]])
    np.testing.assert_array_equal(stranger.row(), [[3], [5]])
