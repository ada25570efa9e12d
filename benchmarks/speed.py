"""The fast paths beside the stock ones, on one core. Needs only `models/`, torch and torch-geometric.

python -m benchmarks.speed [--ratings ml-100k/u1.base] [--device cuda]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from benchmarks.stock import StockExtractor, StockGCMC, StockIGMC
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.data.synthetic import generate
from tastegraph.models.devices import resolve_device
from tastegraph.models.gcmc import objective as gcmc_objective
from tastegraph.models.gcmc.config import GCMCConfig
from tastegraph.models.gcmc.network import GCMC
from tastegraph.models.igmc import objective as igmc_objective
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.igmc.network import IGMC, SubgraphNetwork
from tastegraph.models.igmc.scorer import IGMCScorer

Work = Callable[[], object]
Race = tuple[str, int, Work, Work]
"""A name, the units of work in one call, the stock way and ours."""

ROUNDS = 5
PAPER_IGMC = IGMCConfig(layers=4, node_statistics=False, aggregate="sum")
PAPER_GCMC = GCMCConfig(ordinal_sharing=False, node_dropout=0.7, dropout=0.7)


def igmc_races(name: str, config: IGMCConfig, ratings: Ratings, nodes: Nodes, device: torch.device) -> Iterator[Race]:
    levels, graph, rng = Levels.fit(ratings.values), RatingGraph(ratings, nodes), np.random.default_rng(0)
    fast = SubgraphNetwork(config, len(levels)).to(device).eval()
    stock, extractor = StockIGMC(fast, len(levels)).to(device).eval(), StockExtractor(ratings, nodes, levels, config)
    scorer = IGMCScorer(IGMC([fast], levels), graph, Scale(1, 5))
    objective = igmc_objective.Objective(fast, graph, levels, rng)
    pairs = ratings[rng.permutation(len(ratings))[:200]]

    def in_batches(size: int, work: Callable[[Ratings], object]) -> Work:
        return lambda: [work(pairs[start : start + size]) for start in range(0, len(pairs), size)]

    def stock_guesses(batch: Ratings) -> torch.Tensor:
        guesses: torch.Tensor = stock(extractor.batch(batch.users, batch.items).to(device))
        return guesses

    def stock_loss(batch: Ratings) -> torch.Tensor:
        wanted = torch.from_numpy((batch.values - levels.mean) / levels.deviation).to(device)
        return functional.mse_loss(stock_guesses(batch), wanted)

    stock_score = torch.inference_mode()(lambda batch: stock_guesses(batch).cpu())
    for size, kind in ((50, "batches of 50"), (1, "single pairs")):
        ours = in_batches(size, lambda batch: scorer.predict(batch.users, batch.items))
        yield f"IGMC scoring, {name}, {kind}", len(pairs), in_batches(size, stock_score), ours

    stock_adam, fast_adam = (torch.optim.Adam(network.parameters(), 1e-4, fused=True) for network in (stock, fast))
    yield (
        f"IGMC training, {name}",
        len(pairs),
        in_batches(50, lambda batch: descend(stock_adam, stock_loss(batch))),
        in_batches(50, lambda batch: descend(fast_adam, objective.loss(batch, 1))),
    )


def gcmc_race(ratings: Ratings, nodes: Nodes, device: torch.device) -> Race:
    graph = RatingGraph(ratings, nodes)
    fast = GCMC.for_graph(PAPER_GCMC, Levels.fit(ratings.values), graph).to(device)
    stock = StockGCMC(fast, ratings)
    objective = gcmc_objective.Objective(fast, graph, np.random.default_rng(0))
    whole = objective.batch(ratings.sorted())
    stock_adam, fast_adam = (torch.optim.Adam(network.parameters(), 0.01, fused=True) for network in (stock, fast))
    return (
        "GC-MC epoch",
        1,
        lambda: descend(stock_adam, functional.cross_entropy(stock(), stock.levels)),
        lambda: descend(fast_adam, objective.loss(whole)),
    )


def descend(adam: torch.optim.Adam, loss: torch.Tensor) -> float:
    adam.zero_grad()
    loss.backward()
    adam.step()
    return loss.item()


def seconds(work: Work) -> float:
    started, calls = time.perf_counter(), 0
    while time.perf_counter() - started < 0.5:
        work()
        calls += 1
    return (time.perf_counter() - started) / calls


def run(name: str, units: int, stock: Work, ours: Work) -> None:
    stock(), ours()
    times = np.array([(seconds(stock), seconds(ours)) for _ in range(ROUNDS)]) * 1000 / units
    ratios, (stock_ms, our_ms) = times[:, 0] / times[:, 1], np.median(times, 0)
    spread = f"{np.median(ratios):.1f}x ({ratios.min():.1f}-{ratios.max():.1f})"
    print(f"| {name} | {stock_ms:.2f} | {our_ms:.3f} | {spread} |", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=Path, help="Rows of user, item and rating as numbers; else generated.")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    device = resolve_device(options.device)
    ratings = (
        Ratings.of(*np.loadtxt(options.ratings)[:, :3].T) if options.ratings else generate(950, 1700, 80_000).ratings
    )
    nodes = Nodes(int(ratings.users.max()) + 1, int(ratings.items.max()) + 1)
    print("| Work | Stock, ms | Ours, ms | Ratio (range) |\n|---|---|---|---|")
    for name, config in (("paper's network", PAPER_IGMC), ("default network", IGMCConfig())):
        for race in igmc_races(name, replace(config, max_nodes_per_hop=200), ratings, nodes, device):
            run(*race)
    run(*gcmc_race(ratings, nodes, device))


if __name__ == "__main__":
    main()
