"""Sharing one piece of work among concurrent callers."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_FEW = 4


class Batcher(Generic[T, R]):
    """Runs one batch at a time, of whatever arrived while the last one ran. When idle, nothing waits.

    A caller's batch always begins after the caller arrived, which is what makes a shared freshness check sound.
    A result that is an exception is raised to its caller alone.
    """

    def __init__(
        self, run: Callable[[list[T]], Awaitable[Sequence[R | Exception]]], most: int = 1024, *, linger: int = 0
    ) -> None:
        """After a batch that was shared, wait up to `linger` milliseconds for as many callers again."""
        self._run, self._most, self._linger = run, most, linger
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._worker: asyncio.Task[None] | None = None

    def submit(self, item: T) -> asyncio.Future[R]:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        self._worker = self._worker or asyncio.create_task(self._work())
        return future

    async def drain(self) -> None:
        if self._worker:
            await self._worker

    async def _work(self) -> None:
        try:
            while self._waiting:
                batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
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
                expected = min(len(self._waiting) + len(batch), self._most)
                for _ in range(self._linger if expected > _FEW else 0):
                    if len(self._waiting) < expected:
                        await asyncio.sleep(0.001)
        finally:
            self._worker = None
