"""Top-k, and top-k without favour to low indices.

Indices follow the order of import, so ties that went to the lower one would put the same early items in every list.
"""

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.hashing import mix

_SCANNED_AT_ONCE = 64
"""Most stretches of a catalogue hold nothing for the top, which one vector comparison shows."""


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


def top_with_hashed_ties(scores: Floats, count: int, seed: int) -> Ints:
    """`top`, with ties ordered by a hash of the position and `seed`. A longer result begins with any shorter one."""
    best = top(scores, count + 1)
    if not _has_ties(scores, best):
        return best[:count]
    # Ties for the last place may lie anywhere.
    last = scores[best[-1]]
    pool = np.append(best[scores[best] > last], hashed_sample(np.flatnonzero(scores == last), count, seed))
    pool = hashed_sample(pool, len(pool), seed)
    return pool[top(scores[pool], count)]


def hashed_sample(indices: Ints, count: int, seed: int) -> Ints:
    """The first `count` of the indices, in an order that looks random and is always the same for one `seed`."""
    return indices[top(_hashes(indices.astype(np.int64, copy=False), seed), count)]


@kernel
def _has_ties(scores: Floats, ranked: Ints) -> bool:
    tied = False
    for place in range(1, len(ranked)):
        tied |= scores[ranked[place]] == scores[ranked[place - 1]]
    return tied


@kernel
def _hashes(indices: Ints, seed: int) -> Floats:
    hashes = np.empty(len(indices))
    for place in range(len(indices)):
        hashes[place] = mix(seed, indices[place])
    return hashes
