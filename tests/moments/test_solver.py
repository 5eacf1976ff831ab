"""The solver against 80 digits, and against the paper's own M x M equations.

ENTROSWEEP_ORACLE_CASES=500 widens the seeded sample.
"""

import os

import numpy as np
import pytest
from support.moment_oracle import Oracle, error, power_kernel
from support.moment_problems import along_beta, prepare

from entrosweep.core.status import Status

CASES = int(os.environ.get("ENTROSWEEP_ORACLE_CASES", 20))
TRUTHS = ["gaussian", "bimodal", "linear", "step"]
IMPOSSIBLE = [1.002, 0.246, 0.094, 0.024, 0.046]


def exact_moments(count, truth="gaussian"):
    return prepare({"n_moments": count, "truth": truth}, {"beta": np.ones(1)})[1].statement.system.data


def power_oracle(data, cells):
    return Oracle(power_kernel(len(data), cells), data, np.full(cells, 1 / cells), np.ones(cells))


@pytest.mark.parametrize("seed", range(CASES))
def test_any_moments_noise_and_beta_agree_with_the_oracle(seed):
    rng = np.random.default_rng(seed)
    count, cells = seed % 20 + 1, int(rng.choice([10, 25, 50, 100]))
    noise = rng.choice([0, 1, *10 ** rng.uniform(-10, 0, 8)])
    data = exact_moments(count, str(rng.choice(TRUTHS))) + noise * rng.standard_normal(count)
    betas = rng.permutation([1e-16, 1e4, *10 ** rng.uniform(-16, 4, 2)])
    solve, _ = prepare({"data": list(data), "M": cells, "default_model": 1.0, "sigma": 0.01}, {"beta": betas})
    together, oracle = solve(), power_oracle(data, cells)
    for i in np.argsort(-betas):
        expected = oracle.solve(betas[i], 0.01, guess=together["multipliers"][i])
        for found, row in (together, i), (solve([i]), 0):
            assert found["status"][row] == Status.OK
            assert error(found["x_hat"][row], expected["x_hat"]) < 1e-7
            assert error(found["variance"][row], expected["variance"]) < 1e-5
            assert (found["variance"][row] >= 0).all()


@pytest.mark.parametrize("sigma", [1e-3, None])
@pytest.mark.parametrize("data", [[1.0, 0.251, 0.098, 0.0484, 0.0279], IMPOSSIBLE], ids=["smooth", "spikes"])
def test_every_output_agrees_with_the_oracle(data, sigma):
    betas, shares = [1e3, 1e-3, 1e-9, 1e-16, 1e-22], np.zeros((2, 30))
    shares[0, :8], shares[1, 15:] = [1] * 7 + [0.5], 1
    found = along_beta(betas, data=data, M=30, default_model=1.0, sigma=sigma, windows=[[0, 0.25], [0.5, 2]])
    oracle = power_oracle(data, 30)
    for i, beta in enumerate(betas[:-1]):
        for name, expected in oracle.solve(beta, sigma, shares).items():
            assert error(found[name][i], expected) < 1e-6, (name, beta)
    assert (found["status"] == Status.OK).all()
    assert error(found["x_hat"][-1], oracle.solve(betas[-1])["x_hat"]) < 1e-7
    assert found["degrees_of_freedom"][0] == (5 if sigma is None else np.inf)


@pytest.mark.parametrize("count", [2, 5, 12, 20])
def test_cells_that_share_nothing_equal_the_same_cells_alone(count):
    rng, size = np.random.default_rng(count), 400
    columns = {
        "noise": 10 ** rng.uniform(-9, 0, size),
        "beta": 10 ** rng.uniform(-16, 2, size),
        "replicate": rng.integers(0, 3, size),
    }
    solve, _ = prepare({"n_moments": count, "truth": "bimodal"}, columns)
    batch = solve()
    assert (batch["status"] == Status.OK).all()
    for row in range(0, size, 4):
        alone = solve([row])
        for name, tolerance in {"x_hat": 1e-7, "variance": 1e-5, "log_evidence": 1e-5}.items():
            assert error(batch[name][row], alone[name][0]) < tolerance


