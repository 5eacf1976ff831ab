"""The cells into which the support is cut."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from entrosweep.core.model import Array


@dataclass(frozen=True)
class Grid:
    t: Array
    widths: Array
    edges: Array

    def shares(self, windows: Array) -> Array:
        """For each interval (low, high), the share of each cell that lies in it."""
        return np.diff(np.clip(self.edges, windows[:, :1], windows[:, 1:])) / np.diff(self.edges)


def midpoint(low: float, high: float, cells: int) -> Grid:
    t = low + (high - low) * ((np.arange(cells) + 0.5) / cells)
    return Grid(t, np.full(cells, (high - low) / cells), np.linspace(low, high, cells + 1))


def geometric(low: float, high: float, cells: int) -> Grid:
    marks = np.geomspace(low, high, 2 * cells + 1)
    return Grid(marks[1::2], np.diff(marks[::2]), marks[::2])


def gauss(low: float, high: float, cells: int) -> Grid:
    """Gauss-Legendre nodes. Laid end to end, the weights make cells that each hold their own node."""
    nodes, weights = _legendre_rule(cells)
    widths = weights * (high - low) / 2
    edges = np.concatenate([[low], low + np.cumsum(widths[:-1]), [high]])
    return Grid(low + (high - low) * (nodes + 1) / 2, widths, edges)


def _legendre_rule(n: int) -> tuple[Array, Array]:
    from scipy import special

    if n <= 2000:
        nodes, weights = special.roots_legendre(n)
        return nodes, weights
    # SciPy takes n^2 steps. Here the expansion in Bessel zeros (DLMF 18.16) is as exact, and takes n.
    zeros, order = special.jn_zeros(0, (n + 1) // 2), n + 0.5
    phase = zeros / order
    angles = phase + (1 / np.tan(phase) - 1 / phase) / (8 * order**2)
    slopes = (1 + (phase**-2 - np.sin(phase) ** -2) / (8 * order**2)) / order
    nodes, weights = np.cos(angles), np.sin(angles) * slopes * 2 / (zeros * special.j1(zeros) ** 2)
    return np.append(-nodes, nodes[: n // 2][::-1]), np.append(weights, weights[: n // 2][::-1])


GRIDS: dict[str, Callable[[float, float, int], Grid]] = {
    "midpoint": midpoint,
    "gauss": gauss,
    "log": geometric,
}
