"""The quick route, for the usual network: priors on the inflows of all free nodes, and no sharp sensor.

Each node has two unknowns: its potential (its inflow, if the potential is fixed) and the multiplier of its
balance. The stationary point of

    sum(weight * (quantity - target)^2) / 2 + sum(multiplier * (flows out - inflow) - V * multiplier^2 / 2),

with V the prior variance of a free node's inflow, then solves a system of 2 x 2 blocks with the Laplacian's
sparsity. Weights lose digits as they grow, so every solve measures its own error, and a scenario that fails
is left pending for the pivoted route.
"""

from typing import NamedTuple

import numpy as np

from entrosweep.core.status import Status
from entrosweep.networks import blocks
from entrosweep.networks.compiling import fused, fused_part
from entrosweep.networks.ordering import analyse, locate
from entrosweep.networks.system import Estimate, Flags, Floats, Graph, Indices, Scenarios

EPSILON = 2.2e-16
SHARPEST = 1e-9
"""The least variance worth trying as a weight, over the sum of the prior variances."""
MEAN_ERROR = 1e-7
"""The largest relative correction of the flows that one step of refinement may need. It leaves its square."""
VARIANCE_ERROR = 1e-8
"""The largest bound on the variances' relative error."""
SLACK_ERROR = 1e-5
"""The same for a multiplier's variance, before it is found by a solve of its own."""
OK = int(Status.OK)


class Pairing(NamedTuple):
    """A graph in its order of elimination. A link is an edge or an observed difference."""

    place: Indices
    start: Indices
    row: Indices
    column: Indices
    tail: Indices
    """The place of each link's tail."""
    head: Indices
    entry: Indices
    """Each link's entry in the factor."""
    slot: Indices
    """Each statement's quantity, renumbered: links, then inflows by place, then potentials by place."""


class Work(NamedTuple):
    """One scenario's system, and one cell's solution."""

    conductance: Floats
    """By link; 1 for a difference."""
    weight: Floats
    """By slot: the sum of 1 / variance over its statements."""
    free: Flags
    made: Indices
    """The statements that the scenario makes."""
    share: Floats
    """Of each of them in its slot's target."""
    diagonal: Floats
    lower: Floats
    target: Floats
    fitted: Floats
    unknowns: Floats
    step: Floats
    z_diagonal: Floats
    """The inverse's blocks."""
    z_lower: Floats
    variance: Floats
    """By slot."""
    doubt: Floats
    """What rounding may have left in each variance."""
    unit: Floats
    """Zeros, by statement."""
    no_offset: Floats


def pair(graph: Graph) -> Pairing:
    place, start, row = pattern = analyse(graph.nodes, graph.tail, graph.head)
    tail, head, links = place[graph.tail], place[graph.head], len(graph.tail)
    column = np.repeat(np.arange(graph.nodes, dtype=np.uint32), np.diff(start))
    slots = np.r_[: graph.edges, links + place, links + graph.nodes + place, graph.edges : links]
    slot = slots[graph.quantity].astype(np.uint32)
    return Pairing(place, start, row, column, tail, head, locate(pattern, tail, head), slot)


def workspace(graph: Graph, pairing: Pairing) -> Work:
    nodes, statements = graph.nodes, len(graph.quantity)
    return Work(
        conductance=np.ones(len(graph.tail)),
        weight=np.empty(graph.size),
        free=np.empty(nodes, np.bool_),
        made=np.empty(statements, np.uint32),
        share=np.empty(statements),
        diagonal=np.empty((nodes, 4)),
        lower=np.empty((len(pairing.row), 4)),
        target=np.empty(graph.size),
        fitted=np.empty(graph.size),
        unknowns=np.empty((nodes, 2)),
        step=np.empty((nodes, 2)),
        z_diagonal=np.empty((nodes, 4)),
        z_lower=np.empty((len(pairing.row), 4)),
        variance=np.empty(graph.size),
        doubt=np.empty(graph.size),
        unit=np.zeros(statements),
        no_offset=np.zeros(graph.edges),
    )


