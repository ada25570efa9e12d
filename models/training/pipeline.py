"""From ratings to a whole model, within a time budget."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from tastegraph.models.arrays import Ints
from tastegraph.models.config import Config, ModelName
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.holdout import Holdout
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.ensemble.blend import Blend
from tastegraph.models.ensemble.calibration import Calibration
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.evidence import weigh_evidence
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.evaluation.metrics import rmse
from tastegraph.models.member import Member
from tastegraph.models.model import Model
from tastegraph.models.optimisation import distributed
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.training.list_tuning import fit_lists
from tastegraph.models.training.members import (
    GCMCTraining,
    IGMCTraining,
    Observer,
    Pair,
    Run,
    compile_training,
    train_factors,
)
from tastegraph.models.training.screening import unfit_members
from tastegraph.models.warmup import compile_kernels

_PROBE = 0.3
"""How far each graph model trains before the rest of the time is split by what it adds."""
_LEAST_SHARE = 0.25
_LISTS_OVERTIME = 0.5
"""The share of the time left that list weights may take from the graph models, which are worth less."""
_FEWEST_TO_WEIGH = 30
_GAIN_A_MILLISECOND = 0.004
"""IGMC is most of a request's time, so it must lower the RMSE by this share for each millisecond that a pair takes."""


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

    Under torchrun, every process calls this with the same data. They share the graph models' steps.
    """
    # Before the time is shared out, or a first run's compiling would use up the first member's whole share.
    compile_kernels()
    compile_training()
    torch.manual_seed(seed + distributed.rank())
    graph, holdout = RatingGraph(data.ratings, data.nodes), Holdout.of(data.ratings, data.nodes)
    levels = Levels.fit(data.ratings.values)
    run = Run(data.ratings, data.times, graph, holdout, levels, data.scale, config or Config(), device, seed, observe)

    if which == "auto":
        pairs = {"factors": distributed.by_leader(lambda: train_factors(run, budget.part(0, 0.22)))}
        weigher = Ensemble({"factors": pairs["factors"].judged})
        lists = distributed.by_leader(
            lambda: fit_lists(run, weigher, budget.part(0.22, 0.4), _LISTS_OVERTIME * budget.left)
        )
        pairs |= _train_graph_models(run, pairs["factors"].judged, budget.part(0.4, 0.94))
    else:
        # Biases weigh the trial lists: a kept member has been fitted to the held-out ratings.
        lists = distributed.by_leader(lambda: fit_lists(run, Ensemble(), budget.part(0, 0.15)))
        pairs = {which: (GCMCTraining if which == "gcmc" else IGMCTraining)(run).finish(budget.part(0.15, 0.94))}
    left_out = distributed.by_leader(lambda: unfit_members(run, pairs, budget.part(0.94, 0.95)))
    unfit = {name: pairs.pop(name).served for name in left_out}
    judged, errors = _judge(run, {name: pair.judged for name, pair in pairs.items()}, budget.part(0.95, 1))

    model = replace(judged, members={name: pair.served for name, pair in pairs.items()})
    listing = lists.weights
    if previous and which != "auto":
        model, listing = _joined(previous.ensemble, model), previous.lists if lists.left_out else listing
    left_out |= {"lists": lists.left_out} if lists.left_out else {}
    budget.report(1.0)
    baselines: dict[str, float] = {name: errors.pop(name) for name in ("biases", "mean") if name in errors}
    return Trained(Model(model, listing), errors, baselines, left_out, unfit)


def _train_graph_models(run: Run, factors: Member, budget: Budget) -> dict[str, Pair]:
    gcmc, igmc = GCMCTraining(run), IGMCTraining(run)
    probes = {
        "gcmc": gcmc.advance(budget.part(0, _PROBE / 2), _PROBE),
        "igmc": igmc.advance(budget.part(_PROBE / 2, _PROBE), _PROBE),
    }
    held, gains = run.affordable(0.03 * budget.left), dict.fromkeys(probes, 1e-9)
    if len(held) >= _FEWEST_TO_WEIGH:
        predictor = Predictor(Ensemble(probes | {"factors": factors}), run.holdout.graph, run.scale)
        base = predictor.rate(held.users, held.items, "factors")
        for name in probes:
            # The fall in squared error from the best mix of this member with the factor model.
            gap = predictor.rate(held.users, held.items, name) - base
            gains[name] += max(float(gap @ (held.values - base)), 0) ** 2 / float(gap @ gap + 1e-12)
    share = _LEAST_SHARE + (1 - 2 * _LEAST_SHARE) * gains["gcmc"] / sum(gains.values())
    middle = _PROBE + (1 - _PROBE) * share
    return {"gcmc": gcmc.finish(budget.part(_PROBE, middle)), "igmc": igmc.finish(budget.part(middle, 1))}


def _judge(run: Run, members: dict[str, Member], budget: Budget) -> tuple[Ensemble, dict[str, float]]:
    """Fit the blend and the calibrations on the held-out ratings, and measure each error there."""
    graph, even = run.holdout.graph, Blend.even(*members)
    held = run.affordable(max(budget.left / 2, 0.2)) if "igmc" in members else run.holdout.held
    model = Ensemble(members, even if len(members) > 1 else Blend())
    if len(held) < _FEWEST_TO_WEIGH or not members:
        return model, {}
    names, table, _ = Predictor(model, graph, run.scale).parts(held.users, held.items)
    evidence = weigh_evidence(graph, held.users, held.items, run.scale)
    own = dict(zip(names, table, strict=True))
    alone = {name: np.isfinite(own[name]) & (evidence.degrees.all(0) | (name == "factors")) for name in names}
    guesses = {name: np.where(alone[name], own[name], evidence.estimate.clip(*run.scale)) for name in names}
    if len(members) > 1:
        prices = {"igmc": _GAIN_A_MILLISECOND * 1000 * run.seconds_a_subgraph}
        model = replace(model, blend=Blend.fit(own, evidence.degrees, held.values, prices))
        guesses["auto"] = model.blend.blended(own, evidence.degrees)
    calibrations = {name: Calibration.fit(each, evidence, held.values, run.scale) for name, each in guesses.items()}
    guesses |= {"biases": evidence.estimate.clip(*run.scale), "mean": np.full(len(held), graph.moments(run.scale)[0])}
    return replace(model, calibrations=calibrations), {name: rmse(each, held.values) for name, each in guesses.items()}


def _joined(previous: Ensemble, new: Ensemble) -> Ensemble:
    """Kept members have been fitted to the held-out ratings, so they cannot be weighed there again."""
    members, calibrations = previous.members | new.members, previous.calibrations | new.calibrations
    if members.keys() == previous.members.keys():
        return Ensemble(members, previous.blend, calibrations)
    return Ensemble(
        members, Blend.even(*members), calibrations | {"auto": next(iter(new.calibrations.values()), Calibration())}
    )
