"""Running long work on the event loop, a few milliseconds at a time, so that small requests get their turn."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from tastegraph.models.pauses import Pausing

T = TypeVar("T")

_TURN_SECONDS = 0.005


async def paced(work: Pausing[T], setting: Callable[[], AbstractContextManager[object]] = nullcontext) -> T:
    """`setting` is entered for each turn, and left before anything else runs."""
    while True:
        started = time.perf_counter()
        with setting():
            entered = time.perf_counter()
            # A setting that is slow to enter earns longer turns, or entering would be most of the work.
            deadline = entered + max(_TURN_SECONDS, 4 * (entered - started))
            try:
                next(work)
                while time.perf_counter() < deadline:
                    next(work)
            except StopIteration as done:
                result: T = done.value
                return result
        await asyncio.sleep(0)
