"""Factors of the Hessian, H = L D L', and what they solve."""

from typing import Any

from entrosweep.moments.compiled.evaluation import combination
from entrosweep.moments.compiled.packs import LANES, filled, numbers, step, total
from entrosweep.moments.compiled.records import Grid, Work

SUMS = {"contract", "reassoc"}


@step(fastmath=SUMS)
def eliminate(rank: int, work: Work, cancellation: float) -> bool:
    """Cholesky's method. It fails when a pivot shrinks below this share of its diagonal entry."""
    lower, scaled = work.lower, work.correction
    for i in range(rank):
        pivot = diagonal = work.gram[i, i] + work.penalty[i]
        for k in range(i):
            entry = work.gram[i, k]
            for m in range(k):
                entry -= scaled[m] * lower[k, m]
            scaled[k] = entry
            lower[i, k] = factor = entry * work.inverse_pivots[k]
            pivot -= factor * entry
        if not pivot > cancellation * diagonal:
            return False
        work.inverse_pivots[i] = 1 / pivot
    return True


@step()
def orthogonalise(grid: Grid, work: Work) -> None:
    """The same factors by modified Gram-Schmidt, which loses half as many digits because it never forms H.

    The penalty on each coefficient acts as one more grid point.
    """
    columns, weights, n_live = work.columns, work.weights, work.n_live[0]
    size = n_live + (grid.rank + LANES - 1) // LANES
    for place in range(n_live):
        weights[place] = work.mass[work.live[place]]
        for k in range(grid.rank):
            columns[k, place] = grid.basis[work.live[place], k]
    for place in range(n_live, size):
        weights[place] = 0.0
        for k in range(grid.rank):
            columns[k, place] = 0.0
    for k in range(grid.rank):
        numbers(weights)[n_live * LANES + k] = work.penalty[k]
        numbers(columns)[k, n_live * LANES + k] = 1.0

    for k in range(grid.rank):
        used = n_live + k // LANES + 1
        for i in range(k, grid.rank):
            product = filled(weights, 0.0)
            for n in range(used):
                product += weights[n] * columns[k, n] * columns[i, n]
            if i == k:
                work.inverse_pivots[k] = 1 / total(product)
            else:
                work.lower[i, k] = factor = total(product) * work.inverse_pivots[k]
                for n in range(used):
                    columns[i, n] -= factor * columns[k, n]


@step(fastmath=SUMS)
def solve(rank: int, lower: Any, inverse_pivots: Any, vector: Any) -> float:
    """Replace the vector v by H^-1 v, and return v' H^-1 v."""
    energy = 0.0
    for i in range(rank):
        entry = vector[i]
        for k in range(i):
            entry -= lower[i, k] * vector[k]
        vector[i] = entry
        energy += entry * entry * inverse_pivots[i]
    for i in range(rank - 1, -1, -1):
        entry = vector[i] * inverse_pivots[i]
        for k in range(rank - 1, i, -1):
            entry -= lower[k, i] * vector[k]
        vector[i] = entry
    return energy


@step(fastmath=SUMS)
def invert(rank: int, work: Work) -> tuple[float, float]:
    """Find L^-1. Return the condition of H once its diagonal is scaled to one, and trace(P H^-1)."""
    inverse = work.inverse_lower
    condition = trace = 0.0
    for k in range(rank):
        inverse[k, k] = 1.0
        diagonal = work.inverse_pivots[k]
        for i in range(k + 1, rank):
            entry = 0.0
            for m in range(k, i):
                entry -= work.lower[i, m] * inverse[k, m]
            inverse[k, i] = entry  # the transpose, so that the sum runs along rows
            diagonal += entry * entry * work.inverse_pivots[i]
        condition += diagonal * (work.gram[k, k] + work.penalty[k])
        trace += diagonal * work.penalty[k]
    return condition, trace


@step()
def improve(grid: Grid, work: Work, solution: Any, values: Any, everywhere: bool) -> float:
    """One round of iterative refinement of V (y * values) = remainder, where both sides follow the solution.

    `values` holds solution . V less any offset, and `work.gradient` the right side less P solution. Both are
    carried by increments, so the rounding of one round is repaired by the next. Return the correction's
    energy. Blocks with no mass are kept up to date only when asked.
    """
    correction, remainder = work.correction, work.gradient
    for k in range(grid.rank):
        moment = filled(values, 0.0)
        for place in range(work.n_live[0]):
            n = work.live[place]
            moment += work.mass[n] * values[n] * grid.basis[n, k]
        correction[k] = remainder[k] - total(moment)
    energy = solve(grid.rank, work.lower, work.inverse_pivots, correction)
    for k in range(grid.rank):
        solution[k] += correction[k]
        remainder[k] -= work.penalty[k] * correction[k]
    for place in range(grid.blocks if everywhere else work.n_live[0]):
        n = place if everywhere else work.live[place]
        values[n] += combination(grid, n, correction)
    return energy
