"""The kernel as U diag(s) V, cut to its numerical rank. From here on the number of data costs nothing."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array

MAX_RANK = 1000
SPARE = 16
"""Mixtures beyond the rank."""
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
    """s"""
    rows: Array
    """V, whose rows have a mean square of one and are nearly orthogonal."""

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
    square = _narrowed(kernel * np.sqrt(measure))
    left = _left_vectors(square)
    rounding = 4 * EPSILON * (1 + np.sqrt(count / cells)) * _norms(left.T * _norms(square))
    left = np.ascontiguousarray(left[:, _norms(left.T @ square) > np.maximum(rounding, SMALLEST)])

    kind = np.longdouble if left.size * cells < EXTENDED_BELOW else np.float64
    rows = np.asarray(left.T.astype(kind, copy=False) @ kernel.astype(kind, copy=False), dtype=np.float64)
    scales = np.sqrt(np.einsum("kj,kj,j->k", rows, rows, measure))
    rows /= scales[:, None]
    return Basis(left, scales, rows)


def _narrowed(matrix: Array) -> Array:
    """The same rows in fewer coordinates, so that the costly decomposition is of a tall and thin matrix.

    Random mixtures of the rows, all scaled alike, span them all once further mixtures add nothing (Halko,
    Martinsson and Tropp). The draws are fixed, and only rounding depends on them.
    """
    for size in 128, MAX_RANK + SPARE:
        if size < min(matrix.shape):
            mixtures = np.random.default_rng(0).standard_normal((size, len(matrix)))
            mixtures /= np.maximum(_norms(matrix), SMALLEST)
            directions, triangle = qr((mixtures @ matrix).T, mode="economic", check_finite=False)
            novelty = abs(np.diag(triangle))
            if novelty[-SPARE:].max() < 30 * EPSILON * novelty.max():
                return np.asarray(matrix @ directions)
    if min(matrix.shape) > MAX_RANK + SPARE:
        raise InputError(f"kernel: its rank is over the limit of {MAX_RANK:,}. Lower M or n_moments.")
    if matrix.shape[1] > len(matrix):
        return np.asarray(qr(matrix.T, mode="raw", overwrite_a=True, check_finite=False)[1].T)
    return matrix


def _norms(rows: Array) -> Array:
    norms: Array = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return norms


def _left_vectors(tall: Array) -> Array:
    """Nearly the left singular vectors, by two rounds of the QR algorithm. Any orthonormal U is exact.

    Householder's method with sorted rows and pivoted columns keeps each row's accuracy (Cox and Higham),
    whereas a library's SVD leaves the rounding of the largest row in all the others.
    """
    order = np.argsort(-_norms(tall), kind="stable")
    left, triangle, _ = qr(tall[order], mode="economic", pivoting=True, overwrite_a=True, check_finite=False)
    turn = np.eye(len(triangle))
    for _ in range(2):
        more, triangle = qr(qr(triangle.T, mode="economic")[1].T)
        turn = turn @ more
    return np.asarray(left @ turn)[np.argsort(order)]
