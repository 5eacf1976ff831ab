"""Joint designs: Sobol matrices, Latin hypercubes and random samples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from entrosweep.core.model import Array
from entrosweep.core.streams import Stream


@dataclass(frozen=True)
class Sample:
    method: str
    n: int
    factors: Mapping[str, tuple[str, float, float]]
    """Each factor's distribution and its two numbers."""
    seed: int

    @property
    def dimensions(self) -> dict[str, Array]:
        matrix = {"matrix": np.array(["A", "B", *self.factors])} if self.method == "sobol" else {}
        return {"sample": np.arange(self.n), **matrix}

    @cached_property
    def draws(self) -> dict[str, Array]:
        """For each factor, one column of n values; for sobol two, those of A and of B."""
        from scipy import stats

        names = sorted(self.factors)  # so that their order in the file is no part of the design
        rng = np.random.default_rng(Stream(self.seed, "sample").at(0).integers(2**63))
        if self.method == "sobol":
            unit = stats.qmc.Sobol(2 * len(names), bits=52, rng=rng).random(self.n)
        elif self.method == "lhs":
            unit = stats.qmc.LatinHypercube(len(names), rng=rng).random(self.n)
        else:
            unit = rng.random((self.n, len(names)))
        draws = {}
        for column, name in enumerate(names):
            kind, a, b = self.factors[name]
            shape = (a, b - a) if kind == "uniform" else (a, b)
            distribution = {"uniform": stats.uniform, "loguniform": stats.loguniform, "normal": stats.norm}[
                kind
            ]
            draws[name] = distribution.ppf(unit[:, column :: len(names)], *shape)
        return draws

    def values(self, factor: str, sample: Array, matrix: Array | None) -> Array:
        """The matrix named after a factor is A with that factor's column taken from B."""
        from_b = 0 if matrix is None else ((matrix == "B") | (matrix == factor)).astype(int)
        values: Array = self.draws[factor][sample, from_b]
        return values

    def holding(self, n: int) -> "Sample":
        """This design, grown to at least n points. The first points stay the same."""
        return self if n <= self.n else replace(self, n=n)

    def record(self) -> dict[str, Any]:
        factors = {name: {kind: [a, b]} for name, (kind, a, b) in self.factors.items()}
        first = {name: float(f"{draws[0, 0]:.9g}") for name, draws in self.draws.items()}
        return {"method": self.method, "n": self.n, "factors": factors, "first_point": first}
