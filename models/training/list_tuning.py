"""Choosing the settings of lists by NDCG on validation ratings."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.evaluation.list_trial import ListTrial
from tastegraph.models.evaluation.metrics import is_significant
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


class _EASESettings(NamedTuple):
    penalty: float
    discount: float = _USUAL_DISCOUNT

    def fit(self, ease: EASE) -> Affinity:
        return ease.for_ranking(ease.fit(self.penalty, Budget(math.inf)), self.discount)


class FittedLists(NamedTuple):
    weights: ListWeights
    left_out: str | None = None
    """Why it has no weights."""


def fit_lists(run: Run, rating_model: Ensemble, budget: Budget, overtime: float = 0) -> FittedLists:
    """`rating_model` must not have seen the validation ratings.

    Reaching every item matters more than any setting, so the usual ones are fitted first, and may take `overtime`
    seconds beyond the budget. That also shows how long a fit takes, and so which trials there is time for.
    """
    graph, started = run.holdout.graph, time.monotonic()
    # A few times the ratings that an item usually has: too small a penalty costs far more than too large a one.
    usual = settings = _EASESettings(13 + 4 * graph.count / int(np.count_nonzero(graph.items.degree)))
    ease = EASE(run.ratings, run.holdout.nodes, run.config.lists)
    raw = ease.fit(usual.penalty, replace(budget.part(0, _FIRST_FIT), deadline=budget.deadline + overtime))
    if ease.reached < _LEAST_REACHED:
        reached = f"the budget reached the items of only {math.floor(100 * ease.reached)}% of the ratings"
        return FittedLists(ListWeights(), f"The list weights were left out: {reached}. Give training a larger budget.")
    fit_seconds, tuned, power = time.monotonic() - started, ListWeights(), 0.0
    spare = replace(budget.part(_FIRST_FIT, 1), deadline=budget.deadline - fit_seconds)
    if spare.left > fit_seconds and (trial := ListTrial(run.holdout, run.scale, spare)).is_possible:
        dated = run.times is not None and run.times.min() < run.times.max()
        settings, tuned = _tune(run, trial, rating_model, usual, spare.part(0, 0.65 if dated else 1))
        if dated and budget.left > fit_seconds * (1 + (settings.penalty != usual.penalty)):
            power = _trend_power(run, trial, rating_model, tuned, settings, spare.part(0.65, 1))
    affinity = ease.for_ranking(raw, settings.discount) if settings.penalty == usual.penalty else settings.fit(ease)
    if power and run.times is not None:
        affinity = replace(affinity, boosts=trends(run.ratings, run.times, graph.items.size) ** power)
    return FittedLists(ListWeights(affinity=affinity, ranking=tuned.ranking))


def _tune(
    run: Run, trial: ListTrial, rating_model: Ensemble, settings: _EASESettings, budget: Budget
) -> tuple[_EASESettings, ListWeights]:
    """Coordinate search: one setting at a time, kept if NDCG rises by a standard error, until the budget ends."""
    started, ease = time.monotonic(), EASE(run.holdout.train, run.holdout.nodes, run.config.lists)
    raw = ease.fit(settings.penalty, Budget(math.inf))
    weights = ListWeights(ease.for_ranking(raw, settings.discount))
    best, trial_seconds = trial.ndcgs(rating_model, weights), time.monotonic() - started

    def adopted(candidate: ListWeights) -> bool:
        nonlocal best, weights
        ndcgs = trial.ndcgs(rating_model, candidate)
        if better := is_significant(ndcgs - best, errors=1):
            best, weights = ndcgs, candidate
        return better

    for discount in _DISCOUNTS:
        if budget.left > 0 and adopted(replace(weights, affinity=ease.for_ranking(raw, discount))):
            settings = settings._replace(discount=discount)
    for change in (
        *({"svd_weight": each} for each in _SVD_WEIGHTS),
        *({"like_exponent": each} for each in _LIKE_EXPONENTS),
    ):
        if budget.left > 0:
            adopted(replace(weights, ranking=replace(weights.ranking, **change)))
    budget.report(0.5)
    first = settings.penalty
    for factor in (2.0, 0.5):
        while budget.left > trial_seconds and 1 / 100 < settings.penalty / first < 100:
            candidate = settings._replace(penalty=settings.penalty * factor)
            if not adopted(replace(weights, affinity=candidate.fit(ease))):
                break
            settings = candidate
        if settings.penalty != first:
            break
    return settings, weights


def _trend_power(
    run: Run, trial: ListTrial, rating_model: Ensemble, weights: ListWeights, settings: _EASESettings, budget: Budget
) -> float:
    assert run.times is not None
    latest, trend_before = latest_held_out(run.holdout, run.ratings, run.times)
    future = ListTrial(latest, run.scale, budget)
    if not future.is_possible:
        return 0.0
    # Biases score these lists, since the rating model has seen the latest ratings.
    early = ListWeights(
        affinity=settings.fit(EASE(latest.train, latest.nodes, run.config.lists)), ranking=weights.ranking
    )
    trend_now = trends(run.ratings, run.times, latest.nodes.num_items)
    chosen, on_latest, on_random = 0.0, future.ndcgs(Ensemble(), early), trial.ndcgs(rating_model, weights).mean()
    for power in _TREND_POWERS:
        ndcgs = future.ndcgs(Ensemble(), replace(early, affinity=replace(early.affinity, boosts=trend_before**power)))
        kept = trial.ndcgs(
            rating_model, replace(weights, affinity=replace(weights.affinity, boosts=trend_now**power))
        ).mean()
        worth_it = (ndcgs - on_latest).mean() * on_random > _FUTURE_GAIN_OVER_LOSS * (
            on_random - kept
        ) * on_latest.mean()
        if not (worth_it and is_significant(ndcgs - on_latest, errors=2)):
            break
        chosen, on_latest, on_random = power, ndcgs, kept
    return chosen
