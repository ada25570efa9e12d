"""Distributed training among the processes that torchrun starts. For a process alone, nothing here costs."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar, cast

import numpy as np
import torch
from torch import distributed

from tastegraph.models.arrays import Ints
from tastegraph.models.optimisation.budget import MAX_BUDGET

T = TypeVar("T")


def local_rank() -> int | None:
    """None unless torchrun started this process."""
    launched = distributed.is_available() and distributed.is_torchelastic_launched()
    return int(os.environ["LOCAL_RANK"]) if launched else None


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    if local_rank() is None:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # The others wait for as long as the leader works alone. If it dies, torchrun ends them.
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(seconds=MAX_BUDGET))
    try:
        yield
    finally:
        distributed.destroy_process_group()


def size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if size() > 1 else 0


def leads() -> bool:
    return rank() == 0


def agreed(value: float) -> float:
    """The leader's value. Whatever steers training by a clock goes through here, or the processes would part ways."""
    if size() == 1:
        return value
    distributed.broadcast(shared := torch.tensor(value, dtype=torch.float64), 0)
    return shared.item()


def by_leader(work: Callable[[], T]) -> T:
    """Only the leader does the work, and every process gets the result."""
    result = [work() if leads() else None]
    if size() > 1:
        distributed.broadcast_object_list(result, 0, device=torch.device("cpu"))
    return cast(T, result[0])


def part_of(rows: Ints) -> tuple[Ints, float]:
    """This process's rows of a batch, and the share of the step's loss that they stand for."""
    if len(rows) < size():
        return rows, 1 / size()
    own = np.array_split(rows, size())[rank()]
    return own, len(own) / len(rows)
