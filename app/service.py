"""What one serving process does, apart from HTTP: fresh, cached reads and grouped writes."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import get_args

import torch

from tastegraph.app import explaining, scoring
from tastegraph.app.answers import Explanation, Prediction, Recommendations, Similar
from tastegraph.app.errors import InvalidInput
from tastegraph.app.live.batching import Batcher
from tastegraph.app.live.cache import ResultCache
from tastegraph.app.live.mirror import Mirror
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.ratings import write_ratings
from tastegraph.app.storage.scale import outside
from tastegraph.app.storage.schema import open_database
from tastegraph.app.training import device_of
from tastegraph.app.values import Rating
from tastegraph.models.config import ModelName
from tastegraph.models.predictor import UNKNOWN
from tastegraph.models.warmup import compile_kernels

_REQUESTS_A_COMMIT = 256


class Service:
    def __init__(self, database: Database, mirror: Mirror, cache: ResultCache) -> None:
        self.database, self.mirror, self.cache = database, mirror, cache
        self.writes: Batcher[Sequence[Rating], int] = Batcher(
            lambda requests: asyncio.to_thread(write_ratings, database, requests), _REQUESTS_A_COMMIT
        )
        self._single_pairs = {model: Batcher(partial(self._predict_pairs, model)) for model in get_args(ModelName)}

    async def rate(self, ratings: Sequence[Rating]) -> int:
        """Store all of the ratings or none, and return how many changed. They are durable on return."""
        return await self.writes.submit(ratings)

    async def predict(self, pairs: Sequence[tuple[str, str]], model: ModelName) -> list[Prediction]:
        return await scoring.predict(await self.mirror.fresh(), pairs, model)

    async def predict_json(self, user: str, item: str, model: ModelName) -> bytes:
        view = await self.mirror.fresh()
        key = f"predict\0{model}\0{user}\0{item}"
        nodes = view.user_keys.get(user, UNKNOWN), view.item_keys.get(item, UNKNOWN)
        stamp = view.stamp
        if (body := await self.cache.get(key, partial(view.still_holds, *nodes))) is None:
            prediction = await self._single_pairs[model].submit((user, item))
            body = prediction.model_dump_json().encode()
            self.cache.put(key, stamp, body)
        return body

    async def recommend_json(self, asked: scoring.ListRequest) -> bytes:
        view = await self.mirror.fresh()
        key = f"recommend\0{asked.model}\0{asked.rank_by}\0{asked.k}\0{asked.explain}\0{asked.user}"
        stamp, node = view.stamp, view.user_keys.get(asked.user or "", UNKNOWN)
        if (body := await self.cache.get(key, partial(view.still_holds, node, UNKNOWN))) is None:
            answer = await scoring.recommend(view, asked)
            body = answer.model_dump_json().encode()
            # A short list would be wrong as soon as anyone rates a new item.
            if len(answer.items) == asked.k:
                self.cache.put(key, stamp, body)
        return body

    async def recommend(self, asked: scoring.ListRequest, unsaved: Sequence[tuple[str, float]]) -> Recommendations:
        view = await self.mirror.fresh()
        for number, (_, rating) in enumerate(unsaved):
            if not view.state.scale.holds(rating):
                raise InvalidInput(f"ratings[{number}].rating: {outside(rating, view.state.scale)}")
        return await scoring.recommend(view, asked._replace(ratings=dict(unsaved)))

    async def similar(self, item: str, k: int) -> Similar:
        return scoring.similar(await self.mirror.fresh(), item, k)

    async def explain(self, user: str, item: str, model: ModelName) -> Explanation:
        return await explaining.explain(await self.mirror.fresh(), user, item, model)

    async def _predict_pairs(self, model: ModelName, pairs: list[tuple[str, str]]) -> list[Prediction]:
        """Score concurrent single predictions as one batch. Each caller has already freshened the view."""
        return await scoring.predict(self.mirror.view, pairs, model)


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[Service]:
    # Requests are small, so more cores are better spent on more workers.
    torch.set_num_threads(1)
    device = device_of(settings)
    database = open_database(settings, upgrade=True)
    compile_kernels()
    mirror = Mirror(database, device)
    redis_url = settings.redis_url.get_secret_value() if settings.redis_url else None
    cache = ResultCache(settings.cache_ttl, redis_url, mirror.view.state.identity)
    service = Service(database, mirror, cache)
    following = asyncio.create_task(mirror.follow())
    try:
        yield service
    finally:
        following.cancel()
        await service.writes.drain()
        await cache.close()
        await mirror.close()
        database.close()
