"""Committing the ratings of concurrent requests together."""

import asyncio
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tastegraph.app.domain.values import Rating
from tastegraph.app.errors import DatabaseAway
from tastegraph.app.live.batching import Batcher
from tastegraph.app.live.watchdog import Watchdog
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.ratings import write_ratings

_REQUESTS_A_COMMIT = 256
_LINGER_SECONDS = 0.004
"""A commit costs about the same for any number of ratings, so under load fewer and larger ones are faster."""


@dataclass(eq=False, slots=True)
class _Request:
    ratings: Sequence[Rating]
    left: bool = False
    rollback: threading.Event | None = None
    """Of the transaction that it is in."""


class GroupCommit:
    """If a caller leaves before its group commits, the group rolls back and is written again without it."""

    def __init__(self, database: Database, watchdog: Watchdog) -> None:
        self._database, self._watchdog = database, watchdog
        self._groups: Batcher[_Request, int] = Batcher(self._commit, _REQUESTS_A_COMMIT, linger=_LINGER_SECONDS)

    async def write(self, ratings: Sequence[Rating]) -> int:
        request = _Request(ratings)
        try:
            return await self._groups.submit(request)
        except asyncio.CancelledError:
            request.left = True
            if request.rollback:
                request.rollback.set()
            raise

    async def drain(self) -> None:
        await self._groups.drain()

    async def _commit(self, group: list[_Request]) -> list[int | Exception]:
        results: dict[_Request, int | Exception] = {}
        while not results and (staying := [request for request in group if not request.left]):
            rollback = threading.Event()
            for request in staying:
                request.rollback = rollback
            work = partial(write_ratings, self._database, [request.ratings for request in staying])
            try:
                results = dict(zip(staying, await self._watchdog.run(work, "write", rollback), strict=True))
            except DatabaseAway:
                if not any(request.left for request in staying):
                    raise
        return [results.get(request, 0) for request in group]
