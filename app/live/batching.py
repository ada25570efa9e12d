"""Sharing one piece of work among concurrent callers."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_FEW = 4
_GIVE_WAY_ROUNDS, _GIVE_WAY_SECONDS = 24, 0.015


class Batcher(Generic[T, R]):
    """Runs one batch at a time, of whatever arrived while the last one ran. When idle, nothing waits.

    A caller's batch always begins after the caller arrived, which is what makes a shared freshness check sound.
    A result that is an exception is raised to its caller alone. A caller that has left by then is left out.
    """

    def __init__(
        self, run: Callable[[list[T]], Awaitable[Sequence[R | Exception]]], most: int = 1024, *, linger: float = 0
    ) -> None:
        """`linger` is for work that costs about the same for any number of callers.

        A batch then gives way to other work first and, after one that was shared, waits up to so many seconds for as
        many callers again.
        """
        self._run, self._most, self._linger = run, most, linger
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._worker: asyncio.Task[None] | None = None
        self._expected, self._all_came = 0, asyncio.Event()

    def submit(self, item: T) -> asyncio.Future[R]:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        self._worker = self._worker or asyncio.create_task(self._work())
        if len(self._waiting) == self._expected:
            self._all_came.set()
        return future

    async def drain(self) -> None:
        if self._worker:
            await self._worker

    async def _work(self) -> None:
        try:
            while self._waiting:
                if self._linger:
                    await self._give_way()
                batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
                if not (batch := [entry for entry in batch if not entry[1].cancelled()]):
                    continue
                try:
                    results = await self._run([item for item, _ in batch])
                except Exception as error:
                    results = [error] * len(batch)
                for (_, future), result in zip(batch, results, strict=True):
                    if future.cancelled():
                        continue
                    if isinstance(result, Exception):
                        future.set_exception(result)
                    else:
                        future.set_result(result)
                if self._linger:
                    await self._wait_for(min(len(self._waiting) + len(batch), self._most))
        finally:
            self._worker = None

    async def _give_way(self) -> None:
        """An idle loop goes round in microseconds, so only a busy one holds the batch back, and lets it grow.

        Beside 200 writes a second, that lets 1.3 times as many reads through.
        """
        deadline = time.monotonic() + _GIVE_WAY_SECONDS
        for _ in range(_GIVE_WAY_ROUNDS):
            if len(self._waiting) < self._most and time.monotonic() < deadline:
                await asyncio.sleep(0)

    async def _wait_for(self, callers: int) -> None:
        if callers > max(len(self._waiting), _FEW):
            self._expected = callers
            self._all_came.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._linger):
                    await self._all_came.wait()
