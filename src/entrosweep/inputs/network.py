"""A flow network as its readers give it, and the generated lattice."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from entrosweep.core.errors import InputError, suggestion
from entrosweep.core.model import Array

MAX_NODES = 1_000_000
MAX_EDGES = 4_000_000


@dataclass(frozen=True)
class Network:
    """Arrays by node or by edge. NaN stands for a blank: no prior, a default width, a free potential."""

    name: str
    node_ids: Array
    edge_ids: Array
    tail: Array
    head: Array
    resistance: Array
    """Infinite for an edge that is out of service, NaN for one with no loop law."""
    offset: Array
    flow: Array
    flow_sd: Array
    rating: Array
    inflow: Array
    inflow_sd: Array
    potential: Array
    dormant: Array
    """Nodes that the file itself takes out of service. Being cut off is no news for them."""
    elevation: Array | None = None
    """Where a potential is a head, and pressures can be observed."""
    flow_units: str | None = None
    potential_units: str | None = None

    @cached_property
    def _positions(self) -> dict[str, dict[str, int]]:
        ids = {"node": self.node_ids, "edge": self.edge_ids}
        return {kind: {label: i for i, label in enumerate(labels.tolist())} for kind, labels in ids.items()}

    def find(self, kind: str, label: str, where: str) -> int:
        """The position of a "node" or an "edge". `where` begins the error if there is none."""
        positions = self._positions[kind]
        if label not in positions:
            raise InputError(f"{where}: {self.name} has no {kind} {label!r}. {suggestion(label, positions)}")
        return positions[label]


def check_size(name: str, nodes: int, edges: int) -> None:
    if nodes > MAX_NODES or edges > MAX_EDGES:
        raise InputError(
            f"{name} has {nodes:,} nodes and {edges:,} edges. The limits are {MAX_NODES:,} and {MAX_EDGES:,}."
        )
    if not edges:
        raise InputError(f"{name} has no edges. A network needs at least one.")


def blanks(count: int) -> Array:
    return np.full(count, np.nan)


def numbered(count: int) -> Array:
    """The IDs 1, 2, ..."""
    return np.arange(1, count + 1).astype(f"U{len(str(count))}")


def lattice(name: str) -> Network:
    """A grid of unit resistances, fed at the first corner, in which every other node has a demand of 1."""
    if not (shape := re.fullmatch(r"lattice:\s*(\d{1,9})\s*[xX]\s*(\d{1,9})", name)):
        raise InputError(
            f"network = {name!r} is not a lattice's name. Give rows and columns: 'lattice:30x30'."
        )
    rows, columns = int(shape[1]), int(shape[2])
    nodes = rows * columns
    edges = max(0, 2 * nodes - rows - columns)
    check_size(name, nodes, edges)
    grid = np.arange(nodes).reshape(rows, columns)
    return Network(
        name=name,
        node_ids=numbered(nodes),
        edge_ids=numbered(edges),
        tail=np.r_[grid[:, :-1].ravel(), grid[:-1].ravel()],
        head=np.r_[grid[:, 1:].ravel(), grid[1:].ravel()],
        resistance=np.ones(edges),
        offset=np.zeros(edges),
        flow=blanks(edges),
        flow_sd=blanks(edges),
        rating=blanks(edges),
        inflow=np.r_[np.nan, -np.ones(nodes - 1)],
        inflow_sd=blanks(nodes),
        potential=np.r_[0.0, blanks(nodes - 1)],
        dormant=np.zeros(nodes, bool),
    )
