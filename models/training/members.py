"""Training each member twice over: once without the held-out ratings, to be judged, and once to be served."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from tastegraph.models.arrays import Ints
from tastegraph.models.config import Config
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.holdout import Holdout
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.evaluation.metrics import rmse
from tastegraph.models.factors.config import FactorsConfig
from tastegraph.models.factors.gibbs import Sampler
from tastegraph.models.factors.network import Factors
from tastegraph.models.gcmc import objective as gcmc_objective
from tastegraph.models.gcmc.config import GCMCConfig
from tastegraph.models.gcmc.network import GCMC
from tastegraph.models.igmc import objective as igmc_objective
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.igmc.network import IGMC, SubgraphNetwork
from tastegraph.models.member import Member
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.optimisation.loop import Optimiser
from tastegraph.models.registry import MODELS

Observer = Callable[[str, float], None]
"""Told a member's RMSE on held-out ratings, each time that training measures it."""

_REFIT_SHARE = 0.2
_JUDGED_SWEEPS = 0.3
_VALIDATION_SHARE = 0.1
_FEWEST_TO_VALIDATE = 300
_MOST_TO_CENTRE = 100_000


class Pair(NamedTuple):
    judged: Member
    served: Member
    hurried: bool
    """Whether the budget cut its training short."""


@dataclass(frozen=True)
class Run:
    """What every member is trained from."""

    ratings: Ratings
    times: Ints | None
    graph: RatingGraph
    holdout: Holdout
    levels: Levels
    scale: Scale
    config: Config
    device: torch.device
    seed: int
    observe: Observer = lambda member, error: None

    def rng(self, member: str) -> np.random.Generator:
        """One for each member, so that processes that train only some of them still draw alike."""
        return np.random.default_rng([self.seed, *member.encode()])

    def error(self, name: str, member: Member, held: Ratings) -> float:
        predictor = Predictor(Ensemble({name: member}), self.holdout.graph, self.scale)
        self.observe(name, error := rmse(predictor.rate(held.users, held.items), held.values))
        return error

    def centre(self, name: str, member: Factors | GCMC, graph: RatingGraph, ratings: Ratings) -> None:
        """Shift a member's predictions so that their mean is that of the ratings which it was fitted to.

        Both lean towards the commonest rating: the factor model discounts noisy nodes, and GC-MC is surer without
        its dropout. Where nearly all ratings are the same, that alone makes them worse than the mean.
        """
        sample = ratings[self.rng("centre").choice(len(ratings), min(len(ratings), _MOST_TO_CENTRE), replace=False)]
        sample = sample.sorted()
        member.shift += float(
            np.mean(sample.values - MODELS[name].scorer(member, graph, self.scale).predict(sample.users, sample.items))
        )

    @property
    def seconds_a_subgraph(self) -> float:
        """A cautious guess from the subgraphs' size. It reads no clock, so it is the same on any machine."""
        graph, cap = self.holdout.graph, self.config.igmc.max_nodes_per_hop
        users, items = (np.minimum(side.degree, cap) @ side.degree / graph.count for side in (graph.users, graph.items))
        return float(3e-5 + 7e-9 * users * items)

    def affordable(self, seconds: float) -> Ratings:
        """As many held-out ratings as IGMC can score in the time."""
        return self.holdout.held[: int(max(seconds, 0) / self.seconds_a_subgraph)]


def train_factors(run: Run, budget: Budget) -> Pair:
    sampler = Sampler(run.config.factors, run.levels, run.holdout.graph, run.rng("factors"))
    sweeps = run.config.factors.sweeps
    judged = sampler.run(run.holdout.graph, round(_JUDGED_SWEEPS * sweeps) or 1, budget.part(0, _JUDGED_SWEEPS))
    run.centre("factors", judged, run.holdout.graph, run.holdout.fitted)
    if len(run.holdout.held):
        run.error("factors", judged, run.holdout.held)
    served = sampler.run(run.graph, sweeps, budget.part(_JUDGED_SWEEPS, 1))
    run.centre("factors", served, run.graph, run.ratings)
    return Pair(judged, served, sampler.hurried)


