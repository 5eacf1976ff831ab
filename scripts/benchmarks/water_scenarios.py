"""The whole command on jittered scenarios of a water network, beside one forward run of WNTR's simulator.

Usage: python scripts/benchmarks/water_scenarios.py TOWN.inp [SCENARIOS]      (needs wntr)

Ours gives every mean and variance, on one worker, and its time includes start-up and writing.
"""

import contextlib
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import wntr
from processes import ENTROSWEEP, measure

SWEEP = """
model = "network"
outputs = [
    "flow", "flow_variance", "flow_variance_maxent", "inflow", "inflow_variance", "inflow_variance_maxent",
    "potential", "potential_variance",
]
[fixed]
network = '{}'
resistance_jitter = 0.1
[axes]
scenario = {}
"""


def main(town: Path, scenarios: int = 3000) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        model = wntr.network.WaterNetworkModel(str(town))
        model.options.time.duration = 0
        theirs = statistics.median(timeit.repeat(wntr.sim.EpanetSimulator(model).run_sim, number=1, repeat=7))
        for count in (1, scenarios):  # the first compiles, if need be
            Path("sweep.toml").write_text(SWEEP.format(town, count))
            command = [*ENTROSWEEP, "run", "sweep.toml", "--store", f"{count}.zarr", "--workers", 1]
            ours = measure(command, folder, memory=False).seconds / count
    print(f"{town.name}: WNTR {theirs * 1e3:.0f} ms, entrosweep {ours * 1e3:.1f} ms, {theirs / ours:.1f}x")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:]))
