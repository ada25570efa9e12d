"""Running long work on the event loop, a few milliseconds at a time, so that small requests get their turn."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar
from weakref import WeakKeyDictionary

from tastegraph.models.pauses import Pausing

T = TypeVar("T")

_TURN_SECONDS = 0.003
_ROUNDS_BETWEEN_TURNS = 4
"""A small request needs about this many rounds of the loop from its first byte to its last."""

_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


async def paced(work: Pausing[T], setting: Callable[[], AbstractContextManager[object]] = nullcontext) -> T:
    """`setting` is entered for each turn, and left before anything else runs.

    After its first turn, all long work shares one queue. However much there is, it delays a small request by one turn.
    """
    try:
        _take_turn(work, setting)
        queue = _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock())
        while True:
            async with queue:
                for _ in range(_ROUNDS_BETWEEN_TURNS):
                    await asyncio.sleep(0)
                _take_turn(work, setting)
    except StopIteration as done:
        result: T = done.value
        return result


def _take_turn(work: Pausing[T], setting: Callable[[], AbstractContextManager[object]]) -> None:
    started = time.perf_counter()
    with setting():
        entered = time.perf_counter()
        # A setting that is slow to enter earns longer turns, or entering would be most of the work.
        deadline = entered + max(_TURN_SECONDS, 4 * (entered - started))
        next(work)
        while time.perf_counter() < deadline:
            next(work)
