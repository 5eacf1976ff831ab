"""Small networks as users' files, and their posterior in exact rational arithmetic."""

import csv
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import entrosweep
from entrosweep.core.status import Status

PUBLIC = Path(__file__).parents[3] / "shared/data"
VAGUE = Fraction(10**60)
"""The variance of a flow or a potential before anything is said about it."""


def public(name):
    if not (PUBLIC / name).exists():
        pytest.skip(f"needs the public file {name}")
    return str(PUBLIC / name)


def solve(network, **parameters):
    return entrosweep.solve("network", network=str(network), **parameters)


def word(status):
    return Status(int(status)).word


def write_table(path, rows, first=("id",)):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys([*first, *(key for row in rows for key in row)])))
        writer.writeheader()
        writer.writerows(rows)


def write_network(folder, nodes, edges, observations=None):
    """Write rows, given as dicts. Returns the parameters that name the files."""
    folder.mkdir(exist_ok=True)
    write_table(folder / "nodes.csv", nodes)
    write_table(folder / "edges.csv", edges, ("id", "from", "to", "resistance"))
    if observations is None:
        return {"network": str(folder)}
    write_table(folder / "observations.csv", observations, ("kind", "at", "value", "sd"))
    return {"network": str(folder), "observations": str(folder / "observations.csv")}


def random_ends(rng, nodes, loops):
    """A connected graph, which may have parallel edges."""
    tree = [(node, rng.integers(node))[:: rng.choice([1, -1])] for node in range(1, nodes)]
    return np.array([*tree, *(rng.choice(nodes, 2, replace=False) for _ in range(loops))])


def incidence(ends, nodes):
    matrix = np.zeros((nodes, len(ends)), int)
    matrix[ends[:, 0], range(len(ends))], matrix[ends[:, 1], range(len(ends))] = 1, -1
    return matrix


def awkward_network(rng, awkwardness):
    """Rows of the three tables. Exact statements agree, since they all read one lawful state."""

    def rarely(chance):
        return rng.random() < chance * awkwardness

    def stated(true, sds, sharpest=2**-16):
        sd = rng.choice([0, 0, sharpest, 2**-10]) if rarely(0.4) else rng.choice(sds)
        return float(true + sd * rng.integers(-2, 3)), float(sd)

    count = rng.integers(2, 8)
    ends = random_ends(rng, count, rng.integers(4))
    flow, potential = rng.integers(-9, 10, len(ends)), rng.integers(-9, 10, count)
    inflow = incidence(ends, count) @ flow
    nodes, edges, observations = [{"id": f"n{i}"} for i in range(count)], [], []
    for i, node in enumerate(nodes):
        if fixed := i == 0 or rng.random() < 0.15:
            node["potential"] = int(potential[i])
        if rng.random() < 0.2 if fixed else not rarely(0.15):
            node["inflow"], node["inflow_sd"] = (
                (inflow[i], 0) if rng.random() < 0.2 else stated(inflow[i], [1, 2])
            )
    for e, (a, b) in enumerate(ends):
        resistance = rng.choice([0, -0.625, 2**-12, 2**10]) if rarely(0.3) else rng.integers(1, 17) / 4
        edge = {"id": f"e{e}", "from": f"n{a}", "to": f"n{b}", "resistance": resistance}
        edge["offset"] = potential[a] - potential[b] - resistance * flow[e]
        if rng.random() < 0.15:
            edge["flow"], edge["flow_sd"] = stated(flow[e], [1, 2])
            if rarely(0.4):
                del edge["resistance"]
        edges.append(edge)
    for _ in range(rng.integers(1, 7)):
        (a, b), e = rng.choice(count, 2, replace=False), rng.integers(len(ends))
        row, true = [
            ({"kind": "flow", "at": f"e{e}"}, flow[e]),
            ({"kind": "inflow", "at": f"n{a}"}, inflow[a]),
            ({"kind": "potential", "at": f"n{a}"}, potential[a]),
            ({"kind": "difference", "at": f"n{a}", "to": f"n{b}"}, potential[a] - potential[b]),
        ][rng.choice(4, p=[0.4, 0.2, 0.2, 0.2])]
        value, sd = stated(true, [0.25, 1], 2**-27)
        observations.append(row | {"value": value, "sd": sd, "count": rng.choice([1, 4])})
    return nodes, edges, observations


