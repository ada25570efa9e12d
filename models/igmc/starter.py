"""The IGMC that ships in the package, and answers until a model is trained."""

from functools import cache
from importlib.resources import files

from tastegraph.models.igmc.network import IGMC
from tastegraph.models.tensor_file import restore, under, unpack

FILE_NAME = "starter.safetensors"


@cache
def load_starter() -> IGMC:
    """It stays on the CPU, where so small a network answers a request soonest."""
    description, tensors = unpack(files("tastegraph.models.igmc").joinpath(FILE_NAME).read_bytes())
    ((name, described),) = description["members"].items()
    return restore(IGMC, described, under(name, tensors))
