"""The one entry to the kernels: solve a batch, path by path."""

import math

from entrosweep.core.jit import kernel
from entrosweep.moments.compiled import records
from entrosweep.moments.compiled.hessian import invert, orthogonalise
from entrosweep.moments.compiled.newton import descend, restart, strain
from entrosweep.moments.compiled.packs import step, views
from entrosweep.moments.compiled.posterior import (
    divergence,
    log_determinant,
    put_estimate,
    put_variances,
    put_windows,
)
from entrosweep.moments.compiled.records import SOLVED, UNREACHABLE, Batch, Grid, Results, Work

ILL_CONDITIONED = 1e8
"""Beyond this, Cholesky's factors are too rough for the evidence and the variances."""


@step(inline="always")
def report(grid: Grid, work: Work, batch: Batch, results: Results, cell: int) -> None:
    beta, numbers = batch.beta[cell], results.numbers
    condition, trace = invert(grid.rank, work)
    if not condition < ILL_CONDITIONED:
        orthogonalise(grid, work)
        condition, trace = invert(grid.rank, work)
    numbers[cell, records.MISFIT] = misfit = beta * strain(grid, work) + batch.outside[batch.path[cell]]
    numbers[cell, records.DIVERGENCE] = entropy = divergence(grid, work)
    numbers[cell, records.LOG_DETERMINANT] = log_determinant(grid, work)
    numbers[cell, records.N_GOOD] = grid.rank - trace
    if results.has_coefficients:
        for k in range(grid.rank):
            results.coefficients[cell, k] = work.coefficients[k] + work.step[k]
    put_estimate(grid, work, results, cell)

    power = batch.noise_power[cell]
    if math.isnan(power):
        power = (2 * beta * entropy + misfit) * batch.per_freedom
    if results.has_variance or results.has_noise_variance:
        put_variances(grid, work, results, cell, power, beta, condition)
    if grid.n_windows:
        put_windows(grid, work, results, cell, power / beta)


@kernel(_nrt=False, no_cfunc_wrapper=True)
def follow(grid_arrays: Grid, work_arrays: Work, batch_arrays: Batch, result_arrays: Results) -> None:
    """Of a cell that is not solved, only the outcome, iterations and residual are written."""
    grid, work = views(grid_arrays), views(work_arrays)
    batch, results = views(batch_arrays), views(result_arrays)
    path, beta = -1, math.inf
    for place in range(batch.size):
        cell = batch.order[place]
        if batch.path[cell] != path:
            path = batch.path[cell]
            beta = restart(grid, work, batch.targets, path)
        goal = batch.beta[cell]
        outcome, evaluations, change = descend(grid, work, batch, path, beta, goal)
        if outcome == SOLVED and strain(grid, work) > batch.give_up:
            outcome = UNREACHABLE
        results.numbers[cell, records.OUTCOME] = outcome
        results.numbers[cell, records.ITERATIONS] = evaluations
        results.numbers[cell, records.RESIDUAL] = change
        if outcome == SOLVED:
            report(grid, work, batch, results, cell)
            beta = min(beta, goal)
        else:
            path = -1
