"""Water networks: linear inference, repeated about EPANET's solution until its mean obeys the true laws."""

import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array, Cells, Setup
from entrosweep.core.status import Status
from entrosweep.inputs.epanet import Hydraulics, Town
from entrosweep.models.network.conditions import Conditions, Evidence, Perturbations, column, labels_of
from entrosweep.models.network.linear import graph_of, side_by_side, unstated
from entrosweep.models.network.sensors import Sensors
from entrosweep.networks.inference import Solver
from entrosweep.networks.islands import cut_off
from entrosweep.networks.system import ABSENT, CLOSED, NO_LAW, Estimate, Scenarios

MAX_ROUNDS = 40
FULL_STEPS = 6
"""After this many rounds the steps shrink, which stills a pipe whose flow keeps reversing."""
TOLERANCE = 1e-6
"""How far the mean may lie from the true laws' solution at its own demands, over the largest value."""
FIRST_ACCURACY = 1e-5
"""Of the solution at the prior mean. The toolkit's further trials only settle pipes with next to no flow."""


class WaterNetwork:
    shares_factors = False
    """Each replicate has its own tangent."""

    def __init__(self, town: Town, priors: Perturbations, sensors: Sensors, setup: Setup) -> None:
        network, self.priors, self.lock = town.network, priors, threading.Lock()
        for name, edge in list(priors.resistances.items())[1:]:
            if not town.is_pipe[edge].all():
                raise InputError(
                    f"{name}: that link is a pump or a valve. Only a pipe's loss can be multiplied."
                )
            if min(labels_of(setup, name), default=1) <= 0:
                raise InputError(
                    f"{name} must stay above 0 in a water network. To close the pipe, use outage."
                )
        content = setup.files.read(network.name)
        self.town_at = lru_cache(32)(lambda hour: Town(content, network.name, hour) if hour else town)
        self.town_at(max(labels_of(setup, "hour"), default=0))  # fails now if EPANET cannot get that far
        potentials = len(network.edge_ids) + len(network.node_ids)
        self.held = np.where(town.held_node < 0, town.regulators, potentials + town.held_node)
        self.graph = graph_of(network, np.r_[priors.quantity, self.held], sensors)
        self.solver = Solver(self.graph)
        self.junctions = priors.quantity[priors.inflows] - self.graph.edges
        self.dormant = lru_cache(None)(self._dormant)

    def prior_mean(self, scenarios: Cells) -> Array:
        networks = [self.town_at(hour).network for hour in column(scenarios, "hour")[:, 0].tolist()]
        quantities = [np.r_[network.flow, network.inflow, network.potential] for network in networks]
        return np.array(quantities)[:, self.priors.quantity]

    def world(self, conditions: Conditions) -> "WaterWorld":
        return WaterWorld(self, conditions)

    def cut_off(self, closed: Array) -> Array:
        cut: Array = cut_off(self.graph.tail, self.graph.head, self.priors.anchor, closed[None])[0]
        return cut

    def _dormant(self, hour: float) -> Array:
        """The nodes that the unperturbed network cuts off, as between a stopped pump and a shut valve."""
        town = self.town_at(hour)
        return Scenario.settle(
            self, town, np.ones(self.graph.edges), -1, np.nan_to_num(town.network.inflow)
        ).cut


