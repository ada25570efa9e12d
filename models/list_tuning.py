"""Choosing the settings of lists by NDCG on held-out ratings."""

import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

from tastegraph.models.arrays import Floats, top
from tastegraph.models.content import Content
from tastegraph.models.ease import EASE
from tastegraph.models.holdout import Holdout
from tastegraph.models.lists import SPARE_CANDIDATES, Lists
from tastegraph.models.members import Run
from tastegraph.models.metrics import ndcg
from tastegraph.models.model import Model
from tastegraph.models.predictor import Predictor
from tastegraph.models.scale import Scale
from tastegraph.models.training import Budget
from tastegraph.models.trend import latest_held_out, trends

_K = 10
_FEWEST_USERS, _MOST_USERS, _USERS_A_SECOND = 30, 4000, 200
_DEPTH = 30
"""NDCG is taken this deep, where it is less noisy than at 10."""
_BREADTHS = (0.0, 0.4)
_CAUTIONS = (0.3, 0.8, 1.2)
"""Never zero: a list must answer to ratings, even where NDCG cannot see a difference."""
_TREND_POWERS = (0.5, 1.0)
_FUTURE_GAIN_OVER_LOSS = 2
"""Trends must gain this many times more on the latest ratings than they lose on random ones."""


class _Trial:
    """Scores models by the lists of the users who have a liked held-out rating."""

    def __init__(self, holdout: Holdout, scale: Scale, budget: Budget) -> None:
        self._graph, self._scale, self._content = holdout.graph, scale, Content(holdout.graph.items)
        liked, most = holdout.held[holdout.held.values >= scale.liked], min(_MOST_USERS, budget.left * _USERS_A_SECOND)
        self._relevant: dict[int, set[int]] = defaultdict(set)
        for user, item in zip(liked.users.tolist(), liked.items.tolist(), strict=True):
            if self._graph.users.degree[user] and (user in self._relevant or len(self._relevant) < most):
                self._relevant[user].add(item)
        self.is_possible = len(self._relevant) >= _FEWEST_USERS

    def gains(self, model: Model) -> Floats:
        lists, gains = Lists(Predictor(model, self._graph, self._scale, starter=False), self._content), []
        for user, relevant in self._relevant.items():
            items, affinity = lists.retriever.shortlist(*self._graph.users.row(user), _K + SPARE_CANDIDATES)
            ratings = lists.predictor.rate(np.full(len(items), user), items)
            gains.append(ndcg(items[top(lists.relevance(affinity, ratings), _DEPTH)].tolist(), relevant, _DEPTH))
        return np.array(gains)


def fit_lists(run: Run, weigher: Model, budget: Budget) -> Model:
    """A model with only its affinity and ranking. `weigher` must not have seen the held-out ratings."""
    graph, trial = run.holdout.graph, _Trial(run.holdout, run.scale, budget)
    # A few times the ratings that an item usually has: too small a penalty costs far more than too large a one.
    penalty, tuned, power = 16 + 5 * graph.count / int(np.count_nonzero(graph.items.degree)), weigher, 0.0
    dated = run.times is not None and run.times.min() < run.times.max()
    if trial.is_possible:
        penalty, tuned = _tune(run, trial, weigher, penalty, budget.part(0, 0.45 if dated else 0.7))
        power = _trend_power(run, trial, tuned, penalty, budget.part(0.45, 0.7)) if dated else 0.0
    affinity = EASE(run.ratings, run.holdout.nodes, run.config.lists).fit(penalty, budget.part(0.7, 1))
    if power and run.times is not None:
        affinity = replace(affinity, boosts=trends(run.ratings, run.times, graph.items.size) ** power)
    return Model(affinity=affinity, ranking=tuned.ranking)


def _tune(run: Run, trial: _Trial, model: Model, penalty: float, budget: Budget) -> tuple[float, Model]:
    """One setting at a time, until the budget ends."""
    started, ease = time.monotonic(), EASE(run.holdout.fitted, run.holdout.nodes, run.config.lists)
    model = replace(model, affinity=ease.fit(penalty, Budget(budget.deadline)))
    best, trial_seconds = trial.gains(model), time.monotonic() - started

    def adopted(rival: Model) -> bool:
        nonlocal best, model
        gains = trial.gains(rival)
        if better := _stands_out(gains - best, errors=1):
            best, model = gains, rival
        return better

    for setting in (*({"breadth": each} for each in _BREADTHS), *({"caution": each} for each in _CAUTIONS)):
        if budget.left > 0:
            adopted(replace(model, ranking=replace(model.ranking, **setting)))
    budget.report(0.5)
    first = penalty
    for factor in (2.0, 0.5):
        while budget.left > trial_seconds and 1 / 100 < penalty / first < 100:
            if not adopted(replace(model, affinity=ease.fit(penalty * factor, Budget(budget.deadline)))):
                break
            penalty *= factor
        if penalty != first:
            break
    return penalty, model


def _trend_power(run: Run, trial: _Trial, model: Model, penalty: float, budget: Budget) -> float:
    assert run.times is not None
    latest, trend_before = latest_held_out(run.holdout, run.ratings, run.times)
    future = _Trial(latest, run.scale, budget)
    if not future.is_possible:
        return 0.0
    # Biases weigh these lists, since the weigher has seen the latest ratings.
    early = Model(
        affinity=EASE(latest.fitted, latest.nodes, run.config.lists).fit(penalty, budget), ranking=model.ranking
    )
    trend_now = trends(run.ratings, run.times, latest.nodes.num_items)
    chosen, ahead, at_random = 0.0, future.gains(early), trial.gains(model).mean()
    for power in _TREND_POWERS:
        gains = future.gains(replace(early, affinity=replace(early.affinity, boosts=trend_before**power)))
        kept = trial.gains(replace(model, affinity=replace(model.affinity, boosts=trend_now**power))).mean()
        worth_it = (gains - ahead).mean() * at_random > _FUTURE_GAIN_OVER_LOSS * (at_random - kept) * ahead.mean()
        if not (worth_it and _stands_out(gains - ahead, errors=2)):
            break
        chosen, ahead, at_random = power, gains, kept
    return chosen


def _stands_out(changes: Floats, errors: float) -> bool:
    """Whether the mean change is a gain of more than so many standard errors."""
    return bool(changes.mean() > errors * changes.std() / len(changes) ** 0.5)
