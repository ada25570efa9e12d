"""The one place that names the models. To add one, write its package and give it an entry here.

This module imports neither torch nor numba, so that the command line can list the models at once. An entry therefore
gives its classes by their paths, and imports them on first use.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from tastegraph.models.factors.config import FactorsConfig
from tastegraph.models.gcmc.config import GCMCConfig
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.section import Section

if TYPE_CHECKING:
    from tastegraph.models.member import Member, Scorer
    from tastegraph.models.trainer import Trainer


@dataclass(frozen=True)
class Entry:
    title: str
    config: type[Section]
    member_path: str
    """The trained weights, which are what a checkpoint stores."""
    trainer_path: str
    scorer_path: str

    @property
    def member(self) -> "type[Member]":
        return cast("type[Member]", _imported(self.member_path))

    @property
    def trainer(self) -> "type[Trainer]":
        return cast("type[Trainer]", _imported(self.trainer_path))

    @property
    def scorer(self) -> "type[Scorer]":
        return cast("type[Scorer]", _imported(self.scorer_path))


MODELS = {
    "factors": Entry(
        "The factor model",
        FactorsConfig,
        "factors.network:Factors",
        "factors.trainer:FactorTrainer",
        "factors.scorer:FactorScorer",
    ),
    "gcmc": Entry("GC-MC", GCMCConfig, "gcmc.network:GCMC", "gcmc.trainer:GCMCTrainer", "gcmc.scorer:GCMCScorer"),
    "igmc": Entry("IGMC", IGMCConfig, "igmc.network:IGMC", "igmc.trainer:IGMCTrainer", "igmc.scorer:IGMCScorer"),
}
"""By the name that requests, settings and checkpoints use, and with the strongest first."""

INDUCTIVE = "igmc"
"""The model that can answer on other ratings than it was trained on. The starter model is one."""


def _imported(path: str) -> Any:
    return resolve_name(f"{__package__}.{path}")