class GCMCTraining:
    def __init__(self, run: Run) -> None:
        self._run, holdout = run, run.holdout
        self._network = GCMC.for_graph(run.config.gcmc, run.levels, holdout.graph).to(run.device)
        self._optimiser = Optimiser(self._network, gcmc_objective.schedule(self._network, len(holdout.fitted)))
        self._steps = gcmc_objective.Objective(self._network, holdout.graph, run.rng("gcmc")).steps(holdout.fitted)

    def advance(self, budget: Budget, until: float) -> GCMC:
        run, held = self._run, self._run.holdout.held
        validate = (lambda network: run.error("gcmc", network, held)) if len(held) else None
        return self._optimiser.run(self._steps, validate, budget, until)

    def finish(self, budget: Budget) -> Pair:
        """GC-MC learns each node, so it goes on to fit the held-out ratings too."""
        run, judged = self._run, self.advance(budget.part(0, 1 - _REFIT_SHARE), 1.0)
        hurried = self._optimiser.hurried
        run.centre("gcmc", judged, run.holdout.graph, run.holdout.fitted)
        self._network.learn_degrees(run.graph)
        steps = gcmc_objective.Objective(self._network, run.graph, run.rng("gcmc again")).steps(run.ratings)
        served = self._optimiser.resume(steps, _REFIT_SHARE, budget.part(1 - _REFIT_SHARE, 1))
        run.centre("gcmc", served, run.graph, run.ratings)
        return Pair(judged, served, hurried)


class IGMCTraining:
    def __init__(self, run: Run) -> None:
        self._run, holdout = run, run.holdout
        network = SubgraphNetwork(run.config.igmc, len(run.levels)).to(run.device)
        self._schedule = igmc_objective.schedule(run.config.igmc, len(holdout.fitted))
        self._optimiser = Optimiser(network, self._schedule)
        self._steps = igmc_objective.with_thinned_graphs(
            igmc_objective.Objective(network, holdout.graph, run.levels, run.rng("igmc")), holdout.fitted, holdout.nodes
        )

    def advance(self, budget: Budget, until: float) -> Member:
        run = self._run
        held = run.affordable(budget.left * _VALIDATION_SHARE / self._schedule.checks)

        def validate(network: SubgraphNetwork) -> float:
            return run.error("igmc", IGMC([network], run.levels), held)

        # Checks are compared with each other, so they wait for the last leg, which scores the same ratings each time.
        checked = until == 1 and len(held) >= min(_FEWEST_TO_VALIDATE, len(run.holdout.held)) > 0
        last = self._optimiser.run(self._steps, validate if checked else None, budget, until)
        return IGMC([*self._optimiser.snapshots, last], run.levels).eval()

    def finish(self, budget: Budget) -> Pair:
        """IGMC has no weights for any one node, and reads the held-out ratings live."""
        member = self.advance(budget, 1.0)
        return Pair(member, member, self._optimiser.hurried)


@cache
def compile_training() -> None:
    """Take a step of each member on a toy graph, so that no member's share of a budget goes on compiling."""
    ratings, nodes = Ratings.of([0, 0, 1, 1], [0, 1, 0, 1], [1, 2, 2, 1]), Nodes(2, 2)
    config = Config(GCMCConfig(epochs=1), IGMCConfig(epochs=1), FactorsConfig(sweeps=1))
    graph, levels, budget = RatingGraph(ratings, nodes), Levels.fit(ratings.values), Budget(time.monotonic())
    run = Run(ratings, None, graph, Holdout.of(ratings, nodes), levels, Scale(1, 2), config, torch.device("cpu"), 0)
    train_factors(run, budget)
    GCMCTraining(run).finish(budget)
    IGMCTraining(run).finish(budget)
