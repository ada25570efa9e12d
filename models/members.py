"""Training each member twice over: once without the held-out ratings, to be judged, and once to be served."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from tastegraph.models import gcmc_training, igmc_training
from tastegraph.models.arrays import Ints
from tastegraph.models.config import Config
from tastegraph.models.factors_training import Sampler
from tastegraph.models.gcmc import GCMC
from tastegraph.models.graph import RatingGraph
from tastegraph.models.holdout import Holdout
from tastegraph.models.igmc import IGMC, SubgraphNetwork
from tastegraph.models.levels import Levels
from tastegraph.models.metrics import rmse
from tastegraph.models.model import Member, Model
from tastegraph.models.predictor import Predictor
from tastegraph.models.ratings import Ratings
from tastegraph.models.scale import Scale
from tastegraph.models.training import Budget, Optimiser

Observer = Callable[[str, float], None]
"""Told a member's RMSE on held-out ratings, each time that training measures it."""

_REFIT_SHARE = 0.2
_JUDGED_SWEEPS = 0.3
_VALIDATION_SHARE = 0.1
_FEWEST_TO_VALIDATE = 300


class Pair(NamedTuple):
    judged: Member
    served: Member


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
        predictor = Predictor(Model({name: member}), self.holdout.graph, self.scale)
        self.observe(name, error := rmse(predictor.rate(held.users, held.items), held.values))
        return error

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
    if len(run.holdout.held):
        run.error("factors", judged, run.holdout.held)
    return Pair(judged, sampler.run(run.graph, sweeps, budget.part(_JUDGED_SWEEPS, 1)))


class GCMCTraining:
    def __init__(self, run: Run) -> None:
        self._run, holdout = run, run.holdout
        self._network = GCMC.for_graph(run.config.gcmc, run.levels, holdout.graph).to(run.device)
        self._optimiser = Optimiser(self._network, gcmc_training.schedule(self._network, len(holdout.fitted)))
        self._steps = gcmc_training.Objective(self._network, holdout.graph, run.rng("gcmc")).steps(holdout.fitted)

    def advance(self, budget: Budget, until: float) -> Member:
        run, held = self._run, self._run.holdout.held
        validate = (lambda network: run.error("gcmc", network, held)) if len(held) else None
        return self._optimiser.run(self._steps, validate, budget, until)

    def finish(self, budget: Budget) -> Pair:
        """GC-MC learns each node, so it goes on to fit the held-out ratings too."""
        run, judged = self._run, self.advance(budget.part(0, 1 - _REFIT_SHARE), 1.0)
        self._network.learn_degrees(run.graph)
        steps = gcmc_training.Objective(self._network, run.graph, run.rng("gcmc again")).steps(run.ratings)
        return Pair(judged, self._optimiser.resume(steps, _REFIT_SHARE, budget.part(1 - _REFIT_SHARE, 1)))


class IGMCTraining:
    def __init__(self, run: Run) -> None:
        self._run, holdout = run, run.holdout
        network = SubgraphNetwork(run.config.igmc, len(run.levels)).to(run.device)
        self._schedule = igmc_training.schedule(run.config.igmc, len(holdout.fitted))
        self._optimiser = Optimiser(network, self._schedule)
        self._steps = igmc_training.with_thinned_graphs(
            igmc_training.Objective(network, holdout.graph, run.levels, run.rng("igmc")), holdout.fitted, holdout.nodes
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
        return Pair(member, member)
