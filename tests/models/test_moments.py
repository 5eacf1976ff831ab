"""The moment model as users meet it."""

from pathlib import Path

import numpy as np
import pytest
from support.moment_oracle import Oracle, error
from support.moment_problems import prepare

import entrosweep
from entrosweep.core.status import Status
from entrosweep.models.moments import problem

ROOT = Path(__file__).parents[2]
NMR = ROOT.parent / "shared/data/nmr"
MOMENTS = np.array([1.001, 0.2514, 0.098, 0.04849, 0.02783])
SD = 1e-3 / np.arange(1, 6) ** 2
CORRELATION = 0.6 ** abs(np.arange(5) - np.arange(5)[:, None])


def solve(**parameters):
    return entrosweep.solve("moments", **parameters)


def assert_same(first, second, names=("x_hat", "variance", "log_evidence"), tolerance=1e-6):
    for name in names:
        assert error(first[name].values, second[name].values) < tolerance, name


def test_every_cell_of_the_main_study_is_ok(here):
    results = entrosweep.run(ROOT / "sweeps/noise_to_maxent.toml", store="study.zarr")
    for group in results.children.values():
        assert (group.status.values == Status.OK).all()
        assert (group.variance.values >= 0).all()
    limit = results["M=100"].error_maxent.sel(beta=1e-16, noise=[1e-8, 1e-6]).median("replicate").values
    assert limit[1] / limit[0] == pytest.approx(100, rel=0.01)
    errors = entrosweep.stack(results, "error_truth").sel(beta=1e-16, noise=1e-8, replicate=0).values
    np.testing.assert_allclose(errors[:-1] / errors[1:], 4, rtol=0.05)


def test_the_relaxation_example_finds_both_populations_by_every_rule(here):
    results = entrosweep.run(ROOT / "sweeps/relaxation.toml", store="decay.zarr").load()
    assert (results.status == Status.OK).all()
    assert (abs(results.window_integral - [40, 60]) < 3 * np.sqrt(results.window_variance)).all()
    assert (results.window_variance < 4).all()


@pytest.mark.parametrize("beta", ["evidence", "posterior", "average", "discrepancy", "kink", 0])
@pytest.mark.parametrize("errors", ["sd", "covariance"])
def test_units_change_only_the_units_of_the_answer(errors, beta):
    def in_units(length, amount):
        scale = amount * length ** np.arange(5)
        sd = SD * scale
        stated = {errors: sd if errors == "sd" else CORRELATION * np.outer(sd, sd)}
        return solve(data=MOMENTS * scale, **stated, support=[0, length], beta=beta)

    plain, other = in_units(1, 1), in_units(1e-6, 1e12)
    assert other.status == plain.status
    assert error(other.x_hat.values / 1e18, plain.x_hat.values) < 1e-6
    if beta:
        assert error(other.variance.values / 1e36, plain.variance.values) < 1e-5
        assert other.beta_hat * 1e12 == pytest.approx(plain.beta_hat.item(), rel=1e-5)


def test_a_diagonal_covariance_equals_sd(here):
    np.savetxt("covariance.txt", np.diag(SD**2))
    np.savetxt("data.txt", np.column_stack([MOMENTS, SD]), header="value sd")
    assert_same(solve(data=MOMENTS, covariance="covariance.txt"), solve(data="data.txt"))


def test_correlated_errors_are_whitened_and_multipliers_keep_the_kernels_terms():
    covariance = CORRELATION * np.outer(SD, SD)
    found = solve(data=MOMENTS, covariance=covariance, beta=2.0, M=20, default_model=1)
    values, vectors = np.linalg.eigh(covariance)
    whitening, kernel = vectors.T / np.sqrt(values)[:, None], found.t.values ** np.arange(5)[:, None]
    oracle = Oracle(whitening @ kernel, whitening @ MOMENTS, found.cell_width.values, np.ones(20))
    expected = oracle.solve(2.0, 1.0)
    for name in "x_hat", "variance", "misfit", "log_evidence":
        assert error(found[name].values, expected[name]) < 1e-6
    np.testing.assert_allclose(np.exp(found.multipliers.values @ kernel), found.x_hat, 1e-8)


def test_many_data_of_low_rank_on_a_log_grid_agree_with_the_oracle():
    s = np.geomspace(0.1, 300, 45)
    data = 7 * np.exp(-s / 3) + 5 * np.exp(-s / 40) + 0.01 * np.random.default_rng(0).standard_normal(45)
    found = solve(data=data, s=s, kernel="relaxation", grid="log", support=[0.3, 300], M=24, beta=1e-5)
    t, widths = found.t.values, found.cell_width.values
    kernel = np.exp(-s[:, None] / t)
    response = kernel @ (widths / t)
    np.testing.assert_allclose(found.x_default, response @ data / (response @ response) / t)
    oracle = Oracle(kernel, data, widths, found.x_default.values)
    for name, expected in oracle.solve(1e-5, guess=found.multipliers.values).items():
        assert error(found[name].values, expected) < 1e-6, name


def test_a_windows_variance_settles_as_the_grid_is_refined_while_a_cells_grows():
    grids = [
        solve(M=cells, noise=1e-4, beta=1e-7, windows=[[0.1, 0.333]]) for cells in (1000, 10_000, 100_000)
    ]
    np.testing.assert_allclose([g.window_variance for g in grids[:2]], [grids[2].window_variance] * 2, 0.01)
    np.testing.assert_allclose(
        [g.variance.max() / len(g.t) for g in grids[:2]], grids[2].variance.max() / 1e5, 0.02
    )


