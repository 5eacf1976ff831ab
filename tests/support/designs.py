"""Random designs, and their cells worked out the slow way."""

import itertools

import numpy as np
from hypothesis import strategies as st


def fingerprint(a=0, word="", p=0, q="", f=0, g=0, n=1, replicate=0, rng=None):
    """Its value tells every parameter apart."""
    value = a + 10 * len(word) + 100 * p + 1000 * len(q) + f * np.pi + g * np.e + rng.random()
    return {"value": value, "vector": value * np.arange(1, n + 1)}


def _some(*labels):
    return st.lists(st.sampled_from(labels), min_size=1, max_size=4, unique=True)


_AXES = {"a": _some(0, 1, 2.5, 3, 4.5), "word": _some("x", "yy", "zzz"), "replicate": st.integers(1, 4)}
_AXES["n"] = _some(1, 2, 3)


@st.composite
def designs(draw, like=None):
    """With `like`, a design with the same swept parameters and other labels."""
    if like:
        names, has_cases, method = list(like["axes"]), "cases" in like, like.get("sample", {}).get("method")
    else:
        names, has_cases = draw(st.sets(st.sampled_from(list(_AXES)))), draw(st.booleans())
        method = draw(st.sampled_from([None, None, "sobol", "lhs", "random"]))
    axes = {name: draw(_AXES[name]) for name in draw(st.permutations(sorted(names)))}
    design = {"model": fingerprint, "structural": ["n"], "axes": axes}
    if has_cases:
        rows = draw(_some((1, "u"), (2, "u"), (2, "vv"), (3, "vv")))
        design["cases"] = {"p": [row[0] for row in rows], "q": [row[1] for row in rows]}
    if method:
        factors = {"f": {"uniform": [0, 1]}, "g": {"normal": [0, 1]}}
        design["sample"] = {
            "method": method,
            "n": 2 if method == "lhs" else draw(st.sampled_from([1, 2])),
            "factors": factors,
        }
    if "a" in axes and draw(st.booleans()):
        design["exclude"] = ["a > 2"]
    return design


def expected_cells(design, sample):
    parts = [[{k: v} for v in (range(x) if isinstance(x, int) else x)] for k, x in design["axes"].items()]
    if cases := design.get("cases"):
        parts.append([dict(zip(cases, row, strict=True)) for row in zip(*cases.values(), strict=True)])
    if sample:
        columns = [(0, 0), (1, 1), (1, 0), (0, 1)] if sample.method == "sobol" else [(0, 0)]
        f, g = sample.draws["f"], sample.draws["g"]
        parts.append([{"f": f[i, j], "g": g[i, k]} for i in range(sample.n) for j, k in columns])
    return [{k: v for part in cell for k, v in part.items()} for cell in itertools.product(*parts)]
