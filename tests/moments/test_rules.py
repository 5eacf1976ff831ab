"""Each rule against a slow computation of its definition, in plain NumPy and SciPy."""

from functools import cache

import numpy as np
import pytest
from scipy import integrate, optimize, special
from support.moment_oracle import error

import entrosweep
from entrosweep.core.status import Status

CELLS, COUNT, SIGMA = 30, 40, 2e-3
T = (np.arange(CELLS) + 0.5) / CELLS
S = np.linspace(0, 12, COUNT)
KERNEL = np.exp(-np.outer(S, T))
DATA = KERNEL @ (3 * np.exp(-5 * T**2)) / CELLS + SIGMA * np.random.default_rng(3).standard_normal(COUNT)
PROBLEM = {"data": DATA, "s": S, "kernel": "laplace", "M": CELLS, "default_model": 1.0}
RULES = ["evidence", "posterior", "average", "discrepancy", "kink"]


@cache
def slowly(log_beta, sigma=SIGMA):
    beta, alpha = np.exp(log_beta), np.zeros(COUNT)
    for stage in [*np.geomspace(10, beta, 30), *[beta] * 6]:
        for _ in range(2):
            x = np.exp(alpha @ KERNEL)
            hessian = KERNEL * x @ KERNEL.T / CELLS + stage * np.eye(COUNT)
            alpha += np.linalg.solve(hessian, DATA - KERNEL @ x / CELLS - stage * alpha)
    misfit = ((DATA - KERNEL @ x / CELLS) ** 2).sum()
    objective = 2 * beta * (special.xlogy(x, x) - x + 1).mean() + misfit
    known = sigma != "unknown"
    power = sigma**2 if known else objective / (COUNT - 2)
    scaled = KERNEL * np.sqrt(x) / CELLS
    inverse = np.linalg.inv(beta / CELLS * np.eye(CELLS) + scaled.T @ scaled)
    covariance = power * inverse * np.sqrt(np.outer(x, x))
    likelihood = -objective / (2 * power) if known else -COUNT / 2 * np.log(objective)
    evidence = likelihood - np.linalg.slogdet(hessian / beta)[1] / 2
    return {"x": x, "covariance": covariance, "misfit": misfit, "evidence": evidence}


def maximum(function, low=-16, high=-4):
    return np.exp(
        optimize.minimize_scalar(lambda z: -function(z), bounds=(low, high), options={"xatol": 1e-7}).x
    )


@pytest.mark.parametrize("sigma", [SIGMA, "unknown"])
@pytest.mark.parametrize(("rule", "tilt"), [("evidence", 0), ("posterior", 1)])
def test_peaks(rule, tilt, sigma):
    found = entrosweep.solve("moments", **PROBLEM, sigma=sigma, beta=rule)
    expected = maximum(lambda z: slowly(z, sigma)["evidence"] - tilt * z)
    assert found.status == Status.OK
    assert found.beta_hat == pytest.approx(expected, rel=1e-4)
    assert error(found.x_hat.values, slowly(np.log(expected), sigma)["x"]) < 1e-5


def test_discrepancy():
    sigma = 1.3 * SIGMA
    found = entrosweep.solve("moments", **PROBLEM, sigma=sigma, beta="discrepancy")
    expected = optimize.brentq(lambda z: slowly(z)["misfit"] - COUNT * sigma**2, -16, 0)
    assert found.beta_hat == pytest.approx(np.exp(expected), rel=1e-4)
    assert found.misfit == pytest.approx(COUNT * sigma**2, rel=1e-5)


def test_kink():
    def curvature(z, h=0.01):
        below, middle, above = (np.log(slowly(z + k * h)["misfit"]) for k in (-1, 0, 1))
        return (above - 2 * middle + below) / h**2 / (1 + ((above - below) / (2 * h)) ** 2) ** 1.5

    floor = slowly(-18)["misfit"]
    corner = max((z for z in np.arange(-16, 0, 0.5) if slowly(z)["misfit"] < 10 * floor), key=curvature)
    found = entrosweep.solve("moments", **PROBLEM, beta="kink")
    assert found.status == Status.OK
    assert found.beta_hat == pytest.approx(maximum(curvature, corner - 0.5, corner + 0.5), rel=1e-3)


