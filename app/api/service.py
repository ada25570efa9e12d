"""What a serving process puts around the Recommender: a shared freshness check, the cache, and group commits."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar, get_args

import torch
from pydantic import BaseModel

from tastegraph.app.domain.answers import Prediction
from tastegraph.app.domain.values import Rating
from tastegraph.app.live.batching import Batcher
from tastegraph.app.live.cache import ResultCache, digest
from tastegraph.app.live.group_commit import GroupCommit
from tastegraph.app.live.live_error import SAMPLES_A_SECOND, LiveError
from tastegraph.app.live.mirror import Mirror
from tastegraph.app.live.pacing import paced
from tastegraph.app.live.watchdog import Watchdog
from tastegraph.app.recommender import Recommender
from tastegraph.app.runtime import memory
from tastegraph.app.runtime.metrics import Metrics
from tastegraph.app.runtime.metrics_hub import Hub
from tastegraph.app.serving.cursors import MAX_SERVED
from tastegraph.app.serving.requests import Pairs, PredictRequest, Request, SimilarRequest
from tastegraph.app.serving.scoring import ListRequest
from tastegraph.app.settings import Settings
from tastegraph.app.storage.activity import Activity, read_activity
from tastegraph.app.storage.database import FAILURES, Database
from tastegraph.app.storage.schema import open_database
from tastegraph.app.training.run import device_of
from tastegraph.models.config import ModelName
from tastegraph.models.ensemble.predictor import UNKNOWN
from tastegraph.models.warmup import compile_kernels

P = ParamSpec("P")
T = TypeVar("T")

_log = logging.getLogger(__name__)

_QUICK_COUNT_SECONDS = 0.5


class Service:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        watchdog: Watchdog,
        mirror: Mirror,
        cache: ResultCache,
        metrics: Metrics,
    ) -> None:
        self.database, self.watchdog, self.mirror, self.cache, self.metrics = database, watchdog, mirror, cache, metrics
        self._recommender = Recommender.over(settings, lambda: mirror.view)
        self.writes = GroupCommit(database, watchdog)
        self.live_error = LiveError(mirror, metrics)
        self._counts: Batcher[None, Activity] = Batcher(self._count_activity)
        self._activity: tuple[Activity, float] | None = None
        self._single_pairs = {model: Batcher(partial(self._predict_pairs, model)) for model in get_args(ModelName)}

    async def stored(self, function: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a function that reads the database, in a thread, and give up on it if the database goes away."""
        return await self.watchdog.run(partial(function, self.database, *args, **kwargs), "read")

    async def write(self, function: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Likewise for one that writes, and so may wait for the lock. It rolls back if the caller leaves first."""
        return await self.watchdog.run(partial(function, self.database, *args, **kwargs), "write")

    async def rate(self, ratings: Sequence[Rating]) -> int:
        """Store all of the ratings or none, and return how many changed. They are durable on return."""
        if changed := await self.writes.write(ratings):
            self.metrics.ratings.inc(changed)
            self.live_error.offer(ratings)
        return changed

    async def answer(self, request: Request[T]) -> T:
        await self.mirror.fresh()
        return await self._in_turns(request)

    async def predict(self, pairs: Pairs) -> list[Prediction]:
        answers = await self.answer(pairs)
        fallbacks = sum(answer.model == "fallback" for answer in answers)
        self.metrics.by_fallback.inc(fallbacks)
        self.metrics.by_model.inc(len(answers) - fallbacks)
        return answers

    async def predict_json(self, user: str, item: str, model: ModelName) -> bytes:
        async def compute() -> tuple[BaseModel, bool]:
            return await self._single_pairs[model].submit((user, item)), True

        body = await self._cached(model, user, item, compute, self.mirror.view.lists.predictor.is_costly(model))
        # In an id, the quotes would be escaped.
        (self.metrics.by_fallback if b',"model":"fallback"' in body else self.metrics.by_model).inc()
        return body

    async def recommend_json(self, asked: ListRequest) -> bytes:
        async def compute() -> tuple[BaseModel, bool]:
            answer = await self._in_turns(asked)
            # A list that has run out would be wrong as soon as anyone rates a new item.
            return answer, answer.next_cursor is not None or len(asked.filters.served) + len(answer.items) >= MAX_SERVED

        return await self._cached(repr(tuple(asked)), asked.user or "", "", compute)

    async def similar_json(self, asked: SimilarRequest) -> bytes:
        async def compute() -> tuple[BaseModel, bool]:
            answer = await self._in_turns(asked)
            return answer, len(answer.items) == asked.k

        return await self._cached(repr(("similar", *asked)), "", asked.item, compute)

    async def activity(self) -> Activity:
        return await self._counts.submit(None)

    async def _count_activity(self, callers: list[None]) -> list[Activity]:
        """Counting reads every rating, so a large count is kept for fifty times as long as it took."""
        if not self._activity or time.monotonic() > self._activity[1]:
            started, counted = time.monotonic(), await self.stored(read_activity)
            seconds = time.monotonic() - started
            self._activity = counted, started + 50 * seconds * (seconds > _QUICK_COUNT_SECONDS)
        return [self._activity[0]] * len(callers)

    async def _cached(
        self,
        question: str,
        user: str,
        item: str,
        compute: Callable[[], Awaitable[tuple[BaseModel, bool]]],
        shared: bool = True,
    ) -> bytes:
        """`compute` gives the answer, and whether it may be kept. No real id is empty.

        An answer that is not `shared` takes less time to compute than to fetch from Redis.
        """
        view = await self.mirror.fresh()
        nodes = view.user_keys.get(user, UNKNOWN), view.item_keys.get(item, UNKNOWN)
        # With the keys, since an id that is deleted and made again is someone else.
        key, stamp = digest(f"{question}\0{user}\0{item}\0{nodes}"), view.stamp
        body = self.cache.get(key, holds := partial(view.still_holds, *nodes))
        if body is None and shared:
            body = await self.cache.fetch(key, holds)
        (self.metrics.cache_hits if body else self.metrics.cache_misses).inc()
        if body is None:
            answer, lasting = await compute()
            body = answer.model_dump_json().encode()
            if lasting:
                self.cache.put(key, stamp, body, shared=shared)
        return body

    async def _predict_pairs(self, model: ModelName, pairs: list[tuple[str, str]]) -> list[Prediction]:
        """Score concurrent single predictions as one batch."""
        return await self._in_turns(PredictRequest(pairs, model))

    def _in_turns(self, request: Request[T]) -> Awaitable[T]:
        """The caller has freshened the view already."""
        return paced(partial(self._recommender.answer, request))


@asynccontextmanager
async def open_service(settings: Settings, hub: Hub | None = None) -> AsyncIterator[Service]:
    # Requests are small, so more cores are better spent on more workers.
    torch.set_num_threads(1)
    device = device_of(settings)
    database = open_database(settings, upgrade=True)
    compile_kernels()
    metrics, watchdog = Metrics(hub), Watchdog(database)
    mirror = Mirror(database, device, watchdog, metrics)
    memory.shorten_collections()
    redis_url = settings.redis_url.get_secret_value() if settings.redis_url else None
    cache = ResultCache(settings.cache_ttl, redis_url, mirror.view.state.identity)
    service = Service(settings, database, watchdog, mirror, cache, metrics)
    periods = {mirror.follow: 1, mirror.warm: 0.5, mirror.index: 0.5, service.live_error.measure: 1 / SAMPLES_A_SECOND}
    chores = [asyncio.create_task(_repeat(chore, seconds)) for chore, seconds in periods.items()]
    try:
        async with watchdog.watching():
            try:
                yield service
            finally:
                for chore in chores:
                    chore.cancel()
                await service.writes.drain()
                await mirror.close()
    finally:
        await cache.close()
        database.close()


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except FAILURES:
            # The watchdog, or the requests that fail, say so.
            continue
        except Exception:
            _log.exception("A background task failed, and will run again.")
