"""Whether a new model may replace the active one.

Every training leaves out the same few ratings, chosen by a hash of the pair, so two models can be compared on ratings
that neither was fitted to. When serving, those count as live ratings like any others.

There are two paired tests: on each reserved rating's squared error, and on each user's NDCG. With `d` the [n] amounts
by which the new model is worse, it is rejected if in either `mean(d) > 2.5 std(d) / sqrt(n)`.
"""

from dataclasses import dataclass

import numpy as np

from tastegraph.models.arrays import Flags, Floats
from tastegraph.models.data.graph import Nodes, RatingGraph
from tastegraph.models.data.holdout import Holdout, pair_hashes
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.evaluation.list_trial import ListTrial
from tastegraph.models.evaluation.metrics import is_significant
from tastegraph.models.model import Model
from tastegraph.models.optimisation.budget import Budget

_SHARE, _FEWEST, _MOST = 0.01, 50, 5000
_STANDARD_ERRORS = 2.5
"""A model as good as the active one is this many standard errors behind, on either measure, once in about 80 times."""


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str


def reserved_share(count: int) -> float:
    """Nothing is reserved where it would be too little to decide anything. A smaller share lies within a larger."""
    return min(_SHARE, _MOST / count) if count * _SHARE >= _FEWEST else 0.0


def is_reserved(ratings: Ratings, share: float) -> Flags:
    # The high end of the hashes: the tuning hold-out takes the low end.
    return pair_hashes(ratings.users, ratings.items) >= (1 - share) * 2**31


def compare(
    active: Model, new: Model, ratings: Ratings, nodes: Nodes, scale: Scale, share: float, budget: Budget
) -> Verdict:
    """`share` is what both models left out."""
    reserved = is_reserved(ratings, share)
    test, train = ratings[reserved], ratings[~reserved]
    # The list trial takes as many users as it has time for, and those must be a fair sample.
    test = test[np.argsort(pair_hashes(test.users, test.items))]
    if len(test) < _FEWEST / 2:
        return Verdict(True, "Too few ratings were left out of both versions to compare them.")
    holdout = Holdout(train, test, nodes, RatingGraph(train, nodes))

    def squared_errors(model: Model) -> Floats:
        return np.square(Predictor(model.ensemble, holdout.graph, scale).rate(test.users, test.items) - test.values)

    before, after = squared_errors(active), squared_errors(new)
    worse = ["RMSE"] if is_significant(after - before, _STANDARD_ERRORS) else []
    figures = f"RMSE {after.mean() ** 0.5:.4f} against {before.mean() ** 0.5:.4f} on {len(test):,} reserved ratings"
    if (trial := ListTrial(holdout, scale, budget)).is_possible:
        before, after = (trial.ndcgs(model.ensemble, model.lists) for model in (active, new))
        worse += ["list quality"] if is_significant(before - after, _STANDARD_ERRORS) else []
        figures += f", and NDCG {after.mean():.4f} against {before.mean():.4f} for {len(after):,} users"
    finding = f"Worse than the active version in {' and '.join(worse)}" if worse else "No worse than the active version"
    return Verdict(not worse, f"{finding}: {figures}.")
