"""Sharing one piece of work among concurrent callers."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Batcher(Generic[T, R]):
    """Runs one batch at a time, of whatever arrived while the last one ran. When idle, nothing waits.

    A caller's batch always begins after the caller arrived, which is what makes a shared freshness check sound.
    A result that is an exception is raised to its caller alone.
    """

    def __init__(self, run: Callable[[list[T]], Awaitable[Sequence[R | Exception]]], most: int = 1024) -> None:
        self._run, self._most = run, most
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
        finally:
            self._worker = None
