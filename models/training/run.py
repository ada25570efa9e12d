"""What the stages of one training share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from tastegraph.models.arrays import Ints
from tastegraph.models.config import Config
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.predictor import Predictor
from tastegraph.models.evaluation.metrics import rmse
from tastegraph.models.member import Member
from tastegraph.models.registry import MODELS
from tastegraph.models.trainer import Task, TrainingSet

Observer = Callable[[str, float], None]
"""Told a member's validation RMSE, each time that training measures it."""


@dataclass(frozen=True)
class Run(TrainingSet):
    times: Ints | None
    config: Config
    observe: Observer = lambda member, error: None

    def task(self, name: str) -> Task[Any]:
        return Task(name, self.config.of(name), self, partial(self._validate, name))

    def predictor(self, ensemble: Ensemble) -> Predictor:
        """Over the training split, so that it can be scored on the validation ratings."""
        return Predictor(ensemble, self.holdout.graph, self.scale)

    @cached_property
    def seconds_a_pair(self) -> dict[str, float]:
        """What a prediction is reckoned to cost, for each model where that matters."""
        graph = self.holdout.graph
        costs = {name: entry.trainer.seconds_a_pair(self.config.of(name), graph) for name, entry in MODELS.items()}
        return {name: seconds for name, seconds in costs.items() if seconds}

    def affordable(self, seconds: float) -> Ratings:
        """As many validation ratings as all the models can score in the time."""
        return self.holdout.affordable(seconds, sum(self.seconds_a_pair.values()))

    def _validate(self, name: str, member: Member, ratings: Ratings) -> float:
        predictions = self.predictor(Ensemble({name: member})).rate(ratings.users, ratings.items)
        self.observe(name, error := rmse(predictions, ratings.values))
        return error
