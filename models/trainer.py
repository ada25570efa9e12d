"""What a model's trainer is given, and what it must return."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch

from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.holdout import Holdout
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.member import Member, Scorer
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.section import Section

C = TypeVar("C", bound=Section)

_MOST_FOR_A_MEAN = 100_000


@dataclass(frozen=True)
class TrainingSet:
    """What every model is trained from."""

    ratings: Ratings
    graph: RatingGraph
    """Of all the ratings."""
    holdout: Holdout
    levels: Levels
    scale: Scale
    device: torch.device
    seed: int

    def rng(self, purpose: str) -> np.random.Generator:
        """One for each purpose, so that processes that train only some of the models still draw alike."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def mean_residual(self, scorer: Scorer, ratings: Ratings) -> float:
        """`mean(rating - prediction)` over the ratings that a model was fitted to: the intercept that it lacks.

        Models lean towards the commonest rating: the factor model discounts noisy nodes, and GC-MC is surer without
        its dropout. Where nearly all ratings are the same, that alone makes them worse than the mean.
        """
        rows = self.rng("centre").choice(len(ratings), min(len(ratings), _MOST_FOR_A_MEAN), replace=False)
        sample = ratings[rows].sorted()
        return float(np.mean(sample.values - scorer.predict(sample.users, sample.items)))


@dataclass(frozen=True)
class Task(Generic[C]):
    """One model's training."""

    name: str
    config: C
    data: TrainingSet
    validate: Callable[[Member, Ratings], float]
    """A member's RMSE on some validation ratings. Each call adds a point to the learning curve."""


class Fit(NamedTuple):
    on_split: Member
    """It has not seen the validation ratings, so it can be screened, blended and calibrated on them."""
    served: Member
    """It has gone on to learn from them, if it has weights for each node."""
    cut_short: bool
    """Whether the budget ended before half of its steps."""


class Trainer(ABC):
    """Under torchrun, the first process runs it alone."""

    @abstractmethod
    def __init__(self, task: Task[Any]) -> None: ...

    @abstractmethod
    def fit(self, budget: Budget) -> Fit:
        """It takes at least one step, even if no time is left."""

    @staticmethod
    def seconds_a_pair(config: Any, graph: RatingGraph) -> float:
        """A cautious guess at what one prediction costs, or 0 if that is too little to plan for.

        It must read no clock, so that it is the same on any machine.
        """
        return 0.0


class GradientTrainer(Trainer):
    """It can stop part of the way and carry on. Under torchrun, every process runs it and they share its steps."""

    @abstractmethod
    def partial_fit(self, budget: Budget, until: float) -> Member:
        """Train on to the share `until` of the schedule. `fit` does the rest."""
