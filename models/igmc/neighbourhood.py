"""Reading the live graph around a pair: a capped sample of neighbours, and the ratings among them.

Unsigned indices spare the inner loops numba's check for negative ones.
"""

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.edits import Edits, degree_of, pick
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
def expand(rows: Rows, edits: Edits, fringe: Ints, skip: int, marks: Ints, found: Ints, cap: int, salt: int) -> int:
    """Write up to `cap` unmarked neighbours of the fringe to `found`, and return how many.

    `skip` is the position of the target edge in the row of a fringe that is the target alone, or -1.
    """
    candidates = np.empty(len(fringe) * cap, np.int32)
    count = 0
    for node in fringe:
        degree = degree_of(rows, edits, node) - (skip >= 0)
        positions = np.empty(min(degree, cap), np.int64)
        for index in range(len(positions)):
            at = _draw(index, degree, cap, salt + node)
            positions[index] = at + (0 <= skip <= at)
        for neighbour in pick(rows, edits, node, positions)[0]:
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
def match(
    rows: Rows, edits: Edits, users: Ints, items: Ints, marks: Ints, heads: Ints, tails: Ints, ratings: Floats
) -> int:
    """Write the users' ratings of the marked items, user by user, and return how many. It clears the marks.

    The edits must all be one user's.

    In a large graph each row is a cache miss, so rows are asked for ahead, and a row's searches advance together.
    """
    neighbours, values, target_mark, count = rows.neighbours, rows.values, marks[items[0]], np.uint64(0)
    starts, degrees, lows = rows.start[users], rows.degree[users], np.empty(len(items), np.uint64)
    reach = _PREFETCHED_ENTRIES if len(neighbours) > _CACHED_ENTRIES else 0
    edited = edits.nodes[0] if len(edits.nodes) else -2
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
        if users[node] == edited:
            count = before + _apply(edits, items, marks, target_mark, tails[before:], ratings[before:], count - before)
        for edge in range(before, count):
            heads[edge] = node
    for item in items:
        marks[item] = 0
    return int(np.int64(count))


@kernel
def _apply(
    edits: Edits, items: Ints, marks: Ints, first_mark: int, tails: Ints, ratings: Floats, stored: np.uint64
) -> np.uint64:
    """Turn a user's `stored` matches into those of the edited row, and return how many there are."""
    count, edited = 0, edits.neighbours
    for edge in range(stored):
        item = items[tails[edge] - first_mark]
        at = lower_bound(edited, 0, len(edited), item)
        tails[count], ratings[count] = tails[edge], ratings[edge]
        count += at == len(edited) or edited[at] != item
    for edit, item in enumerate(edited):
        if marks[item] and not np.isnan(edits.news[edit]):
            tails[count], ratings[count], count = marks[item], edits.news[edit], count + 1
    return np.uint64(count)
