"""The cost of the moment model's features through `entrosweep.solve`, with one BLAS thread.

Usage: python scripts/benchmarks/moment_features.py [DECAY]

DECAY is a table of s, value and sd with times in ms, such as a measured NMR decay.
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import entrosweep
from entrosweep.core.status import Status

BETAS = np.geomspace(1e-16, 1, 49)
NOISE = [1e-6, 1e-4, 1e-3, 1e-2]
FEW = ["x_hat", "variance", "log_evidence"]
STUDY = {"noise": NOISE, "beta": BETAS, "replicate": list(range(64))}
SHORT = {"noise": NOISE, "beta": BETAS, "truth": "bimodal"}
DECAY = {"kernel": "relaxation", "grid": "log", "support": [0.01, 1e4]}
CHEBYSHEV = {"kernel": "chebyshev", "n_moments": 200, "truth": "bimodal"}

CASES = {
    "one cell": {"beta": 1e-6},
    "study, three outputs": STUDY | {"outputs": FEW},
    "study, all outputs": STUDY,
    "study, one scalar": STUDY | {"outputs": ["log_evidence"]},
    "study, two windows": STUDY | {"outputs": ["window_variance"], "windows": [[0, 0.3], [0.3, 1]]},
    "one replicate": {"noise": NOISE, "beta": BETAS, "outputs": FEW},
    "4000 replicates, one beta": {
        "noise": NOISE,
        "beta": 1e-8,
        "replicate": list(range(4000)),
        "outputs": FEW,
    },
    "4000 replicates, beta = 0": {
        "noise": NOISE,
        "beta": 0.0,
        "replicate": list(range(4000)),
        "outputs": FEW,
    },
    "M = 10": STUDY | {"M": 10, "outputs": FEW},
    "M = 10,000": {"M": 10_000, "noise": NOISE, "beta": BETAS, "outputs": FEW},
    "M = 100,000": {"M": 100_000, "noise": NOISE, "beta": BETAS, "outputs": FEW},
    "M = 100,000, gauss, evidence": {"M": 100_000, "grid": "gauss", "noise": 1e-4},
    "3 moments": STUDY | {"n_moments": 3, "outputs": FEW},
    **{
        f"20 {kernel} moments": SHORT | {"kernel": kernel, "n_moments": 20, "replicate": list(range(8))}
        for kernel in ("power", "chebyshev", "legendre", "cosine", "laplace", "relaxation")
    },
    "200 chebyshev, M = 1000": CHEBYSHEV | {"M": 1000, "beta": BETAS[::4]},
    "200 chebyshev, M = 1000, evidence": CHEBYSHEV | {"M": 1000, "noise": 1e-3, "outputs": FEW},
    "evidence, three outputs": STUDY | {"beta": "evidence", "outputs": FEW},
    **{
        f"{rule}, all outputs": STUDY | {"beta": rule}
        for rule in ("evidence", "posterior", "average", "discrepancy", "kink")
    },
}


def main(decay: str | None = None) -> None:
    cases = dict(CASES)
    if decay:
        measured = DECAY | {"data": str(Path(decay).resolve())}
        cases |= {f"decay, M = {cells}, evidence": measured | {"M": cells} for cells in (100, 1000)}
    entrosweep.solve("moments")  # loads the kernels
    with threadpool_limits(1):
        for name, parameters in cases.items():
            start = time.perf_counter()
            status = entrosweep.solve("moments", **parameters).status.values.ravel()
            seconds = time.perf_counter() - start
            words = ", ".join(f"{n} {Status(code).word}" for code, n in Counter(status.tolist()).items())
            print(f"{name:34} {seconds:7.3f} s {seconds / len(status) * 1e6:10.1f} us a cell   {words}")


if __name__ == "__main__":
    main(*sys.argv[1:])
