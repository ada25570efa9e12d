"""Keeps a view at the database's revision. This is where the freshness promise is kept."""

import asyncio
import time
import weakref
from functools import partial

import torch

from tastegraph.app.live.batching import Batcher
from tastegraph.app.live.head import PostgresHead, SQLiteHead
from tastegraph.app.live.pacing import paced, pause
from tastegraph.app.live.view import Active, Update, View
from tastegraph.app.live.watchdog import Watchdog
from tastegraph.app.runtime.metrics import Metrics
from tastegraph.app.storage.database import Database


class Mirror:
    """The view changes only on the event loop, so code there sees it whole between two `await`s."""

    def __init__(self, database: Database, device: torch.device, watchdog: Watchdog, metrics: Metrics) -> None:
        self._database, self._device, self._watchdog, self._metrics = database, device, watchdog, metrics
        self._head = SQLiteHead(database) if database.is_sqlite else PostgresHead(database)
        self._checks: Batcher[None, View] = Batcher(self._catch_up, most=2**31)
        with database.read() as connection:
            self.view = View.read(connection, device, Active())
        self._warmed = weakref.ref(self.view.lists.predictor)
        self.view.lists.predictor.warm()

    def fresh(self) -> asyncio.Future[View]:
        """A view that holds every write acknowledged before this call."""
        return self._checks.submit(None)

    async def follow(self) -> None:
        """Catch up while idle too, so that the next request does not pay for an import or a new model."""
        before = self.view.state.revision
        await self.fresh()
        self._metrics.graph_lag.set(abs(self.view.state.revision - before))

    async def warm(self) -> None:
        """Prepare a new model, in a fifth of the loop's time."""
        if (predictor := self.view.lists.predictor) is not self._warmed():
            self._warmed = weakref.ref(predictor)
            await paced(lambda: predictor.warm(lambda: predictor is self.view.lists.predictor), rest=4)

    async def index(self) -> None:
        """Finish indexing the categories and descriptions of a bulk edit."""
        await paced(self.view.catalogue.categories.index)
        await paced(partial(self.view.content.catch_up, pause))

    async def close(self) -> None:
        await self._checks.drain()
        await self._head.close()

    async def _catch_up(self, waiting: list[None]) -> list[View]:
        self._watchdog.check()
        if await self._head.token() != self.view.state.token:
            started, update = time.perf_counter(), await self._next_update()
            if isinstance(update, View):
                self.view = update
            else:
                self.view.apply(update)
            self._metrics.catch_up.observe(time.perf_counter() - started)
        return [self.view] * len(waiting)

    async def _next_update(self) -> Update | View:
        if rated := await self._head.ratings_since(self.view.state):
            return Update(*rated, self.view.active)
        return await self._watchdog.run(self._read_update, "mirror")

    def _read_update(self) -> Update | View:
        with self._database.read() as connection:
            return self.view.read_update(connection, self._device)
