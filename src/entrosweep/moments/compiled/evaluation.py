"""The masses at a point, and their first and second moments."""

import math
from typing import Any

from entrosweep.moments.compiled.packs import (
    add_to_exponent,
    any_above,
    filled,
    halves,
    step,
    total,
    where_above,
)
from entrosweep.moments.compiled.records import TILE, Grid, Work

VANISHED = -600.0
"""A mass whose logarithm is below this is zero, which keeps slow subnormal numbers out of the sums."""
STRIP = 32
"""Blocks summed at a time, so that their part of the basis stays in the cache."""

ROUNDER = 1.5 * 2.0**52
LOG2_E = 1 / math.log(2)
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
TAYLOR = tuple(1 / math.factorial(n) for n in range(13))


@step(forceinline=True)
def exp(u: Any) -> Any:
    """2^n exp(r), with the series in r summed as a tree (Estrin), so that few products wait on each other."""
    power = u * LOG2_E + ROUNDER
    n = power - ROUNDER
    r = u - n * LN2_HIGH - n * LN2_LOW
    r2, c = r * r, TAYLOR
    r4 = r2 * r2
    low = c[1] + c[2] * r + (c[3] + c[4] * r) * r2
    middle = c[5] + c[6] * r + (c[7] + c[8] * r) * r2
    high = c[9] + c[10] * r + (c[11] + c[12] * r) * r2
    series = 1.0 + (low + (middle + high * r4) * r4) * r
    return where_above(u, VANISHED, add_to_exponent(series, power), 0.0)


@step(forceinline=True)
def add_diagonal_tile(grid: Grid, work: Work, i: int, first: int, last: int) -> None:
    basis, mass, gram = halves(grid.basis), halves(work.mass), work.gram
    s00 = s10 = s11 = s20 = s21 = s22 = filled(mass, 0.0)
    for place in range(first, last):
        n = work.live[place]
        for half in range(2):
            y, row = mass[2 * n + half], 2 * i + half
            a0, a1, a2 = basis[n, row], basis[n, row + 2], basis[n, row + 4]
            b0, b1, b2 = y * a0, y * a1, y * a2
            s00, s10, s20 = s00 + a0 * b0, s10 + a1 * b0, s20 + a2 * b0
            s11, s21, s22 = s11 + a1 * b1, s21 + a2 * b1, s22 + a2 * b2
    gram[i, i] += total(s00)
    gram[i + 1, i] += total(s10)
    gram[i + 1, i + 1] += total(s11)
    add_three(gram, i + 2, i, s20, s21, s22)


@step(forceinline=True)
def add_tile(grid: Grid, work: Work, i: int, k: int, first: int, last: int) -> None:
    basis, mass, gram = halves(grid.basis), halves(work.mass), work.gram
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = filled(mass, 0.0)
    for place in range(first, last):
        n = work.live[place]
        for half in range(2):
            y, row, column = mass[2 * n + half], 2 * i + half, 2 * k + half
            b0, b1, b2 = y * basis[n, column], y * basis[n, column + 2], y * basis[n, column + 4]
            a0, a1, a2 = basis[n, row], basis[n, row + 2], basis[n, row + 4]
            s00, s01, s02 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2
            s10, s11, s12 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2
            s20, s21, s22 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2
    add_three(gram, i, k, s00, s01, s02)
    add_three(gram, i + 1, k, s10, s11, s12)
    add_three(gram, i + 2, k, s20, s21, s22)


@step(forceinline=True)
def add_three(gram: Any, i: int, k: int, first: Any, second: Any, third: Any) -> None:
    gram[i, k] += total(first)
    gram[i, k + 1] += total(second)
    gram[i, k + 2] += total(third)


@step()
def advance(grid: Grid, work: Work, length: float) -> None:
    """Move this far along the step, and evaluate the new point."""
    for k in range(grid.rank):
        work.coefficients[k] += length * work.step[k]
    n_live = 0
    for n in range(grid.blocks):
        work.log_mass[n] = log_mass = work.log_mass[n] + length * work.rise[n]
        if any_above(log_mass, VANISHED):
            work.mass[n] = exp(log_mass)
            work.live[n_live] = n
            n_live += 1
        else:
            work.mass[n] = 0.0
    work.n_live[0] = n_live

    side = (grid.rank // TILE + 1) * TILE
    for entry in range(side * side):
        work.gram[entry] = 0.0
    for first in range(0, n_live, STRIP):
        last = min(first + STRIP, n_live)
        for i in range(0, side, TILE):
            add_diagonal_tile(grid, work, i, first, last)
            for k in range(0, i, TILE):
                add_tile(grid, work, i, k, first, last)


@step(forceinline=True)
def combination(grid: Grid, n: int, coefficients: Any) -> Any:
    """coefficients . V in one block."""
    values = coefficients[0] * grid.basis[n, 0]
    for k in range(1, grid.rank):
        values += coefficients[k] * grid.basis[n, k]
    return values
