"""The whole command on the standard moment study, beside the expert's Dask script, with two workers each.

Usage: python scripts/benchmarks/whole_run.py [REPLICATES [REPEATS]]      (2560 replicates: 1,003,520 cells)
"""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from processes import ENTROSWEEP, measure

SWEEP = """
model = "moments"
seed = 7
outputs = ["x_hat", "variance", "log_evidence"]
[fixed]
M = 100
[axes]
noise = {{ log = [1e-8, 1e-1], per_decade = 1 }}
beta = {{ log = [1e-16, 1], n = 49 }}
replicate = {}
"""


def main(replicates: int = 2560, repeats: int = 3) -> None:
    baseline = Path(__file__).resolve().parent / "baselines/moments_expert.py"
    commands = {
        "entrosweep": [*ENTROSWEEP, "run", "sweep.toml", "--store", "store", "--workers", 2],
        "moments_expert": [sys.executable, baseline, "store", replicates],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.toml").write_text(SWEEP.format(replicates))
        measure([*ENTROSWEEP, "plan", "sweep.toml"], folder)  # compiles, if need be

        def afresh(command: list, memory: bool):
            found = measure(command, folder, memory)
            shutil.rmtree(Path(folder, "store"))
            os.sync()
            return found

        times = [[afresh(command, False).seconds for command in commands.values()] for _ in range(repeats)]
        medians = [statistics.median(column) for column in zip(*times, strict=True)]
        for name, seconds in zip(commands, medians, strict=True):
            print(f"{name:15} {seconds:6.2f} s")
        print(f"{replicates * 392:,} cells: {medians[1] / medians[0]:.2f}x (medians of {repeats})")
        for factor in (1, 4):
            Path(folder, "sweep.toml").write_text(SWEEP.format(factor * replicates))
            print(f"{factor * replicates * 392:,} cells: {afresh(commands['entrosweep'], True)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
