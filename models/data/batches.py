"""Long reads, a batch at a time."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def in_batches(count: int, size: int, work: Callable[[slice], T], pause: Callable[[], None]) -> list[T]:
    """The results of `work` on each slice of `range(count)`. The graph may change after a batch, never within one."""
    results = []
    for start in range(0, count, size):
        results.append(work(slice(start, start + size)))
        pause()
    return results