def test_noise_variance_is_the_scatter_over_replicates():
    found = solve(noise=1e-6, beta=1e-7, M=20, replicate=list(range(4000)))
    np.testing.assert_allclose(found.x_hat.var("replicate"), found.noise_variance.mean("replicate"), 0.1)


@pytest.mark.parametrize(
    ("parameters", "sigma"),
    [
        ({}, None),
        ({"noise": 0.01}, 0.01),
        ({"noise": 0.01, "sigma": "unknown"}, None),
        ({"data": MOMENTS, "noise": 0.01}, None),
        ({"data": MOMENTS, "sd": SD}, 1),
        ({"data": MOMENTS, "sd": SD, "noise": 0.75}, 1.25),
        ({"data": MOMENTS, "sd": SD, "sigma": 3}, 3),
    ],
)
def test_sigma_is_the_noise_that_the_data_are_known_to_carry(parameters, sigma):
    found = solve(**parameters, beta=0.1)
    if sigma is None:
        assert found.degrees_of_freedom == 5
        assert found.sigma_hat**2 * 3 == pytest.approx((found.misfit + 0.2 * found.divergence).item())
    else:
        assert (found.sigma_hat, found.degrees_of_freedom) == (sigma, np.inf)


def test_users_functions_and_tables_stand_for_the_built_in_ones(here):
    Path("own_moments.py").write_text(
        "import numpy as np\n"
        "def kernel(s, t): return t**s\n"
        "def truth(t): return 7 * np.exp(-5 * t * t)\n"
        "def default(t): return 2 - t\n"
    )
    common = {"noise": 1e-4, "beta": 1e-6, "M": 20}
    built_in = solve(**common)
    assert_same(solve(**common, kernel="own_moments:kernel", truth="own_moments:truth"), built_in)

    np.savetxt("kernel.csv", built_in.t.values ** np.arange(5)[:, None], delimiter=",")
    assert_same(solve(data=MOMENTS, kernel="kernel.csv", beta=1e-6), solve(data=MOMENTS, M=20, beta=1e-6))

    Path("default.csv").write_text("t,value\n1,1\n0,2\n")
    by_function = solve(**common, default_model="own_moments:default")
    np.testing.assert_allclose(by_function.x_default, 2 - built_in.t)
    assert_same(solve(**common, default_model="default.csv"), by_function)


def test_the_estimate_is_zero_where_the_default_model_is():
    default = np.r_[np.ones(16), np.zeros(4)]
    found = solve(data=MOMENTS[:3], M=20, default_model=default, sigma=1e-3, beta=[1e4, 1e-6, 0])
    assert (found.status == Status.OK).all()
    assert (found.x_hat[:, 16:] == 0).all()
    assert (found.x_hat[:, :16] > 0).all()
    assert np.isfinite(found.divergence).all()


def test_kernels_and_data_files_are_axes(here):
    Path("a.csv").write_text("Time;Signal\n0;2,0\n1;1,2\n2;0,8\n4;0,45\n")
    Path("b.csv").write_text("Signal,Time\n2.0,0\n1.2,1\n0.8,2\n0.45,4\n9,9\n")
    fixed = {"columns": {"value": "Signal", "s": "Time"}, "n_moments": 4, "sd": 0.01, "support": [0.01, 5]}
    axes = {"data": ["a.csv", "b.csv"], "kernel": ["laplace", "relaxation"], "beta": ["evidence", "kink"]}
    results = entrosweep.run({"model": "moments", "fixed": fixed, "axes": axes}, store="all.zarr")
    x = entrosweep.stack(results, "x_hat").sel(beta="evidence").load()
    np.testing.assert_allclose(x.sel(data="a.csv"), x.sel(data="b.csv"))
    assert error(*x.sel(data="a.csv").transpose("kernel", ...).values) > 0.1


@pytest.mark.parametrize("betas", [[0, 1e-2, 1e-7], ["evidence", "average", "kink"]])
def test_a_batch_cut_up_to_bound_its_memory_equals_the_whole(monkeypatch, betas):
    columns = {"beta": np.tile(betas, 7), "replicate": np.repeat(np.arange(7), 3)}
    batch, _ = prepare({"noise": 1e-3}, columns)
    whole = batch()
    monkeypatch.setattr(problem, "MAX_DATA_VALUES", 10)
    for name, values in batch().items():
        if name not in ("iterations", "residual"):
            np.testing.assert_allclose(values, whole[name], 1e-4, 1e-6 * np.nanmax(abs(whole[name][2::3])))


@pytest.mark.parametrize("beta", [1e-5, 0, "average"])
def test_each_output_alone_equals_its_value_among_all(beta):
    batch, _ = prepare({"noise": 1e-4, "windows": [[0, 0.5]]}, {"beta": np.array([beta])})
    everything = batch()
    for name in everything.keys() - {"status"}:
        np.testing.assert_allclose(batch(wanted=[name])[name], everything[name], 1e-9)


@pytest.mark.skipif(not NMR.exists(), reason="the public NMR decays are not beside the repository")
def test_measured_decays():
    decay = {"kernel": "relaxation", "grid": "log"}
    bunter = solve(data=str(NMR / "bunter_t2.csv"), support=[0.01, 1e4], windows=[[0.1, 1e4]], **decay)
    assert bunter.status == Status.OK
    assert bunter.window_integral.item() * 4.3326e-4 == pytest.approx(22.078, rel=0.05)  # the instrument's
    graphene = solve(data=str(NMR / "CPMG_graphene.csv"), support=[1e-4, 1], **decay)
    assert graphene.status == Status.OK
    assert np.sqrt(graphene.misfit / 32) < 0.005
