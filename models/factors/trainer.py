"""Training the factor model: one chain, which samples on the training split and then on all the ratings."""

from tastegraph.models.factors.config import FactorsConfig
from tastegraph.models.factors.gibbs import Sampler
from tastegraph.models.factors.scorer import FactorScorer
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.trainer import Fit, Task, Trainer

_SHARE_ON_SPLIT = 0.3


class FactorTrainer(Trainer):
    def __init__(self, task: Task[FactorsConfig]) -> None:
        self._task = task

    def fit(self, budget: Budget) -> Fit:
        task, data, holdout = self._task, self._task.data, self._task.data.holdout
        sampler, sweeps = Sampler(task.config, data.levels, holdout.graph, data.rng(task.name)), task.config.sweeps
        on_split = sampler.run(holdout.graph, round(_SHARE_ON_SPLIT * sweeps) or 1, budget.part(0, _SHARE_ON_SPLIT))
        on_split.shift += data.mean_residual(FactorScorer(on_split, holdout.graph, data.scale), holdout.train)
        if len(holdout.validation):
            task.validate(on_split, holdout.validation)
        served = sampler.run(data.graph, sweeps, budget.part(_SHARE_ON_SPLIT, 1))
        served.shift += data.mean_residual(FactorScorer(served, data.graph, data.scale), data.ratings)
        return Fit(on_split, served, sampler.cut_short)
