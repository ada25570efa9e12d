from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.stock import StockExtractor, StockIGMC
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.synthetic import generate
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.igmc import network as igmc
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.igmc.network import SubgraphNetwork
from tastegraph.models.igmc.scorer import IGMCScorer
from tastegraph.models.igmc.subgraph import extract
from tests.models.conftest import NODES, QUICK, STARS, train

SMALL = Nodes(31, 25)
RATINGS = generate(30, 24, 150).ratings
LEVELS = Levels.fit(RATINGS.values)


def subgraphs(ratings, nodes, users, items, cap=1000, statistics=True, seed=0, **options):
    config, graph = (
        IGMCConfig(max_nodes_per_hop=cap, node_statistics=statistics, **options),
        RatingGraph(ratings, nodes),
    )
    return extract(graph, np.array(users), np.array(items), LEVELS, config, seed=seed, drop=True).to_data()


@pytest.mark.parametrize(
    "config",
    [
        IGMCConfig(),
        IGMCConfig(layers=1),
        IGMCConfig(hidden=67),
        IGMCConfig(hidden=130),
        IGMCConfig(hops=2, layers=3),
        IGMCConfig(layers=4, aggregate="sum", node_statistics=False),
        IGMCConfig(layers=4, aggregate="mean", node_statistics=False, hops=2),
    ],
)
def test_fast_path_equals_stock_layers_in_values_and_gradients(config):
    torch.manual_seed(0)
    fast = SubgraphNetwork(config, len(LEVELS)).eval()
    stock = StockIGMC(fast, len(LEVELS)).eval()
    # Rated pairs, unrated pairs, and a user and an item with no ratings at all.
    users, items = np.r_[RATINGS.users[:12], 0, 1, 2, 30, 4], np.r_[RATINGS.items[:12], 5, 6, 7, 3, 24]

    ours = fast(fast.subgraphs(RatingGraph(RATINGS, SMALL), LEVELS, users, items))
    theirs = stock(StockExtractor(RATINGS, SMALL, LEVELS, config).batch(users, items))

    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)
    served = fast.frozen()(fast.subgraphs(RatingGraph(RATINGS, SMALL), LEVELS, users, items))
    np.testing.assert_allclose(served, theirs.detach(), atol=2e-5)
    weights = torch.randn(len(users))
    gradients = [
        torch.autograd.grad(out @ weights, list(net.parameters())) for out, net in ((ours, fast), (theirs, stock))
    ]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