@fused_part
def _weigh(graph: Graph, pairing: Pairing, work: Work, resistance: Floats, variance: Floats) -> int:
    """Merge the statements about each quantity. Returns how many are made, or -1 if they do not suit."""
    links, weight, slot, made = len(graph.tail), work.weight, pairing.slot, work.made
    potentials = links + graph.nodes
    count, live, total = 0, 0, 0.0
    for k in range(len(variance)):
        made[count] = k
        count += int(variance[k] < np.inf)
    for e in range(graph.edges):
        work.conductance[e] = 1.0 / resistance[e]
        live += int(abs(resistance[e]) < np.inf)
        total += abs(resistance[e]) if abs(resistance[e]) < np.inf else 0.0
        if not abs(resistance[e]) > 0:
            return -1
    weight[:] = 0.0
    spread, flow_floor, potential_floor = 0.0, np.inf, np.inf
    for k in made[:count]:
        weight[slot[k]] += 1.0 / variance[k]
        if k < graph.priors and slot[k] >= links:
            spread += variance[k]
        elif slot[k] >= potentials or graph.edges <= slot[k] < links:
            potential_floor = min(potential_floor, variance[k])
        else:
            flow_floor = min(flow_floor, variance[k])
    if min(flow_floor, potential_floor * (live / total) ** 2) <= SHARPEST * spread or potential_floor == 0:
        return -1
    for i in range(count):
        precision = 1.0 / variance[made[i]]
        work.share[i] = 1.0 if precision == np.inf else precision / weight[slot[made[i]]]
    return count


@fused_part
def _assemble(graph: Graph, pairing: Pairing, work: Work) -> bool:
    """Build the blocks. Returns whether each node has the one exact or soft statement that it needs."""
    links, weight, free, diagonal, lower = len(graph.tail), work.weight, work.free, work.diagonal, work.lower
    inflow_weight, potential_weight = weight[links:], weight[links + graph.nodes :]
    diagonal[:] = 0.0
    lower[:] = 0.0
    for i in range(graph.nodes):
        free[i] = (potential_weight[i] < np.inf) & (inflow_weight[i] > 0)
    for e in range(links):
        low, high = min(pairing.tail[e], pairing.head[e]), max(pairing.tail[e], pairing.head[e])
        stiffness = weight[e] * work.conductance[e] ** 2
        conductance = work.conductance[e] if e < graph.edges else 0.0
        diagonal[low, 1] += abs(conductance) + stiffness  # for now, whether anything is attached
        diagonal[high, 1] += abs(conductance) + stiffness
        if free[low] != free[high]:
            loose, held = (low, high) if free[low] else (high, low)
            diagonal[loose, 0] += stiffness
            diagonal[loose, 2] += conductance
            diagonal[held, 2] -= conductance
        lower[pairing.entry[e], 0] -= stiffness * (free[low] & free[high])
        lower[pairing.entry[e], 1] -= conductance * free[high]
        lower[pairing.entry[e], 2] -= conductance * free[low]
    for i in range(graph.nodes):
        if free[i]:
            diagonal[i, 0] += potential_weight[i]
            diagonal[i, 3] = -1.0 / inflow_weight[i]
        elif inflow_weight[i] == np.inf:
            return False
        elif potential_weight[i] == np.inf or diagonal[i, 1] + potential_weight[i] == 0:
            diagonal[i, 0], diagonal[i, 1] = inflow_weight[i], -1.0
        else:
            return False
    return True