@dataclass
class Scenario:
    """One perturbed network, and its solution at the prior mean."""

    base: WaterNetwork
    town: Town
    factor: Array
    outage: int
    inflow: Array
    closed: Array
    cut: Array
    solution: Hydraulics | None = None

    @classmethod
    def settle(cls, base: WaterNetwork, town: Town, factor: Array, outage: int, inflow: Array) -> "Scenario":
        """Drop the demands that no source can reach. Left in, EPANET would draw them through closed links."""
        closed = town.shut.copy()
        closed[outage] |= outage >= 0
        scenario = cls(base, town, factor, outage, inflow, closed, base.cut_off(closed))
        while (solution := scenario.solve(inflow, True, FIRST_ACCURACY)) is not None:
            shut = scenario.closed | (solution.closed & ~scenario.isolated)
            if not inflow[(cut := base.cut_off(shut)) & ~scenario.cut].any():
                scenario.closed, scenario.cut, scenario.solution = shut, cut, solution
                break
            scenario.closed = scenario.closed | (shut & (cut[town.network.tail] | cut[town.network.head]))
            scenario.cut = cut
        return scenario

    @property
    def isolated(self) -> Array:
        isolated: Array = self.cut[self.town.network.tail] | self.cut[self.town.network.head]
        return isolated

    def solve(self, inflow: Array, afresh: bool, accuracy: float = TOLERANCE) -> Hydraulics | None:
        if afresh:
            self.town.start(self.factor, self.outage, self.isolated)
        return self.town.solve(np.where(self.cut, 0.0, inflow), accuracy)

    def net_inflow(self, flow: Array) -> Array:
        network, nodes = self.town.network, len(self.cut)
        return np.bincount(network.tail, flow, nodes) - np.bincount(network.head, flow, nodes)

    def quantities(self, solution: Hydraulics) -> Array:
        graph, head = self.base.graph, solution.head
        differences = head[graph.tail[graph.edges :]] - head[graph.head[graph.edges :]]
        return np.concatenate([solution.flow, self.net_inflow(solution.flow), head, differences])

    def tangent(self, solution: Hydraulics, variance: Array, value: Array) -> Scenarios:
        """The linear network about a solution. The regulators' statements go between priors and sensors."""
        graph, regulators, split = self.base.graph, self.town.regulators, len(self.base.priors.quantity)
        closed = solution.closed | self.isolated
        holding = solution.regulating & ~closed[regulators]
        resistance = np.where(closed, CLOSED, solution.slope)
        resistance[regulators[holding]] = NO_LAW
        variance = np.concatenate([variance[:split], np.where(holding, 0.0, ABSENT), variance[split:]])
        value = np.concatenate([value[:split], self.quantities(solution)[self.base.held], value[split:]])
        if self.cut.any():
            lost = unstated(graph, self.closed[None], self.cut[None], split + len(regulators))
            variance[lost[0, : len(value)]] = ABSENT
        return Scenarios(resistance[None], solution.offset[None], variance[None], np.arange(2), value[None])

    def agrees(self, mean: Array, solution: Hydraulics) -> bool:
        """Whether the mean solves the true laws, allowing for what EPANET leaks through closed links."""
        graph, junctions = self.base.graph, self.base.junctions
        leak = abs(self.net_inflow(solution.flow) - mean[graph.inflows])[junctions].sum()
        largest, network = abs(solution.flow).max(), self.town.network
        allowed = TOLERANCE * largest + min(leak, 1e-3 * largest + 1e-6) + 1e-8
        shift = mean[graph.potentials] - solution.head
        has_law = ~(solution.closed | self.isolated)
        has_law[self.town.regulators[solution.regulating]] = False
        loss_gap = abs(shift[network.tail] - shift[network.head]) - solution.slope * allowed
        return bool(
            abs(mean[graph.flows] - solution.flow).max() <= allowed
            and not (loss_gap[has_law] > TOLERANCE * abs(solution.head[~self.cut]).max()).any()
        )

    def infer(self, variance: Array, value: Array, variances: bool, multipliers: int) -> Estimate:
        """Gauss-Newton on the demands, with EPANET solving the true laws at each step."""
        base, graph = self.base, self.base.graph
        inflow = np.zeros(graph.nodes)
        inflow[base.junctions] = value[base.priors.inflows]
        solution, afresh = self.solution, True
        if not np.array_equal(inflow, self.inflow):
            solution, afresh = self.solve(inflow, afresh), False
        sensed = bool((variance[len(base.priors.quantity) :] < ABSENT).any())
        estimate, agreed = base.solver.blank(1, 1, variances, multipliers), False
        for round_ in range(MAX_ROUNDS):
            if solution is None:
                break
            if solution.starved:
                estimate.status[0] = Status.INFEASIBLE
                return estimate
            if not sensed and not variances and not multipliers:
                estimate.mean[0], estimate.status[0] = self.quantities(solution), Status.OK
                return estimate
            estimate = base.solver.infer(self.tangent(solution, variance, value), variances, multipliers)
            if estimate.status[0] in (Status.UNDETERMINED, Status.NOT_CONVERGED):
                return estimate
            step = 1.0 if round_ < FULL_STEPS else 0.5
            target = estimate.mean[0, graph.inflows]
            if sensed:
                solution, afresh = self.solve(target, afresh), False
            if solution is not None and self.agrees(estimate.mean[0], solution):
                if estimate.status[0] == Status.OK or agreed:  # exact sensors may differ only on the tangent
                    return estimate
                agreed = True
            elif not sensed:
                break
            inflow = inflow + step * (target - inflow)
            if step < 1:
                solution = self.solve(inflow, afresh)
        estimate.status[0] = Status.NOT_CONVERGED
        return estimate


class WaterWorld:
    """Every scenario has one cell."""

    def __init__(self, base: WaterNetwork, conditions: Conditions) -> None:
        self.base, self.prior_variance, count = base, conditions.variance, conditions.scenarios.size
        inflows = np.zeros((count, base.graph.nodes))
        inflows[:, base.junctions] = conditions.mean[:, base.priors.inflows]
        factors = np.broadcast_to(conditions.factor, (count, base.graph.edges))
        hours = conditions.scenarios["hour"].tolist()
        with base.lock:
            self.scenarios = [
                Scenario.settle(base, base.town_at(hour), factor, outage, inflow)
                for hour, factor, outage, inflow in zip(
                    hours, factors, conditions.outage.tolist(), inflows, strict=True
                )
            ]
            self.cut = np.array([scenario.cut for scenario in self.scenarios])
            dormant = np.array([base.dormant(hour) for hour in hours]) if self.cut.any() else self.cut
        self.closed = np.array([scenario.closed for scenario in self.scenarios])
        self.islanded = np.asarray((self.cut & (~dormant | (inflows != 0))).any(1))

    def infer(self, evidence: Evidence, variances: bool = False, multipliers: int = 0) -> Estimate:
        count = len(self.scenarios)
        variance = side_by_side(count, self.prior_variance, evidence.sensor_variance)
        value = side_by_side(count, evidence.prior_mean, evidence.readings)
        with self.base.lock:
            parts = [
                scenario.infer(variance[s], value[s], variances, multipliers)
                for s, scenario in enumerate(self.scenarios)
            ]
        return Estimate(*map(np.concatenate, zip(*parts, strict=True)))
