"""Wall time for training, shared out among its stages."""

import time
from collections.abc import Callable
from dataclasses import dataclass

MAX_BUDGET = 7 * 86_400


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
