"""The whole command on jittered, metered scenarios of a grid, with one worker, beside the expert's script.

Usage: python scripts/benchmarks/network_scenarios.py CASE.m... [--scenarios 3000] [--sharp 200]

The baseline needs matpowercaseframes. Times include start-up and writing; the baseline's include neither.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from processes import ENTROSWEEP, measure

SWEEP = """
model = "network"
outputs = ["flow", "flow_variance"]
[fixed]
network = '{case}'
resistance_jitter = 0.1
sensors = 0.1
noise = {noise}
[axes]
scenario = {count}
"""


def ours(case: Path, noise: float, count: int) -> float:
    """Milliseconds a scenario."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.toml").write_text(SWEEP.format(case=case, noise=noise, count=count))
        return (
            measure([*ENTROSWEEP, "run", "sweep.toml", "--workers", 1], folder, False).seconds / count * 1e3
        )


def baseline(case: Path) -> float:
    script = Path(__file__).resolve().parent / "baselines/network_expert.py"
    count = max(1, round(1e12 / case.stat().st_size ** 2))
    command = [sys.executable, script, case, str(min(count, 30))]
    return float(subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}).split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--scenarios", type=int, default=3000, help="with meters of 1 MW")
    parser.add_argument("--sharp", type=int, default=200, help="scenarios with meters of 1e-8 MW, and exact")
    options = parser.parse_args()
    for case in map(Path.resolve, options.cases):
        ours(case, 0.0 if options.sharp else 1.0, 1)  # compiles, if need be
        expert = baseline(case)
        print(f"{case.name}: network_expert {expert:.1f} ms a scenario, at 1 MW")
        for noise, count in ((1.0, options.scenarios), (1e-8, options.sharp), (0.0, options.sharp)):
            if count:
                time = ours(case, noise, count)
                print(f"  noise {noise:<5g} {count:5} scenarios {time:7.2f} ms each {expert / time:7.1f}x")


if __name__ == "__main__":
    main()
