"""Reading one side of the graph as it would be after some edits, without making them.

An edited row is never copied whole unless it is asked for whole, so an edit to a hub costs a binary search.
"""

from typing import NamedTuple

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import Rows, lower_bound
from tastegraph.models.kernels.compiling import kernel


class Edits(NamedTuple):
    """Edges that differ from the stored ones, sorted by node and then by neighbour. NaN is no rating."""

    nodes: Ints
    neighbours: Ints
    places: Ints
    """Where in the pool the stored edge lies, or would be inserted."""
    olds: Floats
    news: Floats


NO_EDITS = Edits(*np.zeros((3, 0), np.int64), *np.zeros((2, 0), np.float32))


def edits_of(rows: Rows, nodes: Ints, neighbours: Ints, news: Floats) -> Edits:
    """The edges must be sorted, and the result holds until the graph is next written to."""
    return Edits(nodes, neighbours, *_locate(rows, nodes, neighbours), news)


def degrees(rows: Rows, edits: Edits, nodes: Ints) -> Ints:
    return rows.degree[nodes] if edits is NO_EDITS else tally(rows, edits, nodes.astype(np.int64, copy=False))[0]


def edited_rows(rows: Rows, edits: Edits, nodes: Ints) -> tuple[Rows, Ints]:
    """Rows that hold these nodes with their edits made, and each node's index in them."""
    if edits is NO_EDITS:
        return rows, nodes
    return Rows(*_copy_rows(rows, edits, nodes)), np.arange(len(nodes))


@kernel
def span(edits: Edits, node: int) -> tuple[int, int]:
    """Where a node's edits begin and end."""
    first = lower_bound(edits.nodes, 0, len(edits.nodes), node)
    return first, lower_bound(edits.nodes, first, len(edits.nodes), node + 1)


@kernel
def degree_of(rows: Rows, edits: Edits, node: int) -> int:
    first, last = span(edits, node)
    degree: int = rows.degree[node]
    for edit in range(first, last):
        degree += _growth(edits.olds[edit], edits.news[edit])
    return degree


@kernel
def tally(rows: Rows, edits: Edits, nodes: Ints) -> tuple[Ints, Floats]:
    """Each node's number of ratings, and their sum."""
    counts, totals = np.empty(len(nodes), np.int64), np.empty(len(nodes))
    stored_counts, stored_totals = rows.degree, rows.total
    for index in range(len(nodes)):
        counts[index], totals[index] = stored_counts[nodes[index]], stored_totals[nodes[index]]
    edited, olds, news = edits.nodes, edits.olds, edits.news
    for index in range(len(nodes) if len(edited) else 0):
        edit = lower_bound(edited, 0, len(edited), nodes[index])
        while edit < len(edited) and edited[edit] == nodes[index]:
            old, new, edit = olds[edit], news[edit], edit + 1
            counts[index] += _growth(old, new)
            totals[index] += (0.0 if np.isnan(new) else np.float64(new)) - (0.0 if np.isnan(old) else np.float64(old))
    return counts, totals


@kernel
def find(rows: Rows, edits: Edits, node: int, neighbour: int) -> tuple[int, float]:
    """An edge's position in the node's row and its rating, which is NaN if there is no such edge."""
    place, rating = _stored(rows, node, neighbour)
    first, last = span(edits, node)
    for edit in range(first, last):
        if edits.neighbours[edit] < neighbour:
            place += _growth(edits.olds[edit], edits.news[edit])
        elif edits.neighbours[edit] == neighbour:
            rating = edits.news[edit]
    return place - rows.start[node], rating


@kernel
def pick(rows: Rows, edits: Edits, node: int, positions: Ints) -> tuple[Ints, Floats]:
    """The neighbours and ratings at some ascending positions of a node's row."""
    neighbours, ratings = np.empty(len(positions), np.int32), np.empty(len(positions), np.float32)
    (edit, last), offset = span(edits, node), rows.start[node]
    # Reading a field of a tuple counts a reference, which would cost more than all the rest of the loop.
    stored, values, (_, edited, places, olds, news) = rows.neighbours, rows.values, edits
    for index in range(len(positions)):
        position = positions[index]
        # Each edit that lies before this position moves the rest of the stored row by what it adds.
        while edit < last and places[edit] - np.isnan(news[edit]) < offset + position:
            offset, edit = offset - _growth(olds[edit], news[edit]), edit + 1
        at = offset + position
        if edit < last and places[edit] == at:
            neighbours[index], ratings[index] = edited[edit], news[edit]
        else:
            neighbours[index], ratings[index] = stored[at], values[at]
    return neighbours, ratings


@kernel
def _growth(old: float, new: float) -> int:
    return int(np.isnan(old)) - int(np.isnan(new))


@kernel
def _stored(rows: Rows, node: int, neighbour: int) -> tuple[int, float]:
    end = rows.start[node] + rows.degree[node]
    at = lower_bound(rows.neighbours, rows.start[node], end, neighbour)
    return at, rows.values[at] if at < end and rows.neighbours[at] == neighbour else np.nan


@kernel
def _locate(rows: Rows, nodes: Ints, neighbours: Ints) -> tuple[Ints, Floats]:
    places, olds = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.float32)
    for edit in range(len(nodes)):
        places[edit], olds[edit] = _stored(rows, nodes[edit], neighbours[edit])
    return places, olds


@kernel
def _copy_rows(rows: Rows, edits: Edits, nodes: Ints) -> tuple[Ints, Ints, Floats, Ints, Floats]:
    counts, totals = tally(rows, edits, nodes)
    starts, filled = np.empty(len(nodes), np.int64), 0
    for index in range(len(nodes)):
        starts[index], filled = filled, filled + counts[index]
    neighbours, values = np.empty(filled, np.int32), np.empty(filled, np.float32)
    for index, node in enumerate(nodes):
        others, ratings = pick(rows, edits, node, np.arange(counts[index]))
        for at in range(len(others)):
            neighbours[starts[index] + at], values[starts[index] + at] = others[at], ratings[at]
    return starts, counts, totals, neighbours, values
