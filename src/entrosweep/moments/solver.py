"""The Bayesian solution at given values of beta."""

import math
from collections.abc import Collection
from functools import cached_property

import numpy as np

from entrosweep.core.model import Array
from entrosweep.moments.dual import TOLERANCE, Dual, Projected
from entrosweep.moments.maxent import MaxEnt
from entrosweep.moments.system import System


class Solver:
    """Cells are flat columns. `path` picks a cell's row of the data, and sigma is NaN where it is unknown.

    A result holds `status`, the wanted outputs, and perhaps others.
    """

    def __init__(self, system: System, truth: Array | None = None) -> None:
        self.system, self.count = system, len(system.data)
        stiffness = 1 / (system.basis.scales**2 * system.mass)
        self.dual = Dual(system.basis, system.widths, system.default, system.windows, stiffness)
        self._maxent = MaxEnt(system)
        self.x_maxent = self._maxent.estimate()
        self.references = {"error_maxent": self.x_maxent} | ({} if truth is None else {"error_truth": truth})

    @cached_property
    def largest_eigenvalue(self) -> float:
        """Of G at the default model."""
        basis = self.system.basis
        gram = basis.rows * self.system.default_shares @ basis.rows.T * np.outer(basis.scales, basis.scales)
        return float(np.linalg.eigvalsh(gram)[-1]) * self.system.mass

    def solve(
        self, data: Array, path: Array, beta: Array, sigma: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        """Any beta >= 0."""
        exact = beta == 0
        if not exact.any():
            return self.penalised(self.dual.project(data), path, beta, sigma, wanted)
        classic = self._maxent.solve(data, path[exact], wanted, self.references)
        classic |= self._evidence(classic, np.full(exact.sum(), np.nan), sigma[exact])
        if exact.all():
            return classic
        # The cells at zero repeat a neighbour, which costs less than moving every other cell's arrays.
        stand_in = np.where(exact, beta[~exact].min(), beta)
        found = self.penalised(self.dual.project(data), path, stand_in, sigma, wanted)
        for name, values in found.items():
            values[exact] = classic[name]
        return found

    def penalised(
        self,
        data: Projected,
        path: Array,
        beta: Array,
        sigma: Array,
        wanted: Collection[str],
        tolerance: float = TOLERANCE,
        passing: bool = False,
    ) -> dict[str, Array]:
        """Beta > 0."""
        needed = {*wanted, "coefficients"} if "multipliers" in wanted else wanted
        found = self.dual.solve(
            data, path, beta, sigma, needed, self.references, tolerance=tolerance, passing=passing
        )
        if "multipliers" in wanted:
            basis = self.system.basis
            found["multipliers"] = found.pop("coefficients") @ (basis.left / basis.scales).T
            if len(basis.scales) < self.count:
                found["multipliers"] += data.leftover[path] / beta[:, None]  # Eq. 5
        return found | self._evidence(found, beta, sigma)

    def _evidence(self, found: dict[str, Array], beta: Array, sigma: Array) -> dict[str, Array]:
        """Eqs. 3, 13 and 14."""
        count, unknown = self.count, np.isnan(sigma)
        objective = 2 * beta * found["divergence"] + found["misfit"]
        with np.errstate(divide="ignore", over="ignore"):
            likelihood = np.where(
                unknown,
                math.lgamma(count / 2) - math.log(2) - count / 2 * np.log(np.pi * objective),
                -count * np.log(math.sqrt(2 * math.pi) * sigma) - objective / (2 * sigma**2),
            )
        log_evidence = likelihood - found["log_determinant"] / 2
        return {
            "objective": objective,
            "log_evidence": log_evidence,
            "log_posterior_beta": log_evidence - np.log(beta),
            "sigma_hat": np.where(unknown, np.sqrt(objective / (count - 2)) if count > 2 else np.nan, sigma),
            "degrees_of_freedom": np.where(unknown, count, np.inf),
        }
