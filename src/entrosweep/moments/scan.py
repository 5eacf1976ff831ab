"""The posterior of ln beta over the prior's range: a coarse scan, its peaks, and a quadrature."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev, legendre

from entrosweep.core.model import Array
from entrosweep.core.status import Status
from entrosweep.moments.dual import TOLERANCE, Projected
from entrosweep.moments.solver import Solver

FINE = 1e-9
"""The solver's tolerance in the search, well below the height that makes a peak."""
SPACING = np.log(10) / 3
NEGLIGIBLE = 20.0
"""A fall in log density."""

_NODES, _DENSE = chebyshev.chebpts2(13), np.linspace(-1, 1, 601)
_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_DERIVATIVES = [chebyshev.chebval(_DENSE, chebyshev.chebder(_SERIES, order)) for order in range(3)]
"""From values at the nodes to their polynomial and its derivatives at the dense points."""
_PANEL_NODES, _PANEL_WEIGHTS = legendre.leggauss(8)

Score = Callable[[Array, Array, Array], Array]
"""Of a curve and its first two derivatives."""


def prior_range(solver: Solver, sigma: Array) -> tuple[Array, float]:
    """The lowest beta for each sigma, and the highest."""
    scale = solver.largest_eigenvalue
    return np.fmin(1e-16 * scale, 1e-4 * sigma**2 / solver.system.mass), 100 * scale


@dataclass(frozen=True)
class Quadrature:
    """Nodes in ln beta, cell after cell."""

    cell: Array
    log_beta: Array
    weights: Array
    """The posterior probability that each stands for."""
    log_norm: Array
    """By cell, the logarithm of the evidence's integral."""


class Scan:
    """A batch of cells, each solved at evenly spaced ln beta from the highest down. Tables have a row a cell.

    A cell with a shorter range than the others repeats its last node, so no cell's nodes depend on the batch.
    """

    def __init__(self, solver: Solver, data: Projected, path: Array, sigma: Array) -> None:
        self.solver, self.data, self.path, self.sigma = solver, data, path, sigma
        self.failed = np.zeros(len(path), bool)
        lowest, highest = prior_range(solver, sigma)
        self.low, self.high = np.log(lowest), float(np.log(highest))
        self.steps = np.ceil((self.high - self.low) / SPACING - 1e-6).astype(int)
        self.spacing = (self.high - self.low) / self.steps
        taken = np.minimum(np.arange(self.steps.max() + 1), self.steps[:, None])
        self.log_beta = self.high - taken * self.spacing[:, None]
        self.curves = self.table(self.log_beta)

    def sample(
        self, cell: Array, log_beta: Array, wanted: Collection[str] = (), tolerance: float = TOLERANCE
    ) -> dict[str, Array]:
        found = self.solver.penalised(
            self.data, self.path[cell], np.exp(log_beta), self.sigma[cell], wanted, tolerance, passing=True
        )
        self.failed[cell[found["status"] != Status.OK]] = True
        return found

    def table(self, log_beta: Array) -> dict[str, Array]:
        found = self.sample(
            np.repeat(np.arange(len(log_beta)), log_beta.shape[1]), log_beta.ravel(), (), FINE
        )
        return {name: values.reshape(log_beta.shape) for name, values in found.items()}

    def peak(
        self, node: Array, curve: Callable[[dict[str, Array]], Array], score: Score
    ) -> tuple[Array, Array]:
        """The place and height of the score's maximum near each cell's node, by a local polynomial."""
        cells = np.arange(len(node))
        centre = self.log_beta[cells, node]
        low = np.maximum(centre - 1.5 * self.spacing, self.low)
        radius = (np.minimum(centre + 1.5 * self.spacing, self.high) - low) / 2
        values = curve(self.table(low[:, None] + radius[:, None] * (_NODES + 1)))
        level = values[:, :1]
        value, slope, bend = ((values - level) @ matrix for matrix in _DERIVATIVES)
        scores = score(value + level, slope / radius[:, None], bend / radius[:, None] ** 2)
        best = np.clip(scores.argmax(axis=1), 1, len(_DENSE) - 2)
        before, middle, after = (scores[cells, best + offset] for offset in (-1, 0, 1))
        cap = 2 * middle - before - after
        shift = np.clip(np.where(cap > 0, (after - before) / (2 * cap), np.sign(after - before)), -1, 1)
        place = _DENSE[best] + np.nan_to_num(shift) * (_DENSE[1] - _DENSE[0])
        return low + radius * (place + 1), scores.max(axis=1)

    def quadrature(self) -> Quadrature:
        """Gauss panels over the stretch that holds the posterior, about three of its widths each."""
        low, high = self._bulk()
        cells = np.arange(len(low))
        n_good = self.curves["n_good"][cells, self.curves["log_evidence"].argmax(axis=1)]
        widths = np.sqrt(2 / np.fmax(n_good, 2))
        panels = np.clip(np.ceil((high - low) / (3 * widths)), 8, 100).astype(int)
        owner = np.repeat(cells, panels)
        rank = np.arange(len(owner)) - (np.cumsum(panels) - panels)[owner]
        radius = ((high - low) / (2 * panels))[owner, None]
        log_beta = (low[owner, None] + radius * (2 * rank[:, None] + 1 + _PANEL_NODES)).ravel()
        cell = np.repeat(owner, len(_PANEL_NODES))
        evidence = self.sample(cell, log_beta)["log_evidence"]
        top = np.maximum.reduceat(evidence, np.searchsorted(cell, cells))
        weights = np.exp(evidence - top[cell]) * (radius * _PANEL_WEIGHTS).ravel()
        totals = np.bincount(cell, weights)
        return Quadrature(cell, log_beta, weights / totals[cell], top + np.log(totals))

    def _bulk(self) -> tuple[Array, Array]:
        """Where the density counts, alone or times the sigma^2 / beta of the variances."""
        evidence = self.curves["log_evidence"]
        power = np.where(np.isnan(self.sigma)[:, None], self.curves["objective"], 1)
        counts = np.zeros(evidence.shape, bool)
        for curve in evidence, evidence + np.log(power) - self.log_beta:
            counts |= ~(curve < curve.max(axis=1, keepdims=True) - NEGLIGIBLE)
        low = np.where(counts, self.log_beta, np.inf).min(axis=1) - self.spacing
        high = np.where(counts, self.log_beta, -np.inf).max(axis=1) + self.spacing
        low, high = np.maximum(low, self.low), np.minimum(high, self.high)
        # A density that climbs steeply to the lower end is far narrower than the scan's spacing.
        climb = evidence[:, -1] - evidence[np.arange(len(low)), self.steps - 1]
        steep = (climb > 2 * NEGLIGIBLE) & (evidence[:, -1] >= evidence.max(axis=1))
        return low, np.where(steep, low + self.spacing * np.fmax(2 * NEGLIGIBLE / climb, 1e-12), high)
