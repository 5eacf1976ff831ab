"""A scan of 64 betas with the evidence at M = 1000, beside ana_cont, with one BLAS thread.

Usage: python scripts/benchmarks/moment_ana_cont.py      (needs Cython, and then ana_cont from PyPI)

Both get five noisy power moments. ana_cont is given our kernel in place of its own, and three allowances:
NumPy's old name for the trapezoid rule, a sixth and weightless datum for the singular value that it drops,
and on our side a default model that is halved in the end cells, as the trapezoid rule halves their widths.
"""

import statistics
import time
import warnings

import numpy as np
from ana_cont import kernels, solvers
from threadpoolctl import threadpool_limits

import entrosweep

CELLS, SIGMA = 1000, 1e-4
BETAS = np.geomspace(1, 1e-9, 64)
T = (np.arange(CELLS) + 0.5) / CELLS
KERNEL = T ** np.arange(5)[:, None]
TRUTH = np.exp(-5 * T**2) / np.exp(-5 * T**2).mean()
DATA = KERNEL @ TRUTH / CELLS + SIGMA * np.random.default_rng(1).standard_normal(5)
ENDS = np.r_[0.5, np.ones(CELLS - 2), 0.5]


def ours() -> np.ndarray:
    found = entrosweep.solve("moments", data=DATA, sigma=SIGMA, M=CELLS, default_model=ENDS, beta=BETAS)
    return found.sel(beta=BETAS, method="nearest").x_hat.values / ENDS


def theirs() -> np.ndarray:
    np.trapz = np.trapezoid
    kernels.Kernel.kernel_matrix = lambda _: np.vstack([KERNEL, 1e-8 * np.cos(40 * T)])
    errors = np.r_[np.full(5, SIGMA), 1e3]
    solver = solvers.MaxentSolverSVD(
        np.arange(6.0), T, np.r_[DATA, 0], "time_fermionic", np.ones(CELLS), errors, verbose=False
    )
    start, estimates = np.zeros(solver.n_sv), []
    for beta in BETAS:
        result = solver.maxent_optimization(beta / SIGMA**2, start, use_bayes=True)
        start = result.u_opt
        estimates.append(result.A_opt)
    return np.array(estimates)


def timed(function) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def main() -> None:
    estimates = ours()  # loads the kernels
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        mine = statistics.median(timed(ours)[0] for _ in range(5))
        seconds, others = timed(theirs)
    differences = abs(estimates - others).max(axis=1) / estimates.max(axis=1)
    print(f"entrosweep.solve {mine * 1e3:.1f} ms; ana_cont {seconds:.2f} s, {seconds / mine:.0f}x")
    print(f"the estimates differ by at most {differences.max():.1e} of their peak")


if __name__ == "__main__":
    main()
