"""The kernel as U diag(s) V, cut to its numerical rank. From here on the number of data costs nothing."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, qr

from entrosweep.core.model import Array

EPSILON = float(np.finfo(float).eps)
SMALLEST = 1e-120
"""Below this, the square of a singular value is no longer safe to divide by."""
EXTENDED_BELOW = 1 << 21
"""Products in extended precision are slow, and are kept to this many terms."""


@dataclass(frozen=True)
class Basis:
    left: Array
    """U, whose columns are orthonormal."""
    scales: Array
    """s, falling."""
    rows: Array
    """V, whose rows have a mean square of one."""

    def project(self, data: Array) -> tuple[Array, Array]:
        """The moments of V that each row of data implies, and the part of it that no function explains."""
        inside = data @ self.left
        if self.left.shape[0] == self.left.shape[1]:
            return inside / self.scales, np.zeros_like(data)
        return inside / self.scales, data - inside @ self.left.T


def decompose(kernel: Array, default_shares: Array) -> Basis:
    """Rows of any scale keep their own relative accuracy, so that none is lost to the rank cut.

    The mean is taken half over the default model, where the solver starts, and half over the cells alike.
    """
    count, cells = kernel.shape
    measure = (default_shares + 1 / cells) / 2
    square = kernel * np.sqrt(measure)
    if cells > count:
        square = qr(square.T, mode="raw", overwrite_a=True, check_finite=False)[1].T
    left = _left_vectors(square)
    rounding = 4 * EPSILON * (1 + np.sqrt(count / cells)) * _norms(left.T * _norms(square))
    left = np.ascontiguousarray(left[:, _norms(left.T @ square) > np.maximum(rounding, SMALLEST)])

    kind = np.longdouble if left.size * cells < EXTENDED_BELOW else np.float64
    rows = np.asarray(left.T.astype(kind, copy=False) @ kernel.astype(kind, copy=False), dtype=np.float64)
    scales = np.sqrt(np.einsum("kj,kj,j->k", rows, rows, measure))
    rows /= scales[:, None]
    return Basis(left, scales, rows)


def _norms(rows: Array) -> Array:
    norms: Array = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return norms


def _left_vectors(tall: Array) -> Array:
    """By Jacobi's method after row and column pivoting, which no scaling of the rows can spoil."""
    _, left, _, _, _, failure = lapack.dgejsv(tall, joba=3, jobu=0, jobv=3, jobr=0, jobt=0, jobp=0)
    if failure:
        raise np.linalg.LinAlgError("The singular value decomposition of the kernel did not converge.")
    return np.asarray(left)
