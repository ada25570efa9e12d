"""How checkpoints are laid out: safetensors, with a JSON description and a checksum among the tensors."""

import hashlib
import json
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor

from tastegraph.models.member import Member

M = TypeVar("M", bound=Member)


class ChecksumError(Exception):
    """The tensors are not those that were written."""


def pack(description: dict[str, Any], tensors: dict[str, Tensor]) -> bytes:
    # As a tensor, because safetensors hands back its own metadata only from a file.
    tensors = tensors | {"description": _as_tensor(json.dumps(description).encode())}
    return safetensors.torch.save(tensors | {"sha256": _checksum(tensors)})


def unpack(data: bytes) -> tuple[dict[str, Any], dict[str, Tensor]]:
    tensors = safetensors.torch.load(data)
    if not tensors.pop("sha256").equal(_checksum(tensors)):
        raise ChecksumError
    return json.loads(tensors.pop("description").numpy().tobytes()), tensors


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.partition(".")[2]: value for key, value in tensors.items() if key.startswith(f"{prefix}.")}


def restore(kind: type[M], described: dict[str, Any], state: dict[str, Tensor]) -> M:
    # With no memory of its own, since the stored tensors take the place of its initial ones.
    with torch.device("meta"):
        member = kind.from_description(described)
    member.load_state_dict(state, assign=True)
    return member.eval().requires_grad_(False)


def _checksum(tensors: dict[str, Tensor]) -> Tensor:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.numpy().ravel().data)
    return _as_tensor(digest.digest())


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
