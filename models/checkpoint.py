"""A model as bytes: safetensors, with a JSON description and a checksum among the tensors. Nothing is pickled."""

from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor

from tastegraph.models.data.scale import Scale
from tastegraph.models.devices import is_out_of_memory
from tastegraph.models.ensemble.blend import Blend
from tastegraph.models.ensemble.calibration import Calibration
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.lists.affinity import Affinity
from tastegraph.models.lists.weights import ListWeights, Ranking
from tastegraph.models.model import Model
from tastegraph.models.registry import MODELS
from tastegraph.models.tensor_file import ChecksumError, pack, restore, under, unpack

FORMAT = 1
_AFFINITY_NAMES = {
    "offsets": "offsets",
    "targets": "targets",
    "weights": "weights",
    "svd_factors": "themes",
    "boosts": "boosts",
}
_RANKING_NAMES = {"svd_weight": "breadth", "like_exponent": "caution"}
"""Each field's name in the stored format."""


class CheckpointError(Exception):
    """The bytes are not a checkpoint that this release can load."""


class NewerFormat(CheckpointError):
    """The checkpoint is whole, and a later release wrote it."""


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    scale: Scale
    origin: int | None = None
    """The token of the database revision whose indices the weights refer to."""
    metrics: dict[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        ensemble, lists = self.model.ensemble, self.model.lists
        tensors = {
            f"affinity.{_AFFINITY_NAMES[name]}": torch.from_numpy(array) for name, array in vars(lists.affinity).items()
        }
        for name, member in ensemble.members.items():
            tensors |= {key: value.cpu().contiguous() for key, value in member.state_dict(prefix=f"{name}.").items()}
        description = {
            "format": FORMAT,
            "scale": self.scale,
            "origin": self.origin,
            "metrics": self.metrics,
            "members": {name: member.description() for name, member in ensemble.members.items()},
            "blend": ensemble.blend.coefficients,
            "calibrations": {name: asdict(each) for name, each in ensemble.calibrations.items()},
            "ranking": {_RANKING_NAMES[name]: value for name, value in asdict(lists.ranking).items()},
            "hashed_ties": lists.hashed_ties,
        }
        return pack(description, tensors)

    @classmethod
    def from_bytes(cls, data: bytes, device: torch.device) -> "Checkpoint":
        """Only a fault of the bytes is a CheckpointError. One of the machine, such as a full GPU, passes through."""
        try:
            description, tensors = unpack(data)
            if description["format"] > FORMAT:
                raise NewerFormat(f"its format, {description['format']}, needs a newer Tastegraph")
            model, scale = _model(description, tensors), Scale(*description["scale"])
            checkpoint = cls(model, scale, description["origin"], description["metrics"])
        except ChecksumError:
            raise CheckpointError("it is damaged: its checksum does not match") from None
        except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise
            raise CheckpointError(f"it is damaged, or not a Tastegraph checkpoint ({error})") from error
        for member in model.ensemble.members.values():
            member.to(device)
        return checkpoint


def _model(description: dict[str, Any], tensors: dict[str, Tensor]) -> Model:
    members = {
        name: restore(MODELS[name].member, described, under(name, tensors))
        for name, described in description["members"].items()
    }
    arrays = under("affinity", tensors)
    affinity = Affinity(
        **{name: arrays[stored].numpy() for name, stored in _AFFINITY_NAMES.items() if stored in arrays}
    )
    ranking = Ranking(**{name: description["ranking"][stored] for name, stored in _RANKING_NAMES.items()})
    calibrations = {name: Calibration(**each) for name, each in description["calibrations"].items()}
    lists = ListWeights(affinity, ranking, description.get("hashed_ties", False))
    return Model(Ensemble(members, Blend(description["blend"]), calibrations), lists)
