"""From ratings to a whole model, within a time budget.

    sampled models -> list weights -> gradient-trained models -> screening -> blend and calibration

The stages that are worth most for their time come first, and each inherits the time that earlier ones left over.
"""

import time
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import torch

from tastegraph.models.arrays import Ints
from tastegraph.models.config import Config, ModelName
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.holdout import Holdout
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.devices import seeded
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.member import Member
from tastegraph.models.model import Model
from tastegraph.models.optimisation import distributed
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.registry import MODELS
from tastegraph.models.trainer import Fit, GradientTrainer
from tastegraph.models.training.blending import FEWEST_TO_BLEND, fit_ensemble, merge
from tastegraph.models.training.list_tuning import FittedLists, fit_lists
from tastegraph.models.training.run import Observer, Run
from tastegraph.models.training.screening import unfit_members
from tastegraph.models.warmup import compile_kernels

_SAMPLED_END, _LISTS_END, _TRAINING_END, _SCREENING_END = 0.22, 0.4, 0.94, 0.95
"""Where each stage ends, as a share of the budget, when every model is trained."""
_LISTS_BESIDE_ONE = 0.15
"""The lists' share when a single model is trained."""
_PROBE = 0.3
"""How far each graph model trains before the rest of the time is split by what it adds."""
_SHARED_EVENLY = 0.5
"""Of that rest."""
_LISTS_OVERTIME = 0.5
"""The share of the time left that list weights may take from the graph models, which are worth less."""


@dataclass(frozen=True)
class Data:
    ratings: Ratings
    nodes: Nodes
    scale: Scale
    times: Ints | None = None
    """Of each rating, in any unit."""


@dataclass(frozen=True)
class Trained:
    model: Model
    held_out_rmse: dict[str, float]
    baseline_rmse: dict[str, float]
    """On the same ratings."""
    left_out: dict[str, str]
    """A sentence for each member, or for `lists`, that came out worse than no training and is not in the model."""
    unfit: dict[str, Member]
    """Those members, for an evaluation to score."""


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
    observe: Observer = lambda member, error: None,
) -> Trained:
    """Train `which` members, keep the others from `previous`, and refit the lists.

    The process's random state and thread count are left as they were.

    Under torchrun, every process calls this with the same data. They share the graph models' steps.
    """
    # Before the time is shared out, or a first run's compiling would use up the first member's whole share.
    compile_kernels()
    compile_training()
    run = _run(data, device, seed, config or Config(), observe)
    with seeded(seed + distributed.rank(), device), torch.enable_grad():
        fits, lists = _fit_all(run, budget) if which == "auto" else _fit_one(run, which, budget)
    left_out = distributed.by_leader(lambda: unfit_members(run, fits, budget.part(_TRAINING_END, _SCREENING_END)))
    unfit = {name: fits.pop(name).served for name in left_out}
    blended = fit_ensemble(run, {name: fit.on_split for name, fit in fits.items()}, budget.part(_SCREENING_END, 1))

    model = Model(replace(blended.ensemble, members={name: fit.served for name, fit in fits.items()}), lists.weights)
    if previous and which != "auto":
        model = Model(merge(previous.ensemble, model.ensemble), previous.lists if lists.left_out else model.lists)
    left_out |= {"lists": lists.left_out} if lists.left_out else {}
    budget.report(1.0)
    return Trained(model, blended.rmse, blended.baseline_rmse, left_out, unfit)


@cache
def compile_training() -> None:
    """Take a step of each model on a toy graph, so that no model's share of a budget goes on compiling."""
    toy, cpu = Data(Ratings.of([0, 0, 1, 1], [0, 1, 0, 1], [1, 2, 2, 1]), Nodes(2, 2), Scale(1, 2)), torch.device("cpu")
    run = _run(toy, cpu, 0, Config(), lambda member, error: None)
    with seeded(0, cpu), torch.enable_grad():
        for name, entry in MODELS.items():
            entry.trainer(run.task(name)).fit(Budget(time.monotonic()))


