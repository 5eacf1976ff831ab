import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import in_process
from support.commands import counts, write

import entrosweep
from entrosweep import InputError, RunError


def run(function, store="store", **sweep):
    in_process.run({"model": function, **sweep}, store)
    return entrosweep.open(store)


def test_scalar_array_and_labelled_outputs(here):
    def f(a, n, kind):
        wave = xr.DataArray(a * np.arange(n), coords={"time": np.arange(n) / 2}, attrs={"units": "V"})
        return {"count": len(kind), "square": np.full((2, 3), a), "wave": wave, "phase": 1j * a}

    results = run(f, structural=["n"], fixed={"kind": "abc"}, axes={"a": [1, 2.5], "n": [2, 3]})
    cell = results["n=3"].sel(a=2.5)
    assert cell["wave"].sel(time=1.0) == 5
    assert cell["wave"].attrs["units"] == "V"
    assert (cell["count"], cell["phase"], cell["square"].shape) == (3, 2.5j, (2, 3))
    assert results["n=2"].sizes["time"] == 2


def test_each_cell_is_called_once(here):
    def f(a):
        with open("calls", "a") as file:  # noqa: PTH123
            file.write(f"{a}\n")
        return a

    for count in (40, 50):
        assert run(f, axes={"a": count})["value"].values.tolist() == list(range(count))
    assert sorted(map(int, (here / "calls").read_text().split())) == list(range(50))


def test_a_reused_buffer_or_a_changed_argument_does_not_leak_between_cells(here):
    buffer = np.zeros(2)

    def f(a, items):
        items.append(a)
        buffer[:] = a, len(items)
        return buffer

    assert run(f, fixed={"items": [0]}, axes={"a": 30})["value"].values.tolist() == [
        [a, 2] for a in range(30)
    ]


def test_vectorized_draws_equal_plain_ones(here):
    def plain(a, rng):
        return {"x": rng.normal(a, 2), "y": rng.random(3) + rng.standard_normal()}

    def columns(a, rng):
        return {"x": rng.normal(a, 2), "y": rng.random((len(a), 3)) + rng.standard_normal(len(a))[:, None]}

    axes = {"a": [0, 10], "replicate": 40}
    first, second = run(plain, "plain", axes=axes), run(columns, "columns", axes=axes, vectorized=True)
    xr.testing.assert_equal(first.to_dataset(), second.to_dataset())
    np.testing.assert_allclose(first["x"].diff("a"), 10)
    assert len(np.unique(first["x"].sel(a=0))) == 40


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (1.0, "has shape"),
        (np.ones(3), "has shape"),
        (np.ones(2) * 1j, "complex"),
        ("text", "Return numbers"),
        (None, "Return numbers"),
    ],
)
def test_a_result_that_does_not_fit_is_an_error_and_not_a_cast(here, odd, message):
    results = run(lambda a: odd if a == 1 else np.ones(2), axes={"a": 3})
    assert counts("store") == {"ok": 2, "error": 1}
    assert np.isnan(results["value"].sel(a=1)).all()
    assert message in entrosweep.failures("store")[0]["message"]


def test_one_bad_cell_of_a_vectorized_function_is_found(here):
    def f(a):
        if (a == 777).any():
            raise ValueError("not that one")
        return 2 * a

    results = run(f, vectorized=True, axes={"a": 5000})
    assert counts("store") == {"ok": 4999, "error": 1}
    assert entrosweep.failures("store")[0]["parameters"] == {"a": 777}
    assert results["value"].sum() == 4999 * 5000 - 2 * 777


def test_a_group_that_always_fails_does_not_stop_the_others(here):
    def f(n, a):
        return np.ones(n) * (1 // (n - 1))

    run(f, structural=["n"], axes={"n": [1, 2], "a": 3})
    assert counts("store") == {"ok": 3, "error": 3}


def test_a_function_that_never_worked_stops_early_and_needs_no_flag_once_mended(here):
    write("m.py", "def f(a):\n    return a + oops\n")
    with pytest.raises(RunError, match=r"(?s)all failed alike.*NameError.*line 2"):
        run("m:f", axes={"a": 10_000})
    assert counts("store")["error"] < 100
    write("m.py", "def f(a):\n    return a + 1\n")
    assert run("m:f", axes={"a": 10_000})["value"].sum() == 10_000 * 10_001 / 2


@pytest.mark.parametrize(
    ("function", "sweep", "message"),
    [
        (lambda a, b: a, {}, "needs b"),
        (lambda alpha: 1, {}, "no parameter 'a'"),
        (lambda a: {"a": a}, {}, "'a' names two"),
        (lambda a: {"x/y": a}, {}, "cannot name a stored variable"),
        (lambda a: {"x": a}, {"outputs": ["y"]}, "no output 'y'"),
    ],
)
def test_a_function_that_does_not_fit_its_sweep_is_refused(here, function, sweep, message):
    with pytest.raises(InputError, match=message):
        run(function, axes={"a": 2}, **sweep)
    assert not list(here.iterdir())


def test_solve_replays_one_cell():
    assert entrosweep.solve(lambda a: {"x": 1 / a}, a=4)["x"] == 0.25
    with pytest.raises(RunError, match="ZeroDivisionError"):
        entrosweep.solve(lambda a: 1 / a, a=0)


def test_vectorized_draws_take_a_population_and_a_positional_size(here):
    def f(replicate, rng):
        return {"pick": rng.choice([10, 20, 30], size=len(replicate)), "x": rng.normal(0, 1, len(replicate))}

    assert set(run(f, vectorized=True, axes={"replicate": 40})["pick"].values) == {10, 20, 30}


def test_pandas_labels_and_further_outputs_are_never_dropped(here):
    run(lambda x: pd.Series({"a": x, "b": 1.5}).sort_values(), "series", axes={"x": [1, 2]})
    assert "other labels" in entrosweep.failures("series")[0]["message"]
    run(lambda x: {"a": x} | ({"b": x} if x else {}), "keys", axes={"x": 2})
    assert "did not return ['b']" in entrosweep.failures("keys")[0]["message"]


def test_a_value_that_would_change_its_meaning_is_refused(here):
    with pytest.raises(InputError, match="MaskedArray"):
        run(lambda data: data.mean(), fixed={"data": np.ma.masked_equal([1, -999], -999)})


def test_solve_leaves_a_function_its_own_seed():
    assert entrosweep.solve(lambda x, seed=0: x + seed, x=1, seed=5)["value"] == 6
    draws = [entrosweep.solve(lambda rng: rng.random(), seed=seed)["value"] for seed in (1, 2)]
    assert draws[0] != draws[1]


def test_a_rare_success_among_different_errors_is_found(here):
    run(lambda x: {900: 1.0}[x], axes={"x": 1000})
    assert counts("store") == {"ok": 1, "error": 999}


def test_whole_numbers_stay_whole_after_a_fraction_has_come_and_gone(here):
    for labels in ([1, 2], [1, 2.5], [1, 3]):
        results = run(lambda k: float(isinstance(k, int)), axes={"k": labels})
    assert results["value"].values.tolist() == [1, 1, 0, 1]


def test_a_later_exclusion_clears_failures_and_keeps_answers(here):
    sweep = {"model": lambda x: 1 / x, "axes": {"x": 4}}
    in_process.run(sweep, "store")
    sweep |= {"exclude": ["x == 0 or x == 2"], "axes": {"x": 6}}
    assert entrosweep.plan(sweep, "store")["new"] == 2
    assert in_process.run(sweep, "store").counts == {"ok": 5, "excluded": 1}