def test_the_papers_own_equations_give_the_same_error_bars_and_posterior():
    cells, sigma, betas = 12, 1e-2, np.array([1.0, 1e-2, 1e-4])
    data = exact_moments(5) + sigma * np.array([0.1, -0.2, 0.15, 0.05, -0.1])
    found = along_beta(betas, data=list(data), M=cells, default_model=1.0, sigma=sigma)
    unknown = along_beta(betas, data=list(data), M=cells, default_model=1.0)
    omega = ((np.arange(cells) + 0.5) / cells) ** np.arange(5)[:, None]
    posterior = []
    for i, (beta, x) in enumerate(zip(betas, found["x_hat"], strict=True)):
        residual = data - omega @ x / cells
        S = 2 * beta / cells * (x * (np.log(x) - 1) + 1).sum() + residual @ residual  # Eq. 3
        np.testing.assert_allclose(beta * np.log(x), residual @ omega, atol=1e-12)  # Eq. 4
        R = np.diag(beta / (cells * x)) + omega.T @ omega / cells**2  # Eq. 8
        for k in range(cells):
            rest = np.arange(cells) != k
            values, vectors = np.linalg.eigh(R[rest][:, rest])
            bracket = R[k, k] - ((R[k, rest] @ vectors) ** 2 / values).sum()
            assert found["variance"][i, k] == pytest.approx(sigma**2 / bracket, rel=1e-6)  # Eq. 9
            assert unknown["variance"][i, k] == pytest.approx(S / bracket / 3, rel=1e-6)  # Eqs. 10 and 14
        values, vectors = np.linalg.eigh(R)
        np.testing.assert_allclose(found["variance"][i], sigma**2 * vectors**2 @ (1 / values), 1e-6)  # Eq. 12
        posterior.append((cells / 2 - 1) * np.log(beta) - S / (2 * sigma**2) - np.log(values * x).sum() / 2)
    np.testing.assert_allclose(np.diff(found["log_posterior_beta"]), np.diff(posterior), atol=1e-6)  # Eq. 13


def test_the_posterior_of_beta_falls_22_decades_in_the_papers_example():
    curve = along_beta(np.geomspace(1e-16, 10, 18))["log_posterior_beta"] / np.log(10)
    assert (np.diff(curve) < 0).all()
    assert curve[0] - curve[-1] == pytest.approx(21.8, abs=0.05)


def test_the_divergence_keeps_its_digits_near_the_default_model():
    data = [1, 0.5 + 1e-7, 1 / 3]
    found = along_beta([1.0], data=data, M=20, sigma=1e-7)
    assert found["divergence"][0] == pytest.approx(power_oracle(data, 20).solve(1.0)["divergence"], rel=1e-7)


def test_two_moments_cannot_tell_their_own_noise():
    found = along_beta([1e-3], n_moments=2)
    assert found["status"][0] == Status.OK
    assert np.isfinite(found["x_hat"]).all()
    assert np.isnan(found["variance"]).all()
    assert np.isnan(found["sigma_hat"]).all()


def test_a_beta_beyond_double_precision_fails_alone_and_by_name():
    found = along_beta([1e-3, 1e-200], data=IMPOSSIBLE, sigma=0.01)
    assert found["status"].tolist() == [Status.OK, Status.NOT_CONVERGED]
    assert np.isfinite(found["x_hat"][0]).all()
    assert np.isnan(found["x_hat"][1]).all()
    assert np.isnan(found["log_evidence"][1])


def test_a_cell_whose_shape_is_left_to_rounding_is_not_ok():
    """The kernel's first columns agree to 16 digits, and the data call for all the mass to lie there."""
    problem = {"kernel": "relaxation", "grid": "log", "support": [1e-3, 1], "M": 10, "s": [0, 1, 2]}
    found = along_beta([1e-6, 1e-20], data=[1, -0.1, 0], **problem, sigma=0.1)
    assert found["status"].tolist() == [Status.OK, Status.NOT_CONVERGED]
    assert np.isnan(found["x_hat"][1]).all()


def test_200_chebyshev_moments_converge():
    found = along_beta([1e-2, 1e-10], kernel="chebyshev", n_moments=200, M=1000, truth="bimodal")
    _, problem = prepare(
        {"kernel": "chebyshev", "n_moments": 200, "M": 4, "truth": "bimodal"}, {"beta": np.ones(1)}
    )
    kernel = np.cos(np.outer(np.arange(200), np.arccos((np.arange(1000) + 0.5) / 500 - 1)))
    residual = problem.statement.system.data - found["x_hat"] @ kernel.T / 1000
    assert (found["status"] == Status.OK).all()
    np.testing.assert_allclose(residual, [[1e-2], [1e-10]] * found["multipliers"], atol=1e-12)
