"""Between plain arrays in the problem's units and the compiled kernels in theirs."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from entrosweep.core.model import Array
from entrosweep.core.status import Status
from entrosweep.moments.basis import Basis
from entrosweep.moments.compiled import records
from entrosweep.moments.compiled.paths import follow

TOLERANCE = 1e-7

STATUS_OF_OUTCOME = np.array(
    [Status.OK, Status.NOT_CONVERGED, Status.INFEASIBLE, Status.NOT_CONVERGED], np.uint8
)
NUMBERS = {
    "misfit": records.MISFIT,
    "divergence": records.DIVERGENCE,
    "log_determinant": records.LOG_DETERMINANT,
    "n_good": records.N_GOOD,
    "iterations": records.ITERATIONS,
    "residual": records.RESIDUAL,
}


@dataclass(frozen=True)
class Projected:
    """Data vectors, one a row, as a basis sees them."""

    targets: Array
    leftover: Array
    outside: Array
    """The squared length of the leftover."""


class Dual:
    """The dual problem in one basis. It does not change, so threads may share it."""

    def __init__(self, basis: Basis, widths: Array, default: Array, windows: Array, stiffness: Array) -> None:
        """The penalty on coefficient k is beta * stiffness[k], in units of the default model's mass."""
        self.basis, self.mass = basis, float(widths @ default)
        with np.errstate(divide="ignore"):
            log_default = np.maximum(np.log(widths * default / self.mass), records.NO_MASS)
        packed_basis = records.packed_basis(basis.rows)
        self.grid = records.Grid(
            rank=len(basis.scales),
            points=len(widths),
            blocks=len(packed_basis),
            basis=packed_basis,
            reach=np.maximum(basis.rows.max(axis=1), -basis.rows.min(axis=1)),
            stiffness=stiffness / self.mass,
            log_default=records.packed(log_default, records.NO_MASS),
            density=records.packed(self.mass / widths),
            widths=records.packed(widths),
            n_references=0,
            references=records.empty_packs(0, 0),
            n_windows=len(windows),
            windows=records.packed(windows * self.mass),
        )

    def project(self, data: Array) -> Projected:
        moments, leftover = self.basis.project(data)
        return Projected(moments / self.mass, leftover, np.einsum("ij,ij->i", leftover, leftover))

    def solve(
        self,
        data: Projected,
        path: Array,
        beta: Array,
        sigma: Array,
        wanted: Collection[str],
        references: dict[str, Array],
        *,
        tolerance: float = TOLERANCE,
        give_up: float = np.inf,
        passing: bool = False,
    ) -> dict[str, Array]:
        """Solve each cell, for the data in row `path`. Sigma is NaN where it is unknown.

        The result holds `status`, the `NUMBERS`, and what is wanted of the kernels' tables and of the
        distances to the references. A blurred cell fails, unless it is only solved in passing.
        """
        size, count = len(beta), len(self.basis.left)
        distances = [name for name in references if name in wanted]
        grid = self.grid
        if distances:
            functions = np.array([references[name] for name in distances])
            grid = grid._replace(n_references=len(distances), references=records.packed(functions))
        if "window_integral" not in wanted and "window_variance" not in wanted:
            grid = grid._replace(n_windows=0)
        widths = dict.fromkeys(["x_hat", "variance", "noise_variance"], grid.points)
        widths["coefficients"] = grid.rank
        tables = {name: np.empty((size, width * (name in wanted))) for name, width in widths.items()}
        tables |= {name: np.empty((size, grid.n_windows)) for name in ("window_integral", "window_variance")}
        results = records.Results(
            numbers=np.full((size, records.DISTANCES + len(distances)), np.nan),
            has_coefficients="coefficients" in wanted,
            has_x="x_hat" in wanted,
            has_variance="variance" in wanted,
            has_noise_variance="noise_variance" in wanted,
            **tables,
        )
        batch = records.Batch(
            size=size,
            order=_order(path, beta, len(data.targets)),
            path=np.array(path, np.int64),
            beta=beta * self.mass,
            noise_power=sigma * sigma,
            targets=data.targets,
            outside=data.outside,
            per_freedom=1 / (count - 2) if count > 2 else np.nan,
            tolerance=tolerance,
            give_up=give_up,
        )
        follow(grid, records.new_work(grid), batch, results)

        columns = results.numbers.T
        status = STATUS_OF_OUTCOME[columns[records.OUTCOME].astype(np.intp)]
        blurred = np.flatnonzero(columns[records.OUTCOME] == records.BLURRED)
        if passing:
            status[blurred] = Status.OK
        else:
            results.numbers[blurred, : records.ITERATIONS] = results.numbers[blurred, records.DISTANCES :] = (
                np.nan
            )
        found = {name: table for name, table in tables.items() if name in wanted}
        unsolved = np.flatnonzero(status != Status.OK)
        for table in found.values():
            table[unsolved] = np.nan
        columns[records.DIVERGENCE] *= self.mass
        found |= {name: columns[column] for name, column in NUMBERS.items()}
        found |= dict(zip(distances, columns[records.DISTANCES :], strict=True))
        return found | {"status": status}


def _order(path: Array, beta: Array, paths: int) -> Array:
    """Path after path, each by falling beta.

    Short paths gain by starting from each other. Rows of data that lie close are taken to be alike, so runs
    of them are put in order of beta.
    """
    if len(path) > 3 * paths:
        return np.lexsort((-beta, path))
    highest = np.zeros(paths)
    np.maximum.at(highest, path, beta)
    return np.lexsort((-beta, path, -highest[path], path // int(paths**0.5)))
