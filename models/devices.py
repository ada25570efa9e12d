"""Choosing where torch computes, and seeding it there."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


class DeviceError(Exception):
    """The device that was asked for is not here."""


def resolve_device(name: str) -> torch.device:
    """`auto` is CUDA when there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise DeviceError(f"{name} was asked for, but torch sees {torch.cuda.device_count()} CUDA devices")
    return device


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the CPU and for `device`, and afterwards give them back their states.

    `torch.manual_seed` would also seed every other GPU, for good.
    """
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def is_out_of_memory(error: Exception) -> bool:
    """On a CPU, torch's allocator raises a plain RuntimeError."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)
