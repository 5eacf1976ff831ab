"""The route for any network: exact and sharp statements, missing priors, zero resistances, no loop law.

The variables are the flows and the potentials. Each loop law is an exact row of a least-squares problem
and each statement a row with its own variance, so nothing is squared and nothing is divided by a resistance.
"""

import numpy as np
from scipy import sparse

from entrosweep.core.status import Status
from entrosweep.networks import substitution
from entrosweep.networks.elimination import PIVOTS, ROTATIONS, Factor, eliminate
from entrosweep.networks.front import Rows
from entrosweep.networks.system import Estimate, Flags, Floats, Graph, Integers, Scenarios
from entrosweep.networks.tree import Groups, group, grow

CONTRADICTION = 1e-6
"""How far an exact statement may lie from what the others imply, over the largest value of its kind."""
NARROW = 64
"""Most redundant sensors come to light in fronts up to this width."""
LEFT_OPEN = 1e-9
"""How far a quantity may move when the open variables move by about 1."""


def _forms(graph: Graph) -> sparse.csr_array:
    """Every quantity, then every loop law, over the flows and the potentials."""
    edges, nodes = graph.edges, graph.nodes
    links = np.arange(len(graph.tail))
    signs = np.repeat([1.0, -1.0], len(links))
    across = sparse.csr_array(
        (signs, (np.r_[links, links], np.r_[graph.tail, graph.head])), (len(links), nodes)
    )
    blocks = [
        [sparse.eye_array(edges), None],
        [across[:edges].T, None],
        [None, sparse.eye_array(nodes)],
        [None, across[edges:]],
        [sparse.eye_array(edges), across[:edges]],
    ]
    forms = sparse.block_array(blocks, format="csr")
    forms.sort_indices()
    return forms


