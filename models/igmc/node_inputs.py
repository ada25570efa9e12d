"""What a subgraph's nodes know beyond their labels. None of it involves the target edge.

The paper gives nodes their labels alone, and the network then spends most of its training on rediscovering
biases and correlations. These inputs are in standard units, so they mean the same on any data.
"""

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.edits import Edits, tally
from tastegraph.models.data.graph import Rows
from tastegraph.models.kernels.compiling import kernel

STATISTICS = 6
BIAS, LOG_DEGREE, RESIDUAL, AGREEMENT, VOTE, OVERLAP = range(-STATISTICS, 0)
"""Columns, counted from the last.

BIAS is the node's shrunk mean rating and LOG_DEGREE its number of ratings, both over the whole graph. RESIDUAL
is its rating to or from the opposite target, less both biases. AGREEMENT is the shrunk correlation of its
residuals with those of the target on its own side, over the OVERLAP of their neighbours. VOTE is RESIDUAL times
AGREEMENT. A target holds summaries instead: the mean and log variance of its own residuals, and the weighted
mean and total weight of its side's votes, which is what nearest neighbours would predict.
"""

_BIAS_SHRINKAGE = 3.0
_AGREEMENT_SHRINKAGE = 5.0


@kernel
def describe(x: Floats, rows: Rows, edits: Edits, nodes: Ints, hidden: float, mean: float, deviation: float) -> None:
    """Fill one side's BIAS and LOG_DEGREE, leaving out the target edge's rating, `hidden`, unless that is NaN."""
    degrees, totals = tally(rows, edits, nodes)
    if not np.isnan(hidden):
        degrees[0], totals[0] = degrees[0] - 1, totals[0] - hidden
    for index in range(len(nodes)):
        degree, total = degrees[index], totals[index]
        x[index, BIAS] = (total - degree * mean) / ((degree + _BIAS_SHRINKAGE) * deviation)
        x[index, LOG_DEGREE] = (np.log(np.float32(1 + degree)) - 3) / 2


@kernel
def compare(
    x: Floats, first_item: int, users: Ints, items: Ints, ratings: Floats, touching: Ints, mean: float, deviation: float
) -> None:
    """Fill the other columns from one subgraph's edges. Those `touching` belong to nodes 0 and `first_item`."""
    bias, toward = np.empty(len(x), np.float32), np.zeros(len(x), np.float32)
    linked, unit = np.zeros(len(x), np.float32), np.float32(1 / deviation)
    for node in range(len(x)):
        bias[node] = x[node, BIAS] + mean / deviation / 2
    for at in touching:
        node = items[at] if users[at] == 0 else users[at]
        toward[node], linked[node] = ratings[at] * unit - bias[users[at]] - bias[items[at]], 1

    # Centred on each target's mean residual, which is what its plain mean rating gets wrong as a bias.
    offsets = np.zeros(2)
    for side, (low, high) in enumerate(((first_item, len(x)), (0, first_item))):
        count = 0.0
        for node in range(low, high):
            offsets[side], count = offsets[side] + toward[node], count + linked[node]
        for node in range(low, high):
            toward[node] -= linked[node] * offsets[side] / (count + _BIAS_SHRINKAGE)

    sums, zero = np.zeros((len(x), 4), np.float32), np.float32(0)
    edge, end = np.uint64(0), np.uint64(len(ratings))
    for user in range(first_item):
        # Edges come user by user, so a user's sums can stay in registers.
        products, own_squares, their_squares, overlap = zero, zero, zero, zero
        user_bias, user_toward, user_linked = bias[user], toward[user], linked[user]
        while edge < end and users[edge] == user:
            item = items[edge]
            own, item_toward, item_linked = ratings[edge] * unit - user_bias - bias[item], toward[item], linked[item]
            products, own_squares = products + own * item_toward, own_squares + own * own * item_linked
            their_squares, overlap = their_squares + item_toward * item_toward, overlap + item_linked
            sums[item, 0] += own * user_toward
            sums[item, 1] += own * own * user_linked
            sums[item, 2] += user_toward * user_toward
            sums[item, 3] += user_linked
            edge += np.uint64(1)
        sums[user, 0], sums[user, 1], sums[user, 2], sums[user, 3] = products, own_squares, their_squares, overlap

    for target, last in ((0, first_item), (first_item, len(x))):
        votes, weight = 0.0, 0.5
        for node in range(target + 1, last):
            agreement = sums[node, 0] / (np.sqrt(sums[node, 1] * sums[node, 2]) + _AGREEMENT_SHRINKAGE)
            x[node, RESIDUAL], x[node, AGREEMENT] = toward[node], 4 * agreement
            x[node, VOTE], x[node, OVERLAP] = 4 * agreement * toward[node], np.log(np.float32(1) + sums[node, 3]) / 2
            votes += agreement * toward[node]
            weight += abs(agreement) * linked[node]
        x[target, VOTE], x[target, OVERLAP] = 4 * votes / weight, np.log(weight) / 2
        x[target, RESIDUAL] = 4 * offsets[int(target > 0)] / (sums[target, 3] + _BIAS_SHRINKAGE)
        x[target, AGREEMENT] = np.log((sums[target, 1] + _BIAS_SHRINKAGE) / (sums[target, 3] + _BIAS_SHRINKAGE))
