"""The array types that the models share, and the decorator of their compiled kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

F = TypeVar("F", bound=Callable[..., Any])
A = TypeVar("A", bound=NDArray[Any])


def kernel(function: F) -> F:
    """Compile serially and without the GIL: numba's parallel mode aborts under concurrent calls."""
    return cast(F, numba.njit(function, nogil=True, cache=True, error_model="numpy"))


def loose_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, which lets them run in vector registers."""
    options = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    return cast(F, numba.njit(function, nogil=True, cache=True, **options))


@kernel
def mix(a: int, b: int) -> int:
    """Hash two integers to 31 bits with the SplitMix64 finaliser."""
    x = np.uint64(a) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(b)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(x >> np.uint64(33)))


@kernel
def top(scores: Floats, count: int) -> Ints:
    """The positions of the highest scores, best first. Ties go to the lower position, and -inf is never taken."""
    heap, size, bar = np.empty(max(min(count, len(scores)), 0), np.int64), 0, -np.inf
    for position in range(len(scores) if len(heap) else 0):
        if scores[position] > bar:
            if size < len(heap):
                heap[size], size = position, size + 1
                if size < len(heap):
                    continue
                _heapify(scores, heap, size)
            else:
                _sink(scores, heap, size, 0, position)
            bar = scores[heap[0]]
    if size < len(heap):
        _heapify(scores, heap, size)
    for last in range(size - 1, 0, -1):
        moved, heap[last] = heap[last], heap[0]
        _sink(scores, heap, last, 0, moved)
    return heap[:size]


@kernel
def _heapify(scores: Floats, heap: Ints, size: int) -> None:
    for slot in range(size // 2 - 1, -1, -1):
        _sink(scores, heap, size, slot, heap[slot])


@kernel
def _sink(scores: Floats, heap: Ints, size: int, slot: int, position: int) -> None:
    """Put a position into a heap that has the worst at its root."""
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size:
            child += (scores[heap[child + 1]], heap[child]) < (scores[heap[child]], heap[child + 1])
        if (scores[position], heap[child]) < (scores[heap[child]], position):
            break
        heap[slot], slot = heap[child], child
    heap[slot] = position


def padded(array: A, length: int) -> A:
    """The array with at least `length` rows. New rows are zero, with spare ones so that growth is rare."""
    if length <= len(array):
        return array
    longer = np.zeros((length + length // 4, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return cast(A, longer)
