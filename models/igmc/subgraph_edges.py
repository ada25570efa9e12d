"""Weighing one subgraph's edges for the aggregation."""

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.hashing import mix

AGGREGATES = ("sum", "scaled_sum", "mean")
_SUM, _SCALED_SUM, _MEAN = range(3)


@kernel
def find_levels(levels: Ints, ratings: Floats, bounds: Floats) -> None:
    levels[:] = 0
    for bound in bounds:
        for edge in range(len(ratings)):
            levels[edge] += ratings[edge] > bound


@kernel
def weigh(
    to_users: Floats,
    to_items: Floats,
    users: Ints,
    items: Ints,
    levels: Ints,
    size: int,
    num_levels: int,
    aggregate: int,
    drop_below: int,
    salt: int,
) -> None:
    """Each direction is dropped by its own draw, and then weighs nothing."""
    to_users[:], to_items[:] = 1, 1
    for edge in range(len(users) if drop_below else 0):
        user, item = users[edge], items[edge]
        to_users[edge], to_items[edge] = mix(salt + user, item) >= drop_below, mix(salt + item, user) >= drop_below
    if aggregate == _SUM:
        return
    counts, scales = np.zeros((size, num_levels), np.int32), np.empty((size, num_levels), np.float32)
    for edge in range(len(users)):
        counts[users[edge], levels[edge]] += to_users[edge] != 0
        counts[items[edge], levels[edge]] += to_items[edge] != 0
    for node in range(size):
        degree = 0
        for level in range(num_levels):
            degree += counts[node, level]
        scaled = np.float32(1) / np.sqrt(np.float32(max(degree, 1)))
        for level in range(num_levels):
            scales[node, level] = 1 / max(counts[node, level], 1) if aggregate == _MEAN else scaled
    for edge in range(len(users)):
        to_users[edge] *= scales[users[edge], levels[edge]]
        to_items[edge] *= scales[items[edge], levels[edge]]


@kernel
def touching_targets(users: Ints, items: Ints, first_item: int, room: Ints) -> Ints:
    """The positions of the edges of nodes 0 and `first_item`."""
    count = np.uint64(0)
    for edge in range(len(users)):
        room[count] = edge
        count += np.uint64((users[edge] == 0) | (items[edge] == first_item))
    return room[:count]
