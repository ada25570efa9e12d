import math
import time

import numpy as np
import pytest
import torch
from scipy import sparse

from tastegraph.models.config import Config, ListConfig
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.history import History
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.synthetic import generate
from tastegraph.models.evaluation.metrics import ndcg, recall
from tastegraph.models.gcmc.config import GCMCConfig
from tastegraph.models.lists.candidates import Retriever
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.ease import EASE
from tastegraph.models.lists.weights import ListWeights
from tastegraph.models.optimisation.budget import Budget
from tests.models.conftest import NODES, STARS, train


def test_affinity_is_ease(seen):
    rated = np.zeros((NODES.num_users, NODES.num_items))
    rated[seen.users, seen.items] = 1
    damped = rated * (rated.sum(1, keepdims=True) / rated.sum(1).mean()) ** -0.125
    gram = damped.T @ damped
    precision = np.linalg.inv(gram + np.diag(50 + 1.5 * gram.diagonal()))
    weights = np.eye(NODES.num_items) - precision / precision.diagonal()

    affinity, history = EASE(seen, NODES, ListConfig()).fit(50, Budget(math.inf)), np.flatnonzero(rated[3])
    scores = affinity.scores(RatingGraph(seen, NODES), history, np.ones(len(history), np.float32), 0, history[:0])
    np.testing.assert_allclose(scores, rated[3] @ weights, atol=1e-3)


def test_blocks_and_the_live_walk_come_close_to_exact_ease():
    ratings, nodes = generate(1500, 1200, 40_000).ratings, Nodes(1500, 1200)
    seen, unseen = ratings[:32_000], ratings[32_000:]
    graph = RatingGraph(seen, nodes)

    def quality(model, personal=True):
        retriever, gains = Retriever(model, graph, STARS, Content(graph.items)), []
        for user in np.unique(unseen.users)[:400]:
            listed = retriever.candidates(History(graph, user if personal else -1)).first(150)
            listed = listed[~np.isin(listed, graph.users.row(user)[0])]
            gains.append(ndcg(listed.tolist(), set(unseen.items[unseen.users == user])))
        return np.mean(gains)

    exact, blocks = (
        quality(ListWeights(affinity=EASE(seen, nodes, config).fit(300, Budget(math.inf))))
        for config in (ListConfig(), ListConfig(exact_items=100, block_items=256))
    )
    popular = quality(ListWeights(), personal=False)
    assert exact > 1.3 * popular
    assert blocks > 0.9 * exact
    assert quality(ListWeights()) > 1.15 * popular


@pytest.mark.parametrize("block_items", [1, 2, 3, 4])
def test_the_smallest_blocks_can_be_fitted(block_items):
    ease = EASE(generate(30, 24, 150).ratings, Nodes(30, 24), ListConfig(exact_items=1, block_items=block_items))
    weights = ease.fit(5, Budget(math.inf)).weights
    assert np.isfinite(weights).all()
    assert weights.any() == (block_items > 1)


@pytest.mark.parametrize("seasonal", [False, True])
def test_dates_are_used_only_where_what_is_rated_changes_with_time(seasonal):
    ratings, nodes, rng = generate(800, 300, 16_000).ratings, Nodes(800, 300), np.random.default_rng(0)
    in_season = ratings.items % 5 == 0
    times = rng.integers(1000, size=len(ratings)) + seasonal * in_season * 700
    boosts = train(ratings, nodes, times=times, which="gcmc").lists.affinity.boosts
    assert boosts[::5].mean() > 1.5 * boosts[1::5].mean() if seasonal else len(boosts) == 0


def test_before_training_every_rating_of_a_long_history_counts(seen):
    graph = RatingGraph(seen, NODES)
    retriever = Retriever(ListWeights(), graph, STARS, Content(graph.items))
    histories = (History(graph, -1, {item: 1 if item == low else 5 for item in range(70)}) for low in range(71))
    totals = [retriever.candidates(history).affinity[70:].sum() for history in histories]
    assert max(totals[:70]) < totals[70]


def test_ndcg_and_recall_by_hand():
    assert ndcg(["a", "b", "c"], {"b", "z"}) == pytest.approx((1 / math.log2(3)) / (1 + 1 / math.log2(3)))
    assert ndcg(range(20), set(range(15))) == pytest.approx(1)
    assert recall(range(20), {1, 15}) == 0.5


def test_blocks_are_exact_where_each_holds_whole_communities():
    rng, nodes = np.random.default_rng(0), Nodes(60 * 30, 60 * 8)
    users, own = np.nonzero(rng.random((nodes.num_users, 8)) < rng.uniform(0.5, 0.9, 8))
    ratings = Ratings.of(users, users // 30 * 8 + own, np.ones(len(users)))
    exact, blocks = (
        EASE(ratings, nodes, config).fit(20, Budget(math.inf))
        for config in (ListConfig(), ListConfig(exact_items=100, block_items=128))
    )
    matrices = (sparse.csr_array((each.weights, each.targets, each.offsets)).toarray() for each in (blocks, exact))
    np.testing.assert_allclose(*matrices, atol=1e-6)


def test_a_budget_too_short_for_trials_goes_to_the_weights_that_are_served(monkeypatch):
    """The clock ticks once for each block that is solved."""
    solved, solve = [], torch.linalg.cholesky
    monkeypatch.setattr(torch.linalg, "cholesky", lambda gram: solved.append(1) or solve(gram))
    monkeypatch.setattr(time, "monotonic", lambda: float(len(solved)))
    ratings, nodes = generate(500, 320, 16_000).ratings, Nodes(500, 320)
    config = Config(gcmc=GCMCConfig(epochs=1), lists=ListConfig(exact_items=100, block_items=64))
    model = train(ratings, nodes, config=config, seconds=200, times=np.arange(len(ratings)), which="gcmc")
    assert model.lists.affinity.is_trained(320)[ratings.items].all()
