"""Reads change nothing, unsaved ratings answer as stored ones do, and a write may land at any pause."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.history import History
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.ensemble.blend import Blend
from tastegraph.models.ensemble.predictor import UNKNOWN, Predictor
from tastegraph.models.lists import reasons
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.pipeline import Lists, Query
from tastegraph.models.model import Model
from tests.models.conftest import NODES, STARS

USER, ITEM = 3, 7
NEW, UNRATED = 80, 83
"""The first of three items that came after training, and of three that have only a description."""


@pytest.fixture(params=["auto", "factors", "gcmc", "igmc", "starter", "fallback"])
def name(request):
    return request.param


@pytest.fixture
def new_lists(name, model, seen):
    used = Model() if name in ("starter", "fallback") else model
    ensemble = replace(used.ensemble, blend=Blend.even(*used.ensemble.members))

    def build():
        graph = RatingGraph(seen, Nodes(NODES.num_users, NODES.num_items))
        graph.grow(NODES.num_users, UNRATED + 3)
        graph.put(Ratings.of(np.arange(30), NEW + np.arange(30) % 3, np.arange(30) % 5 + 1))
        for item in range(UNRATED + 3):
            graph.items.describe(item, {"shelf": str(item % 4), "own": str(item)})
        return Lists(Predictor(ensemble, graph, STARS, starter=name != "fallback"), used.lists, Content(graph.items))

    return build


def unsaved_for(graph):
    """Ratings that are changed, left out and added, the last also of a new item and of an unrated one."""
    rated = graph.users.row(USER)[0].tolist()
    others = [item for item in range(NEW) if item not in rated]
    return {rated[0]: 1.0, rated[1]: math.nan, others[0]: 5.0, others[-1]: 2.5, NEW + 1: 5.0, UNRATED: 4.0}


def answers(lists, history, name):
    predictor, found = lists.predictor, []
    for query in (Query(20, name), Query(5, name, "rating"), Query(5, name, min_rating=3.0)):
        page = lists.recommend(history, query)
        found += [page.items, page.scores, page.ratings]
        found.append(sorted(reasons.for_entry(lists, history, query, page.items[0], page.affinity[0])))
    found.append(sorted(reasons.for_rating(predictor, history, ITEM, name)))
    return [*found, predictor.rate_many(history, np.arange(UNRATED + 3), name)]


@pytest.mark.parametrize("hub", [2048, 10])
@pytest.mark.parametrize("user", [USER, UNKNOWN])
def test_an_unsaved_history_answers_as_the_same_ratings_do_once_stored(new_lists, name, user, hub, monkeypatch):
    monkeypatch.setattr("tastegraph.models.data.node_sums.HUB", hub)
    lists = new_lists()
    graph, unsaved = lists.predictor.graph, unsaved_for(lists.predictor.graph)
    before = answers(lists, History(graph, user, unsaved), name)
    user = NODES.num_users if user == UNKNOWN else user
    graph.grow(user + 1, 0)
    graph.put(Ratings.of([user] * len(unsaved), list(unsaved), list(unsaved.values())))
    for one, other in zip(before, answers(lists, History(graph, user), name), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


def test_the_effect_of_an_edge_or_a_rating_is_what_deleting_it_does(new_lists, name):
    predictor, pair = new_lists().predictor, (np.array([USER]), np.array([ITEM]))
    graph, whole = predictor.graph, predictor.rate(*pair, name)[0]

    def fall(user, item):
        old = graph.put(Ratings.of([user], [item], [np.nan]))
        without = predictor.rate(*pair, name)[0]
        graph.put(Ratings.of([user], [item], old))
        return whole - without

    shown = reasons.excerpt(graph, USER, ITEM, [])
    effects = reasons.for_edges(predictor, shown, name)
    assert sum(abs(effect) > 1e-3 for effect, edge in zip(effects, shown.edges, strict=True) if edge[0]) > 5
    assert effects == pytest.approx([fall(shown.users[u], shown.items[i]) for u, i, _ in shown.edges], abs=1e-5)
    found = reasons.for_rating(predictor, History(graph, USER), ITEM, name)
    assert len(found) == min(graph.users.degree[USER], 48)
    assert [reason.effect for reason in found] == pytest.approx([fall(USER, each.item) for each in found], abs=1e-5)


def test_no_read_changes_the_graph_or_another_answer_even_for_a_moment(new_lists, name):
    lists, pauses = new_lists(), []
    graph, predictor = lists.predictor.graph, lists.predictor
    users, items = np.full(UNRATED + 3, USER), np.arange(UNRATED + 3)
    # It holds every array, and the counters of writes, which undoing a write would not put back.
    before, ratings = pickle.dumps(graph), new_lists().predictor.rate(users, items, name)
    predictor.pause = lambda: pauses.append(graph.edition)
    for user in (USER, UNKNOWN):
        answers(lists, History(graph, user, unsaved_for(graph)), name)
    reasons.for_edges(predictor, reasons.excerpt(graph, USER, ITEM, []), name)
    assert pickle.dumps(graph) == before
    assert len(pauses) > 50
    assert set(pauses) == {graph.edition}
    np.testing.assert_allclose(predictor.rate(users, items, name), ratings, atol=1e-5)


@pytest.mark.parametrize("measure", ["rating", "edges"])
def test_an_effect_is_measured_within_one_state_of_the_graph(new_lists, name, measure):
    def effects(predictor):
        if measure == "edges":
            return dict(enumerate(reasons.for_edges(predictor, shown, name)))
        found = reasons.for_rating(predictor, History(predictor.graph, USER), ITEM, name)
        return {reason.item: reason.effect for reason in found}

    def write():
        """Everybody turns against the item."""
        pauses.append(None)
        if len(pauses) == 3:
            raters = predictor.graph.items.row(ITEM)[0].copy()
            predictor.graph.put(Ratings.of(raters, np.full(len(raters), ITEM), np.ones(len(raters))))

    predictor, pauses = new_lists().predictor, []
    shown = reasons.excerpt(predictor.graph, USER, ITEM, [])
    before, predictor.pause = effects(predictor), write
    during, after = effects(predictor), effects(predictor)
    assert during.keys() == before.keys()
    stale = [key for key in during if during[key] != pytest.approx(after[key], abs=1e-5)]
    assert len(stale) <= 3 < len(during)
    assert [during[key] for key in stale] == pytest.approx([before[key] for key in stale], abs=1e-5)


def test_a_rating_that_is_deleted_meanwhile_is_no_reason(new_lists, name):
    predictor = new_lists().predictor
    predictor.pause = lambda: predictor.graph.erase(predictor.graph.users, USER)
    assert len(reasons.for_rating(predictor, History(predictor.graph, USER), ITEM, name)) == 1
