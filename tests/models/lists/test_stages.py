"""Each stage of a list alone, and then all of them with rankers whose scores owe nothing to affinity."""

import numpy as np
import pytest
from scipy import sparse

from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.history import History
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.lists import reasons
from tastegraph.models.lists.affinity import Affinity
from tastegraph.models.lists.candidates import Candidates, Retriever
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.filters import ItemFilter, rated_at_least
from tastegraph.models.lists.pipeline import Lists, Query
from tastegraph.models.lists.ranker import Ranker, RatingRanker, RelevanceRanker, Scored, rank
from tastegraph.models.lists.rules import cut_to_page
from tastegraph.models.lists.weights import ListWeights
from tests.models.conftest import STARS

USUAL_RATINGS = [3, 3, 1, 5, 4, 2]
"""What twenty users each gave the six items."""
WEIGHTS = [
    [0, 0.1, 0.9, 0.5, 0.2, 0.1],
    [0.1, 0, 0.1, 0.1, 0.7, 0.3],
    *([0.1 * (source != target) for target in range(6)] for source in range(2, 6)),
]


@pytest.fixture
def graph():
    users, items = np.divmod(np.arange(120), 6)
    return RatingGraph(Ratings.of(users, items, np.take(USUAL_RATINGS, items)), Nodes(20, 6))


@pytest.fixture
def predictor(graph):
    return Predictor(Ensemble(), graph, STARS, starter=False)


@pytest.fixture
def weights():
    matrix = sparse.csr_array(np.array(WEIGHTS, np.float32))
    return ListWeights(Affinity(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data))


def visitor(graph, ratings):
    return History(graph, -1, ratings)


def candidates_of(affinity):
    return Candidates(np.array(affinity, np.float32), 0)


def no_pause():
    pass


class ByTable(Ranker):
    batch_size = 37

    def __init__(self, scores, bound=None):
        self.scores, self.asked = np.array(scores, float), []
        self.bound = bound or self.bound

    def score(self, history, items, affinity):
        self.asked += items.tolist()
        return Scored(items, self.scores[items])

    def depth(self, history, k):
        return 1000


class Inverted(Ranker):
    def score(self, history, items, affinity):
        return Scored(items, 1e6 - 1e3 * affinity.astype(float))


@pytest.mark.parametrize(
    ("ratings", "order", "affinity"),
    [
        ({0: 4}, [2, 3, 4, 1, 5], [0.9, 0.5, 0.2, 0.1, 0.1]),
        ({0: 4, 1: 5}, [4, 2, 3, 5], [1.04, 1.02, 0.62, 0.46]),
        ({0: 1, 1: 4}, [4, 5, 3, 2], [0.67, 0.285, 0.025, -0.035]),
    ],
)
def test_candidates_come_by_weights_times_strengths(graph, weights, ratings, order, affinity):
    candidates = Retriever(weights, graph, STARS, Content(graph.items)).candidates(visitor(graph, ratings))
    assert candidates.first(10).tolist() == order
    assert candidates.affinity[order] == pytest.approx(affinity, abs=0.0021)


def test_with_no_history_the_best_liked_candidates_come_first(graph, weights):
    order = Retriever(weights, graph, STARS, Content(graph.items)).candidates(visitor(graph, {})).first(10).tolist()
    assert [USUAL_RATINGS[item] for item in order] == [5, 4, 3, 3, 2, 1]


@pytest.mark.parametrize(
    ("allowed", "blocked", "order"),
    [(None, [], [1, 3, 0, 2]), (None, [3, 3], [1, 0, 2]), ([2, 4, 3, 2], [], [3, 2]), ([0, 1], [1], [0]), ([], [], [])],
)
def test_a_filter_drops_items_and_keeps_the_order(allowed, blocked, order):
    candidates = candidates_of([2, 4, -1, 3, -np.inf])
    allowed = None if allowed is None else np.array(allowed, int)
    ItemFilter(allowed, np.array(blocked, int)).apply(candidates.affinity)
    assert candidates.first(10).tolist() == order


def test_a_least_rating_keeps_the_items_that_reach_it(graph, predictor):
    items = np.array([4, 2, 0, 3, 5])
    passed, ratings = rated_at_least(predictor, visitor(graph, {}), items, "auto", 3.5)
    assert items[passed].tolist() == [4, 3]
    assert ratings == pytest.approx([3.87, 4.74], abs=0.01)


