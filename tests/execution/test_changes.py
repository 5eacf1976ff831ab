import importlib
import json
import shutil
import sys

import numpy as np
import pytest
from support import in_process
from support.commands import snapshot, write

import entrosweep
from entrosweep import InputError
from entrosweep.execution.changes import Policy

SWEEP = """
model = "solver:f"
seed = 1
[fixed]
scale = 2
[axes]
a = [1, 2]
"""


@pytest.fixture
def study(here):
    write("p/solver.py", "def f(a, scale):\n    from parts import deep\n    return a * scale + deep.SHIFT\n")
    write("p/parts/deep.py", "SHIFT = 0\n")
    in_process.run(write("p/sweep.toml", SWEEP), "store")
    return here


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("solver.py", "a * scale", "a / scale", "module solver has changed"),
        ("parts/deep.py", "0", "1", "module parts.deep has changed"),
        ("sweep.toml", "scale = 2", "scale = 3", "fixed.scale was 2 and is 3"),
        ("sweep.toml", "seed = 1", "seed = 2", "seed was 1 and is 2"),
        ("sweep.toml", "[1, 2]", '["x"]', "axes.a changes between numbers and words"),
        ("sweep.toml", "scale = 2\n[axes]", "[axes]\nscale = [2]", "holds a different sweep"),
    ],
)
def test_a_change_stops_the_run_and_is_named(study, file, old, new, named):
    before = snapshot("store")
    edit(study / "p" / file, old, new)
    with pytest.raises(InputError, match=named):
        entrosweep.run("p/sweep.toml", "store")
    assert snapshot("store") == before


def test_comments_formatting_and_a_moved_folder_are_no_change(study):
    edit(study / "p/sweep.toml", "a = [1, 2]", "# note\na = [ 2, 1, ]\n[cluster]\njobs = 3")
    edit(study / "p/solver.py", "a * scale", "a*scale  \\\n")
    edit(study / "p/parts/deep.py", "0", "0  # none")
    shutil.move("p", "q")
    assert in_process.run("q/sweep.toml", "store").solved == 0


@pytest.mark.parametrize(("policy", "values"), [(Policy.ACCEPT, [2, 4, 7]), (Policy.RECOMPUTE, [3, 5, 7])])
def test_either_way_out_is_recorded(study, policy, values):
    edit(study / "p/parts/deep.py", "0", "1")
    edit(study / "p/sweep.toml", "[1, 2]", "[1, 2, 3]")
    in_process.run("p/sweep.toml", "store", policy)
    assert in_process.run("p/sweep.toml", "store").solved == 0
    results = entrosweep.open("store")
    assert results["value"].values.tolist() == values
    run = json.loads(results.attrs["runs"])[1]
    assert (run["action"], run["changes"]) == (policy.value, ["the input module parts.deep has changed"])


def test_an_edited_data_file_is_a_change(here):
    sweep = {"model": "moments", "fixed": {"data": "d.csv", "beta": 1e-3}}
    write("d.csv", "value\n1\n0.4\n0.2\n")
    entrosweep.run(sweep, "store")
    assert (
        entrosweep.execute(sweep | {"fixed": sweep["fixed"] | {"M": 100}}, "store").solved == 0
    )  # the default
    write("d.csv", "value\n1\n0.4\n0.21\n")
    with pytest.raises(InputError, match=r"d\.csv has changed"):
        entrosweep.run(sweep, "store")


def test_cells_of_other_shapes_or_outputs_cannot_be_kept(here):
    sweep = {"model": "moments", "fixed": {"M": 10}, "axes": {"beta": [1]}, "outputs": ["x_hat"]}
    entrosweep.run(sweep, "store")
    for change, named in (
        ({"fixed": {"M": 12}}, "coordinate t"),
        ({"outputs": ["x_hat", "misfit"]}, "misfit"),
    ):
        with pytest.raises(InputError, match=named):
            entrosweep.run(sweep | change, "store", accept_changes=True)
    assert entrosweep.run(sweep | {"fixed": {"M": 12}}, "store", recompute=True).x_hat.shape == (1, 12)


