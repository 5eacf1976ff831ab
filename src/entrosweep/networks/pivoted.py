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
from entrosweep.networks.system import Estimate, Flags, Floats, Graph, Scenarios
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
        self.kind = np.searchsorted([graph.inflows.start, graph.potentials.start], self.form_of, side="right")
        self.room = 3 * self.tree.entries + 16 * len(self.form_of)

    def infer(self, scenarios: Scenarios, s: int, out: Estimate) -> None:
        """Fill in the estimate of scenario s."""
        graph, cells = self.graph, slice(*scenarios.first_cell[s : s + 2])
        forms, unit, variance, value = self._rows(scenarios, s)
        laws = graph.edges + graph.priors
        factor, residual = self._factorise(forms, variance, bool(out.multiplier.shape[1]))
        weight = np.divide(1.0, factor.variance, np.zeros(len(variance)), where=residual & (variance > 0))

        fitted, rotated = self._fit(factor, forms, value)
        status = self._check(fitted, value, variance == 0, residual)
        is_open = self._left_open(factor, forms)
        if is_open[: graph.potentials.start].any():
            status[status == Status.OK] = Status.UNDETERMINED
        units = np.repeat([1.0, unit], [graph.potentials.start, graph.size - graph.potentials.start])
        out.status[cells] = status
        out.mean[cells] = fitted[: graph.size].T * np.where(is_open, np.nan, units)
        out.misfit[cells] = np.einsum("r,rc,rc->c", weight, rotated, rotated)
        out.freedom[s] = np.count_nonzero(weight)
        if out.variance.shape[1]:
            spread = substitution.form_variances(self.tree, forms.data, factor)[: graph.size]
            spread[graph.quantity[variance[graph.edges :] == 0]] = 0.0
            out.variance[s] = np.where(is_open, np.inf, np.maximum(spread, 0.0) * units**2)
        sensor_units = units[graph.quantity[graph.priors :]]
        if out.multiplier.shape[1]:
            rotated *= -weight[:, None]
            substitution.rotate_back(factor, rotated)
            out.multiplier[cells] = rotated[laws:].T / sensor_units
        if out.multiplier_variance.shape[1]:
            rows = self.rows_of.member
            rows = rows[(rows >= laws) & (variance[rows] >= 0)]
            misfits = substitution.unit_misfits(
                self.tree, factor, weight, rows, self.tree.home[self.form_of[rows]]
            )
            out.multiplier_variance[s, rows - laws] = misfits / sensor_units[rows - laws] ** 2

    def _factorise(
        self, forms: sparse.csr_array, variance: Floats, multipliers: bool
    ) -> tuple[Factor, Flags]:
        """The factor, and the rows that end as residuals."""
        laws = self.graph.edges + self.graph.priors
        for apart in (NARROW, forms.shape[1]) if multipliers else (0,):
            rows = Rows(variance, np.zeros(len(variance)), laws, apart)
            factor = eliminate(self.tree, forms.data, self.form_of, self.rows_of, rows, self.room)
            self.room = max(self.room, len(factor.entry))
            residual = variance >= 0
            residual[factor.pivot_row[: factor.extent[-1, PIVOTS]]] = False
            repeats = residual & (variance == 0)
            repeats[:laws] = False
            if not (apart and repeats[factor.rotations.pivot[: factor.extent[-1, ROTATIONS]]].any()):
                break
        return factor, residual

    def _rows(self, scenarios: Scenarios, s: int) -> tuple[sparse.csr_array, float, Floats, Floats]:
        """The scenario's forms, its unit of potential, and in that unit each row's variance and values.

        The unit is a typical resistance, which makes flows and potentials comparable in the choice of pivots.
        Each flow variable has a unit too, which meets an unusual resistance a third of the way.
        """
        edges, resistance = self.graph.edges, scenarios.resistance[s]
        has_law, closed = np.isfinite(resistance), np.isinf(resistance)
        sizes = abs(resistance[has_law & (resistance != 0)])
        median = np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] if len(sizes) else 1.0
        unit = 2.0 ** np.round(np.log2(3 * median))
        coefficient = self.forms.data.copy()
        law = coefficient[len(coefficient) - 3 * edges :].reshape(edges, 3)
        law[:, 0] = np.where(has_law, -resistance / unit, 1.0)
        law[closed, 1:] = 0.0
        flow_unit = np.ones(self.forms.shape[1])
        flow_unit[:edges] = np.where(has_law, 1 / np.cbrt(abs(law[:, 0]).clip(1e-3, 1e3)), 1.0)
        coefficient *= flow_unit[self.forms.indices]
        forms = sparse.csr_array((coefficient, self.forms.indices, self.forms.indptr), self.forms.shape)

        stated, values = scenarios.variance[s], scenarios.value[slice(*scenarios.first_cell[s : s + 2])]
        made, statements = stated < np.inf, slice(edges, edges + len(stated))
        scale = np.where(self.kind[statements] == 2, 1 / unit, 1.0)
        variance, value = np.full(len(self.form_of), -1.0), np.zeros((len(self.form_of), len(values)))
        variance[:edges] = np.where(has_law | closed, 0.0, -1.0)
        variance[statements] = np.where(made, stated * scale**2, -1.0)
        value[:edges] = np.where(has_law, scenarios.offset[s] / unit, 0.0)[:, None]
        value[statements] = np.where(made, values * scale, 0.0).T
        return forms, unit, variance, value

    def _fit(self, factor: Factor, forms: sparse.csr_array, value: Floats) -> tuple[Floats, Floats]:
        """Solve, with one step of refinement. Returns every form's value and the rotated residuals."""
        x = np.zeros((forms.shape[1], value.shape[1]))
        rotated = value.copy()
        for refining in (False, True):
            if refining:
                rotated = value - (forms @ x)[self.form_of]
            step = np.zeros_like(x)
            substitution.rotate(factor, 0, len(self.tree.parent), rotated)
            substitution.substitute(factor, rotated, step)
            x += step
        return forms @ x, rotated

    def _check(self, fitted: Floats, value: Floats, exact: Flags, residual: Flags) -> Floats:
        """Each cell's status, from how well the exact rows hold."""
        graph = self.graph
        kinds = (graph.flows, graph.inflows, graph.potentials)
        largest = np.array([abs(fitted[kind]).max(0, initial=0.0) for kind in kinds])
        allowed = CONTRADICTION * np.maximum(largest, 1e-6 * largest.max(0))
        rows = np.flatnonzero(exact)
        holds = abs(fitted[self.form_of[rows]] - value[rows]) <= allowed[self.kind[rows]]
        solved = holds[~residual[rows]].all(0) & np.isfinite(largest).all(0)
        return np.where(solved, np.where(holds.all(0), Status.OK, Status.INFEASIBLE), Status.NOT_CONVERGED)

    def _left_open(self, factor: Factor, forms: sparse.csr_array) -> Flags:
        """Which quantities move when the variables without a pivot do."""
        if factor.extent[-1, PIVOTS] == forms.shape[1]:
            return np.zeros(self.graph.size, np.bool_)
        x = np.random.default_rng(0).uniform(1, 2, (forms.shape[1], 1))
        substitution.substitute(factor, np.zeros((len(self.form_of), 1)), x)
        moved: Floats = abs(forms @ x)[: self.graph.size, 0]
        return moved > LEFT_OPEN
