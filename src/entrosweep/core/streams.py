"""Random draws keyed by (seed, stream name, label), so that they never depend on a cell's neighbours."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Stream:
    """A family of independent generators, one for each label. An instance belongs to one thread."""

    def __init__(self, seed: int, name: str) -> None:
        key = hashlib.blake2b(f"{seed}/{name}".encode(), digest_size=16).digest()
        self._bits = np.random.Philox(key=np.frombuffer(key, "<u8"))
        self._state = self._bits.state
        self._generator = np.random.Generator(self._bits)

    def at(self, label: int, sublabel: int = 0) -> np.random.Generator:
        """The generator for a label, at its start. It is valid until the next call."""
        self._state["state"]["counter"][2:] = sublabel, label
        self._bits.state = self._state
        return self._generator

    def normals(self, labels: ArrayLike, count: int) -> NDArray[np.float64]:
        """One row of standard normal draws for each label. A larger count keeps the first draws."""
        distinct, index = np.unique(labels, return_inverse=True)
        draws = np.empty((len(distinct), count))
        for label, row in zip(distinct.tolist(), draws, strict=True):
            self.at(label).standard_normal(out=row)
        return draws[index]
