"""Choosing the settings of lists by NDCG on held-out ratings."""

import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

from tastegraph.models.arrays import top
from tastegraph.models.config import ListConfig
from tastegraph.models.ease import EASE
from tastegraph.models.holdout import Holdout
from tastegraph.models.metrics import ndcg
from tastegraph.models.model import Model, Ranking
from tastegraph.models.recommender import Recommender
from tastegraph.models.scale import Scale
from tastegraph.models.training import Budget

_K = 10
_MOST_USERS = 2000
_FEWEST_USERS = 30
_EMPHASES = (0.0, 0.25, 0.5)
_CAUTIONS = (0.25, 0.5, 1.0, 1.5)
"""Never zero: a list must answer to ratings, even where NDCG cannot see a difference."""


def tune_lists(
    model: Model, holdout: Holdout, scale: Scale, config: ListConfig, budget: Budget
) -> tuple[float, Ranking]:
    """EASE's penalty and the ranking's settings. The search stops early when the budget ends."""
    graph, liked = holdout.graph, holdout.held[holdout.held.values >= scale.liked]
    relevant: dict[int, set[int]] = defaultdict(set)
    for user, item in zip(liked.users.tolist(), liked.items.tolist(), strict=True):
        if graph.users.degree[user] and (user in relevant or len(relevant) < _MOST_USERS):
            relevant[user].add(item)
    # A few times the ratings that an item usually has: tuned penalties lie near this on every set tried.
    penalty = 10 + 5 * graph.count / np.count_nonzero(graph.items.degree)
    if len(relevant) < _FEWEST_USERS or budget.left < 0:
        return penalty, model.ranking

    ease = EASE(holdout.fitted, holdout.nodes, config)
    started = time.monotonic()
    model = replace(model, affinity=ease.fit(penalty, Budget(budget.deadline)))
    best, model = _best_caution(model, holdout, scale, relevant)
    trial_seconds = time.monotonic() - started
    for emphasis in _EMPHASES:
        if emphasis != Ranking().emphasis and budget.left > 0:
            trial = replace(model, ranking=Ranking(emphasis))
            best, model = max((best, model), _best_caution(trial, holdout, scale, relevant), key=lambda pair: pair[0])
    budget.report(0.5)
    for factor in (2.0, 0.5):
        first = penalty
        while budget.left > trial_seconds and 1 / 64 < penalty / first < 64:
            trial = replace(model, affinity=ease.fit(penalty * factor, Budget(budget.deadline)))
            quality, trial = _best_caution(trial, holdout, scale, relevant)
            if quality <= best:
                break
            best, model, penalty = quality, trial, penalty * factor
        if penalty != first:
            break
    return penalty, model.ranking


def _best_caution(model: Model, holdout: Holdout, scale: Scale, relevant: dict[int, set[int]]) -> tuple[float, Model]:
    rivals = [
        Recommender(
            replace(model, ranking=replace(model.ranking, caution=caution)), holdout.graph, scale, starter=False
        )
        for caution in _CAUTIONS
    ]
    first, gains = rivals[0], np.zeros(len(rivals))
    for user, items in relevant.items():
        shortlist = first.shortlist(user, _K)
        users = np.full(len(shortlist.items), user)
        # Without GC-MC the biases stand in, since IGMC on every shortlist would take the whole budget.
        ratings = first.predict(users, shortlist.items, "gcmc").ratings
        for number, rival in enumerate(rivals):
            gains[number] += ndcg(shortlist.items[top(rival.relevance(shortlist, ratings), _K)].tolist(), items)
    return gains.max() / len(relevant), rivals[gains.argmax()].model