def test_the_rankers_order_by_rating_or_by_affinity_times_the_chance_of_a_like(graph, predictor):
    def order(ranker):
        candidates = candidates_of([-np.inf, 0.9, 1.0, 0.3, 0.6, -0.5])
        return rank(ranker, visitor(graph, {}), candidates, 10, no_pause).items.tolist()

    assert order(RatingRanker(predictor, "auto")) == [3, 4, 1, 5, 2]
    assert order(RelevanceRanker(predictor, "auto", like_exponent=0)) == [2, 1, 4, 3, 5]
    assert order(RelevanceRanker(predictor, "auto", like_exponent=0.5)) == [1, 4, 3, 2, 5]
    assert order(RelevanceRanker(predictor, "auto", like_exponent=3)) == [3, 4, 1, 2, 5]


def test_a_ranker_with_no_bound_is_asked_to_its_depth_and_may_invert_the_order():
    candidates, ranker = candidates_of(-np.arange(1200)), ByTable(np.arange(1200))
    assert rank(ranker, None, candidates, 3, no_pause).items.tolist() == [999, 998, 997, 996]
    assert ranker.asked == list(range(1000))
    assert rank(ranker, None, candidates, 3, no_pause, whole=True).items.tolist() == [1199, 1198, 1197, 1196]


def test_a_bound_spares_work_and_changes_no_list():
    affinity = np.linspace(1, 0, 1000)
    scores = affinity * np.where(np.arange(1000) % 100 == 99, 1, 0.1)
    bounded, unbounded = ByTable(scores, bound=float), ByTable(scores)
    for ranker in (bounded, unbounded):
        assert rank(ranker, None, candidates_of(affinity), 2, no_pause).items[:2].tolist() == [99, 199]
    assert (len(bounded.asked), len(unbounded.asked)) == (208, 1000)


@pytest.mark.parametrize(
    ("k", "is_partial", "items", "more"),
    [(2, False, [7, 5], True), (3, False, [7, 5, 6], False), (3, True, [7, 5, 6], True), (4, False, [7, 5, 6], False)],
)
def test_a_ranking_is_cut_to_a_page(k, is_partial, items, more):
    page, found = cut_to_page(Scored(np.array([7, 5, 6]), np.array([9.0, 0, -9])), k, is_partial=is_partial)
    assert (page.items.tolist(), page.scores.tolist(), found) == (items, [9, 0, -9][:k], more)


def test_reasons_are_the_ratings_that_raise_an_entry_and_their_effects_are_what_they_add(graph, predictor, weights):
    lists, ratings = Lists(predictor, weights, Content(graph.items)), {0: 4, 1: 5, 3: 1}

    def entry(ratings):
        return lists.recommend(visitor(graph, ratings), Query(1, filter=ItemFilter(np.array([4]))))

    page = entry(ratings)
    found = reasons.for_entry(lists, visitor(graph, ratings), Query(1), 4, page.affinity[0])
    assert [(reason.item, reason.rating) for reason in found] == [(1, 5), (0, 4)]
    falls = [page.scores[0] - entry({i: r for i, r in ratings.items() if i != gone}).scores[0] for gone in (1, 0)]
    assert [reason.effect for reason in found] == pytest.approx(falls, abs=1e-3)


@pytest.mark.parametrize(
    ("query", "items", "more"),
    [
        (Query(10), [5, 1, 4, 3, 2], False),
        (Query(2), [5, 1], True),
        (Query(2, filter=ItemFilter(blocked=np.array([5, 1]))), [4, 3], True),
        (Query(2, min_rating=3.5), [4, 3], False),
        (Query(1, min_rating=3.5), [4], True),
        (Query(3, rank_by="rating", min_rating=3.5), [3, 4], False),
    ],
)
def test_the_stages_together_follow_a_ranker_that_inverts_the_order(graph, predictor, weights, query, items, more):
    lists, history = Lists(predictor, weights, Content(graph.items), lambda model: Inverted()), visitor(graph, {0: 3})
    page = lists.recommend(history, query)
    assert (page.items.tolist(), page.more) == (items, more)
    assert page.ratings == pytest.approx(predictor.rate_for(history, page.items))
