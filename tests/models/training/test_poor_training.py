"""Whatever the budget and the ratings, what training serves is no worse than what it replaces."""

import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from tastegraph.models.config import ListConfig
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.synthetic import generate
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.evaluation.metrics import rmse
from tastegraph.models.model import Model
from tests.models.conftest import NODES, QUICK, STARS, train

IN_BLOCKS = replace(QUICK, lists=ListConfig(exact_items=10, block_items=16))


def test_with_no_time_every_name_answers_as_well_as_the_starter(seen, unseen):
    graph, starved = RatingGraph(seen, NODES), train(seen, config=IN_BLOCKS, seconds=0)

    def error(model, name):
        return rmse(Predictor(model.ensemble, graph, STARS).rate(unseen.users, unseen.items, name), unseen.values)

    assert max(error(starved, name) for name in ("auto", "gcmc", "igmc")) < 1.02 * error(Model(), "auto")
    assert not starved.lists.affinity.is_trained(NODES.num_items).any()


def test_a_starved_retraining_of_one_member_keeps_the_parts_that_it_would_have_replaced(model, seen):
    retrained = train(seen, config=IN_BLOCKS, seconds=0, which="gcmc", previous=model)
    assert retrained.ensemble.members["gcmc"] is model.ensemble.members["gcmc"]
    assert retrained.lists.affinity is model.lists.affinity


def test_list_weights_may_take_time_from_the_graph_models(seen, monkeypatch):
    """The clock ticks once for each of the twenty blocks, and the lists' own share is about twelve ticks."""
    solved, solve = [], torch.linalg.cholesky
    monkeypatch.setattr(torch.linalg, "cholesky", lambda gram: solved.append(1) or solve(gram))
    monkeypatch.setattr(time, "monotonic", lambda: float(len(solved)))
    assert train(seen, config=IN_BLOCKS, seconds=50).lists.affinity.is_trained(NODES.num_items).all()


@pytest.mark.parametrize("end", STARS)
def test_ratings_that_nearly_all_lie_at_one_end_are_predicted_as_well_as_by_their_mean(end):
    opinions, nodes, rng = generate(400, 150, 30_000).opinions, Nodes(400, 150), np.random.default_rng(0)
    steps = (opinions.values < np.quantile(opinions.values, 0.01)) * rng.integers(1, 5, len(opinions))
    ratings = Ratings.of(opinions.users, opinions.items, abs(end - steps))[rng.permutation(len(opinions))]
    seen, unseen, mean = ratings[:12_000], ratings[12_000:18_000], ratings.values[:12_000].mean()
    graph, model = RatingGraph(seen, nodes), train(seen, nodes)
    assert len(model.ensemble.members) == 3
    for name in ("auto", *model.ensemble.members):
        guesses = Predictor(model.ensemble, graph, STARS).rate(unseen.users, unseen.items, name)
        assert guesses.mean() == pytest.approx(mean, abs=0.008), name
        assert rmse(guesses, unseen.values) < 1.002 * rmse(mean, unseen.values), name
    untrained = Predictor(Ensemble(), graph, STARS).rate(unseen.users, unseen.items)
    assert untrained.min() < mean < untrained.max()
