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


def top(scores: Floats, count: int) -> Ints:
    """The positions of the highest scores, best first. Ties go to the lower position."""
    if not 0 < count < len(scores):
        return np.argsort(-scores, kind="stable")[:count]
    bar = np.partition(scores, -count)[-count]
    above = np.flatnonzero(scores > bar)
    level = np.flatnonzero(scores == bar)[: count - len(above)]
    return np.concatenate([above[np.argsort(-scores[above], kind="stable")], level])


def padded(array: A, length: int) -> A:
    """The array with at least `length` rows. New rows are zero, with spare ones so that growth is rare."""
    if length <= len(array):
        return array
    longer = np.zeros((length + length // 4, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return cast(A, longer)
