"""Choosing the settings of lists by NDCG on held-out ratings."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.evaluation.list_trial import ListTrial
from tastegraph.models.evaluation.metrics import stands_out
from tastegraph.models.lists.affinity import Affinity
from tastegraph.models.lists.ease import EASE
from tastegraph.models.lists.trend import latest_held_out, trends
from tastegraph.models.lists.weights import ListWeights
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.training.run import Run

_FIRST_FIT = 0.3
"""Of the progress bar."""
_LEAST_REACHED = 0.9
"""Weights for only some items draw lists towards those. With the items of less than this share of the ratings, that
can be worse than the walk that needs no training."""
_SVD_WEIGHTS = (0.0, 0.3)
_LIKE_EXPONENTS = (0.3, 0.8, 1.2)
"""Never zero: a list must answer to ratings, even where NDCG cannot see a difference."""
_USUAL_DISCOUNT, _DISCOUNTS = 0.1, (0.0, 0.2)
_TREND_POWERS = (0.5, 1.0)
_FUTURE_GAIN_OVER_LOSS = 2
"""Trends must gain this many times more on the latest ratings than they lose on random ones."""


class _Recipe(NamedTuple):
    penalty: float
    discount: float = _USUAL_DISCOUNT

    def fit(self, ease: EASE) -> Affinity:
        return ease.for_ranking(ease.fit(self.penalty, Budget(math.inf)), self.discount)


class FittedLists(NamedTuple):
    weights: ListWeights
    left_out: str | None = None
    """Why it has no weights."""


def fit_lists(run: Run, weigher: Ensemble, budget: Budget, overtime: float = 0) -> FittedLists:
    """`weigher` must not have seen the held-out ratings.

    Reaching every item matters more than any setting, so the usual ones are fitted first, and may take `overtime`
    seconds beyond the budget. That also shows how long a fit takes, and so which trials there is time for.
    """
    graph, started = run.holdout.graph, time.monotonic()
    # A few times the ratings that an item usually has: too small a penalty costs far more than too large a one.
    usual = recipe = _Recipe(13 + 4 * graph.count / int(np.count_nonzero(graph.items.degree)))
    ease = EASE(run.ratings, run.holdout.nodes, run.config.lists)
    plain = ease.fit(usual.penalty, replace(budget.part(0, _FIRST_FIT), deadline=budget.deadline + overtime))
    if ease.reached < _LEAST_REACHED:
        reached = f"the budget reached the items of only {math.floor(100 * ease.reached)}% of the ratings"
        return FittedLists(ListWeights(), f"The list weights were left out: {reached}. Give training a larger budget.")
    a_fit, tuned, power = time.monotonic() - started, ListWeights(), 0.0
    spare = replace(budget.part(_FIRST_FIT, 1), deadline=budget.deadline - a_fit)
    if spare.left > a_fit and (trial := ListTrial(run.holdout, run.scale, spare)).is_possible:
        dated = run.times is not None and run.times.min() < run.times.max()
        recipe, tuned = _tune(run, trial, weigher, usual, spare.part(0, 0.65 if dated else 1))
        if dated and budget.left > a_fit * (1 + (recipe.penalty != usual.penalty)):
            power = _trend_power(run, trial, weigher, tuned, recipe, spare.part(0.65, 1))
    affinity = ease.for_ranking(plain, recipe.discount) if recipe.penalty == usual.penalty else recipe.fit(ease)
    if power and run.times is not None:
        affinity = replace(affinity, boosts=trends(run.ratings, run.times, graph.items.size) ** power)
    return FittedLists(ListWeights(affinity=affinity, ranking=tuned.ranking))


def _tune(
    run: Run, trial: ListTrial, weigher: Ensemble, recipe: _Recipe, budget: Budget
) -> tuple[_Recipe, ListWeights]:
    """One setting at a time, until the budget ends."""
    started, ease = time.monotonic(), EASE(run.holdout.train, run.holdout.nodes, run.config.lists)
    plain = ease.fit(recipe.penalty, Budget(math.inf))
    weights = ListWeights(ease.for_ranking(plain, recipe.discount))
    best, trial_seconds = trial.gains(weigher, weights), time.monotonic() - started

    def adopted(rival: ListWeights) -> bool:
        nonlocal best, weights
        gains = trial.gains(weigher, rival)
        if better := stands_out(gains - best, errors=1):
            best, weights = gains, rival
        return better

    for discount in _DISCOUNTS:
        if budget.left > 0 and adopted(replace(weights, affinity=ease.for_ranking(plain, discount))):
            recipe = recipe._replace(discount=discount)
    for setting in (
        *({"svd_weight": each} for each in _SVD_WEIGHTS),
        *({"like_exponent": each} for each in _LIKE_EXPONENTS),
    ):
        if budget.left > 0:
            adopted(replace(weights, ranking=replace(weights.ranking, **setting)))
    budget.report(0.5)
    first = recipe.penalty
    for factor in (2.0, 0.5):
        while budget.left > trial_seconds and 1 / 100 < recipe.penalty / first < 100:
            rival = recipe._replace(penalty=recipe.penalty * factor)
            if not adopted(replace(weights, affinity=rival.fit(ease))):
                break
            recipe = rival
        if recipe.penalty != first:
            break
    return recipe, weights


def _trend_power(
    run: Run, trial: ListTrial, weigher: Ensemble, weights: ListWeights, recipe: _Recipe, budget: Budget
) -> float:
    assert run.times is not None
    latest, trend_before = latest_held_out(run.holdout, run.ratings, run.times)
    future = ListTrial(latest, run.scale, budget)
    if not future.is_possible:
        return 0.0
    # Biases weigh these lists, since the weigher has seen the latest ratings.
    early = ListWeights(
        affinity=recipe.fit(EASE(latest.train, latest.nodes, run.config.lists)), ranking=weights.ranking
    )
    trend_now = trends(run.ratings, run.times, latest.nodes.num_items)
    chosen, ahead, at_random = 0.0, future.gains(Ensemble(), early), trial.gains(weigher, weights).mean()
    for power in _TREND_POWERS:
        gains = future.gains(Ensemble(), replace(early, affinity=replace(early.affinity, boosts=trend_before**power)))
        kept = trial.gains(
            weigher, replace(weights, affinity=replace(weights.affinity, boosts=trend_now**power))
        ).mean()
        worth_it = (gains - ahead).mean() * at_random > _FUTURE_GAIN_OVER_LOSS * (at_random - kept) * ahead.mean()
        if not (worth_it and stands_out(gains - ahead, errors=2)):
            break
        chosen, ahead, at_random = power, gains, kept
    return chosen
