"""A model as bytes: safetensors, with one JSON entry that describes the tensors. Nothing is pickled."""

import json
from dataclasses import asdict
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from tastegraph.models.affinity import Affinity
from tastegraph.models.config import GCMCConfig, IGMCConfig, MemberName
from tastegraph.models.gcmc import GCMC
from tastegraph.models.igmc import IGMC
from tastegraph.models.levels import Levels
from tastegraph.models.model import Model, Ranking
from tastegraph.models.scale import Scale

FORMAT = 1


class CheckpointError(Exception):
    """The bytes are not a checkpoint that this release can load."""


def save(model: Model, scale: Scale) -> bytes:
    tensors = {f"affinity.{name}": torch.from_numpy(array) for name, array in vars(model.affinity).items()}
    members: dict[str, Any] = {}
    for name, member in model.members.items():
        tensors |= {key: value.cpu().contiguous() for key, value in member.state_dict(prefix=f"{name}.").items()}
        members[name] = {"config": asdict(member.config), "levels": asdict(member.levels)}
        if isinstance(member, GCMC):
            members[name] |= {"num_users": member.num_users, "num_items": member.num_items}
    description = {
        "format": FORMAT,
        "scale": scale,
        "members": members,
        "blend": model.blend,
        "ranking": asdict(model.ranking),
    }
    # As a tensor, because safetensors hands back its own metadata only from a file.
    tensors["description"] = torch.frombuffer(bytearray(json.dumps(description).encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors)


def load(data: bytes, device: torch.device) -> Model:
    try:
        tensors = safetensors.torch.load(data)
        description = json.loads(tensors["description"].numpy().tobytes())
        if description["format"] > FORMAT:
            raise CheckpointError(f"its format, {description['format']}, needs a newer Tastegraph")
        return Model(
            members={
                name: _member(name, described, _under(name, tensors)).to(device)
                for name, described in description["members"].items()
            },
            blend=description["blend"],
            affinity=Affinity(**{name: array.numpy() for name, array in _under("affinity", tensors).items()}),
            ranking=Ranking(**description["ranking"]),
        )
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise CheckpointError(f"it is damaged, or not a Tastegraph checkpoint ({error})") from error


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.partition(".")[2]: value for key, value in tensors.items() if key.startswith(f"{prefix}.")}


def _member(name: MemberName, described: dict[str, Any], weights: dict[str, Tensor]) -> GCMC | IGMC:
    levels = Levels(**described["levels"] | {"centres": tuple(described["levels"]["centres"])})
    member: GCMC | IGMC
    if name == "gcmc":
        member = GCMC(GCMCConfig(**described["config"]), levels, described["num_users"], described["num_items"])
    else:
        member = IGMC(IGMCConfig(**described["config"]), levels)
    member.load_state_dict(weights, assign=True)
    return member.eval().requires_grad_(False)
