import json
import time
import tomllib

import jsonschema
import numpy as np
import pytest
from support.commands import REPOSITORY, write

import entrosweep
from entrosweep import InputError
from entrosweep.spec.loading import load

MOMENTS = 'model = "moments"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "'model' is missing"),
        ('model = "moment"', "Did you mean 'moments'"),
        ("model = moments", "not valid TOML.*line 1"),
        ('model = "absent:f"', "'absent' cannot be imported"),
        ('model = "math:sine"', "Did you mean 'sin'"),
        (MOMENTS + "sead = 1", "unknown key 'sead'. Did you mean 'seed'"),
        (MOMENTS + "M = 10", r"under \[fixed\] or \[axes\]"),
        (MOMENTS + "seed = -1", "seed is -1"),
        (MOMENTS + "vectorized = true", "for your own functions"),
        (MOMENTS + 'outputs = ["xhat"]', "Did you mean 'x_hat'"),
        (MOMENTS + 'exclude = ["nosie > 1"]', "exclude: 'nosie'.*Did you mean 'noise'"),
        (MOMENTS + 'exclude = ["kernel > 1"]', "compares a word with a number"),
        (MOMENTS + "[fixed]\nseed = 3", "fixed.seed: it is a top-level key"),
        (MOMENTS + "[fixed]\nnoice = 1", "fixed.noice:.*Did you mean 'noise'"),
        (MOMENTS + "[fixed]\nnoise = -1", "fixed.noise: -1 is not allowed; expected"),
        (MOMENTS + "[fixed]\nnoise = nan", "fixed.noise: nan is not allowed"),
        (MOMENTS + "[fixed]\nnoise = true", "fixed.noise: True is not allowed"),
        (MOMENTS + "[fixed]\nnoise = [1, 2]", r"move it to \[axes\]"),
        (MOMENTS + "[fixed]\nM = 10\n[axes]\nM = [20]", "axes.M: it is given in two tables"),
        (MOMENTS + "[axes]\nM = 100", r"axes.M:.*write \[100\]"),
        (MOMENTS + "[axes]\nnoise = 1", r"axes.noise:.*write \[1\]"),
        (MOMENTS + "[axes]\nnoise = 0.1", r"Write \[0.1\]"),
        (MOMENTS + "[axes]\nnoise = []", "axes.noise: it has 0 labels"),
        (MOMENTS + "[axes]\nnoise = [0.3, 0.30000000000000004]", "0.3 comes twice"),
        (MOMENTS + '[axes]\nbeta = [1, "evidence"]', "mixes numbers and words"),
        (MOMENTS + "[axes]\nbeta = { log = [0, 1], n = 3 }", "axes.beta: The ends of a log range"),
        (MOMENTS + "[axes]\nbeta = { log = [1, 2] }", "axes.beta: Write {"),
        (MOMENTS + "[axes]\nbeta = { log = [1, 2], per_decades = 2 }", "Did you mean 'per_decade'"),
        (MOMENTS + "[cases]\nnoise = [1, 2]\nbeta = [1]", "noise has 2, beta has 1"),
        (MOMENTS + "[cases]\nnoise = [1, 1]\nbeta = [2, 2]", "comes twice"),
        (MOMENTS + '[sample]\nmethod = "sobol"\nn = 100\nfactors.noise.uniform = [0, 1]', "such as 128"),
        (MOMENTS + '[sample]\nmethod = "lhs"\nn = 99\nfactors.M.uniform = [5, 9]', "cannot be a factor"),
        (MOMENTS + '[sample]\nmethod = "lhs"\nn = 99\nfactors.noise.normal = [0, 1]', "factors.noise: -"),
        (MOMENTS + '[sample]\nmethod = "lhs"\nn = 9\nfactors.noise.uniform = [1, 0]', "needs a < b"),
        (MOMENTS + '[cluster]\nwalltime = "1h"', "cluster.walltime is '1h'. Write it like"),
        (MOMENTS + '[cluster]\nqueue = "a\\nb"', "cluster.queue"),
        (MOMENTS + "[cluster]\njob = 2", "Did you mean 'jobs'"),
    ],
)
def test_bad_input_names_the_file_and_the_cause_and_writes_nothing(here, text, message):
    path = write("bad.toml", text)
    with pytest.raises(InputError, match=f"(?s)^bad.toml.*{message}"):
        entrosweep.run(path)
    assert [file.name for file in here.iterdir()] == ["bad.toml"]


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"replicate": 10**12}, "a count must be"),
        ({"noise": {"linear": [0, 1], "n": 10**10}}, "less than or equal to 1000000"),
        ({"replicate": 10**7, "noise": {"linear": [0, 1], "n": 10**5}}, "1,000,000,000,000 cells"),
        ({"M": list(range(10, 20_000))}, "19,990 groups"),
        ({"replicate": 10**7, "beta": {"linear": [1, 2], "n": 9000}}, "GB free"),
    ],
)
def test_oversized_sweeps_are_refused_without_being_expanded(here, axes, message):
    entrosweep.solve("moments", beta=1.0)
    start = time.process_time()
    with pytest.raises(InputError, match=message):
        entrosweep.run({"model": "moments", "axes": axes})
    assert time.process_time() - start < 20  # expanding any of them would take hours
    assert not list(here.iterdir())


def test_a_file_saved_on_windows_is_the_same_sweep(here):
    text = MOMENTS + "[axes]\nnoise = [1e-3] # \xb5\n"
    (here / "a.toml").write_text(text, "utf-8")
    (here / "b.toml").write_text(text, "utf-8-sig", newline="\r\n")
    (here / "c.toml").write_text(text, "utf-16")
    assert load("a.toml").record() == load("b.toml").record()
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load("c.toml")


def test_python_values_stand_for_their_plain_ones():
    sweep = load({"model": "moments", "axes": {"noise": np.logspace(-1, -3, 3), "replicate": range(2)}})
    assert sweep.axes["noise"].tolist() == [1e-3, 1e-2, 1e-1]
    assert sweep.axes["replicate"].tolist() == [0, 1]


def test_where_the_store_goes(here):
    assert load(write("a/s.toml", MOMENTS)).store == str(here / "results/s.zarr")
    assert load(write("a/s.toml", MOMENTS + 'store = "out.zarr"')).store == str(here / "a/out.zarr")
    assert load("a/s.toml", "other.zarr").store == str(here / "other.zarr")


def test_the_schema_accepts_the_examples_and_not_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(json.loads(json.dumps(entrosweep.schema())))
    for path in (REPOSITORY / "sweeps").glob("*.toml"):
        validator.validate(tomllib.loads(path.read_text()))
    assert not validator.is_valid({"model": "moments", "axis": {}})
