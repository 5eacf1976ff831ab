"""The answering commands, on stores that the engine wrote."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from support.commands import REPOSITORY, command, write

import entrosweep
from entrosweep.cli import commands


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    store = tmp_path_factory.mktemp("orders") / "orders.zarr"
    entrosweep.run(REPOSITORY / "sweeps" / "convergence_orders.toml", store)
    return store


def invoke(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def records(*arguments):
    return json.loads(invoke(*arguments, "--format", "json").stdout)


def test_the_orders_on_the_papers_problem(orders):
    fits = {fit["order_in"]: fit for fit in records("convergence", orders)}
    assert {step: fit["order"] for step, fit in fits.items()} == pytest.approx(
        {"noise": 1, "beta": 1, "1/M": 2}, abs=0.05
    )
    assert fits["noise"]["fit_to"] <= 1e-4
    assert fits["beta"]["fit_to"] <= 1e-7
    assert "noise = 1e-12, beta = 1e-18" in invoke("convergence", orders).stdout


def test_a_query_across_groups_equals_plain_xarray(orders):
    at = ["--at", "noise=1e-4", "--at", "beta=1e-8"]
    text = invoke("query", orders, "error_truth", *at, "--mean", "replicate", "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["M"] for row in rows] == ["25", "50", "100", "200", "400"]
    for row in rows:
        errors = xr.open_zarr(orders, group=f"M={row['M']}").error_truth.sel(noise=1e-4, beta=1e-8)
        assert float(row["error_truth"]) == pytest.approx(errors.values.mean(), rel=1e-12)


def test_reductions_apply_in_the_order_typed(orders):
    query = ["query", orders, "error_truth", "--at", "M=50", "--at", "noise=1e-4"]
    errors = entrosweep.stack(orders, "error_truth").sel(M=50, noise=1e-4)
    (first,) = records(*query, "--min", "beta", "--mean", "replicate")
    (second,) = records(*query, "--mean", "replicate", "--min", "beta")
    assert first["error_truth"] == pytest.approx(errors.min("beta").mean().item())
    assert second["error_truth"] == pytest.approx(errors.mean("replicate").min().item())
    assert first["error_truth"] < second["error_truth"]


def test_a_large_selection_is_reduced_in_chunks_to_the_same_answer(orders, monkeypatch):
    options = {"where": "error_truth < 1", "mean": "replicate", "median": "replicate", "argmin": "beta"}
    whole = entrosweep.query(orders, "error_maxent", at={"M": [25, 50]}, **options)
    monkeypatch.setattr("entrosweep.analysis.study.EAGER_VALUES", 0)
    assert entrosweep.stack(orders, "error_maxent").chunks
    xr.testing.assert_allclose(entrosweep.query(orders, "error_maxent", at={"M": [25, 50]}, **options), whole)


def test_with_no_variable_the_store_is_described(orders):
    text = invoke("query", orders).stdout
    assert "moments: 29,920 cells (29,920 ok)" in text
    assert "25, 50, 100, 200, 400" in text
    assert records("query", orders)["variables"]["x_true"]["constant"]


def test_a_long_table_is_cut_and_says_so(orders):
    done = invoke("query", orders, "error_truth", "--limit", "3")
    assert len(done.stdout.splitlines()) == 4
    assert "3 of 29,920 rows" in done.stderr


def test_files_hold_the_whole_answer(orders, tmp_path):
    invoke("convergence", orders, "--output", tmp_path / "c.nc")
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "c.nc"), entrosweep.convergence(orders))
    invoke("sensitivity", orders, "error_truth", "--log", "--output", tmp_path / "s.nc")
    assert xr.load_dataset(tmp_path / "s.nc").total_order.idxmax() == "noise"


def test_an_absent_label_ends_with_code_2_and_the_nearest(orders):
    done = command("query", orders, "error_truth", "--at", "noise=2e-3", code=2)
    assert done.stderr == "Error: noise has no label 2e-3. Nearest: 0.001 and 0.01.\n"


def test_groups_that_share_out_cases_are_joined_along_them(here):
    cases = {"M": [20, 10, 20], "noise": [0, 1e-4, 1e-3]}
    results = entrosweep.run({"model": "moments", "fixed": {"beta": 1e-6}, "cases": cases}, "cases.zarr")
    errors = entrosweep.stack(results, "error_truth")
    assert (errors.dims, errors.M.values.tolist()) == (("case",), [20, 10, 20])
    np.testing.assert_array_equal(errors[[0, 2]], results["M=20"].error_truth)
    assert [row["M"] for row in records("query", "cases.zarr", "x_true")] == [20] * 20 + [10] * 10 + [20] * 20
    (pooled,) = records("query", "cases.zarr", "x_hat", "--mean", "t,case")
    assert (pooled["x_hat_count"], pooled["x_hat"]) == (50, pytest.approx(1, abs=0.01))


def test_the_ishigami_indices_match_their_closed_form(here):
    write(
        "ishigami_test.py",
        """
        import numpy as np

        def ishigami(x1, x2, x3):
            return np.sin(x1) + 7 * np.sin(x2) ** 2 + 0.1 * x3**4 * np.sin(x1)
        """,
    )
    sample = {
        "method": "sobol",
        "n": 4096,
        "factors": {f"x{i}": {"uniform": [-np.pi, np.pi]} for i in (1, 2, 3)},
    }
    entrosweep.run({"model": "ishigami_test:ishigami", "vectorized": True, "sample": sample}, "i.zarr")
    v1, v2, v13 = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    rows = records("sensitivity", "i.zarr", "value")
    for order, parts in {"first_order": [v1, v2, 0], "total_order": [v1 + v13, v2, v13]}.items():
        for row, exact in zip(rows, np.array(parts) / (v1 + v2 + v13), strict=True):
            assert row[order] == pytest.approx(exact, abs=0.02)
            assert row[f"{order}_low"] < exact < row[f"{order}_high"]


def test_a_networks_calibration_against_noise(here):
    fixed = {"network": "lattice:3x3", "sensors": 1.0}
    axes = {"noise": [1e-5, 1e-4, 1e-3], "replicate": 200}
    results = entrosweep.run({"model": "network", "fixed": fixed, "axes": axes}, "n.zarr")
    answer = entrosweep.convergence(results)
    assert answer.order.item() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(answer.coverage, 0.95, atol=0.02)
    # Twelve meters read eight unknowns, so the variances add up to eight times the noise's.
    np.testing.assert_allclose(answer.flow_variance, answer.noise**2 * 8 / 12, rtol=1e-2)
    np.testing.assert_allclose(answer.flow_variance_maxent, answer.flow_variance_maxent[0].item())
    rows = records(
        "query", "n.zarr", "flow", "edge_to", "--where", "edge_from == '1'", "--mean", "noise,replicate"
    )
    assert [(row["edge_to"], round(row["flow"])) for row in rows] == [("2", 4), ("4", 4)]


def test_the_commands_import_nothing_heavy_until_they_run():
    code = "import sys, entrosweep.cli.answers; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
