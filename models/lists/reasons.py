"""Why: the user's own ratings behind an answer, and the part of the graph that it rests on.

A reason is measured, by asking the model again with that rating left out of the history. Only the likeliest
ratings are tried, so the cost does not grow with the history.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.batches import in_batches
from tastegraph.models.data.edits import tally
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.history import History
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.kernels.top_k import hashed_sample, top
from tastegraph.models.lists.pipeline import Lists, Query

_TRIED_FOR_A_RATING, _TRIED_FOR_A_LIST = 48, 8
_SHOWN_NODES, _COMPARED_RATERS = 12, 200


class Reason(NamedTuple):
    item: int
    rating: float
    effect: float
    """How much lower the answer would be without this rating."""


class Excerpt(NamedTuple):
    """Part of a pair's enclosing subgraph. The first user and the first item are the pair."""

    users: list[int]
    items: list[int]
    edges: list[tuple[int, int, float]]
    """Positions in `users` and `items`, and the rating."""


def for_rating(predictor: Predictor, history: History, item: int, model: str) -> list[Reason]:
    """The ratings that move a predicted rating, from the one that raises it most to the one that lowers it most."""
    tried, target = top(np.abs(_likely_effects(predictor, history, item)), _TRIED_FOR_A_RATING), np.array([item])
    return _measure(predictor, history, tried, lambda variant, _: predictor.rate_for(variant, target, model)[0])


def for_entry(lists: Lists, history: History, query: Query, item: int, affinity: float) -> list[Reason]:
    """The ratings that raise an item's score in a list, the strongest first."""
    ranker, target = lists.rankers[query.rank_by](query.model), np.array([item])
    likely = _likely_effects(lists.predictor, history, item)
    if query.rank_by == "rating":
        parts: Floats = np.zeros(len(likely))
        tried = top(likely, _TRIED_FOR_A_LIST)
    else:
        parts = lists.retriever.contributions(history, item)
        tried = np.union1d(top(likely, _TRIED_FOR_A_LIST // 2), top(parts, _TRIED_FOR_A_LIST // 2))

    def score(variant: History, without: int | None) -> float:
        left = np.array([affinity - (0 if without is None else parts[without])], np.float32)
        return float(ranker.score(variant, target, left).scores[0])

    return [reason for reason in _measure(lists.predictor, history, tried, score) if reason.effect > 0]


def for_edges(predictor: Predictor, shown: Excerpt, model: str) -> list[float]:
    """How much lower the pair's predicted rating would be without each edge."""
    pair = np.array(shown.users[:1]), np.array(shown.items[:1])
    whole = _kept_current(predictor.graph, lambda: predictor.rate(*pair, model)[0])

    def effect(batch: slice) -> float:
        ((user, item, _),) = shown.edges[batch]
        _, overlay = History(predictor.graph, shown.users[user]).without(shown.items[item]).resolve()
        return float(whole() - predictor.rate(*pair, model, overlay)[0])

    return in_batches(len(shown.edges), 1, effect, predictor.pause)


def excerpt(graph: RatingGraph, user: int, item: int, first_items: list[int]) -> Excerpt:
    """A few of the user's items, and the raters of the target item who share the most of them."""
    history = hashed_sample(graph.users.row(user)[0], _SHOWN_NODES + 1, item).tolist()
    items = list(dict.fromkeys([item, *first_items, *history]))[: _SHOWN_NODES + 1]

    def edges_of(rater: int) -> list[tuple[int, float]]:
        rated, ratings = graph.users.row(rater)
        places = rated.searchsorted(np.array(items, np.int32)).tolist()
        return [(at, float(ratings[p])) for at, p in enumerate(places) if p < len(rated) and rated[p] == items[at]]

    raters = hashed_sample(graph.items.row(item)[0], _COMPARED_RATERS, item).tolist()
    others = {rater: edges_of(rater) for rater in raters if rater != user}
    closest = sorted(others, key=lambda rater: -len(others[rater]))[:_SHOWN_NODES]
    rows = [[edge for edge in edges_of(user) if edge[0]], *(others[rater] for rater in closest)]
    return Excerpt([user, *closest], items, [(row, *edge) for row, edges in enumerate(rows) for edge in edges])


def _likely_effects(predictor: Predictor, history: History, item: int) -> Floats:
    """[history]: a cheap estimate of each rating's effect on the item's predicted rating.

    It is `residual_i (p_i + mean |p|)`. The residual is the rating less both biases, and `p_i` is the inner product of
    the two items' factors. Without factors it is the residual alone.
    """
    graph, (items, ratings), (_, overlay) = history.graph, history.row(), history.resolve()
    mean, _ = graph.moments(predictor.scale, overlay.change)
    degrees, totals = tally(graph.items.rows, overlay.of(graph.items), items)
    residuals: Floats = ratings - (totals + 3 * mean) / (degrees + 3)
    residuals -= residuals.sum() / (len(items) + 3)
    if len(items) and (factors := predictor.item_factors(np.append(items, item), overlay)) is not None:
        products = factors[:-1] @ factors[-1]
        residuals *= products + np.abs(products).mean()
    return residuals


def _measure(
    predictor: Predictor, history: History, tried: Ints, answer: Callable[[History, int | None], float]
) -> list[Reason]:
    """`tried` are positions in the history as it is now. `answer` is told which of them is left out, if any."""
    items, whole = history.row()[0], _kept_current(history.graph, lambda: answer(history, None))

    def reason(batch: slice) -> Reason:
        position = int(tried[batch.start])
        item = int(items[position])
        return Reason(item, history.rating(item), float(whole() - answer(history.without(item), position)))

    reasons = in_batches(len(tried), 1, reason, predictor.pause)
    # A rating that was deleted during a pause is no longer a reason.
    return sorted((each for each in reasons if not math.isnan(each.rating)), key=lambda each: -each.effect)


def _kept_current(graph: RatingGraph, baseline: Callable[[], float]) -> Callable[[], float]:
    """`baseline`, computed again after any write. An effect is a small difference, which a write would swamp."""
    for_edition = cache(lambda _: baseline())
    return lambda: for_edition(graph.edition)
