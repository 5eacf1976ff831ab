"""The moment solver alone on the standard study, beside both baselines, on one core.

Usage: python scripts/benchmarks/moment_solver.py

Each side draws its own noise and returns x_hat, variance and log_evidence for blocks of 128 replicates.
The usual baseline is timed on its solves of two replicates, without xyzpy or a store.
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from entrosweep.core.files import Files
from entrosweep.core.model import Cells, Setup
from entrosweep.core.status import Status
from entrosweep.models.moments import MODEL

sys.path.insert(0, str(Path(__file__).parent / "baselines"))
import moments_expert
import moments_usual
from study import BETA, NOISE

REPLICATES = moments_expert.BLOCK


def ours(cells: int) -> None:
    swept = {"noise": NOISE, "beta": BETA, "replicate": np.arange(REPLICATES)}
    fixed = {p.name: p.default for p in MODEL.parameters if p.name not in swept} | {"M": cells}
    problem = MODEL.prepare(Setup(fixed, swept, frozenset(["M", *swept]), 7, Files(Path())))
    replicate, beta = (axis.ravel() for axis in np.meshgrid(swept["replicate"], BETA, indexing="ij"))
    for noise in NOISE:
        block = Cells(
            len(beta), {"noise": np.full(len(beta), noise), "beta": beta, "replicate": replicate}, fixed
        )
        assert (problem.solve(block, ["x_hat", "variance", "log_evidence"]).status == Status.OK).all()


def expert(cells: int) -> None:
    for noise in NOISE:
        moments_expert.solve(noise, range(REPLICATES), cells)


def usual(cells: int) -> None:
    for noise in NOISE:
        for replicate in range(2):
            moments_usual.solve(noise, replicate, cells)


def microseconds(function, cells: int, replicates: int = REPLICATES) -> float:
    start = time.perf_counter()
    function(cells)
    return (time.perf_counter() - start) / (len(NOISE) * len(BETA) * replicates) * 1e6


def main() -> None:
    ours(10)  # compiles, if need be
    with threadpool_limits(1), np.errstate(all="ignore"):
        for cells, repeats in (100, 5), (1000, 3):
            runs = [(microseconds(ours, cells), microseconds(expert, cells)) for _ in range(repeats)]
            mine, theirs = map(statistics.median, zip(*runs, strict=True))
            print(f"M = {cells}: {mine:.2f} us a cell; moments_expert {theirs:.1f} us, {theirs / mine:.1f}x")
            if cells == 100:
                slow = microseconds(usual, cells, 2)
                print(f"M = {cells}: moments_usual {slow:.0f} us, {slow / mine:.0f}x")


if __name__ == "__main__":
    main()
