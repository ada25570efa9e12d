"""What training learns for predicted ratings."""

from dataclasses import dataclass, field

from tastegraph.models.ensemble.blend import Blend
from tastegraph.models.ensemble.calibration import Calibration
from tastegraph.models.member import Member


@dataclass(frozen=True)
class Ensemble:
    members: dict[str, Member] = field(default_factory=dict)
    """By their names in the registry."""
    blend: Blend = field(default_factory=Blend)
    """Empty where there is one member."""
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    """For `auto` and for each member."""