@fused_part
def _evaluate(graph: Graph, pairing: Pairing, work: Work, offset: Floats) -> float:
    """Find the quantities and the downhill gradient. Returns how far the flows moved, over their size."""
    links, x, step, fitted = len(graph.tail), work.unknowns, work.step, work.fitted
    weight, target, free = work.weight, work.target, work.free
    inflow, potential = fitted[links:], fitted[links + graph.nodes :]
    inflow_weight, potential_weight = weight[links:], weight[links + graph.nodes :]
    inflow_target, potential_target = target[links:], target[links + graph.nodes :]
    for i in range(graph.nodes):
        potential[i] = x[i, 0] if free[i] else potential_target[i]
        inflow[i] = step[i, 0] = 0.0
    moved, size = 0.0, 1e-300
    for e in range(graph.edges):
        a, b = pairing.tail[e], pairing.head[e]
        flow = work.conductance[e] * (potential[a] - potential[b] - offset[e])
        pull = work.conductance[e] * (weight[e] * (flow - target[e]) + x[a, 1] - x[b, 1])
        moved, size = moved + (flow - fitted[e]) ** 2, size + flow**2
        fitted[e] = flow
        inflow[a] += flow
        inflow[b] -= flow
        step[a, 0] -= pull
        step[b, 0] += pull
    for e in range(graph.edges, links):
        a, b = pairing.tail[e], pairing.head[e]
        fitted[e] = potential[a] - potential[b]
        step[a, 0] -= weight[e] * (fitted[e] - target[e])
        step[b, 0] += weight[e] * (fitted[e] - target[e])
    for i in range(graph.nodes):
        if free[i]:
            step[i, 0] -= potential_weight[i] * (potential[i] - potential_target[i])
            step[i, 1] = inflow_target[i] + x[i, 1] / inflow_weight[i] - inflow[i]
        else:
            step[i, 0] = x[i, 1] - inflow_weight[i] * (x[i, 0] - inflow_target[i])
            step[i, 1] = x[i, 0] - inflow[i]
    return float(np.sqrt(moved / size))


@fused_part
def _is_balanced(graph: Graph, work: Work) -> bool:
    """With no pull from any weight, the flows are as right as the nodes' balances, and need no refining."""
    excess = size = 0.0
    for i in range(graph.nodes):
        if work.step[i, 0] != 0:
            return False
        excess, size = excess + work.step[i, 1] ** 2, max(size, abs(work.fitted[len(graph.tail) + i]))
    return excess <= (1e-11 * size) ** 2


@fused_part
def _fit(
    graph: Graph, pairing: Pairing, work: Work, count: int, offset: Floats, value: Floats, refine: bool
) -> float:
    """Solve for one cell's values. Returns the relative size of the last correction."""
    work.target[:] = 0.0
    for i in range(count):
        work.target[pairing.slot[work.made[i]]] += work.share[i] * value[work.made[i]]
    work.unknowns[:] = 0.0
    moved = _evaluate(graph, pairing, work, offset)
    for _ in range(1 + refine):
        blocks.solve(pairing.column, pairing.row, work.diagonal, work.lower, work.step)
        for i in range(graph.nodes):
            work.unknowns[i, 0] += work.step[i, 0]
            work.unknowns[i, 1] += work.step[i, 1]
        moved = _evaluate(graph, pairing, work, offset)
        if refine and _is_balanced(graph, work):
            return 0.0
    return moved


@fused_part
def _misfit(
    graph: Graph,
    pairing: Pairing,
    work: Work,
    count: int,
    variance: Floats,
    value: Floats,
    multiplier: Floats,
) -> float:
    links, total = len(graph.tail), 0.0
    for k in work.made[:count]:
        slot = pairing.slot[k]
        gap = work.fitted[slot] - value[k]
        if links <= slot < links + graph.nodes and work.free[slot - links]:  # keeps a narrow prior's digits
            gap = work.target[slot] - value[k] + work.unknowns[slot - links, 1] / work.weight[slot]
        total += gap * gap / variance[k] if variance[k] > 0 else 0.0
        if k >= graph.priors and len(multiplier):
            multiplier[k - graph.priors] = gap / variance[k]
    return total


