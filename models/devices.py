"""Choosing where torch computes."""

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


def is_out_of_memory(error: Exception) -> bool:
    """On a CPU, torch's allocator raises a plain RuntimeError."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)
