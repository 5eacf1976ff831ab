import warnings

import dask.array
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.trees import group, tree

from entrosweep.analysis.reductions import sorted_quantiles
from entrosweep.api.answers import IncompleteWarning, describe, query, stack
from entrosweep.core.errors import InputError
from entrosweep.core.status import Status
from entrosweep.reporting.tables import to_frame

BETAS = np.geomspace(1e-3, 1, 10)
AXES = {"noise": [0.0, 0.1, 0.3], "beta": BETAS, "replicate": np.arange(4)}


def error(labels, size):
    return np.log10(labels.beta / 0.1) ** 2 + labels.noise * labels.replicate + 1 / size


@pytest.fixture(params=["in memory", "chunked"])
def results(request):
    groups = [
        group(
            AXES,
            {"t": (np.arange(size) + 0.5) / size},
            {"M": size},
            error=lambda c, size=size: error(c, size),
            x=lambda c: c.t + c.replicate,
        )
        for size in (10, 2, 5)
    ]
    groups[0]["status"][1, 0, 3] = Status.PENDING
    groups[0]["error"][1, 0, 3] = 1e9
    if request.param == "chunked":
        groups = [data.chunk(replicate=3, beta=4) for data in groups]
    return tree(*groups, fixed={"truth": "step"})


def test_stack_makes_a_structural_parameter_a_sorted_dimension(results):
    stacked = stack(results, "error")
    assert stacked.dims == ("M", *AXES)
    assert stacked.M.values.tolist() == [2, 5, 10]
    np.testing.assert_array_equal(stacked.sel(M=5), results["g2"].error)
    np.testing.assert_array_equal(stack(results, "x").sel(M=2).dropna("t"), results["g1"].x)


def test_stack_pads_a_missing_combination():
    parts = [({"M": 1, "k": "a"}, 1), ({"M": 1, "k": "b"}, 2), ({"M": 2, "k": "b"}, 3)]
    results = tree(*(group({}, None, key, y=lambda c, v=value: v) for key, value in parts))
    np.testing.assert_array_equal(stack(results, "y"), [[1, 2], [np.nan, 3]])
    assert to_frame(query(results, "y")).y.tolist() == [1, 2, 3]
    assert query(results, "y", mean=["M", "k"]).y == 2
    assert describe(results)["cells"] == 3


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        ({"noise": 0.1 * 3}, [0.3]),
        ({"noise": "0.3,0"}, [0, 0.3]),
        ({"noise": "0.1..0.3"}, [0.1, 0.3]),
        ({"noise": slice(None, 0.1)}, [0, 0.1]),
        ({"beta": "0.00215443"}, [BETAS[1]]),
        ({"beta": "..0.00215443"}, BETAS[:2]),
        ({"M": "5..100"}, [5, 10]),
    ],
)
def test_labels_are_found_within_rounding(results, at, expected):
    found = query(results, "error", at=at | {"truth": "step"})[next(iter(at))]
    np.testing.assert_array_equal(np.atleast_1d(found), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"noise": 0.2}}, "Nearest: 0.1 and 0.3"),
        ({"at": {"beta": 0.002}}, "Nearest: 0.001 and 0.00215443"),
        ({"at": {"M": 7}}, "Nearest: 5 and 10"),
        ({"at": {"nois": 0}}, "Did you mean 'noise'"),
        ({"at": {"noise": "big"}}, "is not one"),
        ({"at": {"noise": "2..3"}}, "run from 0 to 0.3"),
        ({"at": {"truth": "linear"}}, "no label 'linear'"),
        ({"where": "nois > 0"}, "Did you mean 'noise'"),
        ({"where": "noise > 5"}, "No labels meet"),
        ({"mean": "replicates"}, "Did you mean 'replicate'"),
        ({"average": "replicate"}, "not a reduction"),
        ({"mean": "beta", "max": ["beta", "noise"]}, "reduced twice"),
        ({"quantile": "beta", "levels": [95]}, "between 0 and 1"),
    ],
)
def test_bad_queries_name_the_cause(results, options, message):
    with pytest.raises(InputError, match=message):
        query(results, "error", **options)


def test_a_pending_cell_shows_its_status_and_no_number(results):
    cell = query(results, "error", at={"M": 10, "noise": 0.1, "beta": 1e-3, "replicate": 3})
    assert (cell.status.item(), np.isnan(cell.error.item())) == ("pending", True)


