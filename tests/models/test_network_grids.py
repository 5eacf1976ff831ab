"""Large networks against dense linear algebra: a stiff lattice, and a public grid where it is at hand."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu
from support.networks import assert_close, assert_kirchhoff, public, solve, word, write_network

import entrosweep
from entrosweep.core.status import Status
from entrosweep.inputs.matpower import read_case
from entrosweep.inputs.network import lattice

NOISES = [10, 1, 0.1, 1e-2, 1e-4, 1e-6, 1e-8, 0]


@cache
def pegase():
    path = public("matpower/case1354pegase.m")
    return read_case(Path(path).read_bytes(), path)


def sensitivities(tail, head, resistance, inflow):
    """Of each flow to each inflow with a prior, in units of that prior's width."""
    edges, free = np.arange(len(tail)), ~np.isnan(inflow)
    matrix = sparse.csr_array((np.repeat([1.0, -1.0], len(tail)), (np.r_[tail, head], np.r_[edges, edges])))[
        free
    ]
    to_flow = sparse.diags_array(1 / resistance) @ matrix.T
    widths = np.diag(0.1 * abs(inflow[free]))[:, inflow[free] != 0]
    laplacian = splu((matrix @ to_flow).tocsc())
    first = to_flow @ laplacian.solve(widths)
    return first + to_flow @ laplacian.solve(widths - matrix @ first)


def assert_variances_hold(result, spread):
    metered = result.multiplier.isel(noise=0).notnull().values
    _, singular, directions = np.linalg.svd(spread[metered])
    singular = np.pad(np.where(singular > 1e-10, singular, 0), (0, len(directions) - len(singular)))
    assert np.count_nonzero(singular) < metered.sum(), "some meters should be redundant"
    parts, largest = (spread @ directions.T) ** 2, (spread**2).sum(1).max()
    for noise in NOISES:
        cell = result.sel(noise=noise)
        kept = np.divide(noise**2, singular**2 + noise**2, np.ones_like(singular), where=singular > 0)
        assert word(cell.status) == "ok" and (cell.flow_variance >= 0).all()
        assert_close(cell.flow_variance, parts @ kept, 1e-8, largest)
        assert cell.chi2_dof == (metered.sum() if noise else np.count_nonzero(singular))


def test_a_stiff_lattice_from_blunt_to_exact_meters(tmp_path):
    grid, rng = lattice("lattice:12x12"), np.random.default_rng(1)
    resistance, inflow = 10 ** rng.uniform(-3, 0, len(grid.tail)), grid.inflow * rng.choice([0, 30, 500], 144)
    nodes = [{"id": 0, "potential": 0}, *({"id": i, "inflow": inflow[i]} for i in range(1, 144))]
    edges = [
        {"id": e, "from": grid.tail[e], "to": grid.head[e], "resistance": r} for e, r in enumerate(resistance)
    ]
    result = solve(**write_network(tmp_path, nodes, edges), sensors=0.35, noise=NOISES)
    assert_variances_hold(result, sensitivities(grid.tail, grid.head, resistance, inflow))
    assert_kirchhoff(result, resistance)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_pegase_from_blunt_to_exact_meters(share):
    grid = pegase()
    result = solve(grid.name, sensors=share, noise=NOISES)
    assert_variances_hold(result, sensitivities(grid.tail, grid.head, grid.resistance, grid.inflow))
    assert_kirchhoff(result, grid.resistance, grid.offset)


@pytest.mark.parametrize("noise", [1, 0])
def test_pegase_intervals_cover(noise):
    result = solve(pegase().name, sensors=0.1, noise=noise, replicate=list(range(400)), outputs=["coverage"])
    assert result.coverage.mean() == pytest.approx(0.95, abs=0.003)


def test_every_pegase_outage(tmp_path):
    grid, names = pegase(), ["flow", "flow_variance"]
    spec = {"model": "network", "fixed": {"network": grid.name}, "axes": {"outage": "all"}, "outputs": names}
    result = entrosweep.run(spec, store=tmp_path / "store.zarr").to_dataset().load()
    assert (result.status == Status.ISLANDED).sum() == 561 and (result.status == Status.OK).sum() == 1431
    lines = Path(grid.name).read_text().split("\n")
    first = lines.index("mpc.branch = [") + 1
    for edge in np.random.default_rng(0).choice(len(grid.tail), 12, replace=False):
        kept = np.arange(len(grid.tail)) != edge
        graph = sparse.coo_array((np.ones(kept.sum()), (grid.tail[kept], grid.head[kept])), (1354, 1354))
        part = csgraph.connected_components(graph, directed=False)[1]
        live = kept & (part == part[np.isfinite(grid.potential)])[grid.tail]
        rows = [line for line, keep in zip(lines[first:], live, strict=False) if keep]
        text = "\n".join([*lines[:first], *rows, *lines[first + len(live) :]])
        (tmp_path / "edited.m").write_text(text)
        fresh, cell = solve(tmp_path / "edited.m", outputs=names), result.sel(outage=str(edge + 1))
        for name in names:
            assert_close(cell[name][live], fresh[name], 1e-9)
            np.testing.assert_array_equal(cell[name].isnull(), kept & ~live)
