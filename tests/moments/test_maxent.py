import numpy as np
import pytest
from scipy import optimize, stats
from support.moment_oracle import error
from support.moment_problems import along_beta, prepare

import entrosweep
from entrosweep.core.status import Status


@pytest.mark.parametrize(
    ("mass", "mean", "sd", "support", "cells"),
    [
        (1, 500, 50, [0, 1000], 200),
        (3, -30, 2, [-50, -10], 200),
        (1, 0.3, 0.002, [0, 1], 2000),
        (1e12, 5e-7, 5e-8, [0, 1e-5], 1000),
    ],
)
def test_a_mean_and_a_variance_give_a_gaussian(mass, mean, sd, support, cells):
    data = mass * np.array([1, mean, mean**2 + sd**2])
    found = entrosweep.solve("moments", data=data, support=support, M=cells, beta=0)
    assert found.status == Status.OK
    assert error(found.x_hat.values, mass * stats.norm.pdf(found.t, mean, sd)) < 1e-8
    exponent = np.polynomial.polynomial.polyval(found.t.values, found.multipliers.values)
    assert error(found.x_default.values * np.exp(exponent), found.x_hat.values) < 1e-8
    assert np.isnan(found.variance).all()
    assert np.isnan(found.log_evidence)


def test_jaynes_die():
    found = entrosweep.solve("moments", data=[1, 4.5], support=[0.5, 6.5], M=6, beta=0)
    np.testing.assert_allclose(found.x_hat, [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749], atol=1e-5)


def test_high_moments_of_a_function_in_a_corner_of_its_support():
    edges = np.geomspace(1e-9, 1e-3, 601)
    t, widths = edges[1::2], np.diff(edges[::2])
    z = t / 1e-6
    x = 1e12 / t * np.exp(4 * z - 3 * z**2 + 0.6 * z**3 - 0.05 * z**4)
    data = t ** np.arange(5)[:, None] @ (widths * x)
    found = entrosweep.solve("moments", data=data, support=[1e-9, 1e-3], grid="log", M=300, beta=0)
    assert found.status == Status.OK
    assert error(found.x_hat.values * t, x * t) < 1e-7


@pytest.mark.parametrize("data", [[1, 0.5, 0.2], [1, 0.5, 0.6], [1, 0.5, 0.25 - 1e-9], [1, 0.001]])
def test_data_that_no_positive_function_fits_are_infeasible_only_at_zero(data):
    found = entrosweep.solve("moments", data=data, M=101, beta=[0, 1e-3])
    assert found.status.values.tolist() == [Status.INFEASIBLE, Status.OK]
    assert np.isnan(found.x_hat[0]).all()
    assert np.isnan(found.x_maxent).all()
    assert np.isnan(found.error_maxent).all()


def test_more_data_than_cells_must_agree_with_each_other():
    data = ((np.arange(3) + 0.5) / 3) ** np.arange(6)[:, None] @ [0.2, 0.5, 0.3]
    np.testing.assert_allclose(along_beta([0.0], data=list(data), M=3)["x_hat"], [[0.6, 1.5, 0.9]])
    data[5] *= 1 + 1e-7
    assert along_beta([0.0], data=list(data), M=3)["status"] == Status.INFEASIBLE


def test_feasibility_of_noisy_data_is_that_of_a_linear_program():
    replicate = np.arange(60)
    columns = {"beta": np.repeat([0.0, 1e-3], 60), "replicate": np.tile(replicate, 2)}
    solve, problem = prepare({"noise": 2e-3, "M": 40}, columns)
    found, kernel = solve(), problem.statement.system.kernel / 40
    data = found["x_hat"][60:] @ kernel.T + 1e-3 * found["multipliers"][60:]
    feasible = [optimize.nnls(kernel, row)[1] < 1e-10 for row in data]
    assert 5 < sum(feasible) < 55
    assert (found["status"][:60] == np.where(feasible, Status.OK, Status.INFEASIBLE)).all()


@pytest.mark.parametrize(
    "problem",
    [
        {"kernel": "cosine", "grid": "log", "support": [1e-3, 1], "n_moments": 30, "M": 300, "noise": 0.01},
        {"kernel": "laplace", "support": [0, 1000], "n_moments": 12, "M": 50, "noise": 1e-6},
        {"kernel": "cosine", "grid": "gauss", "n_moments": 20, "M": 3, "noise": 1e-6},
    ],
)
def test_barely_and_grossly_infeasible_data_both_get_an_answer(problem):
    found = entrosweep.solve("moments", **problem, truth="linear", beta=0, replicate=list(range(30)))
    assert np.isin(found.status, [Status.OK, Status.INFEASIBLE]).all()
    assert (found.status == Status.INFEASIBLE).any()
