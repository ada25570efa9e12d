"""What the live ratings say of a pair without any model: biases, spreads, and how much there is to go on."""

from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import RatingGraph, Rows
from tastegraph.models.data.scale import Scale
from tastegraph.models.kernels.compiling import kernel

_SHRINKAGE = 3.0
_USUAL_VARIANCE, _VARIANCE_SHRINKAGE = 0.75, 6.0
_MOST_NEIGHBOURS = 128


class Evidence(NamedTuple):
    """For each pair. Where there are two rows, they are the users' and the items'."""

    estimate: Floats
    """The mean rating plus both biases."""
    degrees: Floats
    log_spreads: Floats
    """Of a node's ratings about their biases, as a ratio to the usual spread."""
    like_odds: Floats
    """The log odds of a like among a node's ratings."""
    like_edge: Floats
    """Half way between the liked ratings and the others, which on a coarse scale lies well below the first."""
    deviation: float


def weigh_evidence(graph: RatingGraph, users: Ints, items: Ints, scale: Scale) -> Evidence:
    """Index -1 stands for a user or item that the graph does not hold."""
    mean, deviation = graph.moments(scale)
    table = _weigh(graph.users.rows, graph.items.rows, users, items, mean, deviation, scale.liked)
    return Evidence(table[0], table[1:3], table[3:5], table[5:7], table[7], deviation)


@kernel
def _weigh(
    by_user: Rows, by_item: Rows, users: Ints, items: Ints, mean: float, deviation: float, liked: float
) -> Floats:
    table = np.empty((8, len(users)))
    for pair in range(len(users)):
        user = _summary(by_user, by_item, users[pair], mean, deviation, liked)
        item = _summary(by_item, by_user, items[pair], mean, deviation, liked)
        below, above = max(user[3], item[3]), min(user[4], item[4])
        table[0, pair] = mean + user[0] + item[0]
        table[1, pair], table[2, pair], table[3, pair], table[4, pair] = user[1], item[1], user[2], item[2]
        table[5, pair], table[6, pair] = user[5], item[5]
        table[7, pair] = (below + above) / 2 if above - below < 1.5 * deviation else liked - deviation / 4
    return table


@kernel
def _summary(
    rows: Rows, others: Rows, node: int, mean: float, deviation: float, liked: float
) -> tuple[float, float, float, float, float, float]:
    """A node's bias, degree and log spread, its ratings nearest below and above `liked`, and its like odds."""
    if not rows.degree[node]:
        return 0.0, 0.0, 0.0, -np.inf, np.inf, 0.0
    likes = 0
    degree = rows.degree[node]
    count, usual, total, squares, below, above = min(degree, _MOST_NEIGHBOURS), 0.0, 0.0, 0.0, -np.inf, np.inf
    for draw in range(count):
        at = rows.start[node] + draw * degree // count
        other, rating = rows.neighbours[at], float(rows.values[at])
        theirs = (others.total[other] - others.degree[other] * mean) / (others.degree[other] + 2 * _SHRINKAGE)
        residual = (rating - mean - theirs) / deviation
        likes += rating >= liked
        usual, total, squares = usual + theirs, total + residual, squares + residual**2
        below, above = max(below, rating if rating < liked else below), min(above, above if rating < liked else rating)
    bias = (rows.total[node] - degree * (mean + usual / count)) / (degree + _SHRINKAGE)
    variance = ((squares - total**2 / count) / _USUAL_VARIANCE + _VARIANCE_SHRINKAGE) / (
        count - 1 + _VARIANCE_SHRINKAGE
    )
    return bias, float(degree), np.log(variance) / 2, below, above, np.log((likes + 1) / (count - likes + 1))
