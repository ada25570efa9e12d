import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.stock import StockGCMC
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.side_information import SideInformation, Vocabulary
from tastegraph.models.data.synthetic import generate
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.evaluation.metrics import rmse
from tastegraph.models.gcmc.config import GCMCConfig
from tastegraph.models.gcmc.dropout import relu_dropout_linear
from tastegraph.models.gcmc.network import GCMC
from tastegraph.models.gcmc.objective import Objective, schedule
from tastegraph.models.gcmc.scorer import GCMCScorer
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.optimisation.loop import Optimiser
from tests.models.conftest import NODES, QUICK, STARS, train

NO_LINKS = np.zeros(0, int), np.zeros(0, int)
TINY = GCMCConfig(hidden=20, embedding=6, node_dropout=0, dropout=0, feature_hidden=4)


def network_for(config, ratings, nodes):
    torch.manual_seed(0)
    graph = RatingGraph(ratings, nodes)
    return GCMC.for_graph(config, Levels.fit(ratings.values), graph), graph


@pytest.mark.parametrize("side_information", [False, True])
@pytest.mark.parametrize("ordinal_sharing", [False, True])
@pytest.mark.parametrize("normalisation", ["left", "symmetric"])
@pytest.mark.parametrize("accumulate", ["stack", "sum"])
def test_fast_path_equals_message_passing(accumulate, normalisation, ordinal_sharing, side_information):
    ratings, nodes = generate(30, 24, 200).ratings.sorted(), Nodes(32, 25)
    if side_information:
        users = SideInformation.of({u: {"age": u, "job": "ab"[u % 2]} for u in range(20)}, *NO_LINKS)
        nodes = replace(nodes, users=users, items=SideInformation.of({}, np.arange(10), np.arange(10) * 2 + 1))
    config = replace(TINY, accumulate=accumulate, normalisation=normalisation, ordinal_sharing=ordinal_sharing)
    fast, graph = network_for(config, ratings, nodes)
    features = [
        torch.from_numpy(encoder.features(side, np.arange(side.size)).toarray()) if side_information else None
        for encoder, side in ((fast.user_encoder, graph.users), (fast.item_encoder, graph.items))
    ]
    stock = StockGCMC(fast, ratings, features).eval()
    objective = Objective(fast, graph, np.random.default_rng(0))

    ours, logits = objective.loss(objective.batch(ratings)), stock()
    theirs = torch.nn.functional.cross_entropy(logits, stock.levels)

    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(loss, list(net.parameters())) for loss, net in ((ours, fast), (theirs, stock))]
    torch.testing.assert_close(*gradients, atol=1e-7, rtol=1e-3)
    served = GCMCScorer(fast.eval(), graph, STARS).predict(ratings.users, ratings.items)
    np.testing.assert_allclose(served, logits.softmax(1).detach().numpy() @ fast.levels.ratings, atol=1e-5)


def test_node_dropout_silences_whole_nodes_and_normalises_over_the_rest(seen):
    network, graph = network_for(TINY, seen, NODES)
    users, dropped = np.arange(NODES.num_users), np.arange(NODES.num_items) % 3 > 0
    without = RatingGraph(seen[~dropped[seen.items]], NODES)
    encoder = network.user_encoder
    torch.testing.assert_close(
        encoder(encoder.input(graph.users, users, None, dropped)), encoder(encoder.input(without.users, users, None))
    )


def test_dropout_drops_its_share_and_has_the_gradient_of_its_mask():
    x, weight = torch.randn(300, 100, requires_grad=True), torch.randn(100, 7, requires_grad=True)
    with torch.random.fork_rng():
        kept = relu_dropout_linear(x, 0.7, torch.eye(100)) > 0
    assert kept.sum() / (x > 0).sum() == pytest.approx(0.3, abs=0.02)
    results = relu_dropout_linear(x, 0.7, weight), x.relu() * kept / 0.3 @ weight
    gradients = [torch.autograd.grad(result.square().mean(), (x, weight)) for result in results]
    torch.testing.assert_close(*zip(results, gradients, strict=True), atol=1e-4, rtol=1e-4)