def test_average_and_the_posterior_curve():
    """The plain solver fails at the smallest betas, so the integrand is the product's own at fixed beta."""
    found = entrosweep.solve("moments", **PROBLEM, sigma=SIGMA, beta="average", windows=[[0, 0.5]])
    largest = np.linalg.eigvalsh(KERNEL @ KERNEL.T / CELLS)[-1]
    betas = np.geomspace(1e-16 * largest, 100 * largest, 1001)
    fixed = entrosweep.solve("moments", **PROBLEM, sigma=SIGMA, beta=betas, windows=[[0, 0.5]])
    log_beta = np.log(fixed.beta.values)
    density = np.exp(fixed.log_evidence.values - fixed.log_evidence.values.max())
    density /= integrate.simpson(density, x=log_beta)

    def mean(values):
        return integrate.simpson(density[:, None] * values, x=log_beta, axis=0)

    for estimate, variance in ("x_hat", "variance"), ("window_integral", "window_variance"):
        centre = mean(fixed[estimate].values)
        spread = mean(fixed[variance].values + (fixed[estimate].values - centre) ** 2)
        assert error(found[estimate].values, centre) < 1e-6
        assert error(found[variance].values, spread) < 1e-5
    curve = np.interp(np.log(found.beta_grid), log_beta, density)
    assert error(found.posterior_beta.values, curve) < 1e-3

    plain, at_peak = slowly(log_beta[650]), fixed.isel(beta=650)
    assert error(at_peak.variance.values, np.diag(plain["covariance"])) < 1e-6
    assert at_peak.window_variance.item() == pytest.approx(plain["covariance"][:15, :15].sum() / CELLS**2)


@pytest.mark.parametrize(
    "problem",
    [
        {"noise": 1e-3},
        {"noise": 1e-9},
        {"noise": 1e-4, "kernel": "cosine", "n_moments": 60, "truth": "step"},
        {"data": [1, 0.5, 1 / 3], "sigma": 0.1},
    ],
)
def test_the_curve_is_a_density_over_the_whole_default_grid(problem):
    usual = entrosweep.solve("moments", **problem)
    ends = usual.beta_grid.values[[0, -1]]
    fine = entrosweep.solve("moments", **problem, beta_grid={"log": [ends[0] / 10, ends[1] * 10], "n": 5000})
    assert np.trapezoid(fine.posterior_beta, np.log(fine.beta_grid)) == pytest.approx(1, abs=2e-3)
    assert not fine.posterior_beta.where((fine.beta_grid < ends[0]) | (fine.beta_grid > ends[1]), 0).any()
    assert fine.beta_hat == usual.beta_hat


def test_the_best_beta_follows_the_noise():
    found = entrosweep.solve("moments", noise=[1e-10, 1e-8, 1e-6])
    assert (found.status == Status.OK).all()
    np.testing.assert_allclose(found.beta_hat / found.noise**2, 5.74, rtol=0.01)


@pytest.mark.parametrize("rule", ["evidence", "posterior", "average", "kink"])
def test_exact_moments_end_at_the_lower_edge(rule):
    found = entrosweep.solve("moments", beta=rule)
    assert found.status == Status.BETA_AT_EDGE
    assert found.beta_hat == pytest.approx(1.567e-16, rel=1e-3)
    assert found.error_maxent < 1e-8
    assert np.isfinite(found.variance).all()


@pytest.mark.parametrize("sigma", [0.1, 1e-20])
@pytest.mark.parametrize("rule", ["evidence", "average", "discrepancy"])
def test_data_that_add_nothing_end_at_the_upper_edge_without_variances(rule, sigma):
    data = [1, 0.5] if sigma < 1e-10 else [1, 0.51, 0.33]
    found = entrosweep.solve("moments", data=data, sigma=sigma, beta=rule, windows=[[0, 0.5]])
    assert found.status == Status.BETA_AT_EDGE
    assert found.beta_hat > 100
    np.testing.assert_allclose(found.x_hat, 1, atol=1e-3)
    assert all(np.isnan(found[name]).all() for name in ("variance", "noise_variance", "window_variance"))


def test_discrepancy_is_undetermined_where_the_noise_is_unknown():
    found = entrosweep.solve("moments", noise=[0, 1e-4], beta="discrepancy")
    assert found.status.values.tolist() == [Status.UNDETERMINED, Status.OK]
    assert np.isnan(found.x_hat[0]).all()


def test_rules_and_noise_levels_in_one_batch_equal_each_alone():
    batch = entrosweep.solve("moments", noise=[1e-9, 1e-2], replicate=[0, 1], beta=RULES)
    for rule in RULES:
        for noise in 1e-9, 1e-2:
            alone = entrosweep.solve("moments", noise=noise, replicate=1, beta=rule)
            cell = batch.sel(noise=noise, replicate=1, beta=rule)
            assert cell.status == alone.status
            for name in "beta_hat", "x_hat", "variance":
                assert error(cell[name].values, alone[name].values) < 1e-5
