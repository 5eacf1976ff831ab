"""The estimate and its Gaussian error bars at a solved point."""

import math
from typing import Any

from entrosweep.moments.compiled.hessian import improve
from entrosweep.moments.compiled.packs import LANES, any_above, filled, numbers, step, store, total
from entrosweep.moments.compiled.records import DISTANCES, Grid, Results, Work

BLURRING = 1e11
"""Terms of this size in a . V leave some five digits of the mass."""


@step(forceinline=True)
def final_mass(work: Work, n: int) -> Any:
    return work.mass[n] * max(1.0 + work.rise[n], 0.0)


@step(forceinline=True)
def put(grid: Grid, work: Work, table: Any, cell: int, n: int, values: Any) -> None:
    """Write one block into a row that has no padding."""
    first = n * LANES
    if first + LANES <= grid.points:
        store(table, cell, first, values)
    else:
        work.weights[0] = values
        for lane in range(LANES - 1):
            if first + lane < grid.points:
                table[cell, first + lane] = numbers(work.weights)[lane]


@step()
def divergence(grid: Grid, work: Work) -> float:
    """sum y (u - 1) + default, with u = ln(y / default)."""
    sums = filled(work.mass, 0.0)
    for place in range(work.n_live[0]):
        n = work.live[place]
        u = work.log_mass[n] - grid.log_default[n]
        sums += work.mass[n] * (u * (1.0 + work.rise[n]) - 1.0)
    result: float = 1 + total(sums)
    if result > 1e-4:
        return result
    result = 0.0  # so near the default model that the sum has cancelled
    for j in range(grid.points):
        log_default = numbers(grid.log_default)[j]
        u = numbers(work.log_mass)[j] - log_default + numbers(work.rise)[j]
        if abs(u) < 0.01:
            series = 1 / 2 + u * (1 / 3 + u * (1 / 8 + u * (1 / 30 + u * (1 / 144 + u / 840))))
            result += math.exp(log_default) * u * u * series
        else:
            result += math.exp(log_default + u) * (u - 1) + math.exp(log_default)
    return result


@step(forceinline=True)
def log_determinant(grid: Grid, work: Work) -> float:
    """ln det(H / beta)"""
    logarithm, product = 0.0, 1.0
    for k in range(grid.rank):
        product *= work.inverse_pivots[k] * work.penalty[k]
        if product < 1e-100:
            logarithm, product = logarithm - math.log(product), 1.0
    return logarithm - math.log(product)


@step()
def is_blurred(grid: Grid, work: Work, n_good: float) -> bool:
    """Whether rounding in a . V moves more of the large masses than the data can hold in place."""
    mass, basis = numbers(work.mass), numbers(grid.basis)
    large, loose = 0.01 * work.gram[grid.rank, grid.rank] / (LANES * work.n_live[0]), 0
    for place in range(work.n_live[0]):
        n = work.live[place]
        for lane in range(LANES):
            if mass[n * LANES + lane] > large:
                terms = 0.0
                for k in range(grid.rank):
                    terms += abs(work.coefficients[k] * basis[n, k * LANES + lane])
                loose += terms > BLURRING
    return loose > n_good + 0.5


@step()
def put_estimate(grid: Grid, work: Work, results: Results, cell: int) -> None:
    if results.has_x:
        for n in range(grid.blocks):
            put(grid, work, results.x_hat, cell, n, grid.density[n] * final_mass(work, n))
    for i in range(grid.n_references):
        squares = filled(work.mass, 0.0)
        for n in range(grid.blocks):
            difference = grid.density[n] * final_mass(work, n) - grid.references[i, n]
            squares += grid.widths[n] * difference * difference
        results.numbers[cell, DISTANCES + i] = math.sqrt(total(squares))


@step()
def unexplained(grid: Grid, work: Work) -> float:
    """min over g of sum y (g . V - f)^2 + g . P g, given -f in `work.misses`; g is left in `work.fit`.

    This is beta / sigma^2 times the variance of sum f y, in a form that cannot cancel.
    """
    for k in range(grid.rank):
        work.fit[k] = work.gradient[k] = 0.0
    least = 0.0
    for _ in range(6):
        gained = improve(grid, work, work.fit, work.misses, False)
        squares = filled(work.mass, 0.0)
        for place in range(work.n_live[0]):
            n = work.live[place]
            squares += work.mass[n] * work.misses[n] * work.misses[n]
        least = total(squares)
        for k in range(grid.rank):
            least += work.penalty[k] * work.fit[k] * work.fit[k]
        if gained < 1e-2 * least:
            break
    return least


@step()
def put_windows(grid: Grid, work: Work, results: Results, cell: int, spread: float) -> None:
    for i in range(grid.n_windows):
        integral = filled(work.mass, 0.0)
        for n in range(grid.blocks):
            integral += grid.windows[i, n] * final_mass(work, n)
            work.misses[n] = 0.0 - grid.windows[i, n]
        results.window_integral[cell, i] = total(integral)
        results.window_variance[cell, i] = spread * unexplained(grid, work)


@step()
def put_spike(grid: Grid, work: Work, results: Results, cell: int, j: int, power: float, beta: float) -> None:
    """The variances of a point that the data fix almost alone, as those of a window around it."""
    for place in range(work.n_live[0]):
        work.misses[work.live[place]] = 0.0
    numbers(work.misses)[j] = -numbers(grid.density)[j]
    variance = power / beta * unexplained(grid, work)
    if results.has_variance:
        results.variance[cell, j] = variance
    if results.has_noise_variance:
        gain = 0.0
        for k in range(grid.rank):
            gain += grid.stiffness[k] * work.fit[k] * work.fit[k]
        results.noise_variance[cell, j] = power * gain


@step()
def put_variances(
    grid: Grid, work: Work, results: Results, cell: int, power: float, beta: float, condition: float
) -> None:
    """Eq. 12 through the leverage h = y v' H^-1 v of each point, and the scatter over repeated data."""
    inverse, spread = work.inverse_lower, power / beta
    cancels = 1 - min(0.1, 2e-8 * condition)
    for n in range(grid.blocks):
        mass, density = work.mass[n], grid.density[n]
        leverage = gain = filled(work.mass, 0.0)
        if any_above(mass, 0.0):
            for i in range(grid.rank):
                whitened = grid.basis[n, i]
                for k in range(i):
                    whitened += inverse[k, i] * grid.basis[n, k]
                work.row[i] = scaled = whitened * work.inverse_pivots[i]
                leverage += whitened * scaled
            leverage *= mass
            if results.has_noise_variance:
                for k in range(grid.rank):
                    response = work.row[k]
                    for i in range(k + 1, grid.rank):
                        response += inverse[k, i] * work.row[i]
                    gain += grid.stiffness[k] * response * response
        x = density * mass
        if results.has_variance:
            put(grid, work, results.variance, cell, n, spread * density * x * (1.0 - leverage))
        if results.has_noise_variance:
            put(grid, work, results.noise_variance, cell, n, power * gain * x * x)
        if any_above(leverage, cancels):
            work.row[0] = leverage
            for lane in range(LANES):
                if numbers(work.row)[lane] > cancels:
                    put_spike(grid, work, results, cell, n * LANES + lane, power, beta)
