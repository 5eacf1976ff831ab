"""The cost of a cell for each feature of the network model, and how a lattice's cost grows with its size.

Usage: python scripts/benchmarks/network_features.py features [CASE.m | TOWN.inp]...
       python scripts/benchmarks/network_features.py lattice [NOISE [SIDE]...]

Features are timed in this process, after a first cell has loaded the kernels. Each lattice has a process of
its own, with a tenth of its edges metered and every output.
"""

import subprocess
import sys
import time
from pathlib import Path

import entrosweep

INPUTS = Path(__file__).resolve().parents[2] / "sweeps/inputs"
FLOWS = ["flow", "flow_variance"]
LATTICE = """
import resource, time, entrosweep
from entrosweep.inputs.network import lattice
from entrosweep.networks.ordering import analyse
entrosweep.solve("network", network="lattice:3x3", sensors=0.5, noise={noise})
start, name = time.perf_counter(), "lattice:{side}x{side}"
status = entrosweep.solve("network", network=name, sensors=0.1, noise={noise}).status.item()
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
grid = lattice(name)
entries = len(analyse({side}**2, grid.tail, grid.head).row)
print(f"{{name:16}} status {{status}} {{entries:9,}} factor entries {{seconds:6.2f}} s {{peak:5.0f}} MB")
"""


def cost(axis: str, labels: list, **parameters) -> float:
    """Milliseconds a cell, less the time to prepare, from about half a second of cells."""

    def seconds(count: int) -> float:
        start = time.perf_counter()
        entrosweep.solve("network", **{axis: labels[:count]}, **parameters)
        return time.perf_counter() - start

    seconds(1)
    fixed, count = seconds(1), 4
    while (total := seconds(count)) < fixed + 0.2 and count < len(labels):
        count = min(4 * count, len(labels))
    return (total - fixed) / (count - 1) * 1e3


def features(networks: list[str]) -> None:
    many = list(range(20000))
    print(f"{'ms a cell':22}", *(f"{title:>10}" for title in TITLES))
    for network in [INPUTS / "ring_main", INPUTS / "village.inp", *networks]:
        noise = 1e-4 if str(network).endswith(".inp") else 1.0
        common = {"network": str(network), "sensors": 0.1, "noise": noise, "outputs": FLOWS}
        jittered = common | {"resistance_jitter": 0.1}
        edges = entrosweep.solve("network", **common).edge.values.tolist()
        costs = [
            cost("scenario", many, **jittered | {"sensors": 0}),
            cost("scenario", many, **jittered),
            cost("scenario", many, **jittered | {"outputs": None}),
            cost("replicate", many, **common),
            cost("outage", edges, **common),
            cost("scenario", many, **jittered | {"noise": 0}),
            cost("scenario", many, **jittered | {"noise": 0, "outputs": None}),
            cost("replicate", many, **common | {"noise": 0}),
        ]
        print(f"{Path(network).name:22}", *(f"{value:10.3f}" for value in costs))


TITLES = ["unmetered", "metered", "all out", "replicate", "outage", "exact", "exact all", "exact rep"]

if __name__ == "__main__":
    if sys.argv[1] == "features":
        features(sys.argv[2:])
    else:
        for side in sys.argv[3:] or (100, 178, 317):
            code = LATTICE.format(side=int(side), noise=float(sys.argv[2]) if sys.argv[2:] else 1.0)
            subprocess.run([sys.executable, "-c", code], check=True)
