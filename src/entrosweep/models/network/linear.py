"""Networks whose loop laws are linear."""

import numpy as np

from entrosweep.core.model import Array, Cells
from entrosweep.inputs.network import Network
from entrosweep.models.network.conditions import Conditions, Evidence, Perturbations
from entrosweep.models.network.sensors import Sensors
from entrosweep.networks.inference import Solver
from entrosweep.networks.islands import cut_off
from entrosweep.networks.system import ABSENT, CLOSED, Estimate, Graph, Scenarios


def graph_of(network: Network, priors: Array, sensors: Sensors) -> Graph:
    pairs = sensors.pairs
    tail, head = np.r_[network.tail, pairs[0]], np.r_[network.head, pairs[1]]
    tail, head, quantity = (part.astype(np.uint32) for part in (tail, head, np.r_[priors, sensors.quantity]))
    return Graph(len(network.node_ids), len(network.edge_ids), tail, head, quantity, len(priors))


def out_of_reach(graph: Graph, closed: Array, cut: Array) -> Array:
    """By scenario and quantity: it is on a closed edge or touches a node that is cut off."""
    links = cut[:, graph.tail] | cut[:, graph.head]
    return np.hstack([links[:, graph.flows] | closed, cut, cut, links[:, graph.edges :]])


def unstated(graph: Graph, closed: Array, cut: Array, priors: int) -> Array:
    """By scenario and statement: it does not count. A meter on a closed edge does."""
    lost = out_of_reach(graph, np.zeros_like(closed), cut)[:, graph.quantity]
    lost[:, :priors] = out_of_reach(graph, closed, cut)[:, graph.quantity[:priors]]
    return lost


def side_by_side(rows: int, left: Array, right: Array | None) -> Array:
    """The priors' columns and then the sensors', each broadcast to `rows`."""
    split = left.shape[1]
    joined = np.empty((rows, split + (0 if right is None else right.shape[1])))
    joined[:, :split] = left
    if right is not None:
        joined[:, split:] = right
    return joined


class LinearNetwork:
    shares_factors = True
    """A scenario's replicates have the same variances."""

    def __init__(self, network: Network, priors: Perturbations, sensors: Sensors) -> None:
        self.network, self.priors = network, priors
        self.graph = graph_of(network, priors.quantity, sensors)
        self.solver = Solver(self.graph)
        self.closed = np.isinf(network.resistance)[None]
        regulators = np.isnan(network.resistance) & np.isnan(network.flow)
        self.valves = {
            node: valves
            for node in np.flatnonzero(priors.anchor & ~np.isnan(network.inflow) & regulators.any()).tolist()
            if len(valves := np.flatnonzero(regulators & ((network.tail == node) | (network.head == node))))
        }
        """The valves that hold each regulated node. Its potential is fixed, but it is no source."""
        held = np.isin(np.arange(self.graph.nodes), list(self.valves))
        self.sources = priors.anchor & ~held
        for stand_in in (
            (np.isnan(network.inflow), held) if self.valves else ()
        ):  # in a part with no reservoir
            self.sources |= stand_in & self.cut_off(self.closed)[0] & ~self.cut_off(self.closed, held)[0]
        self.cut = self.cut_off(self.closed)

    def cut_off(self, closed: Array, sources: Array | None = None) -> Array:
        cut: Array = cut_off(
            self.graph.tail, self.graph.head, self.sources if sources is None else sources, closed
        )
        return cut

    def prior_mean(self, scenarios: Cells) -> Array:
        return np.atleast_2d(self.priors.mean)

    def world(self, conditions: Conditions) -> "LinearWorld":
        return LinearWorld(self, conditions)


class LinearWorld:
    def __init__(self, base: LinearNetwork, conditions: Conditions) -> None:
        graph, network, count = base.graph, base.network, conditions.scenarios.size
        self.solver, self.prior_variance = base.solver, conditions.variance
        self.closed, self.cut = base.closed.repeat(count, 0), base.cut.repeat(count, 0)
        if len(out := np.flatnonzero(conditions.outage >= 0)):
            self.closed[out, conditions.outage[out]] = True
            self.cut[out] = base.cut_off(self.closed[out])
        self.islanded = np.asarray((self.cut & ~network.dormant).any(1))
        self.resistance = np.empty((count, graph.edges))
        np.multiply(conditions.factor, np.where(base.closed, 0.0, network.resistance), out=self.resistance)
        self.offset = network.offset[None].repeat(count, 0)
        self.unstated: Array | None = None
        if self.closed.any() or self.cut.any():
            self.resistance[out_of_reach(graph, self.closed, self.cut)[:, graph.flows]] = CLOSED
            self.unstated = unstated(graph, self.closed, self.cut, len(base.priors.quantity))
            for node, valves in base.valves.items():
                prior = np.searchsorted(base.priors.quantity, graph.edges + graph.nodes + node)
                self.unstated[:, prior] |= self.closed[:, valves].all(1) & ~base.sources[node]

    def infer(self, evidence: Evidence, variances: bool = False, multipliers: int = 0) -> Estimate:
        variance = side_by_side(len(self.resistance), self.prior_variance, evidence.sensor_variance)
        if self.unstated is not None:
            variance[self.unstated[:, : variance.shape[1]]] = ABSENT
        value = side_by_side(evidence.first_cell[-1], evidence.prior_mean, evidence.readings)
        scenarios = Scenarios(self.resistance, self.offset, variance, evidence.first_cell, value)
        return self.solver.infer(scenarios, variances, multipliers)
