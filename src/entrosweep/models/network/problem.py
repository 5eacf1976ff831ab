"""One group of the network model: its inputs, its layout, and its cells cut into batches."""

from collections.abc import Collection, Iterator
from pathlib import PurePath

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array, Cells, Layout, Setup, Solution, Variable
from entrosweep.core.status import Status
from entrosweep.inputs.network import Network, lattice
from entrosweep.models.network import declarations
from entrosweep.models.network.batch import Batch, Group, Physics
from entrosweep.models.network.conditions import Perturbations, labels_of
from entrosweep.models.network.linear import LinearNetwork
from entrosweep.models.network.sensors import Sensors

BATCH_VALUES = 1 << 18
"""Cells times quantities in a batch, so that its arrays stay in the cache."""
SHARED_VALUES = 1 << 21
"""The same for the replicates of one scenario, which would each time repeat its factorisation."""
NOT_CONVERGED = (
    "The solve did not reach its tolerance. A water network's valves and pumps may keep switching; "
    "otherwise the resistances or the standard deviations span too many orders of magnitude."
)


def _read_linear(name: str, setup: Setup) -> Network:
    if name.startswith("lattice:"):
        return lattice(name)
    suffix = PurePath(name).suffix.lower()
    if suffix in (".m", ".mat"):
        from entrosweep.inputs.matpower import read_case

        return read_case(setup.files.read(name), name)
    if suffix == ".csv":
        raise InputError(
            f"network = {name!r} is one table. Name the folder that holds nodes.csv and edges.csv."
        )
    from entrosweep.inputs.network_tables import read_folder

    return read_folder(name.rstrip("/"), setup.files.read)


def _prepare(setup: Setup) -> tuple[Network, Group]:
    if not (name := setup.fixed.get("network")):
        raise InputError(f"The network model needs `network`: {declarations.PARAMETERS[0].expects}.")
    town = None
    if name.lower().endswith(".inp"):
        from entrosweep.inputs.epanet import Town
        from entrosweep.models.network.water import WaterNetwork

        town = Town(setup.files.read(name), name)
    elif any(labels_of(setup, "hour")):
        raise InputError(f"hour picks a time in an EPANET file's simulation, and {name} is no .inp file.")
    network = town.network if town else _read_linear(name, setup)
    priors, sensors = Perturbations(network, setup), Sensors(network, setup)
    physics: Physics = (
        WaterNetwork(town, priors, sensors, setup) if town else LinearNetwork(network, priors, sensors)
    )
    return network, Group(physics, priors, sensors, setup.seed)


def _layout(network: Network, sensors: Sensors) -> Layout:
    observed = sensors.observations
    outputs = declarations.outputs(
        "observation" if observed else "edge", network.flow_units, network.potential_units
    )
    coordinates = {
        "edge": Variable("edge ID", ("edge",), values=network.edge_ids),
        "node": Variable("node ID", ("node",), values=network.node_ids),
    }
    constants = {
        "edge_from": Variable(
            "node at which the edge starts", ("edge",), values=network.node_ids[network.tail]
        ),
        "edge_to": Variable("node at which the edge ends", ("edge",), values=network.node_ids[network.head]),
        "rating": Variable("largest allowed flow", ("edge",), network.flow_units, values=network.rating),
    }
    if network.elevation is not None:
        constants["elevation"] = Variable("elevation", ("node",), "m", values=network.elevation)
    if observed:
        del outputs["error_truth"], outputs["coverage"]
        if rows := len(observed.label):
            along = ("observation",)
            coordinates["observation"] = Variable(
                "row of the observations, from 0", along, values=np.arange(rows)
            )
            constants["observed"] = Variable("what is observed", along, values=observed.label)
        else:
            del outputs["multiplier"], outputs["normalised_residual"]
    return Layout(outputs, coordinates, constants, {"outage": ["none", *network.edge_ids.tolist()]})


class NetworkProblem:
    def __init__(self, setup: Setup) -> None:
        network, self.group = _prepare(setup)
        self.layout = _layout(network, self.group.sensors)

    def solve(self, cells: Cells, wanted: Collection[str]) -> Solution:
        status = np.empty(cells.size, np.uint8)
        names = [name for name in self.layout.outputs if name in wanted]
        outputs = {
            n: np.empty((cells.size, *self.layout.shape(n)), self.layout.outputs[n].dtype) for n in names
        }
        for rows, first_cell in self._batches(cells):
            batch = Batch(self.group, cells.take(rows), first_cell, names)
            status[rows] = batch.status()
            for name, values in outputs.items():
                values[rows] = batch.output(name)
        refused = (status != Status.OK) & (status != Status.ISLANDED)
        for name, values in outputs.items():
            if name != "lost_inflow":
                values[refused] = np.nan if values.dtype.kind == "f" else -1
        return Solution(
            status,
            outputs,
            dict.fromkeys(np.flatnonzero(status == Status.NOT_CONVERGED).tolist(), NOT_CONVERGED),
        )

    def _batches(self, cells: Cells) -> Iterator[tuple[Array, Array]]:
        """Each batch's rows, sorted by scenario, and where its scenarios begin."""
        physics = self.group.physics
        keys = [values for name, values in cells.swept.items() if name != "replicate"]
        order = np.lexsort(keys) if keys else np.arange(cells.size)
        begins = np.full(cells.size + 1, not physics.shares_factors)
        begins[:: max(16, SHARED_VALUES // physics.graph.size)] = begins[-1] = True
        for values in keys:
            begins[1:-1] |= values[order[1:]] != values[order[:-1]]
        bounds, first = np.flatnonzero(begins), 0
        while first < len(bounds) - 1:
            room = bounds[first] + BATCH_VALUES // physics.graph.size
            last = max(first + 1, int(np.searchsorted(bounds, room, side="right")) - 1)
            yield order[bounds[first] : bounds[last]], bounds[first : last + 1] - bounds[first]
            first = last
