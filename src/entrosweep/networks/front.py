"""Elimination within one dense front of a least-squares problem whose rows may be exact.

Each row has an independent error of known variance. A rotation (Gentleman's, without square roots, and
written in variances so that 0 is no special case) clears one entry and keeps the errors independent.
"""

from typing import NamedTuple

import numpy as np

from entrosweep.networks.compiling import vectorised_part
from entrosweep.networks.system import Floats, Indices, Integers

GROWTH = 6.0
"""The largest coefficient that a pivot may put on another variable."""
ROUNDING = 1e-12
"""An entry this far below the largest that its row has held is zero."""
WORN = 1e-4
"""An exact row that has shrunk this far waits for the root, where a sounder row may make it redundant."""


class Rows(NamedTuple):
    """The state of every row of the problem."""

    variance: Floats
    scale: Floats
    """The largest entry that it has held."""
    laws: int
    """Exact rows from this one on give way to those before it."""
    apart: Integers
    """In fronts up to this width, such a later exact row stays out of all others until it is a final pivot.
    That is slower, but if it turns out to be redundant, it then has a multiplier of exactly 0."""


class Front(NamedTuple):
    """Room for a front. Its matrix lies row by row in `entries`."""

    entries: Floats
    variable: Indices
    """Of each column."""
    row: Indices
    """Which row of the problem each row is."""
    largest: Floats
    """Each row's largest entry."""
    local: Integers
    """Each variable's column, or -1."""


class Rotations(NamedTuple):
    """In turn: other -= clear * pivot, then pivot += gain * other."""

    pivot: Indices
    other: Indices
    clear: Floats
    gain: Floats


@vectorised_part
def _choose(
    matrix: Floats, front: Front, rows: Rows, done: int, j: int, soundness: float, final: bool
) -> int:
    """The pivot row for column j: -1 if the column is empty, -2 if pivoting on it now would be unstable."""
    best, best_tier, best_strength = -1, 0, 0.0
    information = coupling = 0.0
    for i in range(done, len(matrix)):
        size = abs(matrix[i, j])
        if size == 0:
            continue
        row = front.row[i]
        if size <= ROUNDING * rows.scale[row]:
            matrix[i, j] = 0.0
            continue
        if rows.variance[row] > 0:
            weighted = size / rows.variance[row]
            tier, strength = 1, weighted * size
            information, coupling = information + strength, max(coupling, weighted * front.largest[i])
        else:
            tier = 2 + int(row < rows.laws)
            stable = front.largest[i] <= GROWTH * size
            strength = size / rows.scale[row] * (1 - 1e-10 * row) if stable else 0.0  # ties go to the earlier
        if tier > best_tier or (tier == best_tier and strength > best_strength):
            best, best_tier, best_strength = i, tier, strength
    if best_tier <= 1:
        return best if coupling <= GROWTH * information else -2
    if best_tier == 2 and not final and matrix.shape[1] <= rows.apart[front.row[best]]:
        return -2
    return best if best_strength > (soundness if best_tier == 2 else 0.0) else -2


@vectorised_part
def _bring_forward(matrix: Floats, front: Front, done: int, i: int, j: int) -> None:
    """Swap entry (i, j) to (done, done)."""
    if j != done:
        front.variable[j], front.variable[done] = front.variable[done], front.variable[j]
        for r in range(len(matrix)):
            matrix[r, j], matrix[r, done] = matrix[r, done], matrix[r, j]
    if i != done:
        front.row[i], front.row[done] = front.row[done], front.row[i]
        front.largest[i], front.largest[done] = front.largest[done], front.largest[i]
        for c in range(np.uint32(done), np.uint32(matrix.shape[1])):
            matrix[i, c], matrix[done, c] = matrix[done, c], matrix[i, c]


@vectorised_part
def _clear_column(matrix: Floats, front: Front, rows: Rows, done: int, log: Rotations, logged: int) -> int:
    """Rotate every later row against row `done`. Returns the new length of the log."""
    pivot, rest = front.row[done], range(np.uint32(done + 1), np.uint32(matrix.shape[1]))
    for i in range(done + 1, len(matrix)):
        if matrix[i, done] == 0:
            continue
        other, clear = front.row[i], matrix[i, done] / matrix[done, done]
        gain = largest = 0.0
        if rows.variance[pivot] > 0:
            merged = rows.variance[other] + clear * clear * rows.variance[pivot]
            gain = clear * rows.variance[pivot] / merged
            rows.variance[pivot] *= rows.variance[other] / merged
            rows.variance[other] = merged
        for c in rest:
            entry = matrix[i, c] - clear * matrix[done, c]
            matrix[i, c] = entry
            matrix[done, c] += gain * entry
            largest = max(largest, abs(entry))
        matrix[i, done], front.largest[i] = 0.0, largest
        rows.scale[other] = max(rows.scale[other], largest, abs(clear) * front.largest[done])
        log.pivot[logged], log.other[logged], log.clear[logged], log.gain[logged] = pivot, other, clear, gain
        logged += 1
    return logged


@vectorised_part
def triangulate(
    matrix: Floats,
    front: Front,
    rows: Rows,
    done: int,
    end: int,
    soundness: float,
    final: bool,
    log: Rotations,
    logged: int,
) -> tuple[int, int]:
    """Take every stable pivot among the columns from `done` to `end`, moving them to the diagonal.

    An exact sensor is a pivot only with an entry above `soundness` times its scale. Pivots that
    are not `final` only tidy the rows for a later front.
    Returns the new number of pivots, and the new length of the log.
    """
    j, refused = done, 0
    while refused < end - done and done < len(matrix):
        i = _choose(matrix, front, rows, done, j, soundness, final)
        if i >= 0:
            _bring_forward(matrix, front, done, i, j)
            logged = _clear_column(matrix, front, rows, done, log, logged)
            done, refused = done + 1, 0
        else:
            refused += 1
        j = j + 1 if j + 1 < end else done
    return done, logged
