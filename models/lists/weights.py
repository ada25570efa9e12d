"""What training learns for lists."""

from dataclasses import dataclass, field

from tastegraph.models.lists.affinity import Affinity


@dataclass(frozen=True)
class Ranking:
    """The settings of lists that are tuned on held-out ratings."""

    svd_weight: float = 0.1
    """How much the SVD factors count beside item-to-item weights."""
    like_exponent: float = 0.5
    """The power of the chance of a like."""


@dataclass(frozen=True)
class ListWeights:
    affinity: Affinity = field(default_factory=Affinity)
    ranking: Ranking = field(default_factory=Ranking)
    hashed_ties: bool = True
    """Otherwise ties go to the lower index. It is stored, so that a version lists the same items in every release."""
