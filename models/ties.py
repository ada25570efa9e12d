"""Ranking without favour to low indices.

Indices follow the order of import, so ties that went to the lower one would put the same early items in every list.
"""

import numpy as np

from tastegraph.models.arrays import Floats, Ints, kernel, mix, top


def fair_top(scores: Floats, count: int, salt: int) -> Ints:
    """`top`, with ties ordered by a hash of the position and `salt`. A longer result begins with any shorter one."""
    best = top(scores, count + 1)
    if not _has_ties(scores, best):
        return best[:count]
    # Ties for the last place may lie anywhere.
    last = scores[best[-1]]
    pool = np.append(best[scores[best] > last], by_lot(np.flatnonzero(scores == last), count, salt))
    pool = by_lot(pool, len(pool), salt)
    return pool[top(scores[pool], count)]


def by_lot(indices: Ints, count: int, salt: int) -> Ints:
    """The first `count` of the indices, in an order that looks random and is always the same for one `salt`."""
    return indices[top(_tickets(indices.astype(np.int64, copy=False), salt), count)]


@kernel
def _has_ties(scores: Floats, ranked: Ints) -> bool:
    tied = False
    for place in range(1, len(ranked)):
        tied |= scores[ranked[place]] == scores[ranked[place - 1]]
    return tied


@kernel
def _tickets(indices: Ints, salt: int) -> Floats:
    tickets = np.empty(len(indices))
    for place in range(len(indices)):
        tickets[place] = mix(salt, indices[place])
    return tickets
