"""Noticing that Postgres has gone away or hung, so that requests fail promptly instead of piling up.

No statement has a time limit of its own: a write may rightly wait a long while for an import to commit.
"""

import asyncio
import contextvars
import logging
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, Literal, TypeVar

from tastegraph.app.errors import DatabaseAway
from tastegraph.app.live.head import PostgresHead
from tastegraph.app.storage.database import FAILURES, Database, describe_failure, given_up

T = TypeVar("T")
Lane = Literal["read", "write", "mirror"]

_log = logging.getLogger(__name__)

_PROBE_SECONDS = 0.25
_WRITERS = 3


class Watchdog:
    def __init__(self, database: Database) -> None:
        self._head = None if database.is_sqlite else PostgresHead(database, timed_by_server=True)
        self._cause: str | None = None
        self._waiting: set[asyncio.Future[Any]] = set()
        sizes: dict[Lane, int] = {"read": database.CONNECTIONS - _WRITERS - 1, "write": _WRITERS, "mirror": 1}
        self._lanes = {lane: ThreadPoolExecutor(size, lane) for lane, size in sizes.items()}

    def check(self) -> None:
        if self._cause:
            raise DatabaseAway(self._cause)

    async def run(self, work: Callable[[], T], lane: Lane, abandoned: threading.Event | None = None) -> T:
        """Do blocking work in a thread. Each lane has threads of its own, so no read queues behind a waiting write.

        Once cancelled, work does not begin, and a write that has begun rolls back. Setting `abandoned` rolls it back
        too, but the caller learns whether that was in time.
        """
        self.check()
        context, abandoned = contextvars.copy_context(), abandoned or threading.Event()
        context.run(given_up.set, abandoned)
        future = asyncio.wrap_future(self._lanes[lane].submit(context.run, work))
        self._waiting.add(future)
        try:
            return await future
        except asyncio.CancelledError:
            abandoned.set()
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise DatabaseAway(self._cause or "it did not answer") from None
        finally:
            self._waiting.discard(future)

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        stopping = asyncio.Event()
        probing = asyncio.create_task(self._probe(self._head, stopping)) if self._head else None
        try:
            yield
        finally:
            stopping.set()
            if probing:
                await probing
            for threads in self._lanes.values():
                threads.shutdown(wait=False, cancel_futures=True)

    async def _probe(self, head: PostgresHead, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            try:
                await head.token()
            except FAILURES as error:
                if not self._cause:
                    _log.error("The database is away: %s", describe_failure(error))
                self._cause = describe_failure(error) or "it did not answer"
                for future in self._waiting:
                    future.cancel()
            else:
                if self._cause:
                    _log.info("The database is back.")
                self._cause = None
            await asyncio.wait([waiter := asyncio.create_task(stopping.wait())], timeout=_PROBE_SECONDS)
            waiter.cancel()
        await head.close()
