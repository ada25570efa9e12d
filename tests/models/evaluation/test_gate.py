"""The gate rejects a model that is worse in either measure, however good it is in the other."""

import math
from dataclasses import replace

import pytest

from tastegraph.models.data.graph import Nodes
from tastegraph.models.data.synthetic import generate
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.evaluation import gate
from tastegraph.models.optimisation.budget import Budget
from tests.models.conftest import STARS, train

NODES, SHARE = Nodes(400, 200), 0.1


@pytest.fixture(scope="module")
def ratings():
    return generate(400, 200, 12_000).ratings


@pytest.fixture(scope="module")
def good(ratings):
    return train(ratings[~gate.is_reserved(ratings, SHARE)], NODES, which="factors")


def verdict(active, new, ratings, share=SHARE):
    return gate.compare(active, new, ratings, NODES, STARS, share, Budget(math.inf))


def with_upturned_lists(model):
    affinity = replace(model.lists.affinity, weights=-model.lists.affinity.weights)
    return replace(model, lists=replace(model.lists, affinity=affinity))


def test_worse_lists_are_rejected_though_every_predicted_rating_is_the_same(good, ratings):
    found = verdict(good, with_upturned_lists(good), ratings)
    assert not found.passed
    assert found.reason.startswith("Worse than the active version in list quality: ")


def test_worse_predictions_are_rejected_though_the_lists_are_better(good, ratings):
    found = verdict(with_upturned_lists(good), replace(good, ensemble=Ensemble()), ratings)
    assert not found.passed
    assert found.reason.startswith("Worse than the active version in RMSE: ")


def test_an_equal_or_better_model_passes(good, ratings):
    for active in (good, with_upturned_lists(good)):
        found = verdict(active, good, ratings)
        assert found.passed
        assert "NDCG" in found.reason


def test_too_few_reserved_ratings_decide_nothing(good, ratings):
    found = verdict(good, with_upturned_lists(good), ratings, share=0.001)
    assert (found.passed, found.reason) == (True, "Too few ratings were left out of both versions to compare them.")