class Rational:
    """Conditions a vague Gaussian over the flows and potentials on one statement after another."""

    def __init__(self, nodes, edges, observations):
        node, edge = ({row["id"]: i for i, row in enumerate(rows)} for rows in (nodes, edges))
        ends = np.array([(node[row["from"]], node[row["to"]]) for row in edges])
        unit = np.eye(len(edges) + len(nodes), dtype=int).astype(object)
        flow, potential = unit[: len(edges)], unit[len(edges) :]
        inflow = incidence(ends, len(nodes)).astype(object) @ flow
        self.forms = {"flow": flow, "inflow": inflow, "potential": potential}
        self.covariance = unit * VAGUE
        # The first column is the mean. The others are its derivatives by each observation's value.
        self.mean = np.zeros((len(unit), 1 + len(observations)), object)
        column = np.eye(1 + len(observations), dtype=int).astype(object)
        for row, form, (a, b) in zip(edges, flow, ends, strict=True):
            if "resistance" in row:
                law = potential[a] - potential[b] - exactly(row["resistance"]) * form
                self._condition(law, exactly(row.get("offset", 0)) * column[0], 0)
        for kind, rows in (("flow", edges), ("inflow", nodes), ("potential", nodes)):
            for row, form in zip(rows, self.forms[kind], strict=True):
                if kind in row:
                    self._condition(
                        form, exactly(row[kind]) * column[0], exactly(row.get(f"{kind}_sd", 0)) ** 2
                    )
        self.prior_variance = {kind: self.variance(kind) for kind in self.forms}
        misfit, self.freedom, self.redundant = np.zeros(2 * (len(column),), object), 0, 0
        for k, row in enumerate(observations, 1):
            if row["kind"] == "difference":
                form = potential[node[row["at"]]] - potential[node[row["to"]]]
            else:
                form = self.forms[row["kind"]][(edge if row["kind"] == "flow" else node)[row["at"]]]
            variance = exactly(row["sd"]) ** 2 / exactly(row.get("count", 1))
            innovation, spread = self._condition(
                form, exactly(row["value"]) * column[0] + column[k], variance
            )
            self.redundant += spread == 0
            if 0 < spread < 1e30:
                misfit, self.freedom = misfit + np.outer(innovation, innovation) / spread, self.freedom + 1
        misfit = misfit.astype(float)
        self.chi2, self.multiplier, self.multiplier_variance = (
            misfit[0, 0],
            -misfit[0, 1:],
            misfit.diagonal()[1:],
        )

    def _condition(self, form, value, variance):
        shared = self.covariance @ form
        innovation, spread = value - form @ self.mean, form @ shared + variance
        if spread:
            self.mean = self.mean + np.outer(shared / spread, innovation)
            self.covariance = self.covariance - np.outer(shared / spread, shared)
        return innovation, spread

    def expected(self, kind):
        return np.where(
            np.isinf(self.variance(kind)), np.nan, (self.forms[kind] @ self.mean[:, 0]).astype(float)
        )

    def variance(self, kind):
        variance = (self.forms[kind] @ self.covariance * self.forms[kind]).sum(1).astype(float)
        return np.where(variance > 1e30, np.inf, variance)


def exactly(number):
    return Fraction(float(number))


def assert_close(found, expected, tolerance, scale=None):
    """Within `tolerance` of the largest finite expected value, with NaN and infinity in the same places."""
    expected = np.asarray(expected, float)
    scale = abs(expected[np.isfinite(expected)]).max(initial=0) if scale is None else scale
    np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=tolerance * scale)


def assert_kirchhoff(result, resistance, offset=0.0, tolerance=1e-11):
    """Both laws, in every cell. `resistance` is NaN for an edge with no loop law."""
    place = {label: i for i, label in enumerate(result.node.values)}
    ends = np.array([[place[label] for label in result[end].values] for end in ("edge_from", "edge_to")]).T
    matrix, flow, potential = incidence(ends, len(place)), result.flow.values, result.potential.values
    assert_close(flow @ matrix.T, result.inflow, tolerance, abs(flow).max() + 1)
    gap = potential[..., ends[:, 0]] - potential[..., ends[:, 1]] - resistance * flow - offset
    assert not (abs(gap) > tolerance * (np.nanmax(abs(potential)) + np.max(abs(offset)) + 1)).any()
