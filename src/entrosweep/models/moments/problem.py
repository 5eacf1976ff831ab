"""One group of the moment model: its layout, and the solution of its cells."""

from collections.abc import Collection, Iterator

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array, Cells, Layout, Setup, Solution, Variable
from entrosweep.core.status import Status
from entrosweep.core.streams import Stream
from entrosweep.models.moments.declarations import OUTPUTS
from entrosweep.models.moments.statement import read_statement
from entrosweep.moments.rules import solve_by_rule
from entrosweep.moments.scan import prior_range
from entrosweep.moments.solver import Solver

MAX_DATA_VALUES = 1 << 22
"""Of the noisy data held at one time."""
MAX_SCANNED = 1 << 17
SCANNED_A_CELL = 400
"""A rule solves a cell at up to about this many betas, besides those of the beta grid."""
SMALL_SIGMA = 1e-10
"""Where sigma is swept, the default beta grid reaches the prior's range for this share of the data's size."""

STUCK = "No positive function fits these data, and beta is too small for double precision. Raise it."


class MomentProblem:
    def __init__(self, setup: Setup) -> None:
        self.seed, self.statement = setup.seed, read_statement(setup)
        betas = np.asarray(setup.swept.get("beta", setup.fixed.get("beta")))
        self.by_rule = betas.dtype.kind not in "fi"
        if self.by_rule and "discrepancy" in betas and np.isnan(self._sigmas_of(setup)).all():
            raise InputError(
                "beta: the rule discrepancy needs to know the noise. Give sigma, sd or covariance, or choose "
                "another rule."
            )
        self.solver = Solver(self.statement.system, self.statement.truth)
        self.beta_grid = self._beta_grid(setup) if self.by_rule else np.empty(0)
        self.layout = self._layout()

    def solve(self, cells: Cells, wanted: Collection[str]) -> Solution:
        noise, beta, sigma = cells["noise"].astype(float), cells["beta"], self._sigma(cells)
        replicate = np.where(noise > 0, cells["replicate"], 0)
        levels, level = np.unique(noise, return_inverse=True)
        labels, label = np.unique(replicate, return_inverse=True)
        path = label * len(levels) + level
        status, outputs = np.empty(cells.size, np.uint8), {}
        for rows in self._parts(path, beta):
            paths, own_path = np.unique(path[rows], return_inverse=True)
            data = self._noisy(levels[paths % len(levels)], labels[paths // len(levels)])
            if self.by_rule:
                rule = str(beta[rows[0]])
                found = solve_by_rule(self.solver, rule, data, own_path, sigma[rows], wanted, self.beta_grid)
            else:
                found = self.solver.solve(data, own_path, beta[rows].astype(float), sigma[rows], wanted)
            if "multipliers" in wanted:
                whiten = self.statement.measurements.whiten
                found["multipliers"] = whiten(found["multipliers"].T, transposed=True).T
            status[rows] = found["status"]
            for name in wanted:
                if len(rows) == cells.size:
                    outputs[name] = np.ascontiguousarray(found[name], OUTPUTS[name].dtype)
                else:
                    if name not in outputs:
                        outputs[name] = np.empty((cells.size, *found[name].shape[1:]), OUTPUTS[name].dtype)
                    outputs[name][rows] = found[name]
        stuck = np.flatnonzero(status == Status.NOT_CONVERGED).tolist()
        return Solution(status, outputs, dict.fromkeys(stuck, STUCK))

    def _parts(self, path: Array, beta: Array) -> Iterator[Array]:
        """Rising rows that are solved together: those of one rule, in numbers that bound the memory."""
        most = max(MAX_DATA_VALUES // self.solver.count, 1)
        if self.by_rule:
            most = min(most, MAX_SCANNED // (SCANNED_A_CELL + len(self.beta_grid)))
            for rule in np.unique(beta):
                rows = np.flatnonzero(beta == rule)
                yield from np.array_split(rows, -(-len(rows) // most))
        elif len(path) <= most:
            yield np.arange(len(path))
        else:
            part = np.unique(path, return_inverse=True)[1] // most
            yield from (np.flatnonzero(part == number) for number in range(part.max() + 1))

    def _noisy(self, noise: Array, replicate: Array) -> Array:
        data = self.statement.system.data
        if not noise.any():
            return data[None]
        return data + noise[:, None] * Stream(self.seed, "noise").normals(replicate, len(data))

    def _sigma(self, cells: Cells) -> Array:
        """NaN where it is unknown."""
        if "sigma" in cells.swept or cells.fixed.get("sigma") is not None:
            sigma = cells["sigma"]
            return sigma.astype(float) if sigma.dtype.kind in "fi" else np.full(cells.size, np.nan)
        measurements, noise = self.statement.measurements, cells["noise"]
        if measurements.root is not None:
            return np.asarray(np.hypot(noise, 1.0))
        return np.where((noise > 0) & (measurements.values is None), noise, np.nan)

    def _sigmas_of(self, setup: Setup) -> Array:
        """Those of the whole group, or the extremes of a sample."""
        name = "sigma" if "sigma" in setup.swept else "noise"
        swept = {name: setup.swept[name]} if name in setup.swept else {}
        return self._sigma(Cells(len(swept[name]) if swept else 1, swept, {"noise": 0.0, **setup.fixed}))

    def _beta_grid(self, setup: Setup) -> Array:
        if setup.fixed.get("beta_grid") is not None:
            return np.array(setup.fixed["beta_grid"], float)
        if "sigma" in setup.swept or (setup.fixed.get("sigma") is None and "noise" in setup.swept):
            size = np.sqrt(self.solver.largest_eigenvalue * self.statement.system.mass)
            sigma = np.array([SMALL_SIGMA * size])
        else:
            sigma = self._sigmas_of(setup)
        lowest, highest = prior_range(self.solver, sigma)
        quarters = range(
            int(np.floor(4 * np.log10(lowest.min()) + 1e-6)), int(np.ceil(4 * np.log10(highest) - 1e-6)) + 1
        )
        return np.array([float(f"{10 ** (quarter / 4):.12g}") for quarter in quarters])

    def _layout(self) -> Layout:
        statement, measurements = self.statement, self.statement.measurements
        coordinates = {
            "t": Variable("centre of the grid cell", ("t",), values=statement.grid.t),
            "moment": Variable("index of the datum", ("moment",), values=np.arange(measurements.count)),
        }
        constants = {
            "cell_width": Variable("width of the grid cell", ("t",), values=statement.grid.widths),
            "x_default": Variable("default model", ("t",), values=statement.system.default),
            "x_maxent": Variable("exact MaxEnt solution without noise", ("t",), values=self.solver.x_maxent),
        }
        absent = set()
        if statement.truth is None:
            absent |= {"error_truth"}
        else:
            constants["x_true"] = Variable("source of the data", ("t",), values=statement.truth)
        if self.by_rule:
            coordinates["beta_grid"] = Variable("beta", ("beta_grid",), values=self.beta_grid)
        else:
            absent |= {"beta_hat", "posterior_beta"}
        if len(windows := statement.windows):
            coordinates["window"] = Variable(
                "index of the window", ("window",), values=np.arange(len(windows))
            )
            constants["window_low"] = Variable("lower end of the window", ("window",), values=windows[:, 0])
            constants["window_high"] = Variable("upper end of the window", ("window",), values=windows[:, 1])
        else:
            absent |= {"window_integral", "window_variance"}
        return Layout({name: OUTPUTS[name] for name in OUTPUTS if name not in absent}, coordinates, constants)