def _run(data: Data, device: torch.device, seed: int, config: Config, observe: Observer) -> Run:
    graph, holdout = RatingGraph(data.ratings, data.nodes), Holdout.of(data.ratings, data.nodes)
    levels = Levels.fit(data.ratings.values)
    return Run(data.ratings, graph, holdout, levels, data.scale, device, seed, data.times, config, observe)


def _fit(run: Run, name: str, budget: Budget) -> Fit:
    trainer = MODELS[name].trainer
    if issubclass(trainer, GradientTrainer):
        return trainer(run.task(name)).fit(budget)
    return distributed.by_leader(lambda: trainer(run.task(name)).fit(budget))


def _fit_one(run: Run, name: str, budget: Budget) -> tuple[dict[str, Fit], FittedLists]:
    # Biases score the trial lists: a member that is kept has been fitted to the validation ratings.
    lists = distributed.by_leader(lambda: fit_lists(run, Ensemble(), budget.part(0, _LISTS_BESIDE_ONE)))
    return {name: _fit(run, name, budget.part(_LISTS_BESIDE_ONE, _TRAINING_END))}, lists


def _fit_all(run: Run, budget: Budget) -> tuple[dict[str, Fit], FittedLists]:
    kinds = {name: entry.trainer for name, entry in MODELS.items()}
    by_gradient = {name: kind for name, kind in kinds.items() if issubclass(kind, GradientTrainer)}
    sampled = _in_turn({name: 1.0 for name in MODELS if name not in by_gradient}, 0, _SAMPLED_END)
    fits = {name: _fit(run, name, budget.part(*span)) for name, span in sampled.items()}
    name, strongest = next(iter(fits.items()))
    reference = Ensemble({name: strongest.on_split})
    lists = distributed.by_leader(
        lambda: fit_lists(run, reference, budget.part(_SAMPLED_END, _LISTS_END), _LISTS_OVERTIME * budget.left)
    )
    rest = budget.part(_LISTS_END, _TRAINING_END)
    trainers = {name: kind(run.task(name)) for name, kind in by_gradient.items()}
    return fits | _fit_by_gain(run, trainers, reference, rest), lists


def _fit_by_gain(run: Run, trainers: dict[str, GradientTrainer], reference: Ensemble, budget: Budget) -> dict[str, Fit]:
    """Train each model part of the way, and give more of the remaining time to those that add more to `reference`.

    With the reference's residuals `e` and a model's differences `d` from the reference, both [ratings], the best mix
    of the two lowers the squared error by `max(d . e, 0)^2 / (d . d)`.
    """
    spans = _in_turn(dict.fromkeys(trainers, 1.0), 0, _PROBE)
    probes = {name: trainers[name].partial_fit(budget.part(*span), _PROBE) for name, span in spans.items()}
    sample, gains = run.affordable(0.03 * budget.left), dict.fromkeys(probes, 1e-9)
    if len(sample) >= FEWEST_TO_BLEND:
        base = run.predictor(reference).rate(sample.users, sample.items)
        for name, member in probes.items():
            gap = run.predictor(Ensemble({name: member})).rate(sample.users, sample.items) - base
            gains[name] += max(float(gap @ (sample.values - base)), 0) ** 2 / float(gap @ gap + 1e-12)
    even, total = _SHARED_EVENLY / len(gains), sum(gains.values())
    spans = _in_turn({name: even + (1 - _SHARED_EVENLY) * gain / total for name, gain in gains.items()}, _PROBE, 1)
    return {name: trainers[name].fit(budget.part(*span)) for name, span in spans.items()}


def _in_turn(weights: dict[str, float], low: float, high: float) -> dict[str, tuple[float, float]]:
    """Cut the span from `low` to `high` into one for each name, in proportion to the weights."""
    cuts = np.cumsum([0, *weights.values()])
    return dict(zip(weights, pairwise((low + (high - low) * cuts / cuts[-1]).tolist()), strict=True))
