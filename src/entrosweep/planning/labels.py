"""Axis labels, and the names of groups."""

import math
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import numpy as np

from entrosweep.core.digests import digest
from entrosweep.core.model import Array

_LONGEST_NAME = 200  # file systems allow 255 bytes


def canonical(number: float) -> float:
    """Twelve significant digits, so that 0.1 * 3 and 0.3 are one label."""
    return float(f"{number:.12g}") + 0.0


def linear(first: float, last: float, count: int) -> list[float]:
    values = np.linspace(first, last, count)
    values[abs(values) < 1e-13 * max(abs(first), abs(last))] = 0
    return [canonical(value) for value in values.tolist()]


def logarithmic(first: float, last: float, count: int) -> list[float]:
    exponents = np.linspace(math.log10(first), math.log10(last), count)
    return [canonical(10**exponent) for exponent in exponents.tolist()]


def per_decade(first: float, last: float, steps: int) -> list[float]:
    """The numbers 10^(k / steps) in the range. They do not depend on its ends, so it can widen."""
    low, high = sorted(steps * math.log10(end) for end in (first, last))
    return [canonical(10 ** (k / steps)) for k in range(math.ceil(low - 1e-9), math.floor(high + 1e-9) + 1)]


def extended(old: Array, new: Array) -> tuple[Array, Array]:
    """The old labels followed by the other new ones, and which of them are among the new."""
    if old.shape == new.shape and (old == new).all():
        return old, np.ones(len(old), bool)
    labels = np.concatenate([old, new[~np.isin(new, old)]])
    return labels, np.isin(labels, new)


def group_name(structure: Mapping[str, Any]) -> str:
    """Such as "M=100,n_moments=5". The root's name is empty."""
    name = ",".join(f"{key}={quote(str(value), safe='')}" for key, value in structure.items())
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}~{digest(name.encode())}"
