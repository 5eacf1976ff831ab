"""A water network at one moment, read and solved by the EPANET toolkit, in m3/s and m."""

from dataclasses import dataclass

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array
from entrosweep.inputs.epanet_project import ACTIVE, EN, call, freeze, open_project
from entrosweep.inputs.epanet_tangents import FOOT, Tangents
from entrosweep.inputs.network import Network, blanks, check_size

GALLON, DAY = 231 * (FOOT / 12) ** 3, 86400
US_FLOW_UNITS = (FOOT**3, GALLON / 60, 1e6 * GALLON / DAY, 4546.09 / DAY, 43560 * FOOT**3 / DAY)
SI_FLOW_UNITS = (1e-3, 1e-3 / 60, 1e3 / DAY, 1 / 3600, 1 / DAY, 1.0)
"""In m3/s. One after the other, these are in the order of the toolkit's codes."""
MAX_EXTRA_TRIALS = 500
BALANCED = 1e-5
"""The largest relative change of the flows in the toolkit's last trial. Rounding can keep it from its aim."""


@dataclass(frozen=True)
class Hydraulics:
    """A solution of the true laws, and its tangent."""

    flow: Array
    head: Array
    closed: Array
    regulating: Array
    """The valves that hold a head or a flow."""
    starved: bool
    """A flow control valve passes more than its setting, since the demands behind it have no other source."""
    slope: Array
    offset: Array


