"""One batch of cells: draw the true states, read the sensors, infer, and work out the outputs."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from entrosweep.core.model import Array, Cells
from entrosweep.core.status import Status
from entrosweep.core.streams import Stream
from entrosweep.models.network.conditions import Conditions, Evidence, Perturbations, World, column
from entrosweep.models.network.linear import out_of_reach
from entrosweep.models.network.sensors import Sensors
from entrosweep.networks.system import ABSENT, Estimate, Graph

NORMAL_95 = 1.959963984540054
KNOWN_EXACTLY = 1e-10
"""A flow with less than this share of the largest prior variance does not count in the coverage."""


class Physics(Protocol):
    """A kind of network."""

    graph: Graph
    shares_factors: bool

    def prior_mean(self, scenarios: Cells) -> Array: ...

    def world(self, conditions: Conditions) -> World: ...


@dataclass(frozen=True)
class Group:
    """What all batches share."""

    physics: Physics
    priors: Perturbations
    sensors: Sensors
    seed: int


class Batch:
    """Cells sorted by scenario. Each solve is made when an output first needs it."""

    def __init__(self, group: Group, cells: Cells, first_cell: Array, wanted: Collection[str]) -> None:
        self.group, self.cells, self.first_cell, self.wanted = group, cells, first_cell, wanted
        self.graph, self.scenarios = group.physics.graph, cells.take(first_cell[:-1])
        mean = group.physics.prior_mean(self.scenarios)
        self.actual = self.believed = group.priors.conditions(self.scenarios, mean, np.ones((1, 1), bool))
        self.world = self.believed_world = group.physics.world(self.actual)
        if not (informed := column(self.scenarios, "estimator") == "informed").all():
            self.believed = group.priors.conditions(self.scenarios, mean, informed)
            self.believed_world = group.physics.world(self.believed)
        self.sensor_variance = group.sensors.variances(self.scenarios)
        self.lost = None
        if self.world.cut.any() or self.world.closed.any():
            self.lost = out_of_reach(self.graph, self.world.closed, self.world.cut)
            gone = self.lost
            if (
                group.sensors.observations is not None
            ):  # a real reading counts even where the file says "closed"
                out = self.actual.outage[:, None] == np.arange(self.graph.edges)
                gone = out_of_reach(self.graph, out, self.world.cut)
            self.sensor_variance = np.where(gone[:, group.sensors.quantity], ABSENT, self.sensor_variance)
        self.present = self.sensor_variance < ABSENT
        self.sensed = np.asarray(self.present.any(1))

    def _by_cell(self, by_scenario: Array) -> Array:
        """Rows that broadcast against the cells."""
        if len(by_scenario) in (1, self.cells.size):
            return by_scenario
        return np.repeat(by_scenario, np.diff(self.first_cell), axis=0)

    def _normals(self, name: str, count: int) -> Array:
        return Stream(self.group.seed, name).normals(column(self.cells, "replicate")[:, 0], count)

    @cached_property
    def truth(self) -> Estimate:
        """Fitting the laws to priors whose means are themselves drawn gives a draw of the lawful prior."""
        spread = self._by_cell(np.sqrt(self.actual.variance)) * self._normals(
            "truth", len(self.group.priors.sd)
        )
        return self.world.infer(Evidence(self.first_cell, self._by_cell(self.actual.mean) + spread))

    @cached_property
    def prior(self) -> Estimate:
        """From the priors and the laws alone, with one cell a scenario."""
        if self.sensed.any():
            variances = any(name.endswith("_maxent") for name in self.wanted)
        else:
            variances = any("variance" in name or name == "coverage" for name in self.wanted)
        return self.believed_world.infer(
            Evidence(np.arange(len(self.first_cell)), self.believed.mean), variances
        )

    @cached_property
    def posterior(self) -> Estimate:
        if not self.sensed.any():
            prior = self.prior
            return prior._replace(
                **{f: self._by_cell(getattr(prior, f)) for f in ("status", "mean", "misfit")}
            )
        if (observations := self.group.sensors.observations) is not None:
            readings = observations.value[None]
        else:
            noise = column(self.cells, "noise") * self._normals("noise", self.graph.edges)
            readings = self.truth.mean[:, self.graph.flows] + noise
            readings[self.truth.status != Status.OK] = 0.0
        evidence = Evidence(
            self.first_cell, self._by_cell(self.believed.mean), self.sensor_variance, readings
        )
        variances = any(name.endswith("_variance") or name == "coverage" for name in self.wanted)
        multipliers = 2 if "normalised_residual" in self.wanted else int("multiplier" in self.wanted)
        return self.believed_world.infer(evidence, variances, multipliers)

    def status(self) -> Array:
        status = self.posterior.status
        if self.sensed.any() and self.group.sensors.observations is None:
            no_truth = self._by_cell(self.sensed) & (self.truth.status != Status.OK)
            status = np.where(no_truth, self.truth.status, status)
        return np.where((status == Status.OK) & self._by_cell(self.world.islanded), Status.ISLANDED, status)

    def output(self, name: str) -> Array:
        """Rows that broadcast against the cells. They mean nothing where the status is a refusal."""
        match name.split("_"):
            case ["flow" | "inflow" | "potential" as kind]:
                return self._reachable(self.posterior.mean, kind)
            case [kind, "variance"]:
                return self._reachable(self._by_cell(self.posterior.variance), kind)
            case [kind, "variance", "maxent"]:
                return self._reachable(self._by_cell(self._maxent_variance), kind)
        result: Array = getattr(self, f"_{name}")()
        return result

    def _reachable(self, by_quantity: Array, kind: str) -> Array:
        """One kind of quantity, with NaN in the part that is cut off."""
        part = getattr(self.graph, f"{kind}s")
        if self.lost is None or not self.world.cut.any():
            return by_quantity[:, part]
        if kind == "potential":
            blank = self.world.cut
        else:
            blank = self.lost[:, part] & self.world.islanded[:, None]
            blank = blank & ~self.world.closed if kind == "flow" else blank
        return np.where(self._by_cell(blank), np.nan, by_quantity[:, part])

    @cached_property
    def _maxent_variance(self) -> Array:
        """Linear constraints bind only the mean, so a flow with a prior keeps that prior's variance."""
        variance, quantity = self.prior.variance.copy(), self.group.priors.quantity
        variance[:, quantity] = self.believed.variance
        variance[:, self.graph.flows][self.believed_world.closed] = 0.0
        variance[self.prior.status == Status.NOT_CONVERGED] = np.nan
        return variance

    def _multiplier(self) -> Array:
        multiplier = self.posterior.multiplier if self.sensed.any() else 0.0
        return np.where(self._by_cell(self.present), multiplier, np.nan)

    def _normalised_residual(self) -> Array:
        """0 for a sensor that nothing else can check."""
        if not self.sensed.any():
            return self._multiplier()
        spread = self.posterior.multiplier_variance
        with np.errstate(divide="ignore"):
            scale = np.where(spread > 0, 1 / np.sqrt(spread), 0.0)
        residual: Array = self._multiplier() * self._by_cell(scale)
        return residual

    def _chi2(self) -> Array:
        """What the sensors add to the misfit that the priors have with the laws."""
        prior = self._by_cell(self.prior.misfit) if self.group.priors.may_conflict else 0.0
        return np.where(self._by_cell(self.sensed), np.maximum(self.posterior.misfit - prior, 0.0), 0.0)

    def _chi2_dof(self) -> Array:
        return self._by_cell(
            self.posterior.freedom - (self.prior.freedom if self.group.priors.may_conflict else 0)
        )

    def _lost_inflow(self) -> Array:
        priors = self.group.priors
        cut = self.world.cut[:, priors.quantity[priors.inflows] - self.graph.edges]
        return self._by_cell((self.actual.mean[:, priors.inflows] * cut).sum(1) + 0.0)

    @cached_property
    def _flow_error(self) -> Array:
        error: Array = self.output("flow") - self.truth.mean[:, self.graph.flows]
        error[self.truth.status != Status.OK] = np.nan
        return error

    def _error_truth(self) -> Array:
        known = ~np.isnan(self._flow_error)
        with np.errstate(invalid="ignore"):
            error: Array = np.sqrt((self._flow_error**2).sum(1, where=known) / known.sum(1))
        return error

    def _coverage(self) -> Array:
        variance = self.posterior.variance[:, self.graph.flows]
        counts = variance > KNOWN_EXACTLY * self.believed.variance.max(1, keepdims=True)
        counts = self._by_cell(counts) & ~np.isnan(self._flow_error)
        inside = abs(self._flow_error) <= self._by_cell(NORMAL_95 * np.sqrt(variance))
        with np.errstate(invalid="ignore"):
            share: Array = (inside & counts).sum(1) / counts.sum(1)
        return share
