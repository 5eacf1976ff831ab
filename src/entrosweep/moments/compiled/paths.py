"""The one entry to the kernels: solve a batch, path by path."""

import math

from entrosweep.core.jit import kernel
from entrosweep.moments.compiled import records
from entrosweep.moments.compiled.hessian import invert, orthogonalise
from entrosweep.moments.compiled.newton import (
    BORROWED,
    CAUTIOUS,
    FRESH,
    ONWARD,
    descend,
    restart,
    span,
    strain,
)
from entrosweep.moments.compiled.packs import step, views
from entrosweep.moments.compiled.posterior import (
    BLURRING,
    divergence,
    is_blurred,
    log_determinant,
    put_estimate,
    put_variances,
    put_windows,
)
from entrosweep.moments.compiled.records import SOLVED, STUCK, UNREACHABLE, Batch, Grid, Results, Work

ILL_CONDITIONED = 1e8
"""Beyond this, Cholesky's factors are too rough for the evidence and the variances."""
NEARBY = 100.0
"""Within this factor in beta, a new path may start from the solution for the last one's data."""
MAX_DRIFT = 1e7
"""The sum of |a . V| over such a chain of paths. Its rounding stays in ln y until the next fresh start."""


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
    if span(grid, work.coefficients) > BLURRING and is_blurred(grid, work, grid.rank - trace):
        numbers[cell, records.OUTCOME] = records.BLURRED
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
    path, beta, drift = -1, math.inf, math.inf
    for place in range(batch.size):
        cell = batch.order[place]
        goal, attempt = batch.beta[cell], ONWARD
        if batch.path[cell] != path:
            path, drift = batch.path[cell], drift + span(grid, work.coefficients)
            nearby = drift < MAX_DRIFT and goal / NEARBY < beta < goal * NEARBY
            beta, attempt = goal, BORROWED if nearby else FRESH
        outcome, evaluations, change = STUCK, 0, math.inf
        while outcome == STUCK and attempt <= CAUTIOUS:
            if attempt >= FRESH:
                beta, drift = restart(grid, work, batch.targets, path), 0.0
            outcome, more, change = descend(grid, work, batch, path, beta, goal, attempt)
            evaluations, attempt = evaluations + more, max(attempt + 1, FRESH)
        if outcome == SOLVED and strain(grid, work) > batch.give_up:
            outcome = UNREACHABLE
        results.numbers[cell, records.OUTCOME] = outcome
        results.numbers[cell, records.ITERATIONS] = evaluations
        results.numbers[cell, records.RESIDUAL] = change
        if outcome == SOLVED:
            report(grid, work, batch, results, cell)
            beta = goal
        else:
            path, drift = -1, math.inf
