"""The network model's perturbations, synthetic meters and statuses, through the public calls."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.commands import REPOSITORY
from support.networks import assert_close, assert_kirchhoff, solve, word, write_network

import entrosweep

RING = REPOSITORY / "sweeps/inputs/ring_main"
METERS = {"sensors": ["north_main", "quay", "booster", "canal"], "noise": 0.3}
ESTIMATES = ["flow", "flow_variance", "flow_variance_maxent", "inflow", "potential", "potential_variance"]


def ring_tables():
    return [pd.read_csv(RING / f"{name}.csv", index_col=0) for name in ("nodes", "edges", "observations")]


def save(folder, nodes, edges, observations):
    for name, table in (("nodes", nodes), ("edges", edges), ("observations", observations)):
        table.to_csv(folder / f"{name}.csv")
    return {"network": folder, "observations": str(folder / "observations.csv")}


def observed(**parameters):
    return solve(RING, observations=str(RING / "observations.csv"), **parameters)


def assert_same(found, expected, names=ESTIMATES):
    for name in names:
        assert_close(found[name].reindex_like(expected[name]), expected[name], 1e-9)


def sweep(tmp_path, fixed, axes, **keys):
    spec = {"model": "network", "fixed": fixed, "axes": axes, **keys}
    return entrosweep.run(spec, store=tmp_path / "store.zarr").to_dataset().load()


def test_multipliers_equal_edited_files(tmp_path):
    nodes, edges, observations = ring_tables()
    nodes["inflow"] *= 1.2
    nodes.loc["mill", "inflow"] *= 0.5
    edges["resistance"] *= 0.7
    edges.loc["quay", "resistance"] *= 3
    observations["sd"] *= 2
    factors = {"inflow_scale": 1.2, "inflow:mill": 0.5, "resistance_scale": 0.7, "resistance:quay": 3}
    assert_same(observed(sd_scale=2, **factors), solve(**save(tmp_path, nodes, edges, observations)))


def test_a_blank_sd_follows_the_scaled_inflow(tmp_path):
    nodes = [{"id": "a", "potential": 0}, {"id": "b", "inflow": -4}]
    files = write_network(tmp_path, nodes, [{"id": "ab", "from": "a", "to": "b", "resistance": 1}])
    result = solve(**files, prior_sd=0.25, inflow_scale=3)
    assert (result.flow.item(), result.flow_variance.item()) == pytest.approx((12, 9))


@pytest.mark.parametrize(
    ("edge", "cut"), [("quay", []), ("north_main", []), ("booster", ["heights", "farm"])]
)
def test_an_outage_equals_the_edited_network(edge, cut, tmp_path):
    nodes, edges, observations = ring_tables()
    inside = edges["from"].isin(cut)
    kept = edges[~inside].drop(edge)
    fresh = solve(**save(tmp_path, nodes.drop(cut), kept, observations[observations["at"] != edge]))
    result = observed(outage=edge)
    assert word(result.status) == ("islanded" if cut else "ok")
    assert_same(result, fresh, [*ESTIMATES, "chi2", "chi2_dof"])
    assert result.lost_inflow == nodes.inflow[cut].sum()
    for name in ("flow", "flow_variance", "flow_variance_maxent"):
        assert result[name].sel(edge=edge) == 0
        np.testing.assert_array_equal(result[name].isnull(), inside)
    for name in ("inflow", "inflow_variance_maxent", "potential", "potential_variance"):
        np.testing.assert_array_equal(result[name].isnull(), nodes.index.isin(cut))
    np.testing.assert_array_equal(result.multiplier.isnull(), observations["at"] == edge)


@pytest.mark.parametrize(("excess", "status"), [(0, "ok"), (5e-7, "ok"), (3e-6, "infeasible")])
def test_an_exact_sensor_may_repeat_but_not_contradict(excess, status, tmp_path):
    nodes = [{"id": "a", "potential": 0}, {"id": "b", "inflow": 0}, {"id": "c", "inflow": -8, "inflow_sd": 2}]
    edges = [{"id": pair, "from": pair[0], "to": pair[1], "resistance": 1} for pair in ("ab", "bc")]
    rows = [{"kind": "flow", "at": at, "value": 10 * x, "sd": 0} for at, x in (("ab", 1), ("bc", 1 + excess))]
    result = solve(**write_network(tmp_path, nodes, edges, rows))
    assert word(result.status) == status
    if status == "ok":
        assert_close(result.multiplier, [-0.5, 0], 1e-12)
        assert (result.chi2, result.chi2_dof) == (pytest.approx(1), 1)
        assert_kirchhoff(result, 1.0)
    else:
        assert all(result[name].isnull().all() for name in [*ESTIMATES, "chi2", "multiplier"])


def test_the_normalised_residual_points_to_a_bad_sensor(tmp_path):
    nodes, edges, _ = ring_tables()
    flows = solve(RING).flow.to_series()
    flows["canal"] += 4
    rows = pd.DataFrame(
        {"at": flows.index, "value": flows.values, "sd": 0.2}, pd.Index(["flow"] * 13, name="kind")
    )
    result = solve(**save(tmp_path, nodes, edges, rows))
    assert result.observed[np.argmax(abs(result.normalised_residual.values))] == "flow canal"


@pytest.mark.parametrize("noise", [1.0, 1e-7, 0.0])
def test_intervals_cover_and_chi2_has_its_degrees_of_freedom(noise, tmp_path):
    fixed = {"network": "lattice:6x6", "sensors": 0.4, "noise": noise / 10, "resistance_jitter": 0.3}
    result = sweep(tmp_path, fixed, {"scenario": 2, "replicate": 1000})
    assert result.coverage.mean() == pytest.approx(0.95, abs=0.005)
    assert result.chi2.mean() == pytest.approx(result.chi2_dof.values.mean(), rel=0.02)
    assert (result.error_truth**2).mean() == pytest.approx(result.flow_variance.values.mean(), rel=0.05)
    assert result.normalised_residual.where(result.multiplier != 0).std() == pytest.approx(1, abs=0.02)


def test_true_states_are_drawn_from_priors_that_conflict_with_the_laws(tmp_path):
    nodes = [
        {"id": label, "inflow": mean, "inflow_sd": 1} for label, mean in zip("abc", (3, -1, -4), strict=True)
    ]
    edges = [{"id": e, "from": e[0], "to": e[1], "resistance": 1, "flow": 2} for e in ("ab", "bc", "ac")]
    fixed = write_network(tmp_path / "triangle", nodes, edges) | {"sensors": ["ab"], "noise": 0.1}
    result = sweep(tmp_path, fixed, {"replicate": 4000})
    assert result.coverage.mean() == pytest.approx(0.95, abs=0.012)
    assert result.chi2.mean() == pytest.approx(1, abs=0.08)


def test_meters_are_nested_and_drop_out(tmp_path):
    axes = {"sensors": [0, 0.1, 0.5, 1], "sensor_dropout": [0, 0.25], "scenario": 20}
    metered = sweep(tmp_path, {"network": "lattice:6x6", "noise": 1}, axes).multiplier.notnull()
    whole = metered.sel(sensor_dropout=0)
    assert (whole.sum("edge") == xr.DataArray([0, 6, 30, 60], dims="sensors")).all()
    assert (whole.sel(sensors=0.1) <= whole.sel(sensors=0.5)).all()
    assert whole.sel(sensors=0.5).any("scenario").all()
    assert metered.sel(sensor_dropout=0.25, sensors=1).mean() == pytest.approx(0.75, abs=0.04)


def test_jitter_is_lognormal_for_each_edge():
    result = solve("lattice:30x30", resistance_jitter=0.4, scenario=5)
    drop = (
        result.potential.sel(node=result.edge_from).values - result.potential.sel(node=result.edge_to).values
    )
    logarithm = np.log(drop / result.flow)
    assert (logarithm.mean(), logarithm.std()) == pytest.approx((0, 0.4), abs=0.03)


def test_the_nominal_estimator_does_not_know_of_the_perturbations(tmp_path):
    axes = {"estimator": ["informed", "nominal"], "outage": ["none", "sidings"], "replicate": 300}
    result = sweep(tmp_path, {"network": str(RING), **METERS}, axes)
    calm, struck = result.sel(outage="none"), result.sel(outage="sidings")
    assert_close(calm.flow.sel(estimator="nominal"), calm.flow.sel(estimator="informed"), 1e-12)
    nominal = struck.sel(estimator="nominal")
    assert_close(nominal.flow_variance, calm.flow_variance.sel(estimator="nominal"), 1e-12)
    assert struck.coverage.sel(estimator="informed").mean() > 0.93 and nominal.coverage.mean() < 0.8


def test_a_cell_in_a_batch_equals_the_cell_alone(tmp_path):
    fixed = {"network": str(RING), "sensors": 0.6, "resistance_jitter": 0.2, "sensor_dropout": 0.2}
    axes = {"noise": [0, 1e-6, 0.5], "outage": ["none", "quay", "booster"], "scenario": 2, "replicate": 3}
    result = sweep(tmp_path, fixed, axes | {"estimator": ["informed", "nominal"]})
    assert {word(status) for status in result.status.values.flat} >= {"ok", "islanded"}
    rng = np.random.default_rng(0)
    for _ in range(15):
        cell = result.isel({dim: rng.integers(size) for dim, size in result.status.sizes.items()})
        alone = solve(**fixed, **{dim: cell[dim].item() for dim in result.status.dims})
        assert alone.status == cell.status
        assert_same(alone, cell, [*ESTIMATES, "chi2_dof", "error_truth", "coverage", "lost_inflow"])


@pytest.mark.parametrize(
    "name", [*ESTIMATES, "chi2", "chi2_dof", "multiplier", "normalised_residual", "coverage"]
)
@pytest.mark.parametrize("sensors", [0, 0.5])
def test_an_output_alone_equals_it_among_all(name, sensors):
    parameters = {"sensors": sensors, "noise": 0.3}
    assert_same(solve(RING, outputs=[name], **parameters), solve(RING, **parameters), [name])


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("noise", [0.3, 0])
def test_the_units_do_not_matter(unit, noise, tmp_path):
    nodes, edges, observations = ring_tables()
    nodes[["inflow", "inflow_sd"]] *= unit
    edges["resistance"] /= unit
    save(tmp_path, nodes, edges, observations)
    scaled, plain = (
        solve(tmp_path, **METERS | {"noise": noise * unit}),
        solve(RING, **METERS | {"noise": noise}),
    )
    assert_close(scaled.flow / unit, plain.flow, 1e-10)
    assert_close(scaled.flow_variance / unit**2, plain.flow_variance, 1e-9)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"outage": "qay"}, "no edge 'qay'. Did you mean 'quay'"),
        ({"resistance:nowhere": 2}, "no edge 'nowhere'"),
        ({"inflow:north_works": 2}, "no prior inflow"),
        ({"sensors": ["quay", "pier"]}, "no edge 'pier'"),
        ({"sensors": 1.5}, "a share from 0 to 1"),
        ({"sd_scale": 2}, "set noise"),
        ({"hour": 3}, "no .inp file"),
        ({"observations": str(RING / "observations.csv"), "noise": 1}, "Leave one out"),
        ({"network": str(RING / "edges.csv")}, "Name the folder"),
        ({"network": "lattice:30"}, "lattice:30x30"),
        ({"network": "lattice:1x1"}, "no edges"),
        ({"network": "lattice:99999x99999"}, "limits"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(entrosweep.InputError, match=message):
        solve(**{"network": RING} | parameters)


@pytest.mark.parametrize("name", ["network_outages", "network_noise", "bayes_vs_maxent"])
def test_the_examples_run(name, tmp_path):
    status = entrosweep.run(REPOSITORY / f"sweeps/{name}.toml", store=tmp_path / "store.zarr").status
    assert {word(code) for code in np.unique(status)} <= {"ok", "islanded"}


@pytest.mark.parametrize("bypass", ["", "by,a,c,1\n"])
def test_a_regulated_node_is_no_source_once_its_valve_is_out(bypass, tmp_path):
    (tmp_path / "nodes.csv").write_text("id,inflow,potential\nsrc,,100\na,-1,\ngate,0,40\nb,-2,\nc,-3,\n")
    edges = "id,from,to,resistance\nmain,src,a,1\nprv,a,gate,\np1,gate,b,1\np2,b,c,1\n"
    (tmp_path / "edges.csv").write_text(edges + bypass)
    cells = entrosweep.solve("network", network=tmp_path, outage=["none", "prv", "main"])
    whole, no_valve, no_main = (cells.sel(outage=label) for label in ("none", "prv", "main"))
    assert (word(whole.status), whole.potential.sel(node="gate")) == ("ok", pytest.approx(40))
    assert (word(no_main.status), no_main.lost_inflow) == ("islanded", -6)
    if bypass:
        assert word(no_valve.status) == "ok"
        assert_close(no_valve.flow.sel(edge=["main", "by", "p2", "p1"]), np.array([6, 5, -2, 0]), 1e-9)
    else:
        assert (word(no_valve.status), no_valve.lost_inflow) == ("islanded", -5)


def test_a_reading_on_a_closed_link_shows_in_chi2(tmp_path):
    (tmp_path / "town.inp").write_text(
        "[JUNCTIONS]\na 0 5\n[RESERVOIRS]\nr 50\n[PIPES]\nopen r a 100 200 100 0 Open\n"
        "shut r a 100 200 100 0 Closed\n[OPTIONS]\nUnits LPS\n[END]\n"
    )
    (tmp_path / "seen.csv").write_text("kind,at,value,sd\nflow,shut,0.003,0.001\n")
    pytest.importorskip("epanet_plus")
    cell = entrosweep.solve("network", network=tmp_path / "town.inp", observations=tmp_path / "seen.csv")
    assert (word(cell.status), cell.chi2_dof, cell.chi2) == ("ok", 1, pytest.approx(9))


def test_text_constants_stack_across_networks(tmp_path):
    results = entrosweep.run(
        {"model": "network", "axes": {"network": ["lattice:2x2", "lattice:2x3"]}}, tmp_path
    )
    assert (entrosweep.stack(results, "edge_from") != "").sum() == 4 + 7
