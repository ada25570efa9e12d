"""The IGMC that ships in the package, and answers until a model is trained."""

from functools import cache
from importlib.resources import files

import torch

from tastegraph.models.checkpoint import Checkpoint
from tastegraph.models.ensemble.model import Member

FILE_NAME = "starter.safetensors"


@cache
def load_starter() -> Member:
    """It stays on the CPU, where so small a network answers a request soonest."""
    data = files("tastegraph.models.igmc").joinpath(FILE_NAME).read_bytes()
    return Checkpoint.from_bytes(data, torch.device("cpu")).model.members["igmc"]