def test_mini_batches_encode_only_their_nodes_and_add_up_to_the_full_loss(seen):
    network, graph = network_for(TINY, seen, NODES)
    objective, ratings = Objective(network, graph, np.random.default_rng(0)), seen.sorted()
    batches = [objective.batch(ratings[start : start + 500]) for start in range(0, 5000, 500)]
    assert max(len(batch.users) for batch in batches) < NODES.num_users / 4
    mean = torch.stack([objective.loss(batch) for batch in batches]).mean()
    torch.testing.assert_close(mean, objective.loss(objective.batch(ratings)))


def test_mini_batch_training_learns(seen, unseen):
    config = replace(QUICK, gcmc=replace(QUICK.gcmc, batch_size=1000, epochs=50))
    predictor = Predictor(train(seen, config=config, which="gcmc").ensemble, RatingGraph(seen, NODES), STARS)
    assert rmse(predictor.predict(unseen.users, unseen.items).ratings, unseen.values) < 0.9 * unseen.values.std()


def test_a_large_graph_gets_a_narrower_network(seen):
    network, _ = network_for(GCMCConfig(max_message_weights=28_000), seen, NODES)
    assert network.user_encoder.messages.numel() + network.item_encoder.messages.numel() == 28_000


def test_a_user_who_came_after_training_is_encoded_like_one_with_the_same_ratings(model, seen):
    graph = RatingGraph(seen, NODES)
    scorer, items = GCMCScorer(model.ensemble.members["gcmc"], graph, STARS), np.arange(NODES.num_items)
    graph.grow(NODES.num_users + 1, NODES.num_items)
    for item, value in zip(*map(np.copy, graph.users.row(7)), strict=True):
        graph.put(Ratings.of([NODES.num_users], [item], [value]))
    twin, original = (scorer.predict(np.full(len(items), user), items) for user in (NODES.num_users, 7))
    np.testing.assert_allclose(twin, original, atol=1e-5)


@pytest.mark.parametrize("source", ["features", "links"])
def test_side_information_helps_users_with_one_rating(source):
    rng = np.random.default_rng(0)
    world, camps = generate(400, 60, 8000).ratings, np.arange(400) % 2
    ratings = replace(world, values=np.where(camps[world.users] == world.items % 2, 5, 1).astype(np.float32))
    flipped = rng.random(len(ratings)) < 0.3
    ratings.values[flipped] = 6 - ratings.values[flipped]
    first = np.isin(np.arange(len(ratings)), np.unique(ratings.users, return_index=True)[1])
    tested = (ratings.users < 100) & ~first
    if source == "features":
        users = SideInformation.of({user: {"camp": f"camp {camp}"} for user, camp in enumerate(camps)}, *NO_LINKS)
    else:
        users = SideInformation.of({}, np.arange(2, 400), camps[2:])

    def error(nodes):
        model = train(ratings[~tested], nodes, which="gcmc")
        predictor = Predictor(model.ensemble, RatingGraph(ratings[~tested], nodes), STARS)
        return rmse(predictor.predict(ratings.users[tested], ratings.items[tested]).ratings, ratings.values[tested])

    assert error(Nodes(400, 60, users=users)) < 0.97 * error(Nodes(400, 60))


def test_features_may_be_missing_mixed_rare_or_new():
    features = {node: {"age": 10 * node, "tags": ["a", "b"], "email": f"{node}@example.com"} for node in range(3)}
    information = SideInformation.of(features | {3: {"age": "unknown", "tags": "a"}}, *NO_LINKS)
    vocabulary = Vocabulary.fit(information)
    assert vocabulary.categories == [["tags", "a"], ["tags", "b"]]
    information.features[4] = {"age": 1e9, "never seen": 1}
    assert vocabulary.encode(information, np.array([3, 4, 5])).toarray().tolist() == [[0, 1, 0], [3, 0, 0], [0, 0, 0]]


def test_a_short_budget_does_not_use_up_the_patience_while_learning_has_yet_to_begin(seen, monkeypatch):
    """Each step takes a second, so the time for a check comes with every one. The error is flat for thirty."""
    network, taken = GCMC.for_graph(TINY, Levels.fit(seen.values), graph := RatingGraph(seen, NODES)), []
    next_step = Objective(network, graph, np.random.default_rng(0)).steps(seen)
    monkeypatch.setattr(time, "monotonic", lambda: float(len(taken)))
    Optimiser(network, schedule(network, len(seen))).run(
        lambda: taken.append(1) or next_step(), lambda _: min(0, 30 - len(taken)), Budget(100)
    )
    assert len(taken) == 100
