"""Everything that training produces and serving needs."""

from dataclasses import dataclass, field

from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.lists.weights import ListWeights


@dataclass(frozen=True)
class Model:
    """With no arguments, the model of an installation that has not trained."""

    ensemble: Ensemble = field(default_factory=Ensemble)
    lists: ListWeights = field(default_factory=ListWeights)

    def settle(self) -> None:
        """Free what only training needs."""
        for member in self.ensemble.members.values():
            member.settle()

    def inductive_part(self) -> "Model | None":
        """What is left for other data: the members that hold nothing about any one user or item."""
        moved = {name: member.for_other_data() for name, member in self.ensemble.members.items()}
        members = {name: member for name, member in moved.items() if member is not None}
        return Model(Ensemble(members)) if members else None
