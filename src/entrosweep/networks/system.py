"""What the solver takes and gives.

A network's *quantities* are numbered in one run: every edge's flow, every node's inflow, every node's
potential, then the potential differences that are observed. A *statement* gives one quantity a value and a
variance. Priors, fixed potentials and sensors are all statements.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

CLOSED = np.inf
"""The resistance of an edge that carries nothing."""
NO_LAW = np.nan
"""The resistance of an edge whose flow is not tied to the potentials at its ends."""
ABSENT = np.inf
"""The variance of a statement that a scenario does not make."""


class Graph(NamedTuple):
    """What all scenarios share."""

    nodes: int
    edges: int
    tail: Indices
    """Where each edge starts, then the first node of each observed difference."""
    head: Indices
    quantity: Indices
    """What each statement is about."""
    priors: int
    """The statements from this one on are sensors."""

    @property
    def flows(self) -> slice:
        return slice(0, self.edges)

    @property
    def inflows(self) -> slice:
        return slice(self.edges, self.edges + self.nodes)

    @property
    def potentials(self) -> slice:
        return slice(self.edges + self.nodes, self.edges + 2 * self.nodes)

    @property
    def size(self) -> int:
        """The number of quantities."""
        return 2 * self.nodes + len(self.tail)


class Scenarios(NamedTuple):
    """A batch of linear networks. The cells of one scenario share a factorisation.

    `variance` and `value` have a column for each statement, or for the priors alone.
    """

    resistance: Floats
    """By scenario and edge: potential[tail] - potential[head] = resistance * flow + offset."""
    offset: Floats
    variance: Floats
    """By scenario and statement. 0 is exact."""
    first_cell: Integers
    """Scenario s has the cells from first_cell[s] up to first_cell[s + 1]."""
    value: Floats
    """By cell and statement."""


class Estimate(NamedTuple):
    """The posterior. An array that was not asked for has no columns."""

    status: NDArray[np.uint8]
    """By cell."""
    mean: Floats
    """By cell and quantity; NaN where the statements leave it open."""
    variance: Floats
    """By scenario and quantity; infinite where the statements leave it open."""
    misfit: Floats
    """By cell: the sum of (fitted - value)^2 / variance over the statements."""
    freedom: Integers
    """By scenario: the misfit's degrees of freedom."""
    multiplier: Floats
    """By cell and sensor: (fitted - value) / variance, or its limit for an exact sensor."""
    multiplier_variance: Floats
    """By scenario and sensor."""
