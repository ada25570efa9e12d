"""The decorators of compiled kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from tastegraph.models.kernels.cache import cached

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile serially and without the GIL: numba's parallel mode aborts under concurrent calls."""
    return cast(F, cached(numba.njit(function, nogil=True, error_model="numpy"), function))


def loose_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, which lets them run in vector registers."""
    options = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    return cast(F, cached(numba.njit(function, nogil=True, **options), function))
