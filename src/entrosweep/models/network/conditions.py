"""What a scenario does to the network: its resistances, its outage and its priors."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array, Cells, Setup
from entrosweep.core.streams import Stream
from entrosweep.inputs.network import Network
from entrosweep.networks.system import Estimate


@dataclass(frozen=True)
class Conditions:
    """Arrays with a row for each scenario, or one row for all."""

    scenarios: Cells
    factor: Array
    """On each edge's resistance."""
    outage: Array
    """The edge that each scenario takes out, or -1."""
    mean: Array
    """Of each prior."""
    variance: Array


@dataclass(frozen=True)
class Evidence:
    """What a batch of cells knows. Scenario s has the cells from first_cell[s] up to first_cell[s + 1]."""

    first_cell: Array
    prior_mean: Array
    """By cell, or one row for all."""
    sensor_variance: Array | None = None
    """By scenario."""
    readings: Array | None = None
    """By cell."""


class World(Protocol):
    """A batch of scenarios of one kind of network."""

    closed: Array
    """By scenario and edge: it is out of service, out, or shut."""
    cut: Array
    """By scenario and node: it has no path to a source."""
    islanded: Array
    """By scenario: more is cut off than the file itself means to be."""

    def infer(self, evidence: Evidence, variances: bool = False, multipliers: int = 0) -> Estimate: ...


def column(cells: Cells, name: str) -> Array:
    """A parameter as a column that broadcasts: one row if it is not swept."""
    return cells.swept[name][:, None] if name in cells.swept else np.array([[cells.fixed[name]]])


def labels_of(setup: Setup, name: str) -> list[Any]:
    """The values that a parameter takes, as far as the setup tells."""
    return list(setup.swept[name].tolist()) if name in setup.swept else [setup.fixed[name]]


class Perturbations:
    """Turns parameter values into conditions. The priors are flows, then inflows, then fixed potentials."""

    def __init__(self, network: Network, setup: Setup) -> None:
        self.network, self.seed = network, setup.seed
        edges, nodes = len(network.edge_ids), len(network.node_ids)
        potential = network.potential.copy()
        if np.isnan(potential).all():
            potential[0] = 0.0
        self.anchor = ~np.isnan(potential)
        means = np.r_[network.flow, network.inflow, potential]
        self.quantity = np.flatnonzero(~np.isnan(means))
        self.mean = means[self.quantity]
        self.sd = np.r_[network.flow_sd, network.inflow_sd, np.zeros(nodes)][self.quantity]
        self.inflows = slice(*np.searchsorted(self.quantity, [edges, edges + nodes]))
        self.may_conflict = bool(self.inflows.start or (self.anchor & ~np.isnan(network.inflow)).any())
        """Whether there may be more priors than the laws leave room for."""
        self.resistances = {"resistance_scale": slice(0, edges)}
        """What each multiplying parameter acts on."""
        self.loads = {"inflow_scale": self.inflows}
        for name in sorted(setup.given):
            kind, _, label = name.partition(":")
            if kind == "resistance":
                edge = network.find("edge", label, name)
                self.resistances[name] = slice(edge, edge + 1)
            elif kind == "inflow":
                if np.isnan(network.inflow[node := network.find("node", label, name)]):
                    raise InputError(f"{name}: the node {label!r} has no prior inflow to multiply.")
                prior = int(np.searchsorted(self.quantity, edges + node))
                self.loads[name] = slice(prior, prior + 1)
        if "outage" in setup.given and "none" in network.edge_ids:
            raise InputError(
                f"outage: {network.name} has an edge called 'none', which means no outage. Rename it."
            )
        for outage in labels_of(setup, "outage"):
            self._edge_out(str(outage))

    def _edge_out(self, label: str) -> int:
        return -1 if label == "none" else self.network.find("edge", label, "outage")

    def conditions(self, scenarios: Cells, mean: Array, applied: Array) -> Conditions:
        """The conditions about the priors' `mean`, perturbed in the rows where the column `applied` holds."""

        def value(name: str, neutral: float = 1.0) -> Array:
            return np.where(applied, column(scenarios, name), neutral)

        def scaled(base: Array, parts: dict[str, slice]) -> Array:
            factors = {name: value(name) for name in parts}
            rows = max([len(base), *map(len, factors.values())])
            result = base if rows == len(base) else np.repeat(base, rows, axis=0)
            for name, part in parts.items():
                result[:, part] *= factors[name]
            return result

        edges, jitter = len(self.network.edge_ids), value("resistance_jitter", 0.0)
        factor = np.ones((1, edges))
        if jitter.any():
            factor = jitter * Stream(self.seed, "jitter").normals(column(scenarios, "scenario")[:, 0], edges)
            np.exp(factor, out=factor)
        factor = scaled(factor, self.resistances)
        mean = scaled(mean.copy(), self.loads)
        variance = np.where(np.isnan(self.sd), column(scenarios, "prior_sd") * mean, self.sd) ** 2
        outage = np.array(
            [self._edge_out(str(label)) for label in column(scenarios, "outage")[:, 0].tolist()]
        )
        outage = np.broadcast_to(np.where(applied[:, 0], outage, -1), scenarios.size)
        return Conditions(scenarios, factor, outage, mean, variance)
