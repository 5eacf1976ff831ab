"""What the kernels read, work in and write. Python fills these with arrays, and the kernels see views.

The grid is cut into blocks of one pack each. Its padding has no mass.
"""

from typing import Any, NamedTuple

import numpy as np

from entrosweep.core.model import Array
from entrosweep.moments.compiled.packs import LANES, PACK

TILE = 3
"""The Gram matrix is summed in squares of this side."""
NO_MASS = -1e300
"""The logarithm of zero."""

MISFIT, DIVERGENCE, LOG_DETERMINANT, N_GOOD, ITERATIONS, RESIDUAL, OUTCOME, DISTANCES = range(8)
"""Columns of `Results.numbers`. One distance follows for each of `Grid.references`."""
SOLVED, STUCK, UNREACHABLE, BLURRED = range(4)
"""A blurred cell has sound numbers, but rounding has decided how its mass is shared out."""


class Grid(NamedTuple):
    rank: int
    points: int
    blocks: int
    basis: Any
    """V, by block and row. Row `rank` is all ones, and rows of zeros fill the last tile."""
    reach: Any
    """The largest magnitude in each row of V."""
    stiffness: Any
    log_default: Any
    density: Any
    """x / y."""
    widths: Any
    n_references: int
    references: Any
    """Functions to which the distance of x is wanted."""
    n_windows: int
    windows: Any
    """The share of each grid cell that lies in each window."""


class Work(NamedTuple):
    """The point last evaluated, the Newton step from it, and scratch space."""

    coefficients: Any
    log_mass: Any
    """ln y. It is carried by increments, since a . V cancels when the coefficients reach 1 / beta."""
    mass: Any
    live: Any
    """The blocks that hold any mass, of which there are `n_live[0]`."""
    n_live: Any
    gram: Any
    """The lower triangle of V diag(y) V'. The row of ones gives the moments V y and the total mass."""
    penalty: Any
    gradient: Any
    lower: Any
    """H = L D L', with L unit lower triangular."""
    inverse_pivots: Any
    inverse_lower: Any
    step: Any
    rise: Any
    """step . V"""
    correction: Any
    fit: Any
    misses: Any
    row: Any
    columns: Any
    weights: Any


class Batch(NamedTuple):
    """Cells to solve. A path is a data vector; `order` runs through each path by falling beta."""

    size: int
    order: Any
    path: Any
    beta: Any
    noise_power: Any
    """sigma^2, or NaN where it is unknown."""
    targets: Any
    """b, by path."""
    outside: Any
    """The misfit that no function can remove, by path."""
    per_freedom: float
    """1 / (N - 2), as in Eq. 14."""
    tolerance: float
    """On the relative change of every mass that matters. That last step is still taken, to first order."""
    give_up: float
    """A path is unreachable once a . P a passes this."""


class Results(NamedTuple):
    """Tables with a row for each cell. The flags say which are wanted."""

    numbers: Any
    has_coefficients: bool
    coefficients: Any
    has_x: bool
    x_hat: Any
    has_variance: bool
    variance: Any
    has_noise_variance: bool
    noise_variance: Any
    window_integral: Any
    window_variance: Any


def empty_packs(*shape: int) -> Array:
    """Packs that each lie within one cache line."""
    size = int(np.prod(shape)) * PACK.itemsize
    memory = np.empty(size + PACK.itemsize, np.uint8)
    start = -memory.ctypes.data % PACK.itemsize
    return memory[start : start + size].view(PACK).reshape(shape)


def packed(values: Array, padding: float = 0.0) -> Array:
    """The last axis cut into packs."""
    *rows, points = values.shape
    packs = empty_packs(*rows, -(-points // LANES))
    flat = packs.view(np.float64)
    flat[..., :points], flat[..., points:] = values, padding
    return packs


def packed_basis(basis: Array) -> Array:
    rank, points = basis.shape
    packs = empty_packs(-(-points // LANES), tiled(rank))
    packs[:, :rank] = packed(basis).T
    packs["lanes"][:, rank], packs["lanes"][:, rank + 1 :] = 1, 0
    return packs


def tiled(rank: int) -> int:
    return (rank // TILE + 1) * TILE


def new_work(grid: Grid) -> Work:
    rank, side = grid.rank, tiled(grid.rank)
    extended = grid.blocks + -(-rank // LANES)
    coefficients, penalty, gradient, inverse_pivots, step, correction, fit = np.zeros((7, rank))
    log_mass, mass, rise, misses, weights = empty_packs(5, extended)
    lower, inverse_lower = np.zeros((2, rank, rank))
    return Work(
        coefficients=coefficients,
        log_mass=log_mass,
        mass=mass,
        live=np.zeros(grid.blocks, np.int64),
        n_live=np.zeros(1, np.int64),
        gram=np.zeros((side, side)),
        penalty=penalty,
        gradient=gradient,
        lower=lower,
        inverse_pivots=inverse_pivots,
        inverse_lower=inverse_lower,
        step=step,
        rise=rise,
        correction=correction,
        fit=fit,
        misses=misses,
        row=empty_packs(rank),
        columns=empty_packs(rank, extended),
        weights=weights,
    )
