import numpy as np
import pytest
from scipy import stats
from support.trees import group, tree

from entrosweep import run
from entrosweep.analysis.orders import fit_order
from entrosweep.api.answers import IncompleteWarning, convergence, intervals
from entrosweep.core.errors import InputError
from entrosweep.core.status import Status


@pytest.mark.parametrize("per_decade", [1, 3, 10])
@pytest.mark.parametrize("order", [0.5, 1, 2])
def test_the_order_is_fitted_between_a_floor_and_a_slower_law(order, per_decade):
    steps = np.logspace(-24, 0, 24 * per_decade + 1)
    floor = 1e-18**order
    errors = floor + 1 / ((1e-9 / steps) ** order + (1e-9 / steps) ** 0.25 * (steps > 1e-9)) * 1e-9**order
    fit = fit_order(steps, errors[:, None])
    assert fit.order == pytest.approx(order, abs=0.01)
    assert fit.low <= fit.order <= fit.high
    assert 1e-18 < fit.first < fit.last <= 1.01e-9


def test_the_interval_covers_the_order_under_independent_noise():
    steps = np.logspace(-6, -1, 6)
    fits = [
        fit_order(steps, steps[:, None] * abs(np.random.default_rng(seed).normal(size=(6, 32))))
        for seed in range(40)
    ]
    assert np.mean([fit.low <= 1 <= fit.high for fit in fits]) >= 0.9


@pytest.mark.parametrize("errors", [[1, 1, 1, 1], [4, 3, 2, 1], [np.nan, 0, 1, 2]])
def test_no_order_is_invented(errors):
    assert np.isnan(fit_order(np.array([1.0, 2, 4, 8]), np.array(errors, float)[:, None]).order)


def test_a_functions_error_is_fitted_towards_its_own_limits():
    axes = {"step": np.logspace(-9, -1, 9), "n": [10, 20, 40, 80], "method": ["a", "b"]}
    results = tree(group(axes, error=lambda c: c.step * (1 + (c.method == "b")) + 1e-2 / c.n**3))
    answer = convergence(results, "error")
    assert answer.order_in.values.tolist() == ["step", "1/n"]
    np.testing.assert_allclose(answer.order, [[1, 1], [3, 3]], atol=0.06)
    with pytest.raises(InputError, match="--variable"):
        convergence(results)


def test_the_posterior_of_beta_is_normalised_and_its_edges_marked():
    betas = np.concatenate([[0], np.logspace(-8, 0, 161)])
    data = group(
        {"noise": [1e-12, 1e-4, 1e-3], "beta": betas},
        log_evidence=lambda c: 700 - np.log(c.beta.where(c.beta > 0) / c.noise) ** 2 / 2,
    )
    data["status"][2, 5] = Status.CRASHED
    with pytest.warns(IncompleteWarning, match="1 crashed"):
        answer = convergence(tree(data, model="moments"))
    np.testing.assert_allclose(answer.beta_peak, [1e-8, 1e-4, np.nan])
    assert answer.peak_at_edge.values.tolist() == [True, False, False]
    expected = stats.norm.pdf(np.log(betas[1:] / 1e-4))
    np.testing.assert_allclose(answer.posterior_beta[1, 1:], expected, rtol=1e-9)
    assert answer.posterior_beta[2].isnull().all()


def test_intervals_are_student_t_where_sigma_is_unknown():
    data = group(
        {"case": [0, 1]},
        {"t": [0.5]},
        x_hat=lambda c: 2 * c.t,
        variance=lambda c: 8 * c.t,
        degrees_of_freedom=lambda c: c.case.copy(data=[5, np.inf]),
    )
    bounds = intervals(tree(data, model="moments"), level=0.9)
    student = stats.t(5, loc=1, scale=2 / stats.t(5).std())
    np.testing.assert_allclose(bounds.x_upper[:, 0], [student.ppf(0.95), stats.norm(1, 2).ppf(0.95)])
    np.testing.assert_allclose(bounds.x_lower + bounds.x_upper, 2)


def test_an_excluded_beta_is_bridged_as_if_it_were_not_on_the_axis(tmp_path):
    sweep = {"model": "moments", "fixed": {"noise": 1e-3}, "axes": {"beta": [1e-7, 1e-6, 1e-4, 1e-3]}}
    with_gap = sweep | {"axes": {"beta": [1e-7, 1e-6, 1e-5, 1e-4, 1e-3]}, "exclude": ["beta == 1e-5"]}
    first, second = (convergence(run(s, tmp_path / str(i))) for i, s in enumerate((sweep, with_gap)))
    np.testing.assert_allclose(second.posterior_beta.sel(beta=first.beta), first.posterior_beta, rtol=1e-6)
