"""Predictions and lists by id. Ids become indices here, and nowhere deeper."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tastegraph.app.domain.answers import Because, Prediction, Recommendations, Similar
from tastegraph.app.live.catalogue import Filters
from tastegraph.app.live.pacing import pause
from tastegraph.app.live.view import View
from tastegraph.app.serving import cursors
from tastegraph.models.config import ModelName, RankBy
from tastegraph.models.data.history import History
from tastegraph.models.ensemble.predictor import UNKNOWN
from tastegraph.models.lists import reasons
from tastegraph.models.lists.pipeline import Query

_REASONS_SHOWN = 3


class ListRequest(NamedTuple):
    user: str | None
    k: int = 10
    model: ModelName = "auto"
    rank_by: RankBy = "relevance"
    explain: bool = False
    filters: Filters = Filters()
    ratings: Mapping[str, float] | None = None
    """They overlay the user's stored ones, and count only for items that exist."""

    def answer(self, view: View) -> Recommendations:
        return recommend(view, self)


def predict(view: View, pairs: Sequence[tuple[str, str]], model: ModelName) -> list[Prediction]:
    predictor, graph, version = view.lists.predictor, view.graph, view.active.version
    source, size, answers = predictor.source(model), predictor.batch_size(model), []
    for start in range(0, len(pairs), size):
        part = pairs[start : start + size]
        users = [view.user_keys.get(user, UNKNOWN) for user, _ in part]
        items = [view.item_keys.get(item, UNKNOWN) for _, item in part]
        columns = (column.tolist() for column in predictor.predict(np.array(users), np.array(items), model))
        for pair, user, item, rating, low, high, like, by_model in zip(part, users, items, *columns, strict=True):
            user_known, item_known = graph.users.knows(user), graph.items.knows(item)
            answers.append(
                Prediction(
                    user=pair[0],
                    item=pair[1],
                    rating=rating,
                    interval=(low, high),
                    like_probability=like,
                    model=source if by_model and user_known and item_known else "fallback",
                    version=version,
                    user_known=user_known,
                    item_known=item_known,
                )
            )
        if start + size < len(pairs):
            pause()
    return answers


def recommend(view: View, asked: ListRequest) -> Recommendations:
    view.content.catch_up(pause)
    lists, version, filters, keys = view.lists, view.active.version, asked.filters, view.item_keys
    unsaved = {keys[item]: rating for item, rating in (asked.ratings or {}).items() if item in keys}
    history = History(view.graph, view.user_keys.get(asked.user or "", UNKNOWN), unsaved)
    allowed = view.catalogue.item_filter(filters)
    query = Query(asked.k, asked.model, asked.rank_by, allowed, filters.min_rating, filters.candidates is not None)
    page, entries = lists.recommend(history, query), []
    for key, score, rating, affinity in zip(*(column.tolist() for column in page[:4]), strict=True):
        item = view.items[key]
        entry = {
            "item": item.id,
            "score": score,
            "rating": rating,
            "title": item.title,
            "categories": item.categories or [],
        }
        if asked.explain:
            found = reasons.for_entry(lists, history, query, key, affinity)
            entry["because"] = [because(view, reason) for reason in found[:_REASONS_SHOWN]]
        entries.append(entry)
    cursor = cursors.after_items([*filters.served, *page.items.tolist()]) if page.more else None
    # One call builds all the entries in less time than a call for each.
    return Recommendations.model_validate(
        {"user": asked.user, "personalized": page.personal, "version": version, "items": entries, "next_cursor": cursor}
    )


def similar(view: View, item: str, k: int, filters: Filters) -> Similar:
    view.content.catch_up(pause)
    key = view.item_keys.get(item, UNKNOWN)
    if not view.graph.items.knows(key):
        return Similar(items=[])
    keys, scores = view.lists.similar(key, k, view.catalogue.item_filter(filters), filters.min_rating)
    entries = [
        {"item": each.id, "score": score, "title": each.title, "categories": each.categories or []}
        for each, score in zip(map(view.items.__getitem__, keys.tolist()), scores.tolist(), strict=True)
    ]
    return Similar.model_validate({"items": entries})


def because(view: View, reason: reasons.Reason) -> Because:
    item = view.items[reason.item]
    return Because(item=item.id, title=item.title, rating=as_written(reason.rating))


def as_written(rating: float) -> float:
    """The graph holds float32, in which 4.1 would come back as 4.099999904632568."""
    return float(str(np.float32(rating)))
