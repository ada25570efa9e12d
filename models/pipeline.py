"""From ratings to a whole model, within a time budget."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from tastegraph.models import gcmc_training, igmc_training
from tastegraph.models.arrays import Floats
from tastegraph.models.config import Config, MemberName, ModelName
from tastegraph.models.ease import EASE
from tastegraph.models.gcmc import GCMC
from tastegraph.models.graph import Nodes, RatingGraph
from tastegraph.models.holdout import Holdout
from tastegraph.models.igmc import IGMC, SubgraphNetwork
from tastegraph.models.levels import Levels
from tastegraph.models.list_tuning import tune_lists
from tastegraph.models.metrics import rmse
from tastegraph.models.model import Member, Model
from tastegraph.models.ratings import Ratings
from tastegraph.models.recommender import Recommender
from tastegraph.models.scale import Scale
from tastegraph.models.training import Budget, Optimiser

_SHARES = {"gcmc": 0.45, "lists": 0.12, "igmc": 0.4, "blend": 0.03}
"""Each stage's share of the budget. IGMC comes late because it can use whatever the others leave."""
_REFIT_SHARE = 0.2
_VALIDATION_SHARE = 0.1
_FEWEST_TO_VALIDATE = 300
_IGMC_PAIRS_A_SECOND = 6000
"""A cautious guess, used only to keep validation a small part of a short budget."""


@dataclass(frozen=True)
class Data:
    ratings: Ratings
    nodes: Nodes
    scale: Scale


@dataclass(frozen=True)
class Trained:
    model: Model
    held_out_rmse: dict[str, float]


def default_budget(count: int) -> float:
    """Five minutes for 100,000 ratings and twenty for a million. Small sets finish sooner."""
    return float(max(300 * (count / 100_000) ** 0.6, 60))


def train(
    data: Data,
    budget: Budget,
    device: torch.device,
    *,
    which: ModelName = "auto",
    previous: Model | None = None,
    config: Config | None = None,
    seed: int = 0,
) -> Trained:
    """Train `which` members, keep the others from `previous`, and refit the lists."""
    torch.manual_seed(seed)
    run = _Run(data, config or Config(), device, np.random.default_rng(seed))
    previous = previous or Model()
    members = dict(previous.members) if which != "auto" else {}
    stages = _Stages(budget, [name for name in _SHARES if which == "auto" or name in (which, "lists", "blend")])

    gcmc = None
    if which != "igmc":
        members["gcmc"], gcmc = run.fit_gcmc(stages.start("gcmc"))

    stage = stages.start("lists")
    # A kept GC-MC has been fitted to the held-out ratings, so only a new one may weigh them.
    weigher = Model({"gcmc": members["gcmc"]} if gcmc else {})
    penalty, ranking = tune_lists(weigher, run.holdout, data.scale, run.config.lists, stage.part(0, 0.6))
    ease = EASE(data.ratings, data.nodes, run.config.lists)
    affinity = ease.fit(penalty, stage.part(0.6, 1))

    if which != "gcmc":
        members["igmc"] = run.fit_igmc(stages.start("igmc"))

    fresh = members if which == "auto" else {which: members[which]}
    blend, errors = run.fit_blend(Model(fresh), stages.start("blend"))
    if len(fresh) < len(members):
        blend = previous.blend if len(previous.blend) == len(members) else dict.fromkeys(members, 1 / len(members))
    if gcmc:
        members["gcmc"] = gcmc
    budget.report(1.0)
    return Trained(Model(members, blend, affinity, ranking), errors)


class _Stages:
    def __init__(self, budget: Budget, names: list[str]) -> None:
        ends = np.cumsum([_SHARES[name] for name in names])
        self._budget = budget
        self._spans = {
            name: ((end - _SHARES[name]) / ends[-1], end / ends[-1]) for name, end in zip(names, ends, strict=True)
        }

    def start(self, name: str) -> Budget:
        low, high = self._spans[name]
        return self._budget.part(float(low), float(high))


class _Run:
    def __init__(self, data: Data, config: Config, device: torch.device, rng: np.random.Generator) -> None:
        self.data, self.config, self.device, self.rng = data, config, device, rng
        self.holdout = Holdout.of(data.ratings, data.nodes)
        self.levels = Levels.fit(data.ratings.values)

    def fit_gcmc(self, budget: Budget) -> tuple[GCMC, GCMC]:
        """One that has not seen the held-out ratings, and one that went on to fit them too: it learns each node."""
        data, holdout = self.data, self.holdout
        network = GCMC.for_graph(self.config.gcmc, self.levels, holdout.graph).to(self.device)
        optimiser = Optimiser(network, gcmc_training.schedule(network, len(holdout.fitted)))
        steps = gcmc_training.Objective(network, holdout.graph, self.rng).steps(holdout.fitted)
        validate = partial(self._error, "gcmc", holdout.held) if len(holdout.held) else None
        tuned = optimiser.run(steps, validate, budget.part(0, 1 - _REFIT_SHARE))

        graph = RatingGraph(data.ratings, data.nodes)
        network.learn_degrees(graph)
        steps = gcmc_training.Objective(network, graph, self.rng).steps(data.ratings)
        return tuned, optimiser.resume(steps, _REFIT_SHARE, budget.part(1 - _REFIT_SHARE, 1))

    def fit_igmc(self, budget: Budget) -> IGMC:
        holdout, config = self.holdout, self.config.igmc
        network = SubgraphNetwork(config, len(self.levels)).to(self.device)
        schedule = igmc_training.schedule(config, len(holdout.fitted))
        held = holdout.held[: int(max(budget.left, 0) * _VALIDATION_SHARE * _IGMC_PAIRS_A_SECOND / schedule.checks)]

        def validate(network: SubgraphNetwork) -> float:
            return self._error("igmc", held, IGMC([network], self.levels))

        optimiser = Optimiser(network, schedule)
        steps = igmc_training.Objective(network, holdout.graph, self.levels, self.rng).steps(holdout.fitted)
        last = optimiser.run(steps, validate if len(held) >= _FEWEST_TO_VALIDATE else None, budget)
        return IGMC([*optimiser.snapshots, last], self.levels).eval()

    def fit_blend(self, model: Model, budget: Budget) -> tuple[dict[MemberName, float], dict[str, float]]:
        held = self.holdout.held[: max(int(budget.left * _IGMC_PAIRS_A_SECOND), 500)]
        blend = dict.fromkeys(model.members, 1 / len(model.members))
        if not len(held):
            return blend, {}
        recommender = Recommender(model, self.holdout.graph, self.data.scale)
        guesses: dict[str, Floats] = {name: recommender.predict(held.users, held.items, name).ratings for name in blend}
        if len(blend) == 2:
            gap = (guesses["gcmc"] - guesses["igmc"]) / self.levels.deviation
            miss = (held.values - guesses["igmc"]) / self.levels.deviation
            # Least squares, drawn towards an even split where few ratings were held out.
            weight = float(np.clip((gap @ miss + 2.5) / (gap @ gap + 5), 0, 1))
            blend = {"gcmc": weight, "igmc": 1 - weight}
            guesses["auto"] = weight * guesses["gcmc"] + (1 - weight) * guesses["igmc"]
        return blend, {name: rmse(guess, held.values) for name, guess in guesses.items()}

    def _error(self, name: MemberName, held: Ratings, member: Member) -> float:
        recommender = Recommender(Model({name: member}), self.holdout.graph, self.data.scale)
        return rmse(recommender.predict(held.users, held.items, name).ratings, held.values)
