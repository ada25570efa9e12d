"""Indices follow the order of import, and no answer may favour the low ones."""

from collections import Counter

import numpy as np
import pytest

from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.history import History
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.filters import ItemFilter
from tastegraph.models.lists.pipeline import Lists, Query
from tastegraph.models.lists.reasons import excerpt
from tastegraph.models.lists.weights import ListWeights
from tests.models.conftest import STARS

USERS, ITEMS = 200, 600


@pytest.fixture
def graph():
    """All items are alike, and every user has rated more of them than a walk follows."""
    users, items = np.nonzero(np.random.default_rng(0).random((USERS, ITEMS)) < 0.4)
    return RatingGraph(Ratings.of(users, items, np.full(len(users), 5)), Nodes(USERS, ITEMS))


def lists_of(graph):
    return Lists(Predictor(Ensemble(), graph, STARS, starter=False), ListWeights(), Content(graph.items))


def similar(lists, item, k=10):
    return lists.similar(item, k, ItemFilter())[0].tolist()


def for_visitor(lists, item, k=10):
    return lists.recommend(History(lists.predictor.graph, -1, {item: 5}), Query(k)).items.tolist()


def commonest(answers):
    return max(Counter(entry for answer in answers for entry in answer).values())


@pytest.mark.parametrize("ask", [similar, for_visitor])
def test_before_training_the_first_item_is_listed_like_any_other(graph, ask):
    lists = lists_of(graph)
    assert commonest(ask(lists, item) for item in range(100, 300)) < 40


@pytest.mark.parametrize("ask", [similar, for_visitor])
def test_items_with_the_same_description_and_no_ratings_take_turns(ask):
    graph = RatingGraph(Ratings.of(range(100), range(100), [5] * 100), Nodes(100, 400))
    for item in range(400):
        graph.items.describe(item, {"genre": "drama"})
    lists = lists_of(graph)
    assert commonest([each for each in ask(lists, item) if each >= 100] for item in range(100, 200)) < 20


def test_ties_favour_no_item_and_a_longer_list_begins_with_a_shorter_one():
    lists = lists_of(RatingGraph(Ratings.of(range(300), range(300), [5] * 300), Nodes(300, 300)))
    for ask in (similar, for_visitor):
        assert commonest(ask(lists, item) for item in range(100)) < 20
        whole = ask(lists, 7, 299)
        assert sorted([7, *whole]) == list(range(300))
        assert [ask(lists, 7, k) for k in (1, 10, 100)] == [whole[:k] for k in (1, 10, 100)]


def test_the_graph_of_an_explanation_is_not_filled_with_the_first_items(graph):
    assert commonest(excerpt(graph, user, 300 + user, []).items for user in range(USERS)) < 30
