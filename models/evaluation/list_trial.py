"""Scoring models by the lists that they give to users who have a liked held-out rating."""

from collections import defaultdict

import numpy as np

from tastegraph.models.arrays import Floats
from tastegraph.models.data.history import History
from tastegraph.models.data.holdout import Holdout
from tastegraph.models.data.scale import Scale
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.evaluation.metrics import ndcg
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.pipeline import Lists, Query
from tastegraph.models.lists.ranker import ranking_model
from tastegraph.models.lists.weights import ListWeights
from tastegraph.models.optimisation.budget import Budget

_FEWEST_USERS, _MOST_USERS, _USERS_A_SECOND = 30, 4000, 200
_DEPTH = 30
"""NDCG is taken this deep, where it is less noisy than at 10."""


class ListTrial:
    def __init__(self, holdout: Holdout, scale: Scale, budget: Budget) -> None:
        self._graph, self._scale, self._content = holdout.graph, scale, Content(holdout.graph.items)
        liked, most = (
            holdout.validation[holdout.validation.values >= scale.liked],
            min(_MOST_USERS, budget.left * _USERS_A_SECOND),
        )
        self._relevant: dict[int, set[int]] = defaultdict(set)
        for user, item in zip(liked.users.tolist(), liked.items.tolist(), strict=True):
            if self._graph.users.degree[user] and (user in self._relevant or len(self._relevant) < most):
                self._relevant[user].add(item)
        self.is_possible = len(self._relevant) >= _FEWEST_USERS

    def ndcgs(self, ensemble: Ensemble, weights: ListWeights) -> Floats:
        """Each user's NDCG."""
        lists = Lists(Predictor(ensemble, self._graph, self._scale, starter=False), weights, self._content)
        query = Query(_DEPTH, ranking_model(lists.predictor, "auto"))
        ranked = (lists.recommend(History(self._graph, user), query).items for user in self._relevant)
        return np.array(
            [ndcg(items.tolist(), liked, _DEPTH) for items, liked in zip(ranked, self._relevant.values(), strict=True)]
        )