@fused_part
def _variances(graph: Graph, pairing: Pairing, work: Work) -> bool:
    """Find each slot's variance, and what rounding may have left in it. Returns whether that is little."""
    links, free, weight = len(graph.tail), work.free, work.weight
    z, z_lower, variance, doubt = work.z_diagonal, work.z_lower, work.variance, work.doubt
    inflows, potentials = links, links + graph.nodes
    blocks.invert(pairing.start, pairing.row, work.diagonal, work.lower, z, z_lower)
    largest = worst = drift = total = 0.0
    for i in range(graph.nodes):
        prior = 1.0 / weight[inflows + i] if free[i] else 0.0
        variance[inflows + i] = prior + prior * prior * z[i, 3] if free[i] else z[i, 0]
        variance[potentials + i] = z[i, 0] if free[i] else 0.0
        doubt[inflows + i] = 100 * EPSILON * (prior + abs(variance[inflows + i]))
        doubt[potentials + i] = 100 * EPSILON * abs(variance[potentials + i])
        largest, total = max(largest, prior), total + variance[inflows + i] + variance[potentials + i]
    potential = variance[potentials:]
    for e in range(links):
        a, b, square = pairing.tail[e], pairing.head[e], work.conductance[e] ** 2
        shared = z_lower[pairing.entry[e], 0] * (free[a] & free[b])
        variance[e] = square * (potential[a] + potential[b] - 2 * shared)
        doubt[e] = EPSILON * square * (abs(potential[a]) + abs(potential[b]))
        drift = max(drift, doubt[e] * weight[e] ** 2)
        worst = max(worst, doubt[e] if e < graph.edges else 0.0)
    drift = np.sqrt(EPSILON * drift * largest)
    return bool(np.isfinite(total) and drift <= VARIANCE_ERROR and worst <= VARIANCE_ERROR * largest)


@fused_part
def _in_order(graph: Graph, pairing: Pairing, work: Work, by_slot: Floats, lone: float, out: Floats) -> None:
    """Copy to the order of quantities. A node with no edge and no statement gets the potential `lone`."""
    links, nodes, edges = len(graph.tail), graph.nodes, graph.edges
    for e in range(edges):
        out[e] = by_slot[e]
    for i in range(nodes):
        place = pairing.place[i]
        known = work.free[place] | (work.weight[links + nodes + place] == np.inf)
        out[edges + i] = by_slot[links + place]
        out[edges + nodes + i] = by_slot[links + nodes + place] if known else lone
    for e in range(edges, links):
        out[2 * nodes + e] = by_slot[e]


@fused
def infer(graph: Graph, pairing: Pairing, work: Work, scenarios: Scenarios, out: Estimate) -> None:
    """Fill in the estimate of every scenario that suits this route, and mark its cells as solved."""
    variance, doubt, unit = work.variance, work.doubt, work.unit
    for s in range(len(scenarios.resistance)):
        stated, first, last = scenarios.variance[s], scenarios.first_cell[s], scenarios.first_cell[s + 1]
        count = _weigh(graph, pairing, work, scenarios.resistance[s], stated)
        if count < 0 or not _assemble(graph, pairing, work):
            continue
        blocks.factorise(pairing.start, pairing.row, work.free, work.diagonal, work.lower)
        good = refine = last > first
        for cell in range(first, last):
            value = scenarios.value[cell]
            moved = _fit(graph, pairing, work, count, scenarios.offset[s], value, refine)
            good = moved <= MEAN_ERROR or not refine
            if not good:
                break
            refine = refine and not 0 < moved < 1e-12
            out.misfit[cell] = _misfit(graph, pairing, work, count, stated, value, out.multiplier[cell])
            _in_order(graph, pairing, work, work.fitted, np.nan, out.mean[cell])
        if good and out.variance.shape[1]:
            good = _variances(graph, pairing, work)
            for slot in range(len(variance)):
                variance[slot] = max(variance[slot], 0.0)
            _in_order(graph, pairing, work, variance, np.inf, out.variance[s])
        if not good:
            continue
        for k in work.made[: count if out.multiplier_variance.shape[1] else 0]:
            if k < graph.priors:
                continue
            slack = stated[k] - variance[pairing.slot[k]]
            spread = slack / stated[k] ** 2
            if doubt[pairing.slot[k]] > SLACK_ERROR * slack:  # it is also the misfit of a unit reading
                unit[k] = 1.0
                _fit(graph, pairing, work, count, work.no_offset, unit, good)
                spread = _misfit(graph, pairing, work, count, stated, unit, unit[:0])
                unit[k] = 0.0
            out.multiplier_variance[s, k - graph.priors] = spread
        for i in range(graph.nodes):
            count -= int(work.free[i] | (work.weight[len(work.weight) - graph.nodes + i] == np.inf))
        out.freedom[s] = count
        for cell in range(first, last):
            out.status[cell] = OK
