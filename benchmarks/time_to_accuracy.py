"""How long training takes to reach a given test RMSE, beside myFM and stock IGMC. Both sides start from arrays.

python -m benchmarks.time_to_accuracy DATA
"""

import argparse
import math
import time
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks import speed
from benchmarks.datasets import standard
from benchmarks.exam import Exam
from benchmarks.load import print_ratio
from benchmarks.peers import Peers
from tastegraph.models.config import ModelName
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.evaluation.metrics import rmse
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.training import pipeline
from tastegraph.models.warmup import compile_kernels

_CPU = torch.device("cpu")
_PUBLISHED_IGMC, _PUBLISHED_EPOCHS = 0.905, 80
_STEP = 2**0.5


def seconds_to(goal: float, exam: Exam, peers: Peers, which: ModelName, first: float, seed: int) -> float:
    """A whole training's time, at the first budget that reaches the goal. Each try starts afresh."""
    (train, test, nodes), budget = peers.arrays(), first
    while budget < 64 * first:
        started, data = time.monotonic(), pipeline.Data(train, nodes, exam.scale)
        model = pipeline.train(data, Budget(started + budget), _CPU, which=which, seed=seed).model
        taken, predictor = time.monotonic() - started, Predictor(model.ensemble, RatingGraph(train, nodes), exam.scale)
        if rmse(predictor.rate(test.users, test.items), test.values) <= goal:
            return taken
        budget *= _STEP
    return math.inf


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    sets = standard(parser.parse_args(arguments).data)
    torch.set_num_threads(1)
    compile_kernels()
    for name, seeds in (("ml-100k", range(3)), ("ml-1m", range(1))):
        peers = Peers(exam := Exam(sets[name]))
        theirs, ours = [], []
        for seed in seeds:
            started, goal = time.monotonic(), rmse(peers.myfm(), exam.ratings)
            theirs.append(time.monotonic() - started)
            ours.append(seconds_to(goal, exam, peers, "auto", theirs[0] / 2, seed))
        print_ratio(f"`auto` to myFM's RMSE of {goal:.4f}, {name}", theirs, ours, "s", lower=True)
        if name == "ml-100k":
            train, _, nodes = peers.arrays()
            *_, (_, pairs, stock, _) = speed.igmc_races(
                "", replace(speed.PAPER_IGMC, max_nodes_per_hop=200), train, nodes, _CPU
            )
            theirs = [speed.seconds(stock) / pairs * len(train) * _PUBLISHED_EPOCHS for _ in seeds]
            ours = [seconds_to(_PUBLISHED_IGMC, exam, peers, "igmc", 8, seed) for seed in seeds]
            print_ratio("IGMC to RMSE 0.905, against 80 stock epochs extrapolated", theirs, ours, "s", lower=True)


if __name__ == "__main__":
    main()
