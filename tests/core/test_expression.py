import numpy as np
import pytest

from entrosweep import InputError
from entrosweep.core.expression import Condition

VALUES = {"M": np.array([100, 500, 500]), "noise": np.array([0.3, 0.3, 1e-3]), "r:1": 2.0}
VALUES["rule"] = np.array(["a", "b", "c"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("M > 400 and noise > 1e-2", [0, 1, 0]),
        ("not M > 400 or noise < 0.01", [1, 0, 1]),
        ("noise == 0.1 * 3", [1, 1, 0]),
        ("noise < 0.1 * 3", [0, 0, 1]),
        ("100 < M <= 500", [0, 1, 1]),
        ("rule in ['a', 'c']", [1, 0, 1]),
        ("rule not in ('a',) and M != 100", [0, 1, 1]),
        ("log10(noise) < -`r:1`", [0, 0, 1]),
        ("M > 9 ** 9 ** 9", [0, 0, 0]),
    ],
)
def test_conditions(text, expected):
    assert Condition(text)(VALUES).tolist() == list(map(bool, expected))


@pytest.mark.parametrize(
    "text",
    [
        "M.real > 1",
        "open('f') > 1",
        "M = 1",
        "M",
        "rule > 1",
        "rule * 9 == 'a'",
        "[x for x in M]",
        "-" * 5000,
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="condition"):
        Condition(text)(VALUES)
