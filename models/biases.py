"""User and item biases from live ratings: the estimate that needs no training."""

import numpy as np

from tastegraph.models.arrays import Floats, Ints, kernel
from tastegraph.models.graph import RatingGraph, Rows

_SHRINKAGE = 3.0
_MOST_NEIGHBOURS = 256


def predict_by_biases(graph: RatingGraph, users: Ints, items: Ints, mean: float) -> Floats:
    """A negative index stands for a user or item that the graph does not hold."""
    by_user, by_item = graph.users.rows, graph.items.rows
    return mean + _biases(by_user, by_item, users, mean) + _biases(by_item, by_user, items, mean)


@kernel
def _biases(rows: Rows, others: Rows, nodes: Ints, mean: float) -> Floats:
    """How far each node's ratings lie above what its neighbours usually give or get, shrunk towards zero."""
    biases = np.zeros(len(nodes))
    for index, node in enumerate(nodes):
        if node < 0 or not rows.degree[node]:
            continue
        degree = rows.degree[node]
        count, usual = min(degree, _MOST_NEIGHBOURS), 0.0
        for draw in range(count):
            other = rows.neighbours[rows.start[node] + draw * degree // count]
            usual += (others.total[other] - others.degree[other] * mean) / (others.degree[other] + 2 * _SHRINKAGE)
        biases[index] = (rows.total[node] - degree * (mean + usual / count)) / (degree + _SHRINKAGE)
    return biases