def test_statistics_count_and_announce_what_they_leave_out(results):
    kinds = dict.fromkeys(["mean", "std", "median", "min", "max", "quantile"], "replicate")
    with pytest.warns(IncompleteWarning, match="1 of 360 cells .* 1 pending"):
        answer = query(results, "error", levels=[0.25], **kinds)
    row = answer.sel(M=10, noise=0.1, beta=1e-3)
    values = 4.1 + 0.1 * np.arange(3)
    found = [row[f"error_{name}"].item() for name in ("mean", "std", "median", "min", "max", "q25")]
    np.testing.assert_allclose(found, [4.2, values.std(ddof=1), 4.2, 4.1, 4.3, 4.15])
    assert (row.error_count, row.left_out, answer.left_out.sum()) == (3, 1, 1)


def test_reductions_apply_in_order_and_across_groups(results):
    best = query(results, "error", at={"noise": 0.3}, mean="replicate", argmin=["beta", "M"])
    assert (best.best_M, best.error_count) == (10, 120)
    np.testing.assert_allclose([best.best_beta, best.error], [0.1, 0.45 + 0.1])


def test_groups_with_different_grids_give_rows_for_their_own_points(results):
    at = {"noise": 0, "beta": 1}
    rows = to_frame(query(results, "x", at=at, mean="replicate"))
    assert rows.groupby("M").size().to_dict() == {2: 2, 5: 5, 10: 10}
    np.testing.assert_allclose(rows.x, rows.t + 1.5)
    np.testing.assert_allclose(query(results, "x", at=at, mean="replicate", max="t").x, [2.25, 2.4, 2.45])
    pooled = query(results, "x", at=at, mean=["M", "t", "replicate"])
    assert (pooled.x.item(), pooled.x_count) == (pytest.approx(2), 17 * 4)
    with pytest.warns(IncompleteWarning, match="1 of 3 groups have no such t"):
        assert query(results, "x", at=at | {"t": 0.25}).M.values.tolist() == [2, 10]


def test_where_keeps_rows_by_labels_outputs_and_status(results):
    rows = to_frame(query(results, "error", where="M * noise > 1 and replicate in [0, 1] and beta == 1"))
    assert set(zip(rows.M, rows.noise, strict=True)) == {(5, 0.3), (10, 0.3)}
    assert len(rows) == 4
    assert len(to_frame(query(results, "error", where="status == 'pending'"))) == 1
    with pytest.warns(IncompleteWarning, match="1 pending"):
        rows = to_frame(query(results, "x", at={"noise": 0.1}, where="error < 0.11 and t > 0.8"))
    assert rows[["M", "replicate", "t"]].to_numpy().tolist() == [[10, 0, 0.85], [10, 0, 0.95]]
    assert to_frame(query(results, "error", at={"M": 2}, where="error < 0")).empty


def test_cases_and_text_labels():
    data = group({"case": [0, 1, 2], "rule": ["a,b", "7"]}, y=lambda c: c.case * (c.rule == "7"))
    results = tree(data.assign_coords(size=("case", [10, 20, 20])))
    assert query(results, "y", at={"size": 20, "rule": 7}).y.values.tolist() == [1, 2]
    assert query(results, "y", at={"rule": "a,b"}, where="size < 15").y.values.tolist() == [0]
    assert query(results, "y", at={"case": 1}, argmax="rule").best_rule == "7"


def test_only_the_needed_chunks_are_read(monkeypatch):
    read = []

    def block(block_id=None):
        read.append(block_id)
        return np.ones((1, 4))

    data = group({"a": np.arange(6), "b": np.arange(4)})
    data["y"] = (("a", "b"), dask.array.map_blocks(block, chunks=((1,) * 6, (4,)), meta=np.empty((0, 0))))
    query(tree(data), "y", where="a in [1, 4]", mean="b")
    assert sorted(read) == [(1, 0), (4, 0)]
    read.clear()
    monkeypatch.setattr("entrosweep.analysis.query.EAGER_VALUES", 0)
    rows = to_frame(query(tree(data), "y"), limit=5)
    assert rows[["a", "b"]].to_numpy().tolist() == [[0, 0], [0, 1], [0, 2], [0, 3], [1, 0]]
    assert sorted(read) == [(0, 0), (1, 0)]


def test_an_answer_padded_past_the_limit_is_refused(results, monkeypatch):
    monkeypatch.setattr("entrosweep.analysis.study.MAX_VALUES", 3000)
    with pytest.raises(InputError, match="over the limit of 3,000"):
        query(results, "x")


@settings(max_examples=50, derandomize=True, deadline=None)
@given(arrays(float, (3, 7), elements=st.floats(-1e6, 1e6) | st.just(np.nan)), st.floats(0, 1))
def test_quantiles_equal_numpys(values, level):
    with warnings.catch_warnings(action="ignore"):
        expected = np.nanquantile(values, level, axis=-1)
    np.testing.assert_allclose(sorted_quantiles(values, [level])[:, 0], expected, atol=1e-8)


def test_something_else_than_results_is_refused():
    with pytest.raises(InputError, match="not the results of a sweep"):
        query(xr.DataTree(), "y")
