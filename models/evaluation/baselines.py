"""The simple recommenders that any model must beat."""

from dataclasses import dataclass

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import Nodes
from tastegraph.models.data.holdout import Holdout
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.evaluation.metrics import rmse
from tastegraph.models.kernels.top_k import top

_SHRINKAGES = (2, 3, 5, 10)


@dataclass(frozen=True)
class Baseline:
    """Predicts `mean + user bias + item bias`, and lists items in one order for everyone."""

    mean: float
    user_biases: Floats
    item_biases: Floats
    item_scores: Floats
    scale: Scale

    def predict(self, users: Ints, items: Ints) -> Floats:
        """An index of -1 has no bias."""
        predictions = self.mean + np.append(self.user_biases, 0)[users] + np.append(self.item_biases, 0)[items]
        return np.asarray(predictions.clip(*self.scale))

    def recommend(self, rated: Ints, k: int) -> Ints:
        best = top(self.item_scores, k + len(rated))
        return best[~np.isin(best, rated)][:k]


def fit_baselines(ratings: Ratings, nodes: Nodes, scale: Scale) -> dict[str, Baseline]:
    holdout = Holdout.of(ratings, nodes)
    validation = holdout.validation if len(holdout.validation) else ratings

    def error(shrinkage: float) -> float:
        return rmse(
            _biases(holdout.train, nodes, scale, shrinkage).predict(validation.users, validation.items),
            validation.values,
        )

    biases = _biases(ratings, nodes, scale, min(_SHRINKAGES, key=error))
    no_users, no_items = np.zeros(nodes.num_users), np.zeros(nodes.num_items)
    likes = np.bincount(ratings.items, ratings.values >= scale.liked, nodes.num_items).astype(np.float64)
    item_means = _shrunk_means(ratings.items, ratings.values - biases.mean, nodes.num_items, 3)
    return {
        "biases": biases,
        "most_liked": Baseline(biases.mean, no_users, item_means, likes, scale),
        "mean": Baseline(biases.mean, no_users, no_items, np.random.default_rng(0).random(nodes.num_items), scale),
    }


def _biases(ratings: Ratings, nodes: Nodes, scale: Scale, shrinkage: float) -> Baseline:
    """Alternating ridge regression: a bias is `sum (rating - mean - other bias) / (degree + shrinkage)`."""
    mean = float(ratings.values.mean(dtype=np.float64))
    user_biases: Floats = np.zeros(nodes.num_users)
    for _ in range(10):
        residuals = ratings.values - mean - user_biases[ratings.users]
        item_biases = _shrunk_means(ratings.items, residuals, nodes.num_items, shrinkage)
        residuals = ratings.values - mean - item_biases[ratings.items]
        user_biases = _shrunk_means(ratings.users, residuals, nodes.num_users, shrinkage)
    return Baseline(mean, user_biases, item_biases, item_biases, scale)


def _shrunk_means(owners: Ints, values: Floats, size: int, shrinkage: float) -> Floats:
    means: Floats = np.bincount(owners, values, size) / (np.bincount(owners, minlength=size) + shrinkage)
    return means
