"""The optimisation loop that both models share: a deadline, weight averaging and early stopping."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

N = TypeVar("N", bound=nn.Module)
Loss = Callable[[], Tensor]
Steps = Iterator[Sequence[Loss]]
"""Each step's loss, as terms to add. Several terms are computed in parallel threads."""


class TrainingError(Exception):
    """Training cannot give a usable model."""


@dataclass(frozen=True)
class Budget:
    """A span of `time.monotonic()`, and whom to tell how much of the work is done."""

    deadline: float
    report: Callable[[float], None] = lambda done: None

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def part(self, low: float, high: float) -> "Budget":
        """The stage from `low` to `high` of the work. It inherits time that earlier stages left over."""
        self.report(low)
        deadline = time.monotonic() + self.left * (high - low) / (1 - low)
        return Budget(deadline, lambda done: self.report(low + done * (high - low)))


@dataclass(frozen=True)
class Schedule:
    """Progress is the share of the steps or of the time that is used, whichever is greater."""

    steps: int
    rate: Callable[[float], float]
    """The learning rate at each progress."""
    average: float
    """The decay of the moving average of the weights. The average is what is validated and kept."""
    checks: int
    patience: int
    """Stop after this many checks without a new best. 0 never stops early, and keeps the last weights."""
    patient_until: float = 0.0
    snapshots: Sequence[float] = ()
    """The progress at which to keep earlier weights, for an ensemble."""


class Optimiser(Generic[N]):
    def __init__(self, network: N, schedule: Schedule) -> None:
        self.network = network
        self.averaged = copy.deepcopy(network).eval().requires_grad_(False)
        self.snapshots: list[N] = []
        self._schedule = schedule
        self._weights = list(network.parameters())
        self._averages = list(self.averaged.parameters())
        self._adam = torch.optim.Adam(self._weights, fused=True)
        self._steps = 0

    def run(self, steps: Steps, validate: Callable[[N], float] | None, budget: Budget) -> N:
        """Train, and return the network that validated best or, with no validation, the last."""
        schedule = self._schedule
        best, best_error, waited, checked = None, math.inf, 0, 0
        for done in self._train(steps, schedule.steps, budget):
            if len(self.snapshots) < sum(done >= point for point in schedule.snapshots):
                self.snapshots.append(copy.deepcopy(self.averaged))
            if validate and schedule.patience and (int(done * schedule.checks) > checked):
                checked, error = int(done * schedule.checks), validate(self.averaged)
                waited += done > schedule.patient_until
                if error < best_error:
                    best, best_error, waited = (copy.deepcopy(self.averaged), self._steps), error, 0
                if waited == schedule.patience:
                    break
        if best:
            self.averaged, self._steps = best
            self._averages = list(self.averaged.parameters())
        return copy.deepcopy(self.averaged)

    def resume(self, steps: Steps, share: float, budget: Budget) -> N:
        """Go on from the weights that `run` returned, for a `share` of the steps that they had taken."""
        with torch.no_grad():
            for weight, average in zip(self._weights, self._averages, strict=True):
                weight.copy_(average)
        for _ in self._train(steps, math.ceil(share * self._steps), budget):
            pass
        self.averaged.load_state_dict(dict(self.network.named_buffers()), strict=False)
        return self.averaged

    def _train(self, steps: Steps, count: int, budget: Budget) -> Iterator[float]:
        """Take at least one step, and after each yield how much of the steps or the time is used."""
        started, seconds, done = time.monotonic(), max(budget.left, 1e-9), 0.0
        self.network.train()
        with _single_threaded_workers() as (pool, threads):
            for taken, terms in enumerate(steps, 1):
                self._step(terms, pool, threads, self._schedule.rate(done))
                done = min(max(taken / count, (time.monotonic() - started) / seconds), 1.0)
                budget.report(done)
                yield done
                if done == 1:
                    return

    def _step(self, terms: Sequence[Loss], pool: ThreadPoolExecutor, threads: int, rate: float) -> None:
        gradients = partial(_gradients, self._weights)
        parts = list((pool.map if threads > 1 and len(terms) > 1 else map)(gradients, terms))
        for weight, first, *others in zip(self._weights, *parts, strict=True):
            weight.grad = sum(others, first).contiguous()
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self._steps += 1
        decay = min(self._schedule.average, self._steps / (9 + self._steps))
        with torch.no_grad():
            for average, weight in zip(self._averages, self._weights, strict=True):
                average.lerp_(weight, 1 - decay)


@contextmanager
def _single_threaded_workers() -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """Torch's thread count is per thread, but setting it also changes what later threads start with."""
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool, threads
    finally:
        torch.set_num_threads(threads)


def _gradients(weights: list[nn.Parameter], term: Loss) -> tuple[Tensor, ...]:
    loss = term()
    if not loss.isfinite():
        raise TrainingError("The loss is no longer finite, so training stopped.")
    return torch.autograd.grad(loss, weights)


def one_cycle(done: float, warm_up: float = 0.1) -> float:
    """A share of the peak rate: a short rise, then a cosine down to zero."""
    if done < warm_up:
        return 0.04 + 0.96 * done / warm_up
    return (1 + math.cos(math.pi * (done - warm_up) / (1 - warm_up))) / 2
