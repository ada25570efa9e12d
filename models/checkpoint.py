"""A model as bytes: safetensors, with a JSON description and a checksum among the tensors. Nothing is pickled."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from tastegraph.models.data.scale import Scale
from tastegraph.models.devices import is_out_of_memory
from tastegraph.models.ensemble.blend import Blend
from tastegraph.models.ensemble.calibration import Calibration
from tastegraph.models.ensemble.model import MEMBER_TYPES, Model, Ranking
from tastegraph.models.lists.affinity import Affinity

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
        model = self.model
        tensors = {
            f"affinity.{_AFFINITY_NAMES[name]}": torch.from_numpy(array) for name, array in vars(model.affinity).items()
        }
        for name, member in model.members.items():
            tensors |= {key: value.cpu().contiguous() for key, value in member.state_dict(prefix=f"{name}.").items()}
        description = {
            "format": FORMAT,
            "scale": self.scale,
            "origin": self.origin,
            "metrics": self.metrics,
            "members": {name: member.description() for name, member in model.members.items()},
            "blend": model.blend.coefficients,
            "calibrations": {name: asdict(each) for name, each in model.calibrations.items()},
            "ranking": {_RANKING_NAMES[name]: value for name, value in asdict(model.ranking).items()},
        }
        # As a tensor, because safetensors hands back its own metadata only from a file.
        tensors["description"] = _as_tensor(json.dumps(description).encode())
        return safetensors.torch.save(tensors | {"sha256": _checksum(tensors)})

    @classmethod
    def from_bytes(cls, data: bytes, device: torch.device) -> "Checkpoint":
        """Only a fault of the bytes is a CheckpointError. One of the machine, such as a full GPU, passes through."""
        try:
            tensors = safetensors.torch.load(data)
            if not tensors.pop("sha256").equal(_checksum(tensors)):
                raise CheckpointError("it is damaged: its checksum does not match")
            description = json.loads(tensors["description"].numpy().tobytes())
            if description["format"] > FORMAT:
                raise NewerFormat(f"its format, {description['format']}, needs a newer Tastegraph")
            model, scale = _model(description, tensors), Scale(*description["scale"])
            checkpoint = cls(model, scale, description["origin"], description["metrics"])
        except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise
            raise CheckpointError(f"it is damaged, or not a Tastegraph checkpoint ({error})") from error
        for member in model.members.values():
            member.to(device)
        return checkpoint


def _model(description: dict[str, Any], tensors: dict[str, Tensor]) -> Model:
    def under(prefix: str) -> dict[str, Tensor]:
        return {key.partition(".")[2]: value for key, value in tensors.items() if key.startswith(f"{prefix}.")}

    members = {}
    for name, described in description["members"].items():
        # With no memory of its own, since the stored tensors take the place of its initial ones.
        with torch.device("meta"):
            member = MEMBER_TYPES[name].from_description(described)
        member.load_state_dict(under(name), assign=True)
        members[name] = member.eval().requires_grad_(False)
    arrays = under("affinity")
    affinity = Affinity(
        **{name: arrays[stored].numpy() for name, stored in _AFFINITY_NAMES.items() if stored in arrays}
    )
    ranking = Ranking(**{name: description["ranking"][stored] for name, stored in _RANKING_NAMES.items()})
    calibrations = {name: Calibration(**each) for name, each in description["calibrations"].items()}
    return Model(members, Blend(description["blend"]), calibrations, affinity, ranking)


def _checksum(tensors: dict[str, Tensor]) -> Tensor:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.numpy().ravel().data)
    return _as_tensor(digest.digest())


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
