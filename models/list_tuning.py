"""Choosing the settings of lists by NDCG on held-out ratings."""

import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

from tastegraph.models.arrays import Floats, top
from tastegraph.models.config import ListConfig
from tastegraph.models.content import Content
from tastegraph.models.ease import EASE
from tastegraph.models.holdout import Holdout
from tastegraph.models.lists import SPARE_CANDIDATES, Lists
from tastegraph.models.metrics import ndcg
from tastegraph.models.model import Model, Ranking
from tastegraph.models.predictor import Predictor
from tastegraph.models.scale import Scale
from tastegraph.models.training import Budget

_K = 10
_FEWEST_USERS, _MOST_USERS, _USERS_A_SECOND = 30, 4000, 200
_DEPTH = 30
"""NDCG is taken this deep, where it is less noisy than at 10 and prefers the same settings."""
_BREADTHS = (0.15, 0.4)
_CAUTIONS = (0.3, 0.8, 1.2)
"""Never zero: a list must answer to ratings, even where NDCG cannot see a difference."""


def tune_lists(
    model: Model, holdout: Holdout, scale: Scale, config: ListConfig, budget: Budget
) -> tuple[float, Ranking]:
    """EASE's penalty and the ranking's settings, one at a time. The search stops early when the budget ends."""
    graph, liked = holdout.graph, holdout.held[holdout.held.values >= scale.liked]
    most = min(_MOST_USERS, budget.left * _USERS_A_SECOND)
    relevant: dict[int, set[int]] = defaultdict(set)
    for user, item in zip(liked.users.tolist(), liked.items.tolist(), strict=True):
        if graph.users.degree[user] and (user in relevant or len(relevant) < most):
            relevant[user].add(item)
    # A few times the ratings that an item usually has: tuned penalties lie near this on every set tried.
    penalty = 6 + 3 * graph.count / np.count_nonzero(graph.items.degree)
    if len(relevant) < _FEWEST_USERS:
        return penalty, model.ranking

    started, content = time.monotonic(), Content(graph.items)
    ease = EASE(holdout.fitted, holdout.nodes, config)
    model = replace(model, affinity=ease.fit(penalty, Budget(budget.deadline)))

    def gains(trial: Model) -> Floats:
        lists = Lists(Predictor(trial, graph, scale, starter=False), content)
        return np.array([_gain(lists, user, items) for user, items in relevant.items()])

    best, trial_seconds = gains(model), time.monotonic() - started

    def adopted(trial: Model) -> bool:
        """A setting changes only for a gain that stands out from the noise."""
        nonlocal best, model
        change = gains(trial) - best
        if better := bool(change.mean() > 0.5 * change.std() / len(change) ** 0.5):
            best, model = best + change, trial
        return better

    for setting in (*({"breadth": each} for each in _BREADTHS), *({"caution": each} for each in _CAUTIONS)):
        if budget.left > 0:
            adopted(replace(model, ranking=replace(model.ranking, **setting)))
    budget.report(0.5)
    first = penalty
    for factor in (2.0, 0.5):
        while budget.left > trial_seconds and 1 / 64 < penalty / first < 64:
            if not adopted(replace(model, affinity=ease.fit(penalty * factor, Budget(budget.deadline)))):
                break
            penalty *= factor
        if penalty != first:
            break
    return penalty, model.ranking


def _gain(lists: Lists, user: int, relevant: set[int]) -> float:
    items, affinity = lists.retriever.shortlist(*lists.predictor.graph.users.row(user), _K + SPARE_CANDIDATES)
    ratings = lists.predictor.rate(np.full(len(items), user), items)
    return ndcg(items[top(lists.relevance(affinity, ratings), _DEPTH)].tolist(), relevant, _DEPTH)
