"""Finding the members that training has left worse than no training at all, so that they are not served."""

from collections.abc import Mapping

import numpy as np

from tastegraph.models.arrays import Floats
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.evaluation.metrics import is_significant
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.registry import MODELS
from tastegraph.models.trainer import Fit
from tastegraph.models.training.run import Run

_FEWEST, _USUAL, _MOST = 30, 500, 3000
"""Held-out ratings. The usual number is scored even when no time is left, which is when it matters."""
_STANDARD_ERRORS_IF_CUT_SHORT, _STANDARD_ERRORS = 1.0, 2.5
"""How many standard errors behind a member must be."""


def unfit_members(run: Run, fits: Mapping[str, Fit], budget: Budget) -> dict[str, str]:
    """Each with a sentence that says why.

    A member is unfit if it is worse than the starter model, and either the budget cut it short or the mean beats it
    too. One that has had all its steps may trail the starter on sparse data and still add to the blend.
    """
    sample = run.holdout.validation[: min(max(len(run.affordable(budget.left / 2)), _USUAL), _MOST)]
    if len(sample) < _FEWEST:
        return {}

    def squared_errors(ensemble: Ensemble) -> Floats:
        return np.square(run.predictor(ensemble).rate(sample.users, sample.items) - sample.values)

    unfit, by_starter = {}, squared_errors(Ensemble())
    by_mean = np.square(run.holdout.graph.moments(run.scale)[0] - sample.values)
    for name, fit in fits.items():
        own = squared_errors(Ensemble({name: fit.on_split}))
        starved = fit.cut_short and is_significant(own - by_starter, _STANDARD_ERRORS_IF_CUT_SHORT)
        if starved or (
            is_significant(own - by_starter, _STANDARD_ERRORS) and is_significant(own - by_mean, _STANDARD_ERRORS)
        ):
            figures = f"its held-out RMSE was {own.mean() ** 0.5:.4f}, against {by_starter.mean() ** 0.5:.4f}"
            remedy = "Give training a larger budget." if fit.cut_short else "Check its settings."
            unfit[name] = f"{MODELS[name].title} was left out: {figures} for the untrained starter model. {remedy}"
    return unfit
