"""Predictions and lists by id. Ids become indices here, and nowhere deeper."""

import asyncio
from collections.abc import Sequence

import numpy as np

from tastegraph.app.answers import ListedItem, Prediction, Recommendations
from tastegraph.app.live.view import View
from tastegraph.models.arrays import Ints, top
from tastegraph.models.config import ModelName, RankBy
from tastegraph.models.recommender import UNKNOWN, Predictions, Recommender

_SLICE = {"gcmc": 1024, "fallback": 1024}
"""Pairs scored between turns of the event loop, so that a large request does not hold up small ones."""
_COSTLY_SLICE = 64


async def predict(view: View, pairs: Sequence[tuple[str, str]], model: ModelName) -> list[Prediction]:
    users = [view.user_keys.get(user, UNKNOWN) for user, _ in pairs]
    items = [view.item_keys.get(item, UNKNOWN) for _, item in pairs]
    recommender, graph, version = view.recommender, view.graph, view.active.version
    ratings, by_model = await _score(recommender, np.array(users, np.int64), np.array(items, np.int64), model)
    source = recommender.source(model)
    return [
        Prediction(
            user=user,
            item=item,
            rating=rating,
            model=source if modelled else "fallback",
            version=version,
            user_known=graph.users.knows(user_key),
            item_known=graph.items.knows(item_key),
        )
        for (user, item), user_key, item_key, rating, modelled in zip(
            pairs, users, items, ratings.tolist(), by_model.tolist(), strict=True
        )
    ]


async def recommend(view: View, user: str, k: int, model: ModelName, rank_by: RankBy) -> Recommendations:
    recommender, version = view.recommender, view.active.version
    key = view.user_keys.get(user, UNKNOWN)
    personalized = recommender.has_history(key)
    shortlist = recommender.shortlist(key, k)
    users = np.full(len(shortlist.items), key)

    weigher = model if rank_by == "rating" else recommender.weigher(model)
    ratings = (await _score(recommender, users, shortlist.items, weigher)).ratings
    scores = ratings if rank_by == "rating" else recommender.relevance(shortlist, ratings)
    best = top(scores, k)
    items, ratings = shortlist.items[best], ratings[best]
    if weigher != model:
        ratings = (await _score(recommender, users[best], items, model)).ratings

    listed = [
        ListedItem(item=item.id, score=score, rating=rating, title=item.title, categories=item.categories or [])
        for item, score, rating in zip(
            map(view.items.__getitem__, items.tolist()), scores[best].tolist(), ratings.tolist(), strict=True
        )
    ]
    return Recommendations(user=user, personalized=personalized, version=version, items=listed)


async def _score(recommender: Recommender, users: Ints, items: Ints, model: ModelName) -> Predictions:
    size = _SLICE.get(recommender.source(model), _COSTLY_SLICE)
    if len(users) <= size:
        return recommender.predict(users, items, model)
    parts = []
    for start in range(0, len(users), size):
        parts.append(recommender.predict(users[start : start + size], items[start : start + size], model))
        await asyncio.sleep(0)
    return Predictions(*(np.concatenate(column) for column in zip(*parts, strict=True)))
