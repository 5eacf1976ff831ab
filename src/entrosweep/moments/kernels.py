"""The built-in kernels omega(s, t), each as a matrix with a row for every s and a column for every t."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev, legendre

from entrosweep.core.model import Array

Support = tuple[float, float]


def position(t: Array, support: Support) -> Array:
    """From 0 to 1 across the support."""
    return (t - support[0]) / (support[1] - support[0])


ORDERED: dict[str, Callable[[Array, Array, Support], Array]] = {
    "power": lambda s, t, _: t ** s[:, None],
    "chebyshev": lambda s, t, support: chebyshev.chebvander(2 * position(t, support) - 1, len(s) - 1).T,
    "legendre": lambda s, t, support: legendre.legvander(2 * position(t, support) - 1, len(s) - 1).T,
    "cosine": lambda s, t, support: np.cos(np.outer(np.pi * s, position(t, support))),
}
"""Families whose s is the order 0, 1, 2, ..."""

SAMPLED: dict[str, Callable[[Array, Array, Support], Array]] = {
    "laplace": lambda s, t, _: np.exp(np.outer(-s, t)),
    "relaxation": lambda s, t, _: np.exp(-s[:, None] / t),
}
"""Transforms whose s says where each datum was measured."""
