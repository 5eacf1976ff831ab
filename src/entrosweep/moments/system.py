"""The statement of a moment problem."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from entrosweep.core.model import Array
from entrosweep.moments.basis import Basis, decompose


@dataclass(frozen=True)
class System:
    """data = kernel @ (widths * x) + noise, where the noise is white."""

    kernel: Array
    data: Array
    """Before any noise is added."""
    widths: Array
    default: Array
    windows: Array
    """For each window, the share of each grid cell that lies in it."""

    @cached_property
    def mass(self) -> float:
        return float(self.widths @ self.default)

    @cached_property
    def default_shares(self) -> Array:
        return np.asarray(self.widths * self.default / self.mass)

    @cached_property
    def basis(self) -> Basis:
        return decompose(self.kernel, self.default_shares)
