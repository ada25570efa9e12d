"""The optimisation loop of the graph models: a deadline, weight averaging and early stopping."""

import copy
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tastegraph.models.arrays import Ints
from tastegraph.models.optimisation import distributed
from tastegraph.models.optimisation.budget import Budget

N = TypeVar("N", bound=nn.Module)


class Term(NamedTuple):
    """Part of a step's loss."""

    loss: Callable[[], Tensor]
    halves: Callable[[], Sequence["Term"]] = tuple
    """Terms that add up to this one, should it not fit in the device's memory."""

    @classmethod
    def over(cls, rows: Ints, share: float, loss_of: Callable[[Ints, float], Callable[[], Tensor]]) -> "Term":
        """`loss_of` prepares the loss of some rows, weighted by their share of the step."""

        def halves() -> list[Term]:
            parts = np.array_split(rows, 2) if len(rows) > 1 else []
            return [cls.over(part, share * len(part) / len(rows), loss_of) for part in parts]

        return cls(loss_of(rows, share), halves)


NextStep = Callable[[], Sequence[Term]]
"""Each call gives the next step's loss, as terms to add. Several terms are computed in parallel threads, and under
torchrun each process has its own."""


def shuffled_batches(count: int, size: int, rng: np.random.Generator) -> Callable[[], Ints]:
    """Each call gives the next batch of at most `size` of `count` rows. Every epoch is shuffled anew."""
    epoch: deque[Ints] = deque()

    def next_batch() -> Ints:
        if not epoch:
            epoch.extend(np.array_split(rng.permutation(count), math.ceil(count / size)))
        return epoch.popleft()

    return next_batch


class TrainingError(Exception):
    """Training cannot give a usable model."""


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
    fewest_steps: int = 1
    """Between two checks. Where time sets the progress, patience would otherwise run out before learning began."""
    snapshots: Sequence[float] = ()
    """The progress at which to keep earlier weights, for an ensemble."""


class _Summed(nn.Module):
    """A step's loss as a module's forward pass, which is what DistributedDataParallel watches."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, terms: Sequence[Term]) -> Tensor:
        # The processes' gradients are averaged, and their terms are meant to add up.
        return torch.stack([term.loss() for term in terms]).sum() * distributed.size()


class Optimiser(Generic[N]):
    """Adam, with an exponential moving average of the weights: after step `t`,
    `average = d average + (1 - d) weights`, with `d = min(schedule.average, t / (t + 9))`."""

    def __init__(self, network: N, schedule: Schedule) -> None:
        self.network = network
        self._ddp = (
            DistributedDataParallel(_Summed(network), broadcast_buffers=False) if distributed.size() > 1 else None
        )
        self.averaged = copy.deepcopy(network).eval().requires_grad_(False)
        self.snapshots: list[N] = []
        self._schedule = schedule
        self._weights = list(network.parameters())
        self._averages = list(self.averaged.parameters())
        self._adam = torch.optim.Adam(self._weights, fused=True)
        self._steps, self._done, self._checked, self._waited = 0, 0.0, 0, 0
        self._checked_step = 0
        self._best: tuple[N, int] | None = None
        self._best_error = math.inf

    def run(self, next_step: NextStep, validate: Callable[[N], float] | None, budget: Budget, until: float = 1.0) -> N:
        """Train on to a progress of `until`, and return the network that validated best or else the last."""
        if not self._stopped:
            self._train(next_step, self._schedule.steps, budget, until, partial(self._stops_early, validate, until))
        return self._best[0] if self._best else copy.deepcopy(self.averaged)

    @property
    def _stopped(self) -> bool:
        return self._done == 1 or 0 < self._schedule.patience == self._waited

    @property
    def cut_short(self) -> bool:
        """Whether the clock ended `run` before half of the steps were taken, and not its patience."""
        return self._steps < self._schedule.steps / 2 and not 0 < self._schedule.patience == self._waited

    def resume(self, next_step: NextStep, share: float, budget: Budget) -> N:
        """Go on from the weights that `run` returned, for a `share` of the steps that they had taken."""
        best, taken = self._best or (self.averaged, self._steps)
        with torch.no_grad():
            for weight, average, kept in zip(self._weights, self._averages, best.parameters(), strict=True):
                weight.copy_(kept)
                average.copy_(kept)
        self._done = 0.0
        self._train(next_step, math.ceil(share * taken), budget, 1.0, lambda: False)
        self.averaged.load_state_dict(dict(self.network.named_buffers()), strict=False)
        return self.averaged

    def _train(self, next_step: NextStep, count: int, budget: Budget, until: float, stop: Callable[[], bool]) -> None:
        """Take at least one step, and ask `stop` after each. The budget's end is a progress of `until`."""
        started, seconds, first = time.monotonic(), max(budget.left, 1e-9), self._done
        self.network.train()
        with single_threaded_workers() as (pool, threads):
            for taken in itertools.count(1):
                self._step(next_step(), pool, threads, self._schedule.rate(self._done))
                timed = (until - first) * (time.monotonic() - started) / seconds
                self._done = distributed.agreed(min(first + max(taken / count, timed), until))
                budget.report((self._done - first) / (until - first))
                if stop() or self._done == until:
                    return

    def _stops_early(self, validate: Callable[[N], float] | None, until: float) -> bool:
        """Take a snapshot and validate, if either is due. True once the patience has run out."""
        schedule, done = self._schedule, self._done
        if len(self.snapshots) < sum(done >= point for point in schedule.snapshots):
            self.snapshots.append(copy.deepcopy(self.averaged))
        is_due = self._steps - self._checked_step >= schedule.fewest_steps or done == until
        if not (schedule.patience and is_due and int(done * schedule.checks) > self._checked):
            return False
        self._checked, self._checked_step = int(done * schedule.checks), self._steps
        error = distributed.agreed(validate(self.averaged) if validate and distributed.leads() else math.nan)
        if math.isnan(error):
            return False
        self._waited += done > schedule.patient_until
        if error < self._best_error:
            self._best, self._best_error, self._waited = (copy.deepcopy(self.averaged), self._steps), error, 0
        return self._stopped

    def _step(self, terms: Sequence[Term], pool: ThreadPoolExecutor, threads: int, rate: float) -> None:
        if self._ddp:
            self._adam.zero_grad()
            _finite(self._ddp(terms)).backward()
        else:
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
def single_threaded_workers(most: int | None = None) -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """Torch's thread count is per thread, but setting it also changes what later threads start with."""
    threads = torch.get_num_threads()
    workers = min(threads, most or threads)
    try:
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool, workers
    finally:
        torch.set_num_threads(threads)


def _gradients(weights: list[nn.Parameter], term: Term) -> Sequence[Tensor]:
    try:
        return torch.autograd.grad(_finite(term.loss()), weights)
    except torch.OutOfMemoryError:
        if not (halves := term.halves()):
            raise
    # Outside the handler, whose traceback would keep the failed attempt's memory.
    return [one + other for one, other in zip(*(_gradients(weights, half) for half in halves), strict=True)]


def _finite(loss: Tensor) -> Tensor:
    if not loss.isfinite():
        raise TrainingError("The loss is no longer finite (NaN or infinite), so training stopped.")
    return loss


def one_cycle(done: float, warm_up: float = 0.1) -> float:
    """A share of the peak rate: a short rise, then a cosine down to zero."""
    if done < warm_up:
        return 0.04 + 0.96 * done / warm_up
    return (1 + math.cos(math.pi * (done - warm_up) / (1 - warm_up))) / 2
