"""Why: the user's own ratings behind an answer, and the part of the graph that it rests on.

A reason is measured, by taking the rating out of the graph and asking the model again. Only the likeliest
ratings are tried, so the cost does not grow with the history.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.config import RankBy
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.kernels.top_k import by_lot, top
from tastegraph.models.lists.ranking import Lists
from tastegraph.models.lists.subject import Subject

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


def for_rating(lists: Lists, subject: Subject, item: int, model: str) -> list[Reason]:
    """The ratings that move a predicted rating, from the one that raises it most to the one that lowers it most."""
    history, ratings = subject.history()
    suspects = top(np.abs(_pull(lists, history, ratings, item)), _TRIED_FOR_A_RATING)
    return _measure(lists.predictor, subject, item, model, suspects, lambda _, rating: rating)


def for_entry(lists: Lists, subject: Subject, item: int, affinity: float, model: str, rank_by: RankBy) -> list[Reason]:
    """The ratings that raise an item's score in a list, the strongest first."""
    history, ratings = subject.history()
    suspects = top(_pull(lists, history, ratings, item), _TRIED_FOR_A_LIST // (1 if rank_by == "rating" else 2))
    parts: Floats = np.zeros(len(history))
    if rank_by == "relevance":
        parts = lists.retriever.contributions(history, ratings, item)
        suspects = np.union1d(suspects, top(parts, _TRIED_FOR_A_LIST // 2))

    def score(without: int | None, rating: Floats) -> Floats:
        left = np.array([affinity - (0 if without is None else parts[without])])
        return rating if rank_by == "rating" else lists.retriever.relevance(left, rating)

    reasons = _measure(lists.predictor, subject, item, lists.weigher(model, rank_by), suspects, score)
    return [reason for reason in reasons if reason.effect > 0]


def for_edges(predictor: Predictor, shown: Excerpt, model: str) -> list[float]:
    """How much lower the pair's predicted rating would be without each edge."""
    pair = np.array(shown.users[:1]), np.array(shown.items[:1])
    effects, whole = [], predictor.rate(*pair, model)[0]
    for user, item, _ in shown.edges:
        with predictor.graph.supposing(shown.users[user], {shown.items[item]: None}):
            effects.append(float(whole - predictor.rate(*pair, model)[0]))
        predictor.pause()
    return effects


def excerpt(graph: RatingGraph, user: int, item: int, first_items: list[int]) -> Excerpt:
    """A few of the user's items, and the raters of the target item who share the most of them."""
    history = by_lot(graph.users.row(user)[0], _SHOWN_NODES + 1, item).tolist()
    items = list(dict.fromkeys([item, *first_items, *history]))[: _SHOWN_NODES + 1]

    def edges_of(rater: int) -> list[tuple[int, float]]:
        rated, ratings = graph.users.row(rater)
        places = rated.searchsorted(np.array(items, np.int32)).tolist()
        return [(at, float(ratings[p])) for at, p in enumerate(places) if p < len(rated) and rated[p] == items[at]]

    raters = by_lot(graph.items.row(item)[0], _COMPARED_RATERS, item).tolist()
    others = {rater: edges_of(rater) for rater in raters if rater != user}
    closest = sorted(others, key=lambda rater: -len(others[rater]))[:_SHOWN_NODES]
    rows = [[edge for edge in edges_of(user) if edge[0]], *(others[rater] for rater in closest)]
    return Excerpt([user, *closest], items, [(row, *edge) for row, edges in enumerate(rows) for edge in edges])


def _pull(lists: Lists, history: Ints, ratings: Floats, item: int) -> Floats:
    """A cheap guess at how far each rating pulls the item's predicted rating: its surprise times their likeness."""
    predictor = lists.predictor
    graph, (mean, _) = predictor.graph, predictor.graph.moments(predictor.scale)
    surprise = ratings - (graph.items.total[history] + 3 * mean) / (graph.items.degree[history] + 3)
    surprise -= surprise.sum() / (len(surprise) + 3)
    if (vectors := predictor.item_factors(np.append(history, item))) is not None:
        products = vectors[:-1] @ vectors[-1]
        surprise *= products + np.abs(products).mean() if len(history) else 0
    pulls: Floats = surprise
    return pulls


def _measure(
    predictor: Predictor,
    subject: Subject,
    item: int,
    model: str,
    suspects: Ints,
    score: Callable[[int | None, Floats], Floats],
) -> list[Reason]:
    def answer(without: int | None) -> float:
        return float(score(without, predictor.rate(np.array([subject.user]), np.array([item]), model))[0])

    history, ratings = subject.history()
    reasons, whole = [], answer(None)
    for position in suspects.tolist():
        rated = int(history[position])
        with predictor.graph.supposing(subject.user, {rated: None}):
            reasons.append(Reason(rated, float(ratings[position]), whole - answer(position)))
        predictor.pause()
    return sorted(reasons, key=lambda reason: -reason.effect)
