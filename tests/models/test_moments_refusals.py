from pathlib import Path

import numpy as np
import pytest

import entrosweep
from entrosweep.core.errors import InputError

DATA = [1, 0.5, 0.3]
FILES = {
    "nan.csv": "value\n1\nnan\n",
    "zero_sd.csv": "value,sd\n1,0.1\n0.5,0\n",
    "negative_sd.csv": "value,sd\n1,-0.1\n0.5,0.1\n",
    "errors.csv": "value,sd\n1,0.1\n0.5,0.1\n",
    "two.csv": "1.0 0.1\n0.5 0.1\n",
    "empty.csv": "value\n",
    "short.csv": "t,value\n0,1\n0.5,1\n",
    "bad_moments.py": "import math\ndef scalar(t): return math.exp(t)\ndef signed(t): return t - 0.5\n",
}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"data": [0, 0.5]}, "zeroth moment gives x a mass of 0"),
        ({"data": [-1, 0.5]}, "mass of -1"),
        ({"data": [-1, -0.5], "s": [1, 2], "kernel": "laplace"}, "best flat fit"),
        ({"data": [1, np.nan]}, "finite"),
        ({"data": "nan.csv"}, "nan.csv, line 3"),
        ({"data": "empty.csv"}, "no data"),
        ({"data": "absent.csv"}, "cannot be read"),
        ({"data": "zero_sd.csv"}, "line 3: sd is 0"),
        ({"data": "negative_sd.csv"}, "line 2: sd is -0.1"),
        ({"data": DATA, "sd": [1, 0, 1]}, "positive"),
        ({"data": DATA, "sd": [1, 1]}, "sd has 2 entries"),
        ({"data": "errors.csv", "sd": 1}, "both as a parameter and in errors.csv"),
        ({"data": "errors.csv", "covariance": np.eye(2)}, "in place of sd"),
        ({"data": DATA, "covariance": np.eye(2)}, "must be 3 x 3"),
        ({"data": DATA, "covariance": np.ones((3, 3))}, "not positive definite"),
        ({"data": DATA[:2], "covariance": [[1, 2], [2, 1]]}, "not positive definite"),
        ({"data": DATA[:2], "covariance": [[1, 0], [0, -1]]}, "not positive definite"),
        ({"data": DATA[:2], "covariance": [[1, 0], [0.5, 1]]}, "not symmetric"),
        ({"data": "two.csv"}, "power takes none"),
        ({"data": DATA, "kernel": "laplace"}, "Give s"),
        ({"data": DATA, "truth": "step"}, "in place of truth"),
        ({"data": DATA, "n_moments": 4}, "more than the 3 data"),
        ({"data": DATA, "columns": {"value": "y"}}, "not a file"),
        ({"data": DATA, "beta": "discrepancy"}, "needs to know the noise"),
        ({"data": [1, 500, 252500], "beta": 0}, "cannot hold the data's mean of 500"),
        ({"data": [2, -3], "kernel": "legendre", "beta": [0, 1]}, "mean of -0.25"),
        ({"n_moments": 200, "support": [0, 1e4]}, "overflows"),
        ({"kernel": "laplace", "support": [-1e3, 0]}, "overflows"),
        ({"data": DATA, "s": [1e6, 2e6, 3e6], "kernel": "relaxation"}, "zero on the whole support"),
        ({"kernel": "chebychev"}, "Did you mean 'chebyshev'"),
        ({"kernel": np.ones((3, 4)), "M": 5}, "M = 5"),
        ({"truth": "gauss"}, "Did you mean 'gaussian'"),
        ({"truth": "bad_moments:scalar"}, "must take NumPy arrays"),
        ({"truth": "bad_moments:signed"}, "must be finite and >= 0"),
        ({"support": [100, 200]}, "zero mass"),
        ({"support": [1, 0]}, "lower end first"),
        ({"support": [1e15, 1e15 + 1]}, "too narrow"),
        ({"grid": "log"}, "above zero"),
        ({"default_model": 0}, "positive"),
        ({"default_model": [0, 0], "M": 2}, "zero mass"),
        ({"default_model": [1, 1]}, "M is 100"),
        ({"default_model": "bad_moments:signed"}, "must be finite and >= 0"),
        ({"default_model": "short.csv"}, "Extend the table"),
        ({"windows": [[2, 3]]}, "none of the support"),
        ({"windows": [[0.5, 0.2]]}, "lower end first"),
        ({"M": 10**9}, "2,000,000"),
        ({"n_moments": 1001}, "limit of 1,000"),
        ({"M": 2_000_000, "n_moments": 500}, "limit of 200,000,000"),
    ],
)
def test_bad_input_is_refused_by_its_cause(here, parameters, message):
    for name, text in FILES.items():
        Path(name).write_text(text)
    with pytest.raises(InputError, match=message):
        entrosweep.solve("moments", **parameters)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('value\n1\n0.5\n""\n0.25\n', "line 4"),
        ("1.0 # the zeroth moment\n0.5\n0.3333\n0.25\n", "line"),
        ("value,std\n1,0.1\n0.5,0.1\n", "may be meant as 'sd'"),
    ],
)
def test_no_datum_or_error_bar_is_dropped_silently(tmp_path, text, message):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(entrosweep.InputError, match=message):
        entrosweep.solve("moments", data=tmp_path / "data.csv", beta=1e-6)
