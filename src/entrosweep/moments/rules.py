"""The rules that choose beta from the data."""

from collections.abc import Callable, Collection

import numpy as np

from entrosweep.core.model import Array
from entrosweep.core.status import Status
from entrosweep.moments.scan import Quadrature, Scan
from entrosweep.moments.solver import Solver

PROMINENCE = 1e-6
"""By how much a peak of the log density must exceed both ends. Rounding makes lower ones on the flats."""
LEAST_CURVATURE = 1e-3
VARIANCES = ("variance", "noise_variance", "window_variance")
MAX_VALUES = 1 << 21
"""In one table of estimates to be averaged."""

INSIDE, LOW_END, HIGH_END = range(3)
Choice = tuple[Array, Array]
"""For each cell ln beta, and whether it lies inside the range or else which end stands for it."""


def _highest(scan: Scan, name: str) -> Choice:
    curve = scan.curves[name]
    log_beta, height = scan.peak(curve.argmax(axis=1), lambda found: found[name], lambda value, _, __: value)
    at_high, at_low = curve[:, 0], curve[:, -1]
    end = np.where(at_low > at_high + PROMINENCE, LOW_END, HIGH_END)
    return log_beta, np.where(height > np.maximum(at_low, at_high) + PROMINENCE, INSIDE, end)


def _discrepancy(scan: Scan) -> Choice:
    def excess(found: dict[str, Array]) -> Array:
        return np.asarray(np.log(found["misfit"] / (scan.solver.count * scan.sigma[:, None] ** 2)))

    curve = excess(scan.curves)
    log_beta, _ = scan.peak(abs(curve).argmin(axis=1), excess, lambda value, _, __: -(value**2))
    return log_beta, np.select([curve[:, 0] < 0, curve[:, -1] > 0], [HIGH_END, LOW_END], INSIDE)


def _kink(scan: Scan) -> Choice:
    """The sharpest bend of ln misfit where it leaves its floor. Higher bends only mark single moments."""

    def curvature(_: Array, slope: Array, bend: Array) -> Array:
        return np.asarray(bend / (1 + slope**2) ** 1.5)

    curve, spacing = np.log(scan.curves["misfit"]), scan.spacing[:, None]
    above, middle, below = curve[:, :-2], curve[:, 1:-1], curve[:, 2:]
    bends = curvature(middle, (above - below) / (2 * spacing), (above - 2 * middle + below) / spacing**2)
    node = np.arange(1, curve.shape[1] - 1)
    bends[(middle > curve[:, -1:] + np.log(10)) | (node >= scan.steps[:, None])] = -np.inf
    log_beta, height = scan.peak(node[bends.argmax(axis=1)], lambda found: np.log(found["misfit"]), curvature)
    inside = (bends.max(axis=1) > -np.inf) & (height > LEAST_CURVATURE)
    inside &= (log_beta > scan.low + 1e-9) & (log_beta < scan.high - 1e-9)
    return log_beta, np.select([inside, curve[:, 0] > curve[:, -1] + np.log(10)], [INSIDE, LOW_END], HIGH_END)


RULES: dict[str, Callable[[Scan], Choice]] = {
    "evidence": lambda scan: _highest(scan, "log_evidence"),
    "posterior": lambda scan: _highest(scan, "log_posterior_beta"),
    "average": lambda scan: _highest(scan, "log_evidence"),
    "discrepancy": _discrepancy,
    "kink": _kink,
}


def solve_by_rule(
    solver: Solver,
    rule: str,
    data: Array,
    path: Array,
    sigma: Array,
    wanted: Collection[str],
    beta_grid: Array,
) -> dict[str, Array]:
    """As `Solver.solve`, with `beta_hat` and `posterior_beta` besides."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # a failed cell's curves are NaN
        scan = Scan(solver, solver.dual.project(data), path, sigma)
        log_beta, place = RULES[rule](scan)
        # The default model meets such data to the last digit, and their curves are nothing but rounding.
        place[scan.curves["misfit"][:, 0] <= 1e-29 * np.einsum("ij,ij->i", data, data)[path]] = HIGH_END
        log_beta = np.choose(place, [log_beta, scan.low, scan.high])
        found = solver.penalised(scan.data, path, np.exp(log_beta), sigma, wanted)
        scan.failed |= found["status"] != Status.OK
        found["beta_hat"] = np.exp(log_beta)
        found["iterations"] += scan.curves["iterations"].sum(axis=1)
        if rule == "average" or "posterior_beta" in wanted:
            quadrature = scan.quadrature()
            if rule == "average":
                _average(scan, quadrature, np.flatnonzero(place == INSIDE), found)
            if "posterior_beta" in wanted:
                found["posterior_beta"] = _density(scan, quadrature, np.log(beta_grid))

    for name in found.keys() & VARIANCES:
        found[name][place == HIGH_END] = np.nan
    unanswered = scan.failed | (np.isnan(sigma) & (rule == "discrepancy"))
    for name in found.keys() - {"status", "iterations", "residual", "degrees_of_freedom"}:
        found[name][unanswered] = np.nan
    found["status"][place != INSIDE] = Status.BETA_AT_EDGE
    found["status"][unanswered] = Status.UNDETERMINED
    found["status"][scan.failed] = Status.NOT_CONVERGED
    return found


def _density(scan: Scan, quadrature: Quadrature, log_grid: Array) -> Array:
    """Zero outside the prior's range."""
    cell, column = np.nonzero((log_grid >= scan.low[:, None] - 1e-9) & (log_grid <= scan.high + 1e-9))
    density = np.zeros((len(scan.low), len(log_grid)))
    evidence = scan.sample(cell, log_grid[column])["log_evidence"]
    density[cell, column] = np.exp(evidence - quadrature.log_norm[cell])
    return density


def _average(scan: Scan, quadrature: Quadrature, cells: Array, found: dict[str, Array]) -> None:
    """Replace the estimates at the peak by posterior means. Their spread over beta adds to the variances."""
    solver = scan.solver
    distances = found.keys() & solver.references.keys()
    spreads = {"variance": "x_hat", "window_variance": "window_integral"}
    names = found.keys() & {*VARIANCES, *spreads.values()}
    names |= {spreads[name] for name in names & spreads.keys()} | ({"x_hat"} if distances else set())
    if not names or not len(cells):
        return
    values = np.isin(quadrature.cell, cells).sum() * len(solver.system.widths)
    for part in np.array_split(cells, min(len(cells), 1 + values // MAX_VALUES)):
        nodes = np.flatnonzero(np.isin(quadrature.cell, part))
        tables = scan.sample(quadrature.cell[nodes], quadrature.log_beta[nodes], names)
        starts = np.searchsorted(quadrature.cell[nodes], part)
        for cell, start, stop in zip(part, starts, [*starts[1:], len(nodes)], strict=True):
            weights = quadrature.weights[nodes[start:stop]]
            means = {name: weights @ tables[name][start:stop] for name in names}
            for name in names & spreads.keys():
                means[name] += weights @ (tables[spreads[name]][start:stop] - means[spreads[name]]) ** 2
            for name in distances:
                means[name] = np.sqrt(solver.system.widths @ (means["x_hat"] - solver.references[name]) ** 2)
            for name in means.keys() & found.keys():
                found[name][cell] = means[name]
