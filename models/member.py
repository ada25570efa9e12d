"""What a member of the ensemble must provide: its trained weights, and a scorer that applies them to live ratings."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from torch import nn

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.scale import Scale


class Member(nn.Module, ABC):
    """A trained model. Its `state_dict` and its `description` are all that a checkpoint stores of it."""

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """Whatever is not a tensor, as JSON values."""

    @classmethod
    @abstractmethod
    def from_description(cls, described: dict[str, Any]) -> Self:
        """A member of the same shape, ready for `load_state_dict`."""

    @classmethod
    @abstractmethod
    def untrained(cls, graph: RatingGraph, levels: Levels) -> Self:
        """With default settings. Its scorer is run once on a toy graph, to compile its kernels."""

    def settle(self) -> None:
        """Free what only training needs."""

    def for_other_data(self) -> "Member | None":
        """Only an inductive model, which holds nothing about any one user or item, can move to other ratings."""
        return None


class Scorer(ABC):
    """A member bound to a live graph. Users and items are indices, and -1 is one that the graph does not hold."""

    needs_subgraph: ClassVar[bool] = False
    """Whether each pair costs a subgraph of its own, which is far more than a product of two vectors."""
    cold_start: ClassVar[bool] = False
    """Whether it predicts from side information for a user or item that has no ratings."""

    @abstractmethod
    def __init__(self, member: Any, graph: RatingGraph, scale: Scale) -> None: ...

    @abstractmethod
    def predict(self, users: Ints, items: Ints, overlay: Overlay = STORED) -> Floats:
        """[pairs] ratings, not yet brought into the scale. NaN where it has no prediction.

        They are what they would be with the overlay's edits stored. The graph is only read.
        """

    def knows_by_features(self, user: int) -> bool:
        """Whether it would tell this user from a stranger even with no ratings."""
        return False

    def item_factors(self, items: Ints, overlay: Overlay) -> Floats | None:
        """[items, rank], if it has vectors whose inner products say how alike two items are rated."""
        return None

    def distribution(self, user: int, item: int) -> tuple[Floats, Floats] | None:
        """The rating levels and the probability of each, if it has them for this pair."""
        return None
