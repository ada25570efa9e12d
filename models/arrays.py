"""The array types that the models share, and the decorator of their compiled kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from tastegraph.models.kernel_cache import cached

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

F = TypeVar("F", bound=Callable[..., Any])
A = TypeVar("A", bound=NDArray[Any])

_SCANNED_AT_ONCE = 64
"""Most stretches of a catalogue hold nothing for the top, which one vector comparison shows."""


def kernel(function: F) -> F:
    """Compile serially and without the GIL: numba's parallel mode aborts under concurrent calls."""
    return cast(F, cached(numba.njit(function, nogil=True, error_model="numpy"), function))


def loose_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, which lets them run in vector registers."""
    options = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    return cast(F, cached(numba.njit(function, nogil=True, **options), function))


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
    count = max(min(count, len(scores)), 0)
    # A heap with the worst at its root. It starts full of -inf, and one more lets every node have two children.
    heap, values = np.zeros(count + 1, np.int64), np.full(count + 1, -np.inf, scores.dtype)
    values[count], heap[count], taken = np.inf, -1, 0
    for start in range(0, len(scores), _SCANNED_AT_ONCE):
        part, bar, above = scores[start : start + _SCANNED_AT_ONCE], values[0], False
        for at in range(len(part)):
            above |= part[at] > bar
        for at in range(len(part) if above else 0):
            if part[at] > values[0]:
                _replace_worst(heap, values, count, start + at, part[at])
                taken += 1
    best = np.empty(count, np.int64)
    for size in range(count - 1, -1, -1):
        best[size], position, value = heap[0], heap[size], values[size]
        heap[size], values[size] = -1, np.inf
        _replace_worst(heap, values, size, position, value)
    return best[:taken]


@kernel
def _replace_worst(heap: Ints, values: Floats, size: int, position: int, value: float) -> None:
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        left, right = values[child], values[child + 1]
        child += (right < left) | ((right == left) & (heap[child + 1] > heap[child]))
        if value < values[child] or (value == values[child] and position > heap[child]):
            break
        heap[slot], values[slot], slot = heap[child], values[child], child
    heap[slot], values[slot] = position, value


def padded(array: A, length: int) -> A:
    """The array with at least `length` rows. New rows are zero, with spare ones so that growth is rare."""
    if length <= len(array):
        return array
    longer = np.zeros((length + length // 4, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return cast(A, longer)