def test_old_cells_are_never_relabelled_with_other_sample_points(here):
    def sweep(method, n, seed=0):
        sample = {"method": method, "n": n, "factors": {"a": {"uniform": [0, 1]}}}
        return {"model": lambda a: a, "seed": seed, "sample": sample}

    for method, changed in (("lhs", sweep("lhs", 8)), ("sobol", sweep("sobol", 4, seed=1))):
        in_process.run(sweep(method, 4), method)
        with pytest.raises(InputError, match="points would move"):
            in_process.run(changed, method, Policy.ACCEPT)


def test_a_callable_is_known_by_its_code_and_what_it_closes_over(here):
    def sweep(weights, power=1):
        def helper(a):
            return a**power

        return {"model": lambda a: helper(a) * weights.sum(), "axes": {"a": [2]}}

    in_process.run(sweep(np.ones(3)), "store")
    assert in_process.run(sweep(np.ones(3)), "store").solved == 0
    for changed in (sweep(np.ones(4)), sweep(np.ones(3), 2)):
        with pytest.raises(InputError, match="code of the model"):
            in_process.run(changed, "store")


@pytest.mark.parametrize("content", ["notes.txt", "zarr.json", "x_hat/c.0"])
def test_other_things_are_never_overwritten(here, content):
    write(f"taken/{content}", "{}")
    before = snapshot(here)
    for store in ("taken", f"taken/{content}"):
        with pytest.raises(InputError, match="another path"):
            entrosweep.run({"model": "moments"}, store, recompute=True)
    assert snapshot(here) == before


@pytest.fixture
def importable(here, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(here), *sys.path])
    yield here
    for name in ("mine", "helper"):
        sys.modules.pop(name, None)


def test_a_function_from_an_imported_module_runs_as_it_is_now_and_stays_imported(importable):
    write("mine.py", "SCALE = 1\n\ndef f(x):\n    return SCALE * x\n")
    mine = importlib.import_module("mine")
    mine.SCALE = 5
    sweep = {"model": mine.f, "axes": {"x": [1, 2]}}
    assert entrosweep.run(sweep, "store", workers=1)["value"].values.tolist() == [5, 10]
    assert entrosweep.execute(sweep, "store").solved == 0
    in_process.run(sweep | {"model": "mine:f"}, "by-name")
    assert sys.modules["mine"] is mine


@pytest.mark.parametrize("where", ["helper.py", "lib/helper.py"])
def test_an_edit_is_seen_in_a_module_imported_late_or_from_elsewhere(importable, where):
    def late(x):
        import helper

        return helper.SCALE * x

    write(where, "SCALE = 1\n")
    path = f"import sys\nsys.path.insert(0, {str(importable / 'lib')!r})\n"
    write("mine.py", path + "import helper\n\ndef f(x):\n    return helper.SCALE * x\n")
    sweep = {"model": late if where == "helper.py" else "mine:f", "axes": {"x": [1]}}
    in_process.run(sweep, "store")
    write(where, "SCALE = 2\n")
    with pytest.raises(InputError, match="module helper has changed"):
        in_process.run(sweep, "store")
    in_process.run(sweep, "store", Policy.RECOMPUTE)
    assert entrosweep.open("store")["value"] == 2


def test_recomputing_with_broken_code_keeps_the_old_results(study):
    before = snapshot("store")
    edit(study / "p/solver.py", "a * scale", "a * oops")
    with pytest.raises(entrosweep.RunError, match=r"(?s)old results were kept.*oops"):
        in_process.run("p/sweep.toml", "store", Policy.RECOMPUTE)
    assert snapshot("store") == before


def test_outputs_can_be_narrowed_and_restored(here):
    sweep = {"model": lambda x: {"a": x, "b": -x}, "axes": {"x": 2}}
    for more in ({}, {"outputs": ["a"], "axes": {"x": 3}}, {}):
        in_process.run(sweep | more, "store")
    assert entrosweep.open("store")["b"].values.tolist() == [0, -1, -2]


def test_a_constant_that_accepted_changes_put_in_doubt_is_blanked(here):
    entrosweep.run({"model": "moments", "axes": {"beta": [1]}}, "store")
    changed = {"model": "moments", "fixed": {"truth": "bimodal"}, "axes": {"beta": [1, 2]}}
    results = entrosweep.run(changed, "store", accept_changes=True)
    assert results.x_true.isnull().all()
    assert results.cell_width.notnull().all()
