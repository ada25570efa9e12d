"""Keeps a view at the database's revision. This is where the freshness promise is kept."""

import asyncio
import gc
import logging

import torch

from tastegraph.app.live.batching import Batcher
from tastegraph.app.live.head import PostgresHead, SQLiteHead
from tastegraph.app.live.view import Active, Update, View
from tastegraph.app.storage.database import Database

_log = logging.getLogger(__name__)


class Mirror:
    """The view changes only on the event loop, so code there sees it whole between two `await`s."""

    def __init__(self, database: Database, device: torch.device) -> None:
        self._database, self._device = database, device
        self._head = SQLiteHead(database) if database.is_sqlite else PostgresHead(database)
        self._checks: Batcher[None, View] = Batcher(self._catch_up, most=2**31)
        with database.read() as connection:
            self.view = View.read(connection, device, Active())
        # The collector would otherwise walk every id in each full collection, stalling a request each time.
        gc.freeze()

    def fresh(self) -> asyncio.Future[View]:
        """A view that holds every write acknowledged before this call."""
        return self._checks.submit(None)

    async def follow(self) -> None:
        """Catch up while idle too, so that the next request does not pay for an import or a new model."""
        while True:
            await asyncio.sleep(1)
            try:
                await self.fresh()
            except Exception as error:
                _log.warning("Cannot follow the database: %s", error)

    async def close(self) -> None:
        await self._checks.drain()
        await self._head.close()

    async def _catch_up(self, waiting: list[None]) -> list[View]:
        if await self._head.token() != self.view.state.token:
            update = await asyncio.to_thread(self._read_update)
            if isinstance(update, View):
                self.view = update
            else:
                self.view.apply(update)
        return [self.view] * len(waiting)

    def _read_update(self) -> Update | View:
        with self._database.read() as connection:
            return self.view.read_update(connection, self._device)
