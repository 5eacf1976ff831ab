"""Newton's method on the dual, following beta downwards.

The first step at a new beta uses the moments of the old point with the new penalty. That is exact for the
linearised problem, and linear in 1 / beta where the estimate has become a few spikes.
"""

import math
from typing import Any

from entrosweep.moments.compiled.evaluation import VANISHED, advance, combination
from entrosweep.moments.compiled.hessian import eliminate, improve, orthogonalise, solve
from entrosweep.moments.compiled.packs import LANES, any_above, filled, largest, numbers, step, where_above
from entrosweep.moments.compiled.records import NO_MASS, SOLVED, STUCK, UNREACHABLE, Batch, Grid, Work

ROUGH = 1.0
"""The tolerance at a beta that is only passed through."""
FREE_RISE = 1.5
"""Up to this rise of ln y, a whole Newton step is sure to lower the dual."""
ROUNDING = 2e-15
HUGE_STEP = 1e8
"""Beyond this, rounding in step . V exceeds the tolerance."""
FIRST_STRIDE, SHORTEST_STRIDE = 30.0, 3.0
"""Factors by which beta falls. The stride grows while it goes well."""
PATIENCE = 12
"""Steps at one beta, after which Cholesky's method is no longer trusted."""
MAX_STEPS = 2000

ONWARD, BORROWED, FRESH, CAUTIOUS = range(4)
"""Attempts at a cell. They start from the last beta of its path; from the solution for other data, which is
given up if it proves far off; from the default model; and from there again with no long strides."""


@step()
def restart(grid: Grid, work: Work, targets: Any, path: int) -> float:
    """Go to the default model, and return a beta so large that it is nearly the solution."""
    for n in range(grid.blocks):
        work.log_mass[n], work.rise[n] = grid.log_default[n], 0.0
    for k in range(grid.rank):
        work.coefficients[k] = work.step[k] = 0.0
    advance(grid, work, 0.0)
    beta = 0.0
    for k in range(grid.rank):
        beta += abs(targets[path, k] - work.gram[grid.rank, k]) * grid.reach[k] / grid.stiffness[k]
    return beta


@step(forceinline=True)
def set_gradient(grid: Grid, work: Work, targets: Any, path: int, beta: float) -> bool:
    """Eq. 5. Return whether it is no more than its own rounding."""
    rank, quiet = grid.rank, True
    for k in range(rank):
        work.penalty[k] = penalty = beta * grid.stiffness[k]
        target = targets[path, k]
        gradient = target - work.gram[rank, k] - penalty * work.coefficients[k]
        work.gradient[k] = work.step[k] = gradient
        quiet &= gradient**2 <= ROUNDING**2 * (target**2 + work.gram[k, k] * work.gram[rank, rank])
    return quiet


@step(forceinline=True)
def set_rise(grid: Grid, work: Work) -> None:
    for n in range(grid.blocks):
        work.rise[n] = combination(grid, n, work.step)
    if span(grid, work.step) > HUGE_STEP:
        for k in range(grid.rank):
            work.gradient[k] -= work.penalty[k] * work.step[k]
        for _ in range(8):
            improve(grid, work, work.step, work.rise, True)
            if not span(grid, work.correction) > HUGE_STEP:
                break


@step(forceinline=True)
def span(grid: Grid, coefficients: Any) -> float:
    """A bound on coefficients . V."""
    bound = 0.0
    for k in range(grid.rank):
        bound += abs(coefficients[k]) * grid.reach[k]
    return bound


@step(forceinline=True)
def measure(grid: Grid, work: Work) -> tuple[float, float]:
    """The step's largest relative change of a mass that matters, and the highest ln y that it leaps to.

    A mass matters in full if it is an ordinary share of the total, or if it rivals the smallest pivot and
    so bears on the variances.
    """
    weight = grid.points / (work.gram[grid.rank, grid.rank] + 1e-290)
    for k in range(grid.rank):
        weight = max(weight, grid.rank * work.inverse_pivots[k])
    changes, leaps = filled(work.rise, 0.0), filled(work.rise, NO_MASS)
    for n in range(grid.blocks):
        rise = work.rise[n]
        changes = max(changes, max(rise, 0.0 - rise) * min(work.mass[n] * weight, 1.0))
        leaps = max(leaps, where_above(rise, FREE_RISE, work.log_mass[n] + rise, NO_MASS))
    change, leap = largest(changes), largest(leaps)
    if leap > VANISHED:
        change = max(change, min(math.exp(leap) * weight, FREE_RISE))
    return change, leap


