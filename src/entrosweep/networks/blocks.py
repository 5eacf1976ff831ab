"""L D L' of a sparse symmetric matrix of 2 x 2 blocks in a fixed order, and the inverse on its pattern.

A block is a row (a, b, c, d) of an array, standing for [[a, b], [c, d]]. `diagonal` has one for each place
and `lower` one for each entry of the pattern.
"""

from typing import Any

import numpy as np

from entrosweep.networks.compiling import fused_part
from entrosweep.networks.system import Flags, Floats, Indices

Block = tuple[float, float, float, float]
ZERO = (0.0, 0.0, 0.0, 0.0)


@fused_part
def _get(blocks: Floats, i: Any) -> Block:
    return blocks[i, 0], blocks[i, 1], blocks[i, 2], blocks[i, 3]


@fused_part
def _put(blocks: Floats, i: Any, x: Block) -> None:
    blocks[i, 0], blocks[i, 1], blocks[i, 2], blocks[i, 3] = x


@fused_part
def _transposed(x: Block) -> Block:
    return x[0], x[2], x[1], x[3]


@fused_part
def _less(z: Block, x: Block, y: Block) -> Block:
    """z - x y"""
    return (
        z[0] - x[0] * y[0] - x[1] * y[2],
        z[1] - x[0] * y[1] - x[1] * y[3],
        z[2] - x[2] * y[0] - x[3] * y[2],
        z[3] - x[2] * y[1] - x[3] * y[3],
    )


@fused_part
def factorise(start: Indices, row: Indices, free: Flags, diagonal: Floats, lower: Floats) -> None:
    """Replace the matrix by the inverse of D and by L.

    On entry, a and c of a diagonal block are its two rows' sums over the first columns of all `free` places.
    A pivot is recovered from these sums (after Grassmann, Taksar and Heyman), so that a stiff edge, which
    adds much to two diagonals and later takes it away, leaves no rounding behind. The first row of a place
    that is not free has only the entries a and b, and they stand for themselves.
    """
    for j in range(len(diagonal)):
        first_sum, _, second_sum, d = _get(diagonal, j)
        a, b = first_sum, second_sum
        if free[j]:
            for p in range(start[j], start[j + 1]):
                a, b = a - lower[p, 0], b - lower[p, 1]
        else:
            b, first_sum = diagonal[j, 1], 0.0
        scale = 1.0 / (a * d - b * b)
        _put(diagonal, j, (d * scale, -b * scale, -b * scale, a * scale))
        negated = (-d * scale, b * scale, b * scale, -a * scale)
        for p in range(start[j], start[j + 1]):
            k, entry = row[p], _get(lower, p)
            multiplier = _less(ZERO, entry, negated)
            _put(lower, p, multiplier)
            across = _transposed(multiplier)
            diagonal[k, 0] -= multiplier[0] * first_sum + multiplier[1] * second_sum
            diagonal[k, 2] -= multiplier[2] * first_sum + multiplier[3] * second_sum
            diagonal[k, 3] -= multiplier[2] * entry[2] + multiplier[3] * entry[3]
            target = np.uint64(start[k])
            for q in range(np.uint32(p + 1), start[j + 1]):
                while row[target] != row[q]:
                    target += np.uint64(1)
                _put(lower, target, _less(_get(lower, target), _get(lower, q), across))
                target += np.uint64(1)


@fused_part
def solve(column: Indices, row: Indices, diagonal: Floats, lower: Floats, x: Floats) -> None:
    """Replace the right-hand side x, a pair for each place, by the solution.

    The loops run over entries, not columns: a network's columns are so short that their ends would cost
    more than their arithmetic.
    """
    for p in range(len(row)):
        i, first, second = row[p], x[column[p], 0], x[column[p], 1]
        a, b, c, d = _get(lower, p)
        x[i, 0], x[i, 1] = x[i, 0] - a * first - b * second, x[i, 1] - c * first - d * second
    for j in range(len(diagonal)):
        a, b, c, d = _get(diagonal, j)
        x[j, 0], x[j, 1] = a * x[j, 0] + b * x[j, 1], c * x[j, 0] + d * x[j, 1]
    for back in range(len(row)):
        q = np.uint64(len(row) - 1 - back)
        i, first, second = column[q], x[row[q], 0], x[row[q], 1]
        a, b, c, d = _get(lower, q)
        x[i, 0], x[i, 1] = x[i, 0] - (a * first + c * second), x[i, 1] - (b * first + d * second)


@fused_part
def invert(
    start: Indices, row: Indices, diagonal: Floats, lower: Floats, z_diagonal: Floats, z_lower: Floats
) -> None:
    """Takahashi's recursion Z = inverse(D) inverse(L) + (I - L') Z, for the entries on the pattern."""
    z_lower[:] = 0.0
    for back in range(len(diagonal)):
        j = np.uint32(len(diagonal) - 1 - back)
        corner = _get(diagonal, j)
        for p in range(start[j], start[j + 1]):
            k, multiplier = row[p], _get(lower, p)
            total = _less(_get(z_lower, p), _get(z_diagonal, k), multiplier)
            source = np.uint64(start[k])
            for q in range(np.uint32(p + 1), start[j + 1]):
                while row[source] != row[q]:
                    source += np.uint64(1)
                known = _get(z_lower, source)
                _put(z_lower, q, _less(_get(z_lower, q), known, multiplier))
                total = _less(total, _transposed(known), _get(lower, q))
                source += np.uint64(1)
            _put(z_lower, p, total)
            corner = _less(corner, _transposed(multiplier), total)
        _put(z_diagonal, j, (corner[0], corner[2], corner[2], corner[3]))
