"""Reading the live graph around a pair: a capped sample of neighbours, and the ratings among them.

Unsigned indices spare the inner loops numba's check for negative ones.
"""

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import Rows, lower_bound
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.hashing import mix
from tastegraph.models.kernels.simd import prefetch

_SEARCH_COST = 16
"""A row this many times longer than the subgraph's item list is searched instead of scanned."""
_ROWS_AHEAD, _PREFETCHED_ENTRIES, _ENTRIES_A_LINE = 6, 256, 16
_CACHED_ENTRIES = 2**20
"""A graph with a pool up to this long stays in the cache, where prefetching is only a cost."""


@kernel
def _draw(index: int, population: int, cap: int, salt: int) -> int:
    """Draw `index` of `cap` distinct ascending positions: one from each equal slice of the population."""
    if population <= cap:
        return index
    low = index * population // cap
    return low + ((mix(salt, index) * ((index + 1) * population // cap - low)) >> 31)


@kernel
def expand(rows: Rows, fringe: Ints, skip: int, marks: Ints, found: Ints, cap: int, salt: int) -> int:
    """Write up to `cap` unmarked neighbours of the fringe to `found`, and return how many.

    `skip` is the position of the target edge in the pool, or -1.
    """
    candidates = np.empty(len(fringe) * cap, np.int32)
    count = 0
    for node in fringe:
        start = rows.start[node]
        hidden = start <= skip < start + rows.degree[node]
        degree = rows.degree[node] - hidden
        for index in range(min(degree, cap)):
            at = start + _draw(index, degree, cap, salt + node)
            neighbour = rows.neighbours[at + (hidden and at >= skip)]
            if not marks[neighbour]:
                marks[neighbour] = 1
                candidates[count] = neighbour
                count += 1
    for index in range(count):
        marks[candidates[index]] = 0
    for index in range(min(count, cap)):
        found[index] = candidates[_draw(index, count, cap, salt)]
        marks[found[index]] = 1
    return min(count, cap)


@kernel
def position(rows: Rows, node: int, neighbour: int) -> int:
    end = rows.start[node] + rows.degree[node]
    at = lower_bound(rows.neighbours, rows.start[node], end, neighbour)
    return at if at < end and rows.neighbours[at] == neighbour else -1


@kernel
def match(rows: Rows, users: Ints, items: Ints, marks: Ints, heads: Ints, tails: Ints, ratings: Floats) -> int:
    """Write the users' ratings of the marked items, user by user, and return how many. It clears the marks.

    In a large graph each row is a cache miss, so rows are asked for ahead, and a row's searches advance together.
    """
    neighbours, values, target_mark, count = rows.neighbours, rows.values, marks[items[0]], np.uint64(0)
    starts, degrees, lows = rows.start[users], rows.degree[users], np.empty(len(items), np.uint64)
    reach = _PREFETCHED_ENTRIES if len(neighbours) > _CACHED_ENTRIES else 0
    for node in range(len(users)):
        later = min(node + _ROWS_AHEAD, len(users) - 1)
        for ahead in range(starts[later], starts[later] + min(degrees[later], reach), _ENTRIES_A_LINE):
            prefetch(neighbours, ahead)
            prefetch(values, ahead)
        # The target item is unmarked for the target user alone, which leaves their edge out.
        marks[items[0]], before = target_mark if node else 0, count
        start, degree = starts[node], degrees[node]
        if degree > _SEARCH_COST * len(items):
            lows[:], span = start, np.uint64(degree)
            while span > 1:
                half = span >> np.uint64(1)
                for index in range(len(items)):
                    lows[index] += half * np.uint64(neighbours[lows[index] + half] <= items[index])
                span -= half
            for index in range(len(items)):
                at, item = lows[index], items[index]
                tails[count], ratings[count] = marks[item], values[at]
                count += np.uint64((neighbours[at] == item) & (marks[item] != 0))
        else:
            for place in range(np.uint64(start), np.uint64(start + degree)):
                mark = marks[np.uint32(neighbours[place])]
                tails[count], ratings[count] = mark, values[place]
                count += np.uint64(mark != 0)
        for edge in range(before, count):
            heads[edge] = node
    for item in items:
        marks[item] = 0
    return int(np.int64(count))
