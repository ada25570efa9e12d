"""What holds for every model in the registry, for their blend and for the starter."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tastegraph.models.checkpoint import Checkpoint, CheckpointError
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.history import History
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.predictor import UNKNOWN, Predictor
from tastegraph.models.evaluation.metrics import calibration_error, rmse
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.pipeline import Lists
from tastegraph.models.model import Model
from tastegraph.models.optimisation.loop import TrainingError
from tastegraph.models.registry import MODELS
from tests.models.conftest import CPU, NODES, QUICK, STARS, train

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(params=["auto", *MODELS, "starter"])
def predicting(request, model):
    """Builds a function that predicts over a graph."""

    def over(graph):
        predictor = Predictor(Ensemble() if request.param == "starter" else model.ensemble, graph, STARS)
        assert predictor.source(request.param) == request.param
        return lambda users, items: predictor.predict(np.array(users, int), np.array(items, int), request.param)

    return over


def test_it_beats_the_mean_on_unseen_ratings(predicting, seen, unseen):
    guesses = predicting(RatingGraph(seen, NODES))(unseen.users, unseen.items).ratings
    assert rmse(guesses, unseen.values) < 0.87 * unseen.values.std()


def test_unknown_users_and_items_get_an_estimate_with_a_wide_interval(predicting, seen):
    graph = RatingGraph(seen, NODES)
    means = graph.items.total / graph.items.degree
    guesses = predicting(graph)(
        [UNKNOWN, UNKNOWN, UNKNOWN, 0, 0], [means.argmin(), UNKNOWN, means.argmax(), UNKNOWN, 0]
    )
    assert guesses.ratings[0] < guesses.ratings[1] < guesses.ratings[2]
    assert guesses.ratings[1] == pytest.approx(seen.values.mean(), abs=0.3)
    assert guesses.high[1] - guesses.low[1] > guesses.high[4] - guesses.low[4]


def test_intervals_and_like_probabilities_are_calibrated(predicting, seen, unseen):
    guesses = predicting(RatingGraph(seen, NODES))(unseen.users, unseen.items)
    assert ((guesses.low <= guesses.ratings) & (guesses.ratings <= guesses.high)).all()
    assert 0.74 < ((guesses.low <= unseen.values) & (unseen.values <= guesses.high)).mean() < 0.87
    assert calibration_error(guesses.like, unseen.values >= 4) < 0.06


def test_no_pairs_give_no_predictions(predicting, seen):
    assert len(predicting(RatingGraph(seen, NODES))([], []).ratings) == 0


def test_a_batch_agrees_with_single_pairs(predicting, seen, unseen):
    predict, pairs = predicting(RatingGraph(seen, NODES)), (unseen.users[:40], unseen.items[:40])
    singles = [predict([user], [item]).ratings[0] for user, item in zip(*pairs, strict=True)]
    np.testing.assert_allclose(predict(*pairs).ratings, singles, atol=1e-5)


def test_live_writes_move_predictions_to_where_a_reload_puts_them(predicting, world, seen, unseen):
    graph, pairs = RatingGraph(seen, NODES), (unseen.users[:50], unseen.items[:50] // 2)
    predict = predicting(graph)
    before = predict(*pairs).ratings
    graph.put(unseen)
    after = predict(*pairs).ratings
    assert (np.abs(after - before) > 1e-6).mean() > 0.9
    np.testing.assert_allclose(after, predicting(RatingGraph(world.ratings, NODES))(*pairs).ratings, atol=1e-5)


@pytest.mark.parametrize("remembered", [50, 10_000])
def test_hubs_that_follow_their_changes_agree_with_a_reload(predicting, seen, unseen, monkeypatch, remembered):
    rng, pairs = np.random.default_rng(0), (unseen.users[:200], unseen.items[:200])
    stored = dict(zip(zip(seen.users, seen.items, strict=True), seen.values, strict=True))
    with monkeypatch.context() as patch:
        patch.setattr("tastegraph.models.data.node_sums.HUB", 20)
        patch.setattr("tastegraph.models.data.graph._REMEMBERED_CHANGES", remembered)
        graph = RatingGraph(seen, NODES)
        graph.grow(205, 83)
        predict = predicting(graph)
        for count in (1, 30, 30, 200, 1, 30):
            predict(*pairs)
            users, items = rng.integers([[205], [83]], size=(2, count))
            graph.put(changes := Ratings.of(users, items, rng.choice([1, 3, 5, np.nan], count)))
            stored |= zip(zip(users, items, strict=True), changes.values, strict=True)
            predict([3], [4])
        followed = predict(*pairs).ratings
    kept = Ratings.of(*zip(*((*pair, value) for pair, value in stored.items() if not np.isnan(value)), strict=True))
    np.testing.assert_allclose(followed, predicting(RatingGraph(kept, Nodes(205, 83)))(*pairs).ratings, atol=1e-5)


def test_a_settled_model_gives_the_same_answers_and_so_does_its_checkpoint(model, seen, unseen):
    def reloaded(model):
        return Checkpoint.from_bytes(Checkpoint(model, STARS).to_bytes(), CPU).model

    (settled := reloaded(model)).settle()
    graph = RatingGraph(seen, NODES)
    graph.grow(201, 80)
    graph.put(Ratings.of([200], [unseen.items[0]], [1]))
    first, *others = (
        Predictor(each.ensemble, graph, STARS).rate(unseen.users, unseen.items)
        for each in (model, settled, reloaded(settled))
    )
    np.testing.assert_allclose(others, [first] * 2, atol=1e-5)


def test_low_ratings_from_users_who_came_after_training_lower_an_item(predicting, seen):
    graph, pairs = RatingGraph(seen, NODES), (np.arange(NODES.num_users), np.full(NODES.num_users, 5))
    predict = predicting(graph)
    before = predict(*pairs).ratings
    graph.grow(NODES.num_users + 30, NODES.num_items)
    for user in range(NODES.num_users, NODES.num_users + 30):
        graph.put(Ratings.of([user], [5], [1]))
    assert (predict(*pairs).ratings < before).mean() > 0.9


def test_a_corner_of_the_graph_that_is_all_new_follows_its_ratings(predicting, seen):
    graph = RatingGraph(seen, NODES)
    graph.grow(210, 90)
    for user in range(200, 210):
        for item in range(80, 90):
            graph.put(Ratings.of([user], [item], [1 if item < 85 else 5]))
    low, high = predicting(graph)([200, 200], [80, 89]).ratings
    assert low < high


@pytest.mark.parametrize("scale", [Scale(-10, 10), Scale(0, 1), Scale(1e5, 1e6)])
def test_training_works_on_continuous_ratings_of_any_scale(world, scale):
    share = ((world.opinions.values + 2) / 4).clip(0, 1)
    ratings = Ratings.of(world.opinions.users, world.opinions.items, scale.low + share * (scale.high - scale.low))
    seen, unseen = ratings[:5000], ratings[5000:]
    predictor = Predictor(train(seen, scale=scale).ensemble, RatingGraph(seen, NODES), scale)
    for name in MODELS:
        guesses = predictor.predict(unseen.users, unseen.items, name).ratings
        assert rmse(guesses, unseen.values) < 0.9 * unseen.values.std()


@pytest.mark.parametrize("count", [1, 2, 30])
def test_training_survives_almost_no_data_and_no_time(seen, count):
    predictor = Predictor(train(seen[:count], seconds=0).ensemble, RatingGraph(seen[:count], NODES), STARS)
    guesses = predictor.predict(seen.users[:50], seen.items[:50]).ratings
    assert ((guesses >= 1) & (guesses <= 5)).all()


@pytest.mark.parametrize("name", MODELS)
def test_retraining_one_member_keeps_the_others(model, seen, name):
    before, after = model.ensemble.members, train(seen, which=name, previous=model, seed=1).ensemble.members
    assert [each for each in MODELS if after[each] is not before[each]] == [name]
    assert not all(map(torch.equal, after[name].state_dict().values(), before[name].state_dict().values()))


@pytest.mark.parametrize("name", MODELS)
def test_a_scorer_takes_unknown_users_unknown_items_and_no_pairs(model, seen, name):
    scorer = MODELS[name].scorer(model.ensemble.members[name], RatingGraph(seen, NODES), STARS)
    known, *unknown = scorer.predict(np.array([0, UNKNOWN, 0, UNKNOWN]), np.array([1, 1, UNKNOWN, UNKNOWN]))
    assert 0 < known < 6
    assert all(0 < each < 6 or (np.isnan(each) and not scorer.cold_start) for each in unknown)
    assert scorer.predict(*np.zeros((2, 0), int)).shape == (0,)


@pytest.mark.parametrize("name", MODELS)
def test_a_member_that_is_saved_alone_predicts_the_same_when_loaded(model, seen, unseen, name):
    member, graph = model.ensemble.members[name], RatingGraph(seen, NODES)
    data = Checkpoint(Model(Ensemble({name: member})), STARS).to_bytes()
    loaded = Checkpoint.from_bytes(data, CPU).model.ensemble.members[name]
    before, after = (
        MODELS[name].scorer(each, graph, STARS).predict(unseen.users, unseen.items) for each in (member, loaded)
    )
    assert before.std() > 0.2
    np.testing.assert_array_equal(after, before)


def test_a_loss_that_diverges_is_an_error(seen):
    with pytest.raises(TrainingError):
        train(seen, config=replace(QUICK, gcmc=replace(QUICK.gcmc, learning_rate=1e30)), which="gcmc")


def answers(model, seen, unseen):
    predictor = Predictor(model.ensemble, RatingGraph(seen, NODES), STARS)
    lists = Lists(predictor, model.lists, Content(predictor.graph.items))
    candidates = lists.retriever.candidates(History(predictor.graph, 3))
    return predictor.predict(unseen.users, unseen.items).ratings, candidates.affinity


def test_a_checkpoint_gives_the_same_answers(model, seen, unseen):
    loaded = Checkpoint.from_bytes(Checkpoint(model, STARS).to_bytes(), CPU).model
    np.testing.assert_equal(answers(loaded, seen, unseen), answers(model, seen, unseen))


def test_any_damage_to_a_checkpoint_is_noticed(model):
    data = Checkpoint(model, STARS).to_bytes()
    for position in np.geomspace(1, len(data) - 1, 40).astype(int):
        for damaged in (data[:position], data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :]):
            with pytest.raises(CheckpointError):
                Checkpoint.from_bytes(damaged, CPU)


@needs_cuda
def test_a_cpu_checkpoint_answers_the_same_on_cuda(model, seen, unseen):
    loaded = Checkpoint.from_bytes(Checkpoint(model, STARS).to_bytes(), torch.device("cuda")).model
    np.testing.assert_allclose(answers(loaded, seen, unseen)[0], answers(model, seen, unseen)[0], atol=4e-4)


@needs_cuda
def test_a_model_trained_on_cuda_loads_on_a_cpu(seen, unseen):
    trained = train(seen, Nodes(200, 80), device=torch.device("cuda"))
    loaded = Checkpoint.from_bytes(Checkpoint(trained, STARS).to_bytes(), CPU).model
    assert rmse(answers(loaded, seen, unseen)[0], unseen.values) < 0.87 * unseen.values.std()
