"""Making an ensemble of trained members: the blend and the calibrations, fitted on the validation ratings."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tastegraph.models.ensemble.blend import Blend
from tastegraph.models.ensemble.calibration import Calibration
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.evidence import weigh_evidence
from tastegraph.models.evaluation.metrics import rmse
from tastegraph.models.member import Member
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.registry import MODELS
from tastegraph.models.training.run import Run

FEWEST_TO_BLEND = 30
_GAIN_A_MILLISECOND = 0.004
"""A member that is most of a request's time must lower the RMSE by this share for each millisecond of a pair."""


class Blended(NamedTuple):
    ensemble: Ensemble
    rmse: dict[str, float]
    """Of each member and of `auto`. Empty where there were too few validation ratings."""
    baseline_rmse: dict[str, float]


def fit_ensemble(run: Run, members: dict[str, Member], budget: Budget) -> Blended:
    """The members must not have seen the validation ratings."""
    graph, is_costly = run.holdout.graph, members.keys() & run.seconds_a_pair.keys()
    sample = run.affordable(max(budget.left / 2, 0.2)) if is_costly else run.holdout.validation
    ensemble = Ensemble(members, Blend.even(*members) if len(members) > 1 else Blend())
    if len(sample) < FEWEST_TO_BLEND or not members:
        return Blended(ensemble, {}, {})
    names, table, _ = run.predictor(ensemble).parts(sample.users, sample.items)
    own = dict(zip(names, table, strict=True))
    evidence = weigh_evidence(graph, sample.users, sample.items, run.scale)
    by_biases, both_rated = evidence.estimate.clip(*run.scale), evidence.degrees.all(0)
    predictions = {
        name: np.where(np.isfinite(each) & (both_rated | MODELS[name].scorer.cold_start), each, by_biases)
        for name, each in own.items()
    }
    if len(members) > 1:
        min_gains = {name: _GAIN_A_MILLISECOND * 1000 * seconds for name, seconds in run.seconds_a_pair.items()}
        ensemble = replace(ensemble, blend=Blend.fit(own, evidence.degrees, sample.values, min_gains))
        predictions["auto"] = ensemble.blend.blended(own, evidence.degrees)
    calibrations = {
        name: Calibration.fit(each, evidence, sample.values, run.scale) for name, each in predictions.items()
    }
    baselines = {"biases": by_biases, "mean": np.full(len(sample), graph.moments(run.scale)[0])}
    return Blended(
        replace(ensemble, calibrations=calibrations),
        {name: rmse(each, sample.values) for name, each in predictions.items()},
        {name: rmse(each, sample.values) for name, each in baselines.items()},
    )


def merge(previous: Ensemble, new: Ensemble) -> Ensemble:
    """The members that are kept have been fitted to the validation ratings, so the blend cannot be fitted again."""
    members, calibrations = previous.members | new.members, previous.calibrations | new.calibrations
    if members.keys() == previous.members.keys():
        return Ensemble(members, previous.blend, calibrations)
    for_auto = next(iter(new.calibrations.values()), Calibration())
    return Ensemble(members, Blend.even(*members), calibrations | {"auto": for_auto})
