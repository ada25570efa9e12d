"""A user's ratings as one request sees them: the stored ones, with some added, changed or left out.

Nothing here writes to the graph. Models take the difference as an `Overlay`, and answer as they would were it stored.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.edits import NO_EDITS, Edits, degree_of, degrees, edited_rows, edits_of, find
from tastegraph.models.data.graph import RatingGraph, Side, change_of_moments


@dataclass(frozen=True, eq=False)
class Overlay:
    """How the graph would differ with one user's ratings edited. It holds until the graph is next written to."""

    edits: Mapping[Side, Edits]
    change: tuple[int, float, float]
    """To the number of ratings, their sum and the sum of their squares."""
    folded_in: dict[object, dict[int, Floats]] = field(default_factory=dict)
    """For each `NodeCache`, the vectors of edited nodes, which other requests must not see."""

    def of(self, side: Side) -> Edits:
        return self.edits.get(side, NO_EDITS)

    def degrees(self, graph: RatingGraph, users: Ints, items: Ints) -> tuple[Ints, Ints]:
        by_user, by_item = graph.users, graph.items
        if not self.edits:
            return by_user.rows.degree[users], by_item.rows.degree[items]
        return degrees(by_user.rows, self.edits[by_user], users), degrees(by_item.rows, self.edits[by_item], items)


STORED = Overlay({}, (0, 0.0, 0.0))
"""The graph as it is."""


class History:
    """Unlike an overlay, it stays valid while the graph is written to."""

    def __init__(self, graph: RatingGraph, user: int, unsaved: Mapping[int, float] | None = None) -> None:
        """A negative `user` is a stranger. `unsaved` ratings, by item, replace the stored ones; NaN leaves one out."""
        self.graph, self.user, self._unsaved = graph, user, unsaved or {}
        self._edition: tuple[int, ...] = ()
        self._resolved = user, STORED

    def without(self, *items: int) -> "History":
        return History(self.graph, self.user, {**self._unsaved, **dict.fromkeys(items, math.nan)})

    def resolve(self) -> tuple[int, Overlay]:
        """The user's index and the overlay, for the graph as it is now. A stranger has the next free index."""
        if self._unsaved and self._edition != (edition := self.graph.edition):
            by_user, by_item = self.graph.users, self.graph.items
            user, count = self.user if self.user >= 0 else by_user.size, len(self._unsaved)
            items, ratings = np.fromiter(self._unsaved, np.int64), np.fromiter(self._unsaved.values(), np.float32)
            users, items, ratings = np.full(count, user), items[order := items.argsort()], ratings[order]
            own = edits_of(by_user.rows, users, items, ratings)
            edits = {by_user: own, by_item: edits_of(by_item.rows, items, users, ratings)}
            self._edition, self._resolved = edition, (user, Overlay(edits, change_of_moments(own.olds, ratings)))
        return self._resolved

    def is_empty(self) -> bool:
        (user, overlay), by_user = self.resolve(), self.graph.users
        return not (degree_of(by_user.rows, overlay.of(by_user), user) if self._unsaved else by_user.rows.degree[user])

    def rating(self, item: int) -> float:
        """NaN if it has none."""
        (user, overlay), by_user = self.resolve(), self.graph.users
        return find(by_user.rows, overlay.of(by_user), user, item)[1]

    def row(self) -> tuple[Ints, Floats]:
        """Copies of the rated items, ascending, and of their ratings."""
        by_user = self.graph.users
        if not self._unsaved:
            items, ratings = by_user.row(self.user)
            return items.copy(), ratings.copy()
        user, overlay = self.resolve()
        rows, _ = edited_rows(by_user.rows, overlay.of(by_user), np.array([user]))
        return rows.neighbours, rows.values
