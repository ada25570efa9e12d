"""Turning one subgraph's ratings into weighted entries of its batch's adjacency."""

import numpy as np

from tastegraph.models.arrays import Floats, Ints, kernel, mix

Entries = tuple[Ints, Ints, Floats]
"""Rows, columns and weights."""

AGGREGATES = ("sum", "scaled_sum", "mean")
_SUM, _SCALED_SUM, _MEAN = range(3)


@kernel
def new_entries(length: int) -> Entries:
    return np.empty(length, np.uint32), np.empty(length, np.uint32), np.empty(length, np.float32)


@kernel
def cut(entries: Entries, length: int) -> Entries:
    return entries[0][:length], entries[1][:length], entries[2][:length]


@kernel
def with_room(entries: Entries, filled: int, length: int) -> Entries:
    if length <= len(entries[0]):
        return entries
    rows, columns, weights = longer = new_entries(2 * length)
    for at in range(filled):
        rows[at], columns[at], weights[at] = entries[0][at], entries[1][at], entries[2][at]
    return longer


@kernel
def write_entries(
    entries: Entries,
    start: int,
    size: int,
    users: Ints,
    items: Ints,
    ratings: Floats,
    bounds: Floats,
    aggregate: int,
    drop_below: int,
    salt: int,
) -> int:
    """Each rating in both directions, each dropped by its own draw, then each node to itself. Returns their end."""
    rows, columns, weights = entries[0][start:], entries[1][start:], entries[2][start:]
    relations, levels = np.uint32(len(bounds) + 2), np.zeros(len(ratings), np.uint32)
    for bound in bounds:
        for edge in range(len(ratings)):
            levels[edge] += ratings[edge] > bound
    count = 2 * len(ratings)
    # The directions alternate, so that a sum seldom has to wait for the one before it.
    for edge in range(len(ratings)):
        rows[2 * edge], columns[2 * edge] = users[edge] * relations + levels[edge], items[edge]
        rows[2 * edge + 1], columns[2 * edge + 1] = items[edge] * relations + levels[edge], users[edge]
    if drop_below:
        count = 0
        for at in range(2 * len(ratings)):
            rows[count], columns[count] = rows[at], columns[at]
            count += mix(salt + rows[at] // relations, columns[at]) >= drop_below

    scales = _scales(rows[:count], size, len(bounds) + 2, aggregate)
    for at in range(count):
        weights[at] = scales[rows[at]]
    for node in range(size):
        rows[count + node], columns[count + node], weights[count + node] = (node + 1) * relations - 1, node, 1
    return start + count + size


@kernel
def _scales(rows: Ints, size: int, relations: int, aggregate: int) -> Floats:
    scales = np.ones(size * relations, np.float32)
    if aggregate != _SUM:
        counts = np.zeros(size * relations, np.int32)
        for row in rows:
            counts[row] += 1
        for first in range(0, len(counts), relations):
            degree = 0
            for row in range(first, first + relations):
                degree += counts[row]
            scaled = 1 / np.sqrt(np.float32(max(degree, 1)))
            for row in range(first, first + relations):
                scales[row] = 1 / max(counts[row], 1) if aggregate == _MEAN else scaled
    return scales


@kernel
def place(
    entries: Entries,
    start: int,
    end: int,
    first: int,
    first_item: int,
    relations: int,
    targets: Entries,
    filled: int,
    pair: int,
) -> int:
    """Copy the entries of a subgraph's two targets, and move all of them to where it lies in the batch."""
    rows, columns, weights = entries[0][start:end], entries[1][start:end], entries[2][start:end]
    width, item_row = np.uint32(relations), np.uint32(first_item * relations)
    for at in range(len(rows)):
        if (rows[at] < width) | (np.uint32(rows[at] - item_row) < width):
            row = rows[at] if rows[at] < width else rows[at] - item_row + width
            targets[0][filled], targets[1][filled] = 2 * pair * relations + row, first + columns[at]
            targets[2][filled], filled = weights[at], filled + 1
    for at in range(len(rows) if first else 0):
        rows[at] += np.uint32(first * relations)
        columns[at] += np.uint32(first)
    return filled
