"""Training GC-MC: on the training split with early stopping, and then a little more on all the ratings."""

from tastegraph.models.gcmc.config import GCMCConfig
from tastegraph.models.gcmc.network import GCMC
from tastegraph.models.gcmc.objective import Objective, schedule
from tastegraph.models.gcmc.scorer import GCMCScorer
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.optimisation.loop import Optimiser
from tastegraph.models.trainer import Fit, GradientTrainer, Task

_REFIT_SHARE = 0.2


class GCMCTrainer(GradientTrainer):
    def __init__(self, task: Task[GCMCConfig]) -> None:
        self._task, data, holdout = task, task.data, task.data.holdout
        self._network = GCMC.for_graph(task.config, data.levels, holdout.graph).to(data.device)
        self._optimiser = Optimiser(self._network, schedule(self._network, len(holdout.train)))
        self._steps = Objective(self._network, holdout.graph, data.rng(task.name)).steps(holdout.train)

    def partial_fit(self, budget: Budget, until: float) -> GCMC:
        task, validation = self._task, self._task.data.holdout.validation
        validate = (lambda network: task.validate(network, validation)) if len(validation) else None
        return self._optimiser.run(self._steps, validate, budget, until)

    def fit(self, budget: Budget) -> Fit:
        """GC-MC has weights for each node, so it goes on to fit the validation ratings too."""
        data, holdout = self._task.data, self._task.data.holdout
        on_split, cut_short = self.partial_fit(budget.part(0, 1 - _REFIT_SHARE), 1.0), self._optimiser.cut_short
        on_split.shift += data.mean_residual(GCMCScorer(on_split, holdout.graph, data.scale), holdout.train)
        self._network.learn_degrees(data.graph)
        steps = Objective(self._network, data.graph, data.rng(f"{self._task.name} again")).steps(data.ratings)
        served = self._optimiser.resume(steps, _REFIT_SHARE, budget.part(1 - _REFIT_SHARE, 1))
        served.shift += data.mean_residual(GCMCScorer(served, data.graph, data.scale), data.ratings)
        return Fit(on_split, served, cut_short)
