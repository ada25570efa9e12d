import weakref

import numpy as np
import pytest

from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.history import History
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.ensemble.blend import Blend
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.evaluation.metrics import rmse
from tastegraph.models.factors.posterior import posterior, products
from tests.models.conftest import NODES, STARS, train


def test_weights_follow_the_evidence_and_a_useless_member_is_dropped():
    rng = np.random.default_rng(0)
    truth, degrees = rng.normal(size=4000), np.exp(rng.uniform(0, 6, (2, 4000)))
    guesses = {
        "thin": truth + rng.normal(size=4000) * 0.5,
        "dense": truth + rng.normal(size=4000) * 2 / degrees[0] ** 0.5,
        "noise": rng.normal(size=4000) * 3,
    }
    blend = Blend.fit(guesses, degrees, truth)
    assert list(blend.coefficients) == ["thin", "dense"]
    for price, kept in ((0.01, ["thin", "dense"]), (2, ["dense"])):
        assert list(Blend.fit(guesses, degrees, truth, {"thin": price}).coefficients) == kept
    weights = blend.weights(np.array([[0, 0, 0], [0, 0, np.nan]]), np.array([[1, 400, 400], [20, 20, 20]]))
    assert weights[0, 0] > 0.8 > 0.2 > weights[0, 1]
    assert weights[:, 2].tolist() == [1, 0]


def test_a_member_outside_the_blend_is_never_asked(model, seen):
    predictor = Predictor(
        Ensemble(model.ensemble.members, Blend.even("factors", "gcmc")), RatingGraph(seen, NODES), STARS
    )
    predictor.scorers["igmc"] = None
    assert np.isfinite(predictor.rate(seen.users[:5], seen.items[:5])).all()


def test_the_compiled_posterior_is_bayesian_linear_regression(seen):
    rng, graph, width = np.random.default_rng(0), RatingGraph(seen, NODES), 4
    others = rng.standard_normal((NODES.num_users, width), np.float32)
    theirs, prior = rng.uniform(0.5, 2, NODES.num_users).astype(np.float32), np.diag(np.float32([1, 2, 3, 4]))
    item, (centre, noise) = graph.items.degree.argmax(), rng.standard_normal((2, 1, width), np.float32)
    sums = products(graph.items.rows, np.array([item]), (3.0, 1.2), others, theirs)
    means, draws, squares = posterior(sums, np.float32([0.7]), centre, prior, noise)

    users, ratings = graph.items.row(item)
    design, target = np.c_[np.ones(len(users)), others[users, 1:]], (ratings - 3) / 1.2 - others[users, 0]
    precision = prior + 0.7 * design.T * theirs[users] @ design
    mean = np.linalg.solve(precision, prior @ centre[0] + 0.7 * design.T * theirs[users] @ target)
    draw = mean + np.linalg.solve(np.linalg.cholesky(precision).T, noise[0])
    np.testing.assert_allclose([means[0], draws[0]], [mean, draw], atol=1e-5)
    assert squares[0] == pytest.approx(theirs[users] @ (target - design @ draw) ** 2, rel=1e-4)


def test_users_who_come_after_training_do_almost_as_well_as_after_a_retrain(model, seen, unseen):
    late, graph = unseen[unseen.users % 8 == 0], RatingGraph(seen, NODES)
    folded_in, retrained = (
        rmse(Predictor(each.ensemble, graph, STARS).rate(late.users, late.items), late.values)
        for each in (train(seen[seen.users % 8 > 0]), model)
    )
    assert folded_in < 1.05 * retrained


def test_a_graph_is_freed_without_the_collector(model, seen):
    predictor = Predictor(model.ensemble, RatingGraph(seen, NODES), STARS)
    side = weakref.ref(predictor.graph.users)
    del predictor
    assert side() is None


def test_a_hub_follows_supposed_and_real_ratings_at_once(model, seen):
    count, pair = 60_000, (np.array([0]), np.array([1]))
    graph = RatingGraph(Ratings.of(np.zeros(count), np.arange(count), np.arange(count) % 5 + 1), Nodes(200, count))
    predictor = Predictor(model.ensemble, graph, STARS)
    whole = predictor.rate(*pair, "factors")
    for item in range(5, 9):
        assert predictor.rate_for(History(graph, 0).without(item), pair[1], "factors") != whole
        assert predictor.rate(*pair, "factors") == whole
    for item in range(5, 12):
        graph.put(Ratings.of([0], [item], [5]))
        fresh = Predictor(model.ensemble, graph, STARS).rate(*pair, "factors")
        assert predictor.rate(*pair, "factors") == pytest.approx(fresh, abs=4e-4)
