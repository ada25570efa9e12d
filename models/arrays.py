"""The array types that the models share."""

from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

A = TypeVar("A", bound=NDArray[Any])


def padded(array: A, length: int) -> A:
    """The array with at least `length` rows. New rows are zero, with spare ones so that growth is rare."""
    if length <= len(array):
        return array
    longer = np.zeros((length + length // 4, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return cast(A, longer)