@step()
def safe_length(grid: Grid, work: Work, decrement: float, leap: float) -> float:
    """The share of the step that is sure to lower the dual.

    A mass may grow as far as the linear model expects, by 1 + rise. A tiny one may instead grow to a
    ceiling, so low that all such masses together cannot undo the expected gain.
    """
    gain = min(decrement, work.gram[grid.rank, grid.rank] + work.penalty[0])
    ceiling = max(math.log(gain / grid.points) - 1, VANISHED)
    if leap <= ceiling:
        return 1.0
    rise, log_mass, length = numbers(work.rise), numbers(work.log_mass), 1.0
    for _ in range(2):
        for n in range(grid.blocks):
            moves = length * work.rise[n]
            if any_above(min(moves - FREE_RISE, work.log_mass[n] + moves - ceiling), 0.0):
                for j in range(n * LANES, (n + 1) * LANES):
                    allowed = max(FREE_RISE, ceiling - log_mass[j])
                    if length * rise[j] > allowed:
                        length = min(length, max(allowed, math.log(1 + rise[j])) / rise[j])
        ceiling = max(min(ceiling, math.log(length * decrement / grid.points) - 1), VANISHED)
    return length


@step()
def descend(
    grid: Grid, work: Work, batch: Batch, path: int, beta: float, goal: float, attempt: int
) -> tuple[int, int, float]:
    """Go from near the solution at `beta` to the one at `goal`, leaving the last small step untaken.

    Return the outcome, the number of points evaluated, and the size of the last step.
    """
    evaluations = here = quiet_steps = 0
    longest = 2 * SHORTEST_STRIDE if attempt == CAUTIOUS else math.inf
    stride, change = min(FIRST_STRIDE, longest), math.inf
    trial = max(beta / stride, goal)
    for _ in range(MAX_STEPS):
        quiet_steps = quiet_steps + 1 if set_gradient(grid, work, batch.targets, path, trial) else 0
        if here > PATIENCE or not eliminate(grid.rank, work, 1e-11):
            orthogonalise(grid, work)
        decrement = solve(grid.rank, work.lower, work.inverse_pivots, work.step)
        set_rise(grid, work)
        change, leap = measure(grid, work)
        length = safe_length(grid, work, decrement, leap) if leap > VANISHED else 1.0
        if not decrement < math.inf:
            length = 0.0

        if length < 0.3 and beta > 1.01 * SHORTEST_STRIDE * trial:
            stride = beta / trial
            stride = max(length * stride, min(stride**0.25, FIRST_STRIDE), SHORTEST_STRIDE)
            trial = beta / stride
            continue
        if length == 0 or (attempt == BORROWED and (length < 0.1 or here > PATIENCE)):
            break
        beta, here = trial, here + 1
        if length == 1 and trial == goal and (change < batch.tolerance or quiet_steps > 1):
            return SOLVED, evaluations, change
        if length == 1 and trial > goal and (change < ROUGH or quiet_steps > 1):
            if strain(grid, work) > batch.give_up:
                return UNREACHABLE, evaluations, change
            if here < 3:
                stride *= min(stride, 1e4) if here == 1 and change < 0.1 else 8 / here
            stride = min(stride, longest)
            trial, here, quiet_steps = max(beta / stride, goal), 0, 0
        advance(grid, work, length)
        evaluations += 1
    return STUCK, evaluations, change


@step(forceinline=True)
def strain(grid: Grid, work: Work) -> float:
    """a . P a after the step. It is the misfit over beta."""
    energy = 0.0
    for k in range(grid.rank):
        coefficient = work.coefficients[k] + work.step[k]
        energy += work.penalty[k] * coefficient * coefficient
    return energy
