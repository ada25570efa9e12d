"""Running long work on the event loop, a few milliseconds at a time, so that small requests get their turn.

The work is a plain function that calls `pause` wherever something else may happen, graph writes included. It runs in
a greenlet, which `pause` leaves once its turn is over. A thread would need locks around the graph and its caches.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from greenlet import getcurrent, greenlet

T = TypeVar("T")

_TURN_SECONDS = 0.003
_ROUNDS_BETWEEN_TURNS = 4
"""A small request needs about this many rounds of the loop from its first byte to its last."""
_UNFINISHED = object()


class _Runner(greenlet):
    """Runs one piece of work after another, since starting a greenlet costs far more than switching to one."""

    deadline = 0.0

    def run(self, work: Callable[[], Any]) -> None:
        pending = [work]
        del work
        while self.parent:
            # Nothing of the last work is kept while waiting, as it may hold a whole graph.
            pending.append(self.parent.switch(pending.pop()()))

    def take_turn(self, *work: Callable[[], Any]) -> Any:
        self.deadline = time.perf_counter() + _TURN_SECONDS
        return self.switch(*work)


class _Spare(threading.local):
    runner: _Runner | None = None


_spare = _Spare()
_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


def pause() -> None:
    """Outside `paced`, this does nothing."""
    runner = getcurrent()
    if isinstance(runner, _Runner) and runner.parent and time.perf_counter() >= runner.deadline:
        runner.parent.switch(_UNFINISHED)


async def paced(work: Callable[[], T], *, rest: float = 0) -> T:
    """After its first turn, all long work shares one queue. However much there is, it delays a request by one turn.

    Work that nobody waits for can `rest` for so many times a turn's length after each.
    """
    runner, _spare.runner = _Runner() if _spare.runner is None else _spare.runner, None
    result: T = runner.take_turn(work)
    try:
        while result is _UNFINISHED:
            if rest:
                await asyncio.sleep(rest * (time.perf_counter() - runner.deadline + _TURN_SECONDS))
            async with _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                for _ in range(_ROUNDS_BETWEEN_TURNS):
                    await asyncio.sleep(0)
                result = runner.take_turn()
    except asyncio.CancelledError:
        runner.throw()
        raise
    _spare.runner = runner
    return result
