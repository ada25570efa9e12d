"""Everything that training produces and serving needs."""

from dataclasses import dataclass, field
from typing import Protocol

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.ensemble.blend import Blend
from tastegraph.models.ensemble.calibration import Calibration
from tastegraph.models.factors.network import Factors
from tastegraph.models.gcmc.network import GCMC
from tastegraph.models.igmc.network import IGMC
from tastegraph.models.lists.affinity import Affinity

Member = Factors | GCMC | IGMC
"""Each is a torch module with `description`, `from_description` and `scorer`."""
MEMBER_TYPES: dict[str, type[Member]] = {"factors": Factors, "gcmc": GCMC, "igmc": IGMC}


class Scorer(Protocol):
    """A trained member, bound to a live graph."""

    def predict(self, users: Ints, items: Ints) -> Floats: ...


@dataclass(frozen=True)
class Ranking:
    """The settings of lists that are tuned on held-out ratings."""

    svd_weight: float = 0.1
    """How much the SVD factors count beside item-to-item weights."""
    like_exponent: float = 0.5
    """The power of the chance of a like."""


@dataclass(frozen=True)
class Model:
    """With no arguments, the model of an installation that has not trained."""

    members: dict[str, Member] = field(default_factory=dict)
    blend: Blend = field(default_factory=Blend)
    """Empty where there is one member."""
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    """For `auto` and for each member."""
    affinity: Affinity = field(default_factory=Affinity)
    ranking: Ranking = field(default_factory=Ranking)

    def settle(self) -> None:
        """Free what only training needs."""
        if isinstance(gcmc := self.members.get("gcmc"), GCMC):
            gcmc.settle()

    def inductive_part(self) -> "Model | None":
        """What is left for other data: IGMC, which holds nothing about any one user or item."""
        igmc = self.members.get("igmc")
        return Model({"igmc": igmc.for_other_data()}) if isinstance(igmc, IGMC) else None