class Town:
    """One EPANET project. It has state, so only one thread may use it at a time."""

    def __init__(self, content: bytes, name: str, hour: float = 0.0) -> None:
        project = self.project = open_project(content, name)
        nodes, links = project.getcount(EN.EN_NODECOUNT), project.getcount(EN.EN_LINKCOUNT)
        check_size(name, nodes, links)
        self._node_count = nodes
        units = project.getflowunits()
        self.flow_unit = (*US_FLOW_UNITS, *SI_FLOW_UNITS)[units]
        self.length_unit = FOOT if units < len(US_FLOW_UNITS) else 1.0
        elevation = self._nodes(EN.EN_ELEVATION) * self.length_unit
        freeze(project, name, hour)
        self.kind = np.array([project.getlinktype(link + 1) for link in range(links)])
        self.is_pipe = self.kind <= EN.EN_PIPE
        self.tangents = Tangents(project, self.kind, self.flow_unit, self.length_unit)
        self._controls = [project.getcontrol(c + 1) for c in range(project.getcount(EN.EN_CONTROLCOUNT))]
        self._acting, controlled = self._controls, [control[1] - 1 for control in self._controls]
        self.shut = (self._links(EN.EN_INITSTATUS) == 0) & ~np.isin(np.arange(links), controlled)
        """The links that nothing will open."""
        self._losses = {what: self._links(what) for what in (EN.EN_LENGTH, EN.EN_MINORLOSS)}
        self._factor, self._unchecked = np.ones(links), -1
        tail, head = np.array([project.getlinknodes(link + 1) for link in range(links)]).T - 1
        is_junction = np.arange(nodes) < nodes - project.getcount(EN.EN_TANKCOUNT)
        self.network = Network(
            name=name,
            node_ids=np.array([project.getnodeid(node + 1) for node in range(nodes)]),
            edge_ids=np.array([project.getlinkid(link + 1) for link in range(links)]),
            tail=tail,
            head=head,
            resistance=blanks(links),
            offset=np.zeros(links),
            flow=blanks(links),
            flow_sd=blanks(links),
            rating=blanks(links),
            inflow=np.where(is_junction, 0.0 - self._nodes(EN.EN_BASEDEMAND) * self.flow_unit, np.nan),
            inflow_sd=blanks(nodes),
            potential=np.where(is_junction, np.nan, self._nodes(EN.EN_HEAD) * self.length_unit),
            dormant=np.zeros(nodes, bool),
            elevation=elevation,
            flow_units="m3/s",
            potential_units="m",
        )
        for label in (*self.network.node_ids.tolist(), *self.network.edge_ids.tolist()):
            if "\ufffd" in label:
                raise InputError(f"{name}: the ID {label!r} is not in UTF-8. Save the file as UTF-8.")
        self.regulators = np.flatnonzero(np.isin(self.kind, [EN.EN_PRV, EN.EN_PSV, EN.EN_FCV]))
        held_node = np.where(self.kind == EN.EN_PRV, head, tail)
        self.held_node = np.where(self.kind == EN.EN_FCV, -1, held_node)[self.regulators]
        """Whose head each regulator holds, or -1 if it holds its own flow."""

    def _nodes(self, what: int) -> Array:
        return call(self.project, "getnodevalues", what, np.empty(self._node_count))

    def _links(self, what: int) -> Array:
        return call(self.project, "getlinkvalues", what, np.empty(len(self.kind)))

    def start(self, factor: Array, outage: int, isolated: Array) -> None:
        """Forget the last solution, and set each pipe's factor on its loss and the links to keep closed."""
        project = self.project
        unchecked = outage if outage >= 0 and self.kind[outage] == EN.EN_CVPIPE else -1
        if unchecked != self._unchecked:  # the toolkit cannot close a check valve, but it can close a pipe
            project.closeH()
            for link, kind in ((self._unchecked, EN.EN_CVPIPE), (unchecked, EN.EN_PIPE)):
                if link >= 0:
                    project.setlinktype(link + 1, kind, EN.EN_UNCONDITIONAL)
            project.openH()
            self._unchecked = unchecked
        if not np.array_equal(factor := np.where(self.is_pipe, factor, 1.0), self._factor):
            for what, base in self._losses.items():
                if base[self.is_pipe].any():
                    call(project, "setlinkvalues", what, base * factor)
            self._factor = factor
        project.initH(EN.EN_INITFLOW)
        closed = isolated & (self.kind != EN.EN_CVPIPE)
        closed[outage] |= outage >= 0
        for link in np.flatnonzero(closed).tolist():
            project.setlinkvalue(link + 1, EN.EN_STATUS, EN.EN_CLOSED)
        acting = [control for control in self._controls if not closed[control[1] - 1]]
        if (
            acting != self._acting
        ):  # disabling is not enough: a control on a pressure would still open its link
            for index in range(len(self._acting), 0, -1):
                project.deletecontrol(index)
            for control in acting:
                project.addcontrol(*control)
            self._acting = acting

    def _settle_regulators(self, inflow: Array) -> None:
        """The toolkit's flow through a PRV or PSV lags one trial behind, so in a loop it stops too early."""
        network, last = self.network, np.inf
        held, nodes = self.held_node[self.held_node >= 0], self._node_count
        for _ in range(MAX_EXTRA_TRIALS if len(held) else 0):
            flow = self._links(EN.EN_FLOW) * self.flow_unit
            net = np.bincount(network.tail, flow, nodes) - np.bincount(network.head, flow, nodes)
            excess = abs(net - inflow)[held].max()
            if not 1e-7 * abs(flow).max() < excess < 0.999 * last:
                return
            self.project.runH()
            last = excess

    def solve(self, inflow: Array, accuracy: float) -> Hydraulics | None:
        """Solve for the junctions' inflows, from the last solution since `start`. None if that fails.

        `accuracy` is the relative change of the flows at which the toolkit stops.
        """
        project, network = self.project, self.network
        call(project, "setnodevalues", EN.EN_BASEDEMAND, inflow / -self.flow_unit)
        project.setoption(EN.EN_ACCURACY, accuracy)
        try:
            project.runH()
            self._settle_regulators(inflow)
        except RuntimeError:  # a singular matrix
            return None
        if not call(project, "getstatistic", EN.EN_RELATIVEERROR, np.empty(1))[0] <= BALANCED:
            return None
        flow, head = self._links(EN.EN_FLOW) * self.flow_unit, self._nodes(EN.EN_HEAD) * self.length_unit
        state, loss = self._links(EN.EN_PUMP_STATE), head[network.tail] - head[network.head]
        closed = self._links(EN.EN_STATUS) == EN.EN_CLOSED
        setting, regulating = self._links(EN.EN_SETTING), state[self.regulators] == ACTIVE
        limiters = self.regulators[regulating & (self.held_node < 0)]
        starved = bool((flow[limiters] > 1.001 * setting[limiters] * self.flow_unit + 1e-6).any())
        slope = self.tangents.slopes(flow, loss, setting, self._factor, ~closed)
        return Hydraulics(flow, head, closed, regulating, starved, slope, loss - slope * flow)
