"""Classic MaxEnt: the limit beta = 0, where the data are met exactly or not at all."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from entrosweep.core.model import Array
from entrosweep.core.status import Status
from entrosweep.moments.basis import Basis, decompose
from entrosweep.moments.dual import Dual
from entrosweep.moments.system import System

NO_PENALTY = 1e-30
UNREACHABLE = 1e6
"""Were there an exact fit, misfit / beta could not exceed its divergence: some hundred times its mass."""
MET = 1e-9
"""A datum is met when it is missed by less than this share of the terms in its sum."""
BEYOND_RANK = 1e-6
"""Data with this share outside the kernel's range have no fit, positive or not."""

UNDEFINED = ("variance", "noise_variance", "window_variance", "log_determinant")


class MaxEnt:
    """Follows beta down to nothing. The weights of the data no longer matter, so each is weighed by its size.

    That keeps high moments accurate when the function fills only a corner of its support.
    """

    def __init__(self, system: System) -> None:
        self.system = system

    def solve(
        self, data: Array, path: Array, wanted: Collection[str], references: dict[str, Array]
    ) -> dict[str, Array]:
        dual, weights, mass = self._weighted
        projected = dual.project(data * weights)
        found = dual.solve(
            projected,
            path,
            np.full(len(path), NO_PENALTY),
            np.ones(len(path)),
            {"x_hat", "coefficients", *wanted},
            references,
            give_up=UNREACHABLE * max(mass, 1),
        )
        masses = found["x_hat"] * self.system.widths
        misses = abs(masses @ self.system.kernel.T - data[path])
        missed = (misses > MET * (masses @ abs(self.system.kernel).T)).any(axis=1)
        missed |= (projected.outside > (BEYOND_RANK * np.linalg.norm(data * weights, axis=1)) ** 2)[path]
        found["status"][missed] = Status.INFEASIBLE
        found["misfit"] = np.einsum("ij,ij->i", misses, misses)
        found["n_good"] = np.full(len(path), float(len(dual.basis.scales)))
        found["multipliers"] = found.pop("coefficients") / dual.basis.scales @ dual.basis.left.T * weights
        for name in found.keys() - {"status", "iterations", "residual"}:
            found[name][slice(None) if name in UNDEFINED else found["status"] != Status.OK] = np.nan
        return found

    def estimate(self) -> Array:
        """The solution for the data without added noise, or NaN."""
        data = self.system.data[None]
        if np.linalg.norm(self.system.basis.project(data)[1]) > BEYOND_RANK * np.linalg.norm(data):
            return np.full(len(self.system.widths), np.nan)
        return np.asarray(self.solve(data, np.zeros(1, np.intp), (), {})["x_hat"][0])

    @cached_property
    def _weighted(self) -> tuple[Dual, Array, float]:
        """The dual, the weight of each datum, and about the least mass of a fit over the default's."""
        system, kernel = self.system, self.system.kernel
        lowest, highest = kernel.min(axis=1), kernel.max(axis=1)
        reach = np.maximum(highest, -lowest)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            at_least = np.where(reach > 0, abs(system.data) / reach, 0).max()
            at_most = np.where(lowest > 0, abs(system.data) / lowest, np.inf).min()
        mass = float(min(at_least, at_most)) or system.mass
        one_sign = ((lowest >= 0) | (highest <= 0)) & (system.data != 0)
        sizes = np.where(one_sign, abs(system.data), mass * reach)
        sizes[sizes == 0] = sizes.max()
        if sizes.max() < 1e3 * sizes.min():
            weights = np.full(len(sizes), 1 / sizes.max())
            basis = Basis(system.basis.left, system.basis.scales * weights[0], system.basis.rows)
        else:
            weights = 1 / sizes
            basis = decompose(kernel * weights[:, None], system.default_shares)
        stiffness = mass / system.mass / np.maximum(basis.scales * mass, 1) ** 2
        dual = Dual(basis, system.widths, system.default, system.windows, stiffness)
        return dual, weights, mass / system.mass
