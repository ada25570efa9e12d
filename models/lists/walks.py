"""Short walks over the live graph, which stand in for item-to-item weights that training could not give."""

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.edits import Edits, degree_of, edited_rows, pick, tally
from tastegraph.models.data.graph import RatingGraph, Rows, lower_bound
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.hashing import mix

_FULLY_WALKED_ITEMS, _WALKED_RATERS, _WALKED_RATINGS = 50, 30, 60
_UNTRAINED_BOOST = 2.0
"""An item that came after training has had less time to gather ratings than the items that it competes with."""
_NO_ITEMS: Ints = np.zeros(0, np.int32)


def walk_from(scores: Floats, graph: RatingGraph, overlay: Overlay, history: Ints, strengths: Floats) -> None:
    """Item to rater to item: `W_ij = sum_u 1 / ((raters(i) + 2) items(u))`, over the sampled raters `u` of both."""
    _walk_from(scores, *_edited_graph(graph, overlay), history, strengths)


def walk_to(scores: Floats, graph: RatingGraph, overlay: Overlay, history: Ints, strengths: Floats, ends: Ints) -> None:
    """The same walk, followed backwards from where it ends, so that sampling cannot miss a rare item."""
    _walk_to(scores, *_edited_graph(graph, overlay), history, strengths, ends)


def _edited_graph(graph: RatingGraph, overlay: Overlay) -> tuple[Rows, Rows, Edits, Ints]:
    """Both sides, the items' edits, and the edited user's items in full, since most walks pass through that user."""
    by_user, own = graph.users.rows, _NO_ITEMS
    if overlay is not STORED:
        edits = overlay.of(graph.users)
        own = edited_rows(by_user, edits, edits.nodes[:1])[0].neighbours
    return by_user, graph.items.rows, overlay.of(graph.items), own


@kernel
def _spacing(degree: int, node: int, most: int, origin: int) -> tuple[int, int]:
    """The first position and the step of evenly spaced neighbours, so that a hub costs what a capped node costs.

    The first is chosen by a hash of the node and the walk's `origin`, which gives every neighbour the same chance.
    """
    step = max(-(-degree // most), 1)
    return mix(origin, node) * step >> 31, step


@kernel
def _sample_raters(by_item: Rows, edits: Edits, items: Ints) -> tuple[Ints, Ints]:
    """Some raters of each item, as the offsets and entries of a CSR matrix. The more items, the fewer of each."""
    most = max(_WALKED_RATERS * _FULLY_WALKED_ITEMS // max(len(items), _FULLY_WALKED_ITEMS), 3)
    offsets, raters, count = np.zeros(len(items) + 1, np.int64), np.empty(most * len(items), np.int32), 0
    starts, stored_degrees, neighbours, edited = by_item.start, by_item.degree, by_item.neighbours, edits.nodes
    for index in range(len(items)):
        item: int = np.int64(items[index])  # type: ignore[assignment]
        edit = lower_bound(edited, 0, len(edited), item)
        if edit < len(edited) and edited[edit] == item:
            degree = degree_of(by_item, edits, item)
            first, step = _spacing(degree, item, most, item)
            for rater in pick(by_item, edits, item, np.arange(first, degree, step))[0]:
                raters[count], count = rater, count + 1
        else:
            first, step = _spacing(stored_degrees[item], item, most, item)
            for at in range(starts[item] + first, starts[item] + stored_degrees[item], step):
                raters[count], count = neighbours[at], count + 1
        offsets[index + 1] = count
    return offsets, raters


@kernel
def _walk_from(
    scores: Floats, by_user: Rows, by_item: Rows, edits: Edits, own: Ints, origins: Ints, strengths: Floats
) -> None:
    (offsets, raters), edited = _sample_raters(by_item, edits, origins), edits.neighbours[0] if len(edits.nodes) else -1
    starts, stored_degrees, neighbours = by_user.start, by_user.degree, by_user.neighbours
    for index in range(len(origins)):
        for user in raters[offsets[index] : offsets[index + 1]]:
            start, degree = (0, len(own)) if user == edited else (starts[user], stored_degrees[user])
            first, step = _spacing(degree, user, _WALKED_RATINGS, origins[index])
            walked = range(start + first, start + degree, step)
            share = strengths[index] / (offsets[index + 1] - offsets[index] + 2) / len(walked)
            for at in walked:
                scores[own[at] if user == edited else neighbours[at]] += share


@kernel
def _walk_to(
    scores: Floats, by_user: Rows, by_item: Rows, edits: Edits, own: Ints, history: Ints, strengths: Floats, ends: Ints
) -> None:
    (offsets, raters), edited = _sample_raters(by_item, edits, ends), edits.neighbours[0] if len(edits.nodes) else -1
    starts, stored_degrees, neighbours = by_user.start, by_user.degree, by_user.neighbours
    shares, history_degrees = np.zeros(len(scores), np.float32), tally(by_item, edits, history)[0]
    for index, item in enumerate(history):
        shares[item] = strengths[index] / (history_degrees[index] + 2)
    for index, degree_of_end in enumerate(tally(by_item, edits, ends)[0]):
        total = 0.0
        for user in raters[offsets[index] : offsets[index + 1]]:
            start, degree = (0, len(own)) if user == edited else (starts[user], stored_degrees[user])
            first, step = _spacing(degree, user, _WALKED_RATINGS, ends[index])
            walked = range(start + first, start + degree, step)
            for at in walked:
                total += shares[own[at] if user == edited else neighbours[at]] / len(walked)
        scores[ends[index]] = _UNTRAINED_BOOST * total * degree_of_end / (offsets[index + 1] - offsets[index])