@given(st.integers(0, 149), st.sampled_from([1, 2]), st.sampled_from([1, 3, 1000]), st.sampled_from([0, 0.3]))
def test_a_training_subgraph_is_the_same_whatever_the_target_rating_and_without_it(row, hops, cap, dropout):
    pair = [RATINGS.users[row]], [RATINGS.items[row]]
    options = {"hops": hops, "cap": cap, "edge_dropout": dropout, "seed": row}
    never_rated = subgraphs(RATINGS[np.arange(len(RATINGS)) != row], SMALL, *pair, **options)
    for value in (1, 5):
        values = RATINGS.values.copy()
        values[row] = value
        rated = subgraphs(replace(RATINGS, values=values), SMALL, *pair, **options)
        torch.testing.assert_close(rated.to_dict(), never_rated.to_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("aggregate", ["sum", "scaled_sum", "mean"])
def test_the_products_for_other_devices_equal_the_compiled_ones(aggregate):
    config = IGMCConfig(aggregate=aggregate, edge_dropout=0.3)
    batch = extract(RatingGraph(RATINGS, SMALL), RATINGS.users[:40], RATINGS.items[:40], LEVELS, config, drop=True)
    torch.manual_seed(0)
    given = [torch.randn(shape).requires_grad_() for shape in ((len(batch.x), 10), (10 * len(LEVELS) + 10, 7), 7)]
    targets = torch.from_numpy(batch.targets)
    layers = [torch.cat(layer(*given, targets)) for layer in (batch.adjacency.layer, batch.adjacency.portable_layer)]
    sums = batch.target_edges @ given[0], batch.target_edges.portable_product(given[0])
    for results, inputs in ((layers, given), (sums, given[0])):
        gradients = [torch.autograd.grad(result.square().sum(), inputs) for result in results]
        torch.testing.assert_close(*zip(results, gradients, strict=True), atol=1e-3, rtol=1e-3)


def test_running_out_of_memory_splits_the_batch(monkeypatch, seen):
    def guesses():
        model = train(seen[:300], which="igmc", config=replace(QUICK, igmc=replace(QUICK.igmc, mlp_dropout=0)))
        return IGMCScorer(model.ensemble.members["igmc"], RatingGraph(seen, NODES), STARS).predict(
            seen.users[:9], seen.items[:9]
        )

    def within_memory(on, layers, x, targets, *rest):
        if len(targets) > 4:
            raise torch.OutOfMemoryError
        return network(on, layers, x, targets, *rest)

    whole, network = guesses(), igmc._network
    monkeypatch.setattr(igmc, "_network", within_memory)
    np.testing.assert_allclose(guesses(), whole, atol=1e-3)


def test_labels_and_edges_of_a_two_hop_subgraph():
    # u0 - i1 - u2 - i3 - u3 is a chain from the target user; u1 rated the target item, i0.
    ratings = Ratings.of([0, 0, 1, 2, 2, 3], [0, 1, 0, 1, 3, 3], [5, 4, 3, 2, 1, 1])
    data = subgraphs(ratings, Nodes(4, 4), [0], [0], hops=2, statistics=False)
    assert data.x.argmax(1).tolist() == [0, 2, 4, 1, 3]
    edges = {(*pair, level) for pair, level in zip(data.edge_index.T.tolist(), data.edge_type.tolist(), strict=True)}
    assert edges == {(0, 4, 3), (4, 0, 3), (1, 3, 2), (3, 1, 2), (2, 4, 1), (4, 2, 1)}


def test_a_hub_is_capped_and_its_long_row_is_searched_correctly():
    # User 0 rated all 5,000 items, and user 1 the first five.
    ratings = Ratings.of([0] * 5000 + [1] * 5, [*range(5000), *range(5)], np.arange(5005) % 5 + 1)
    nodes = Nodes(2, 5000)
    assert subgraphs(ratings, nodes, [0], [0], cap=20).x[:, :4].sum(0).tolist() == [1, 1, 1, 20]
    ours = subgraphs(ratings, nodes, [1], [0], cap=20)
    theirs = StockExtractor(ratings, nodes, LEVELS, IGMCConfig()).subgraph(1, 0)
    torch.testing.assert_close(ours.x, theirs.x, atol=1e-5, rtol=1e-4)
    assert ours.num_edges == theirs.num_edges == 18


@given(st.sets(st.integers(0, 599), min_size=1, max_size=8), st.integers(0, 1000))
def test_a_search_of_a_long_row_with_gaps_finds_what_slicing_finds(rated, seed):
    rng = np.random.default_rng(seed)
    long = np.union1d(rng.choice(600, rng.integers(200, 400), replace=False), [target := min(rated)])
    ratings = Ratings.of(
        [0] * len(long) + [1] * len(rated), [*long, *rated], rng.integers(1, 6, len(long) + len(rated))
    )
    ours = subgraphs(ratings, Nodes(2, 600), [1], [target])
    theirs = StockExtractor(ratings, Nodes(2, 600), LEVELS, IGMCConfig()).subgraph(1, target)
    assert sorted(ours.edge_type.tolist()) == sorted(theirs.edge_type.tolist())
    torch.testing.assert_close(ours.x, theirs.x, atol=1e-5, rtol=1e-4)


def test_a_pair_gets_the_same_sample_in_any_batch_and_another_with_a_new_seed(seen):
    alone = subgraphs(seen, NODES, [3], [5], cap=4)
    last = subgraphs(seen, NODES, [9, 8, 3], [1, 2, 5], cap=4)
    assert torch.equal(alone.x, last.x[-len(alone.x) :])
    assert not torch.equal(alone.x, subgraphs(seen, NODES, [3], [5], cap=4, seed=1).x)


def test_an_unknown_user_or_item_is_a_node_with_no_ratings():
    blank = subgraphs(RATINGS, SMALL, [30, 2, 30], [3, 24, 24])
    torch.testing.assert_close(subgraphs(RATINGS, SMALL, [-1, 2, -1], [3, -1, -1]).to_dict(), blank.to_dict())


def test_edge_dropout_drops_its_share(seen):
    pairs = seen.users[:20], seen.items[:20]
    kept = subgraphs(seen, NODES, *pairs, edge_dropout=0.2, seed=1).num_edges
    assert kept / subgraphs(seen, NODES, *pairs).num_edges == pytest.approx(0.8, abs=0.01)


def test_arr_is_the_squared_distance_between_adjacent_levels():
    network = SubgraphNetwork(IGMCConfig(), 5)
    expected = 0
    for conv in network.convs:
        weights = torch.einsum("rb,bio->rio", conv.comp, conv.weight)
        expected += sum(((weights[r + 1] - weights[r]) ** 2).sum() for r in range(4))
    torch.testing.assert_close(network.adjacent_rating_penalty(), expected)


def test_an_ensemble_is_the_mean_of_different_checkpoints(seen, unseen):
    config = replace(QUICK.igmc, epochs=3, ensemble=3, ensemble_interval=1, schedule="step", patience=0)
    member = train(seen[:1500], config=replace(QUICK, igmc=config), which="igmc").ensemble.members["igmc"]
    graph = RatingGraph(seen, NODES)
    each = [
        IGMCScorer(type(member)([network], member.levels), graph, STARS).predict(unseen.users, unseen.items)
        for network in member.networks
    ]
    assert len({tuple(guesses) for guesses in each}) == 3
    np.testing.assert_allclose(IGMCScorer(member, graph, STARS).predict(unseen.users, unseen.items), np.mean(each, 0))


@pytest.mark.parametrize(("factor", "shift"), [(25, -25), (0.5, -1.5)])
def test_one_checkpoint_serves_another_scale(model, seen, unseen, factor, shift):
    def guesses(ratings, scale):
        predictor = Predictor(model.inductive_part().ensemble, RatingGraph(ratings, NODES), scale)
        return predictor.predict(unseen.users, unseen.items).ratings

    moved = replace(seen, values=seen.values * factor + shift)
    scale = type(STARS)(1 * factor + shift, 5 * factor + shift)
    np.testing.assert_allclose((guesses(moved, scale) - shift) / factor, guesses(seen, STARS), atol=1e-3)
