import numpy as np
import pytest
import xarray as xr
from scipy import stats
from support.trees import group, tree

from entrosweep.api.answers import IncompleteWarning, query, sensitivity
from entrosweep.core.errors import InputError
from entrosweep.core.status import Status


def sampled(function, size=1024, own=None):
    base = stats.qmc.Sobol(4, rng=1).random(size).T
    a, b = base[:2], base[2:]
    design = np.array([a, b, [b[0], a[1]], [a[0], b[1]]])
    p, q = (xr.DataArray(design[:, i], dims=("matrix", "sample")) for i in range(2))
    axes = {"sample": np.arange(size), "matrix": ["A", "B", "p", "q"]}
    return group(axes, own, y=lambda labels: function(p, q, labels)).assign_coords(p=p, q=q)


def test_indices_along_an_own_dimension_match_the_closed_form_despite_a_large_mean():
    data = sampled(lambda p, q, c: 1e6 + c.t * p + (c.t > 0) * q, own={"t": [0.0, 1, 2]})
    answer = sensitivity(tree(data), "y")
    expected = [[np.nan, np.nan], [0.5, 0.5], [0.8, 0.2]]
    np.testing.assert_allclose(answer.first_order, expected, atol=0.01)
    np.testing.assert_allclose(answer.total_order, expected, atol=0.01)
    assert (answer.first_order_low[1:] < expected[1:]).all()
    assert (answer.first_order_high[1:] > expected[1:]).all()


def test_indices_and_intervals_agree_with_scipy():
    data = sampled(lambda p, q, c: p * q**2 + p)
    values = data.y.transpose("matrix", "sample").values
    theirs = stats.sobol_indices(
        func={"f_A": values[:1].copy(), "f_B": values[1:2].copy(), "f_AB": values[2:, None].copy()}, n=1024
    )
    ours = sensitivity(tree(data), "y")
    np.testing.assert_allclose([ours.first_order, ours.total_order], [theirs.first_order, theirs.total_order])
    bounds = theirs.bootstrap(n_resamples=199).total_order.confidence_interval
    np.testing.assert_allclose([ours.total_order_low, ours.total_order_high], bounds, atol=0.05)


def test_a_failed_cell_costs_its_sample_and_is_announced():
    data = sampled(lambda p, q, c: 2 * p + q)
    data["status"][7, 2], data["y"][7, 2] = Status.NOT_CONVERGED, 1e9
    with pytest.warns(IncompleteWarning, match="1 not_converged"):
        answer = sensitivity(tree(data), "y")
    assert answer.samples == 1023
    np.testing.assert_allclose(answer.first_order, [0.8, 0.2], atol=0.01)
    data["status"][:, 1] = Status.PENDING
    with pytest.raises(InputError, match="for 0 of 1,024 samples"):
        sensitivity(tree(data), "y")


def grid():
    signs = [-1.0, 1.0]
    return [
        group({"a": signs, "b": signs}, None, {"M": m}, y=lambda c, m=m: 5 + 3 * c.a + 2 * c.a * c.b + m)
        for m in (-1, 1)
    ]


def test_a_grid_gives_the_exact_decomposition_across_groups():
    answer = sensitivity(tree(*grid()), "y")
    assert answer.factor.values.tolist() == ["M", "a", "b"]
    np.testing.assert_allclose(answer.first_order * 14, [1, 9, 0], atol=1e-12)
    np.testing.assert_allclose(answer.total_order * 14, [1, 13, 4])
    np.testing.assert_allclose(answer.interaction.sel(factor="b") * 14, [0, 4, np.nan], atol=1e-12)
    np.testing.assert_allclose(answer.main_effect, [-1, 1, -3, 3, 0, 0], atol=1e-12)


def test_an_incomplete_grid_is_refused_but_a_complete_part_is_not():
    groups = grid()
    groups[0]["status"][0, 0] = Status.PENDING
    with pytest.raises(InputError, match="1 pending"):
        sensitivity(tree(*groups), "y")
    np.testing.assert_allclose(sensitivity(tree(*groups), "y", at={"M": 1}).first_order, [9 / 13, 0])


def test_parameters_may_have_the_names_that_answers_use():
    axes = {"factor": [1, 2], "level": [0, 1], "quantile": [0.1, 0.2]}
    results = tree(group(axes, y=lambda c: c.factor + 2 * c.level))
    np.testing.assert_allclose(sensitivity(results, "y").first_order, [0.2, 0.8, 0])
    assert query(results, "y", median=["factor", "level"]).y.values.tolist() == [2.5, 2.5]
    with pytest.raises(InputError, match="'level' of its own"):
        sensitivity(results, "y", at={"level": 0})


def test_a_logarithm_turns_a_product_into_a_sum():
    results = tree(group({"a": [1, 10, 100], "b": [1, 10, 100]}, y=lambda c: c.a * c.b**2, z=lambda c: -c.a))
    np.testing.assert_allclose(sensitivity(results, "y", log=True).first_order, [0.2, 0.8])
    with pytest.raises(InputError, match="no logarithm"):
        sensitivity(results, "z", log=True)
