"""Training IGMC, on the training split alone: it has no weights for any one node, and reads the other ratings live."""

import numpy as np

from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.igmc.network import IGMC, SubgraphNetwork
from tastegraph.models.igmc.objective import Objective, schedule, with_thinned_graphs
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.optimisation.loop import Optimiser
from tastegraph.models.trainer import Fit, GradientTrainer, Task

_VALIDATION_SHARE = 0.1
"""Of the time."""
_FEWEST_TO_VALIDATE = 300


class IGMCTrainer(GradientTrainer):
    def __init__(self, task: Task[IGMCConfig]) -> None:
        self._task, data, holdout = task, task.data, task.data.holdout
        network = SubgraphNetwork(task.config, len(data.levels)).to(data.device)
        self._schedule = schedule(task.config, len(holdout.train))
        self._optimiser = Optimiser(network, self._schedule)
        objective = Objective(network, holdout.graph, data.levels, data.rng(task.name))
        self._steps = with_thinned_graphs(objective, holdout.train, holdout.nodes)

    def partial_fit(self, budget: Budget, until: float) -> IGMC:
        task, levels, holdout = self._task, self._task.data.levels, self._task.data.holdout
        seconds = budget.left * _VALIDATION_SHARE / self._schedule.checks
        sample = holdout.affordable(seconds, self.seconds_a_pair(task.config, holdout.graph))

        def validate(network: SubgraphNetwork) -> float:
            return task.validate(IGMC([network], levels), sample)

        # Checks are compared with each other, so they wait for the last leg, which scores the same ratings each time.
        checked = until == 1 and len(sample) >= min(_FEWEST_TO_VALIDATE, len(holdout.validation)) > 0
        last = self._optimiser.run(self._steps, validate if checked else None, budget, until)
        return IGMC([*self._optimiser.snapshots, last], levels).eval()

    def fit(self, budget: Budget) -> Fit:
        member = self.partial_fit(budget, 1.0)
        return Fit(member, member, self._optimiser.cut_short)

    @staticmethod
    def seconds_a_pair(config: IGMCConfig, graph: RatingGraph) -> float:
        """Linear in the users times the items of a typical rating's subgraph."""
        cap = config.max_nodes_per_hop
        users, items = (np.minimum(side.degree, cap) @ side.degree / graph.count for side in (graph.users, graph.items))
        return float(3e-5 + 7e-9 * users * items)
