"""The sensors of a group: the rows of an observations file, or a synthetic meter on any edge."""

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array, Cells, Setup
from entrosweep.core.streams import Stream
from entrosweep.inputs.network import Network
from entrosweep.models.network.conditions import column, labels_of
from entrosweep.networks.system import ABSENT


def _uniforms(seed: int, name: str, scenarios: Cells, count: int) -> Array:
    stream, labels = Stream(seed, name), column(scenarios, "scenario")[:, 0]
    draws = np.empty((len(labels), count))
    for label, row in zip(labels.tolist(), draws, strict=True):
        stream.at(label).random(out=row)
    return draws


class Sensors:
    def __init__(self, network: Network, setup: Setup) -> None:
        self.seed, self.edges = setup.seed, len(network.edge_ids)
        self.listed: Array | None = None
        self.observations = None
        self.quantity = np.arange(self.edges)
        self.pairs = np.empty((2, 0), np.int64)
        if (name := setup.fixed.get("observations")) is None:
            if labels_of(setup, "sd_scale") != [1]:
                raise InputError("sd_scale acts on an observations file. For synthetic meters, set noise.")
            if isinstance(labels := setup.fixed.get("sensors"), list | tuple):
                self.listed = np.zeros((1, self.edges), bool)
                self.listed[0, [network.find("edge", label, "sensors") for label in labels]] = True
            return
        from entrosweep.inputs.network_tables import read_observations

        for synthetic in ("sensors", "noise"):
            if any(labels_of(setup, synthetic)):
                raise InputError(
                    f"{synthetic} is for synthetic meters, but the sensors come from {name}. Leave one out. "
                    "sd_scale multiplies the file's standard deviations."
                )
        found = self.observations = read_observations(setup.files.read(name), name, network)
        nodes, differs = len(network.node_ids), found.kind == "difference"
        self.pairs = np.array([found.at[differs], found.to[differs]])
        self.quantity = found.at + (found.kind != "flow") * self.edges + (found.kind == "potential") * nodes
        self.quantity[differs] = self.edges + 2 * nodes + np.arange(differs.sum())

    def variances(self, scenarios: Cells) -> Array:
        """By scenario and sensor; `ABSENT` where there is no meter or it has dropped out."""
        if self.observations is None:
            variance = np.where(self._metered(scenarios), column(scenarios, "noise") ** 2, ABSENT)
        else:
            variance = self.observations.variance * column(scenarios, "sd_scale") ** 2
        if (dropout := column(scenarios, "sensor_dropout")).any():
            lost = _uniforms(self.seed, "dropout", scenarios, len(self.quantity)) < dropout
            variance = np.where(lost, ABSENT, variance)
        return np.broadcast_to(variance, (scenarios.size, len(self.quantity)))

    def _metered(self, scenarios: Cells) -> Array:
        """A larger share keeps the meters of a smaller one."""
        if self.listed is not None:
            return self.listed
        counts = np.rint(column(scenarios, "sensors") * self.edges).astype(np.int64)
        if not counts.any():
            return np.zeros((1, self.edges), bool)
        keys = _uniforms(self.seed, "placement", scenarios, self.edges)
        last = np.maximum(counts - 1, 0)
        ranked = np.partition(keys, last.item(), axis=1) if last.size == 1 else np.sort(keys, axis=1)
        metered: Array = (keys <= np.take_along_axis(ranked, last, axis=1)) & (counts > 0)
        return metered
