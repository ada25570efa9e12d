"""80% intervals and the probability of a like, calibrated on the validation ratings.

    half_width = deviation exp(width . [1, p, p^2, (1 + d_u)^-0.5, (1 + d_v)^-0.5, s_u, s_v])
    P(like) = sigmoid(like . [1, z, z min(|z|, 1), o_u, o_v])        z = (prediction - like_edge) / half_width

`p` is the prediction's place in the scale, from -1 to 1. The degrees `d`, log spreads `s`, log odds of a like `o` and
`like_edge` are the pair's `Evidence`. The first is a quantile regression and the second a logistic one.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import expit

from tastegraph.models.arrays import Floats
from tastegraph.models.data.scale import Scale
from tastegraph.models.ensemble.evidence import Evidence
from tastegraph.models.ensemble.fitting import Bounds, map_estimate

COVERAGE = 0.8

_LEAST_DEGREE_SLOPE = 0.05
_SMOOTHING = 0.03


@dataclass(frozen=True)
class Calibration:
    """The defaults are typical of fitted values. They are the prior, and serve until a model is trained."""

    width: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0, 0.3, 0.2, 0.8, 0.4])
    """The log of the interval's half width is linear in `_width_inputs`."""
    like: list[float] = field(default_factory=lambda: [0.0, 2.0, -0.3, 0.15, 0.1])
    """The logit of a like is linear in `_like_inputs`."""

    @classmethod
    def fit(cls, predictions: Floats, evidence: Evidence, ratings: Floats, scale: Scale) -> Self:
        inputs, errors = _width_inputs(predictions, evidence, scale), np.abs(ratings - predictions) / evidence.deviation
        log_errors = np.log(errors + 1e-9)

        def pinball(coefficients: Floats) -> float:
            """A smoothed `max(q x, (q - 1) x)`, where `q` is the coverage and `x = log(|error| / half_width)`.

            On logs, its minimum covers the right share of every group that an input picks out.
            """
            excess = log_errors - coefficients @ inputs
            return float(3 * (_SMOOTHING * np.logaddexp(0, excess / _SMOOTHING) - (1 - COVERAGE) * excess).sum())

        bounds: Bounds = [(low, None) for low in (None, None, None, _LEAST_DEGREE_SLOPE, _LEAST_DEGREE_SLOPE, 0, 0)]
        width = map_estimate(pinball, np.array(cls().width), 0.3, bounds)
        like_inputs = _like_inputs(predictions, evidence, np.exp(width @ inputs) * evidence.deviation)
        sign = np.where(ratings >= scale.liked, 1, -1)
        like = map_estimate(
            lambda coefficients: float(np.logaddexp(0, -sign * (coefficients @ like_inputs)).sum()),
            np.array(cls().like),
            0.5,
            [(None, None), (0.85, None), (-0.4, None), (0, None), (0, None)],
        )
        return cls(width.tolist(), like.tolist())

    def apply(self, predictions: Floats, evidence: Evidence, scale: Scale) -> tuple[Floats, Floats, Floats]:
        """The interval's ends and the probability of a like, each [pairs]."""
        half = evidence.deviation * np.exp(np.dot(self.width, _width_inputs(predictions, evidence, scale)))
        like = expit(np.dot(self.like, _like_inputs(predictions, evidence, half)))
        return np.maximum(predictions - half, scale.low), np.minimum(predictions + half, scale.high), like


def _width_inputs(predictions: Floats, evidence: Evidence, scale: Scale) -> Floats:
    inputs = np.ones((7, len(predictions)))
    inputs[1] = (2 * predictions - scale.low - scale.high) / (scale.high - scale.low)
    inputs[2], inputs[3:5], inputs[5:] = inputs[1] ** 2, (1 + evidence.degrees) ** -0.5, evidence.log_spreads
    return inputs


def _like_inputs(predictions: Floats, evidence: Evidence, half_widths: Floats) -> Floats:
    inputs = np.ones((5, len(predictions)))
    inputs[1] = (predictions - evidence.like_edge) / half_widths
    inputs[2] = inputs[1] * np.minimum(np.abs(inputs[1]), 1)
    inputs[3:] = evidence.like_odds
    return inputs