class Pivoted:
    """A graph's analysis for this route. Rows are the loop laws, then the statements."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.forms = _forms(graph)
        variables = Groups(self.forms.indptr.astype(np.uint32), self.forms.indices.astype(np.uint32))
        self.tree = grow(variables, graph.edges + graph.nodes)
        self.form_of = np.r_[graph.size + np.arange(graph.edges), graph.quantity].astype(np.uint32)
        self.rows_of = group(self.tree.home[self.form_of], len(self.tree.parent))
        self.sensor_rows = self.rows_of.member[self.rows_of.member >= graph.edges + graph.priors]
        """In the order of their fronts."""
        self.kind = np.searchsorted([graph.inflows.start, graph.potentials.start], self.form_of, side="right")
        self.room = 3 * self.tree.entries + 16 * len(self.form_of)

    def infer(self, scenarios: Scenarios, chosen: Integers, out: Estimate) -> None:
        """Fill in the estimate of the chosen scenarios."""
        graph, counts = self.graph, np.diff(scenarios.first_cell)[chosen]
        ends, owner = np.cumsum(counts), np.repeat(np.arange(len(chosen)), counts)
        cells = np.arange(ends[-1]) + (scenarios.first_cell[chosen + 1] - ends)[owner]
        coefficient, units = self._coefficients(scenarios.resistance[chosen])
        variance, value = self._rows(scenarios, chosen, cells, owner, units)
        fitted, rotated = np.empty((len(cells), units.shape[1])), np.empty(value.shape)
        weight, residual = np.zeros(variance.shape), np.empty(variance.shape, np.bool_)
        is_open, spread = np.zeros(units.shape, np.bool_), np.zeros(units.shape)
        sensors = graph.edges + graph.priors
        for s, own in enumerate(map(slice, (ends - counts).tolist(), ends.tolist())):
            factor, residual[s] = self._factorise(coefficient[s], variance[s], bool(out.multiplier.shape[1]))
            np.divide(1.0, factor.variance, weight[s], where=residual[s] & (variance[s] > 0))
            forms, y = substitution.fit(self.tree, coefficient[s], self.form_of, factor, value[own].T.copy())
            fitted[own], rotated[own] = forms.T, y.T
            if factor.extent[-1, PIVOTS] < len(self.tree.due):
                is_open[s] = abs(substitution.wander(self.tree, coefficient[s], factor)) > LEFT_OPEN
            if out.variance.shape[1]:
                spread[s] = substitution.form_variances(self.tree, coefficient[s], factor)
            if out.multiplier.shape[1]:
                y *= -weight[s, :, None]
                substitution.rotate_back(factor, y)
                out.multiplier[cells[own]] = y[sensors:].T / units[s, self.form_of[sensors:]]
            if out.multiplier_variance.shape[1]:
                rows = self.sensor_rows[variance[s, self.sensor_rows] >= 0]
                about = self.form_of[rows]
                misfits = substitution.unit_misfits(self.tree, factor, weight[s], rows, self.tree.home[about])
                out.multiplier_variance[chosen[s], rows - sensors] = misfits / units[s, about] ** 2

        status = self._check(fitted, value, (variance == 0)[owner], residual[owner])
        undetermined = np.asarray(is_open[:, : graph.potentials.start].any(1))
        out.status[cells] = np.where((status == Status.OK) & undetermined[owner], Status.UNDETERMINED, status)
        out.mean[cells] = (fitted * np.where(is_open, np.nan, units)[owner])[:, : graph.size]
        out.misfit[cells] = np.einsum("cr,cr,cr->c", weight[owner], rotated, rotated)
        out.freedom[chosen] = (weight > 0).sum(1)
        if out.variance.shape[1]:
            scenario, row = np.nonzero(variance == 0)
            spread[scenario, self.form_of[row]] = 0.0
            spread = np.where(is_open, np.inf, np.maximum(spread, 0.0) * units**2)
            out.variance[chosen] = spread[:, : graph.size]

    def _factorise(self, coefficient: Floats, variance: Floats, multipliers: bool) -> tuple[Factor, Flags]:
        """The factor, and the rows that end as residuals."""
        laws = self.graph.edges + self.graph.priors
        rows = Rows(variance, np.zeros(len(variance)), laws, np.full(len(variance), NARROW * multipliers))
        while True:
            factor = eliminate(self.tree, coefficient, self.form_of, self.rows_of, rows, self.room)
            self.room = max(self.room, len(factor.entry))
            residual = variance >= 0
            residual[factor.pivot_row[: factor.extent[-1, PIVOTS]]] = False
            repeats = residual & (variance == 0)
            repeats[:laws] = False
            if not (multipliers and repeats[factor.rotations.pivot[: factor.extent[-1, ROTATIONS]]].any()):
                return factor, residual
            # A redundant sensor was mixed into other rows. Keep it apart, with the rows that it repeats.
            cycle = repeats[:, None] * np.linspace(1, 2, len(repeats))[:, None]
            substitution.rotate_back(factor, cycle)
            rows.apart[repeats | (abs(cycle[:, 0]) > LEFT_OPEN)] = len(self.tree.due)
            del factor

    def _coefficients(self, resistance: Floats) -> tuple[Floats, Floats]:
        """By scenario: the forms' coefficients, and each form's unit.

        Potentials are in units of a typical resistance, so that the choice of pivots can compare them with
        flows. Each flow variable has a unit too, which meets an unusual resistance a third of the way.
        """
        edges, has_law = self.graph.edges, np.isfinite(resistance)
        sizes = np.sort(np.where(has_law & (resistance != 0), abs(resistance), np.inf))
        median = sizes[np.arange(len(sizes)), (sizes < np.inf).sum(1) // 2, None]
        unit = np.exp2(np.round(np.log2(np.where(median < np.inf, 3 * median, 1.0))))
        on_flow = np.where(has_law, -resistance / unit, 1.0)
        coefficient, laws = np.tile(self.forms.data, (len(sizes), 1)), self.forms.nnz - 3 * edges
        coefficient[:, laws::3] = on_flow
        for end in (1, 2):  # a closed edge's law is flow = 0
            coefficient[:, laws + end :: 3] *= ~np.isinf(resistance)
        variable_unit = np.ones((len(sizes), len(self.tree.due)))
        variable_unit[:, :edges] = np.cbrt(1 / np.clip(abs(on_flow), 1e-3, 1e3))
        coefficient *= variable_unit.take(self.forms.indices, axis=1)
        return coefficient, np.where(np.arange(len(self.tree.home)) < self.graph.potentials.start, 1.0, unit)

    def _rows(
        self, scenarios: Scenarios, chosen: Integers, cells: Integers, owner: Integers, units: Floats
    ) -> tuple[Floats, Floats]:
        """Each row's variance by scenario, negative where it is left out, and its value by cell."""
        resistance, stated, edges = scenarios.resistance[chosen], scenarios.variance[chosen], self.graph.edges
        statements, unit = slice(edges, edges + stated.shape[1]), units.take(self.form_of, axis=1)
        variance, value = np.full(unit.shape, -1.0), np.zeros((len(cells), len(self.form_of)))
        variance[:, :edges] = np.where(np.isnan(resistance), -1.0, 0.0)
        variance[:, statements] = np.where(stated < np.inf, stated, -1.0)
        value[:, :edges] = np.where(np.isfinite(resistance), scenarios.offset[chosen], 0.0)[owner]
        value[:, statements] = np.where((stated < np.inf)[owner], scenarios.value[cells], 0.0)
        return variance / unit**2, value / unit[owner]

    def _check(self, fitted: Floats, value: Floats, exact: Flags, residual: Flags) -> Integers:
        """Each cell's status, from how well the exact rows hold."""
        kinds = (self.graph.flows, self.graph.inflows, self.graph.potentials)
        largest = np.array([abs(fitted[:, kind]).max(1) for kind in kinds]).T
        allowed = CONTRADICTION * np.maximum(largest, 1e-6 * largest.max(1, keepdims=True))
        broken = exact & (abs(fitted.take(self.form_of, axis=1) - value) > allowed.take(self.kind, axis=1))
        unsolved = (broken & ~residual).any(1) | ~np.isfinite(largest).all(1)
        return np.where(unsolved, Status.NOT_CONVERGED, np.where(broken.any(1), Status.INFEASIBLE, Status.OK))
