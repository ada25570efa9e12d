"""The optimisation loop that both models share: a deadline, weight averaging and early stopping."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
    steps: int
    learning_rate: float
    one_cycle: bool
    """Warm up, then anneal to zero at the last step or the deadline, whichever comes first."""
    average: float
    """The decay of the moving average of the weights. The average is what is validated and kept."""
    weight_decay: float = 0.0
    checks: int = 20
    patience: int = 4


class Optimiser(Generic[N]):
    def __init__(self, network: N, schedule: Schedule) -> None:
        self.network = network
        self.averaged = copy.deepcopy(network).eval().requires_grad_(False)
        self._schedule = schedule
        self._weights = list(network.parameters())
        self._averages = list(self.averaged.parameters())
        self._adam = torch.optim.AdamW(self._weights, weight_decay=schedule.weight_decay, fused=True)
        self._steps = 0

    def run(self, steps: Steps, validate: Callable[[N], float] | None, budget: Budget) -> N:
        """Train, and return the network that validated best or, with no validation, the last."""
        schedule = self._schedule
        best, best_error, waited, checked = None, math.inf, 0, 0
        for done in self._train(steps, schedule.steps, budget):
            if validate and int(done * schedule.checks) > checked:
                checked, error = int(done * schedule.checks), validate(self.averaged)
                # Errors are noisy at a high rate, so a cycle is never cut short in its first half.
                waited += not schedule.one_cycle or done > 0.5
                if error < best_error:
                    best, best_error, waited = (copy.deepcopy(self.averaged), self._steps), error, 0
                if waited == schedule.patience:
                    break
        if best:
            self.averaged.load_state_dict(best[0].state_dict())
            self._steps = best[1]
        return copy.deepcopy(self.averaged)

    def resume(self, steps: Steps, share: float, budget: Budget) -> N:
        """Go on from the network that `run` returned, for a `share` of the steps that it had taken."""
        self.network.load_state_dict(self.averaged.state_dict())
        for _ in self._train(steps, math.ceil(share * self._steps), budget):
            pass
        return self.averaged

    def _train(self, steps: Steps, count: int, budget: Budget) -> Iterator[float]:
        """Take at least one step, and after each yield how much of the steps or the time is used."""
        started, seconds, done = time.monotonic(), max(budget.left, 1e-9), 0.0
        self.network.train()
        with ThreadPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
            for taken, terms in enumerate(steps, 1):
                rate = self._schedule.learning_rate * (_cycle(done) if self._schedule.one_cycle else 1)
                self._step(terms, pool, rate)
                done = min(max(taken / count, (time.monotonic() - started) / seconds), 1.0)
                budget.report(done)
                yield done
                if done == 1:
                    return

    def _step(self, terms: Sequence[Loss], pool: ThreadPoolExecutor, rate: float) -> None:
        gradients = partial(_gradients, self._weights)
        parts = list(pool.map(gradients, terms)) if len(terms) > 1 else [gradients(terms[0])]
        for weight, first, *others in zip(self._weights, *parts, strict=True):
            weight.grad = sum(others, first).contiguous()
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self._steps += 1
        decay = min(self._schedule.average, self._steps / (9 + self._steps))
        with torch.no_grad():
            for average, weight in zip(self._averages, self._weights, strict=True):
                average.lerp_(weight, 1 - decay)


def _gradients(weights: list[nn.Parameter], term: Loss) -> tuple[Tensor, ...]:
    loss = term()
    if not loss.isfinite():
        raise TrainingError("The loss is no longer finite, so training stopped.")
    return torch.autograd.grad(loss, weights)


def _cycle(done: float, warm_up: float = 0.1) -> float:
    if done < warm_up:
        return 0.04 + 0.96 * done / warm_up
    return (1 + math.cos(math.pi * (done - warm_up) / (1 - warm_up))) / 2
