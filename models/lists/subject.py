"""Whom a list is for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import RatingGraph


@dataclass
class Subject:
    """A user, or a negative index for a stranger, with any ratings that are not stored."""

    graph: RatingGraph
    user: int
    unsaved: Mapping[int, float] = field(default_factory=dict)

    @contextmanager
    def present(self) -> Iterator[None]:
        """Put the unsaved ratings into the graph for a while. Nothing else may use the graph meanwhile.

        A stranger borrows the next free index, which may differ from one time to the next.
        """
        users, own = self.graph.users, self.user
        size = users.size
        if own < 0 and self.unsaved:
            self.user = size
            users.grow(size + 1)
        try:
            with self.graph.supposing(self.user, self.unsaved):
                yield
        finally:
            self.user, users.size = own, size

    def history(self) -> tuple[Ints, Floats]:
        items, ratings = self.graph.users.row(self.user)
        return items.copy(), ratings.copy()
