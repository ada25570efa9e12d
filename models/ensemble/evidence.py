"""What the live ratings say of a pair without any model: biases, spreads, and how much there is to go on."""

from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.edits import Edits, pick, tally
from tastegraph.models.data.graph import RatingGraph, Rows
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.data.scale import Scale
from tastegraph.models.kernels.compiling import kernel

_SHRINKAGE = 3.0
_USUAL_VARIANCE, _VARIANCE_SHRINKAGE = 0.75, 6.0
_MOST_NEIGHBOURS = 128

_Node = tuple[int, float, Ints, Floats, Ints, Floats]
"""Its degree, total, neighbours and ratings, then the degrees and totals that those neighbours index."""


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


def weigh_evidence(graph: RatingGraph, users: Ints, items: Ints, scale: Scale, overlay: Overlay = STORED) -> Evidence:
    """Index -1 stands for a user or item that the graph does not hold."""
    mean, deviation = graph.moments(scale, overlay.change)
    edits = None if overlay is STORED else (overlay.of(graph.users), overlay.of(graph.items))
    table = _weigh(graph.users.rows, graph.items.rows, edits, users, items, mean, deviation, scale.liked)
    return Evidence(table[0], table[1:3], table[3:5], table[5:7], table[7], deviation)


@kernel
def _weigh(
    by_user: Rows,
    by_item: Rows,
    edits: tuple[Edits, Edits] | None,
    users: Ints,
    items: Ints,
    mean: float,
    deviation: float,
    liked: float,
) -> Floats:
    """For `edits` of None, numba compiles them out."""
    table = np.empty((8, len(users)))
    for pair in range(len(users)):
        if edits is None:
            user = _summary(_stored(by_user, by_item, users[pair]), mean, deviation, liked)
            item = _summary(_stored(by_item, by_user, items[pair]), mean, deviation, liked)
        else:
            user = _summary(_edited(by_user, edits[0], by_item, edits[1], users[pair]), mean, deviation, liked)
            item = _summary(_edited(by_item, edits[1], by_user, edits[0], items[pair]), mean, deviation, liked)
        below, above = max(user[3], item[3]), min(user[4], item[4])
        table[0, pair] = mean + user[0] + item[0]
        table[1, pair], table[2, pair], table[3, pair], table[4, pair] = user[1], item[1], user[2], item[2]
        table[5, pair], table[6, pair] = user[5], item[5]
        table[7, pair] = (below + above) / 2 if above - below < 1.5 * deviation else liked - deviation / 4
    return table


@kernel
def _stored(rows: Rows, others: Rows, node: int) -> _Node:
    run = slice(rows.start[node], rows.start[node] + rows.degree[node])
    return rows.degree[node], rows.total[node], rows.neighbours[run], rows.values[run], others.degree, others.total


@kernel
def _edited(rows: Rows, edits: Edits, others: Rows, other_edits: Edits, node: int) -> _Node:
    """With only the ratings that `_summary` would draw."""
    degree, total = tally(rows, edits, np.full(1, node))
    positions = np.arange(min(degree[0], _MOST_NEIGHBOURS))
    for draw in range(len(positions)):
        positions[draw] = draw * degree[0] // len(positions)
    neighbours, ratings = pick(rows, edits, node, positions)
    degrees, totals = tally(others, other_edits, neighbours)
    for draw in range(len(neighbours)):
        neighbours[draw] = draw
    return degree[0], total[0], neighbours, ratings, degrees, totals


@kernel
def _summary(
    node: _Node, mean: float, deviation: float, liked: float
) -> tuple[float, float, float, float, float, float]:
    """A node's bias, degree and log spread, its ratings nearest below and above `liked`, and its like odds."""
    degree, own_total, neighbours, ratings, degrees, totals = node
    if not degree:
        return 0.0, 0.0, 0.0, -np.inf, np.inf, 0.0
    likes = 0
    count, usual, total, squares, below, above = min(degree, _MOST_NEIGHBOURS), 0.0, 0.0, 0.0, -np.inf, np.inf
    for draw in range(count):
        at = draw * len(ratings) // count
        other, rating = neighbours[at], float(ratings[at])
        theirs = (totals[other] - degrees[other] * mean) / (degrees[other] + 2 * _SHRINKAGE)
        residual = (rating - mean - theirs) / deviation
        likes += rating >= liked
        usual, total, squares = usual + theirs, total + residual, squares + residual**2
        below, above = max(below, rating if rating < liked else below), min(above, above if rating < liked else rating)
    bias = (own_total - degree * (mean + usual / count)) / (degree + _SHRINKAGE)
    variance = ((squares - total**2 / count) / _USUAL_VARIANCE + _VARIANCE_SHRINKAGE) / (
        count - 1 + _VARIANCE_SHRINKAGE
    )
    return bias, float(degree), np.log(variance) / 2, below, above, np.log((likes + 1) / (count - likes + 1))
