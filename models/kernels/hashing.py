"""Randomness that every replica draws alike."""

import numpy as np

from tastegraph.models.kernels.compiling import kernel


@kernel
def mix(a: int, b: int) -> int:
    """Hash two integers to 31 bits with the SplitMix64 finaliser."""
    x = np.uint64(a) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(b)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(x >> np.uint64(33)))
