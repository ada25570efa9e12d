"""Everything that training produces and serving needs."""

from dataclasses import dataclass, field
from typing import Protocol

from tastegraph.models.affinity import Affinity
from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.config import MemberName
from tastegraph.models.gcmc import GCMC
from tastegraph.models.igmc import IGMC

Member = GCMC | IGMC
MEMBER_TYPES: dict[MemberName, type[Member]] = {"gcmc": GCMC, "igmc": IGMC}


class Scorer(Protocol):
    """A trained member, bound to a live graph."""

    def predict(self, users: Ints, items: Ints) -> Floats:
        """NaN for a pair that this member knows nothing about."""


@dataclass(frozen=True)
class Ranking:
    """How a list weighs affinity against predicted ratings. Both are tuned on held-out ratings."""

    emphasis: float = 0.25
    """A history item counts `1 + emphasis * z`, where z is its rating in standard units."""
    caution: float = 1.0
    """The power of the chance of a like."""


@dataclass(frozen=True)
class Model:
    """With no arguments, the model of an installation that has not trained."""

    members: dict[MemberName, Member] = field(default_factory=dict)
    blend: dict[MemberName, float] = field(default_factory=dict)
    """The members' weights in `auto`, which sum to 1."""
    affinity: Affinity = field(default_factory=Affinity)
    ranking: Ranking = field(default_factory=Ranking)

    def inductive_part(self) -> "Model | None":
        """What is left for other data: IGMC, which holds nothing about any one user or item."""
        igmc = self.members.get("igmc")
        return Model({"igmc": igmc.for_other_data()}, {"igmc": 1.0}) if isinstance(igmc, IGMC) else None
