"""What one serving process does, apart from HTTP: fresh, cached reads and grouped writes."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import get_args

import torch

from tastegraph.app import scoring
from tastegraph.app.answers import Prediction
from tastegraph.app.live.batching import Batcher
from tastegraph.app.live.cache import ResultCache
from tastegraph.app.live.mirror import Mirror
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.ratings import write_ratings
from tastegraph.app.storage.schema import open_database
from tastegraph.app.training import device_of
from tastegraph.app.values import Rating
from tastegraph.models.config import ModelName, RankBy
from tastegraph.models.recommender import UNKNOWN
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

    async def recommend_json(self, user: str, k: int, model: ModelName, rank_by: RankBy) -> bytes:
        view = await self.mirror.fresh()
        key = f"recommend\0{model}\0{rank_by}\0{k}\0{user}"
        stamp, node = view.stamp, view.user_keys.get(user, UNKNOWN)
        if (body := await self.cache.get(key, partial(view.still_holds, node, UNKNOWN))) is None:
            answer = await scoring.recommend(view, user, k, model, rank_by)
            body = answer.model_dump_json().encode()
            # A short list would be wrong as soon as anyone rates a new item.
            if len(answer.items) == k:
                self.cache.put(key, stamp, body)
        return body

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
