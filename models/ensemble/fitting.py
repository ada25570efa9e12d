"""Fitting the few coefficients that sit on top of the members."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from tastegraph.models.arrays import Floats

Bounds = list[tuple[float | None, float | None]]


def most_probable(
    loss: Callable[[Floats], float], prior: Floats, spread: float, bounds: Bounds | None = None
) -> Floats:
    """Minimise a negative log likelihood plus a Gaussian prior, which decides where there are few ratings."""

    def objective(coefficients: Floats) -> float:
        return loss(coefficients) + float(np.square((coefficients - prior) / spread).sum()) / 2

    found: Floats = minimize(objective, prior, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-6}).x
    return found
