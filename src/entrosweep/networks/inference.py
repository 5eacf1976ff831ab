"""The posterior of a batch of scenarios, each by the quickest route that is accurate for it."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from entrosweep.core.status import Status
from entrosweep.networks import paired
from entrosweep.networks.system import Estimate, Graph, Scenarios

if TYPE_CHECKING:
    from entrosweep.networks.pivoted import Pivoted


class Solver:
    """Analyses a graph's pattern once, for any number of scenarios. Threads may share it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def _pairing(self) -> paired.Pairing:
        return paired.pair(self.graph)

    @cached_property
    def _pivoted(self) -> "Pivoted":
        from entrosweep.networks.pivoted import Pivoted

        return Pivoted(self.graph)

    def blank(self, count: int, cells: int, variances: bool, multipliers: int) -> Estimate:
        """Room for the estimate of `count` scenarios, with every cell pending."""
        graph = self.graph
        sensors = len(graph.quantity) - graph.priors
        return Estimate(
            status=np.zeros(cells, np.uint8),
            mean=np.zeros((cells, graph.size)),
            variance=np.zeros((count, graph.size if variances or multipliers > 1 else 0)),
            misfit=np.zeros(cells),
            freedom=np.zeros(count, np.int64),
            multiplier=np.zeros((cells, sensors if multipliers else 0)),
            multiplier_variance=np.zeros((count, sensors if multipliers > 1 else 0)),
        )

    def infer(self, scenarios: Scenarios, variances: bool = False, multipliers: int = 0) -> Estimate:
        """The means, and what else is asked for: `multipliers` is 1 for them, 2 for their variances too."""
        graph, out = (
            self.graph,
            self.blank(len(scenarios.resistance), len(scenarios.value), variances, multipliers),
        )
        paired.infer(graph, self._pairing, paired.workspace(graph, self._pairing), scenarios, out)
        if len(left := np.flatnonzero(out.status[scenarios.first_cell[:-1]] == Status.PENDING)):
            self._pivoted.infer(scenarios, left, out)
        return out
