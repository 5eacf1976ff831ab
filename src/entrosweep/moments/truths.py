"""The built-in sources of synthetic data, before scaling to unit mass, and their exact moments."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.legendre import leggauss

from entrosweep.core.model import Array
from entrosweep.moments.kernels import Support, position


def _bimodal(t: Array, support: Support) -> Array:
    z = position(t, support)
    peaks: Array = np.exp(-(((z - 0.25) / 0.07) ** 2) / 2) + 0.6 * np.exp(-(((z - 0.7) / 0.1) ** 2) / 2)
    return peaks


TRUTHS: dict[str, Callable[[Array, Support], Array]] = {
    "gaussian": lambda t, _: np.exp(-5 * t * t),
    "bimodal": _bimodal,
    "linear": position,
    "step": lambda t, support: np.where(position(t, support) < 0.5, 3.0, 1.0),
}

MAX_VALUES = 1 << 25
"""Of the integrand at one time."""


def integrals(integrand: Callable[[Array], Array], edges: Array) -> Array | None:
    """The integral of each row of integrand(t), or None if halving the panels does not make them settle.

    SciPy's adaptive rules take one panel a call, and importing them takes longer than a small sweep.
    """
    nodes, weights = leggauss(16)

    def panels(starts: Array, widths: Array) -> Array:
        t = starts[:, None] + widths[:, None] * (nodes + 1) / 2
        sums: Array = integrand(t.ravel()).reshape(-1, *t.shape) @ weights * widths / 2
        return sums

    starts, widths = edges[:-1], np.diff(edges)
    whole = panels(starts, widths)
    result, size = np.zeros((2, len(whole)))
    for depth in range(120):
        starts, widths = np.append(starts, starts + widths / 2), np.tile(widths / 2, 2)
        halves = panels(starts, widths)
        better = np.add(*np.split(halves, 2, axis=1))
        # The allowance grows with depth, since at last only the integrand's own rounding is left.
        allowed = 1e-15 * min(2.0**depth, 100) * (size + abs(halves).sum(axis=1))
        settled = (abs(better - whole) <= allowed[:, None]).all(axis=0)
        result += better[:, settled].sum(axis=1)
        size += abs(halves[:, np.tile(settled, 2)]).sum(axis=1)
        if settled.all():
            return np.asarray(result)
        rest = np.tile(~settled, 2)
        starts, widths, whole = starts[rest], widths[rest], halves[:, rest]
        if 2 * whole.size * len(nodes) > MAX_VALUES:
            break
    return None
