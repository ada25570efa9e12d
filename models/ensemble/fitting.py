"""Fitting the few coefficients that sit on top of the members."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from tastegraph.models.arrays import Floats

Bounds = list[tuple[float | None, float | None]]


def map_estimate(
    loss: Callable[[Floats], float], prior: Floats, prior_deviation: float, bounds: Bounds | None = None
) -> Floats:
    """The maximum a posteriori `c`, which minimises `loss(c) + |c - prior|^2 / (2 prior_deviation^2)`.

    `loss` is a negative log likelihood. The prior decides where there are few ratings.
    """

    def objective(coefficients: Floats) -> float:
        return loss(coefficients) + float(np.square((coefficients - prior) / prior_deviation).sum()) / 2

    found: Floats = minimize(objective, prior, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-6}).x
    return found
