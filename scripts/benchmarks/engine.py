"""The engine's own costs. Usage: python scripts/benchmarks/engine.py [PART...]

xyzpy    a million cells of a trivial function, beside batched xyzpy (pip install xyzpy)
plan     a billion cells
scaling  a compute-bound sweep on one worker and on two
driver   the driver's processor time and memory over 100,000 blocks
tasks    the same over 6,000 tasks of one block, which keep the driver busy
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import psutil
from processes import ENTROSWEEP, measure

import entrosweep

FUNCTIONS = """
import numpy as np

T = np.linspace(0, 1, 100)

def trivial(a, b, c):
    return {"x": T + a, "y": T * b, "p": a + b, "q": b + c, "r": a * c}

def trivial_tuple(a, b, c):
    return T + a, T * b, a + b, b + c, a * c

def busy(a):
    return sum(i * a for i in range(200_000))
"""
XYZPY = """
import numpy as np, xyzpy
from functions import T, trivial_tuple

if __name__ == "__main__":
    runner = xyzpy.Runner(
        trivial_tuple, var_names=list("xypqr"), var_dims={"x": ["t"], "y": ["t"]}, var_coords={"t": T}
    )
    crop = runner.Crop(name="crop", batchsize=10_000)
    crop.sow_combos(dict.fromkeys("abc", np.linspace(0, 1, 100).tolist()), verbosity=0)
    crop.grow_missing(num_workers=2, verbosity=0)
    crop.reap().to_zarr("store")
"""


def run(folder: Path, sweep: str, workers: int):
    (folder / "sweep.toml").write_text(sweep)
    found = measure([*ENTROSWEEP, "run", "sweep.toml", "--store", "store", "--workers", workers], folder)
    shutil.rmtree(folder / "store")
    return found


def xyzpy(folder: Path) -> None:
    axes = "".join(f"{name} = {{ linear = [0, 1], n = 100 }}\n" for name in "abc")
    ours = run(folder, f'model = "functions:trivial"\n[axes]\n{axes}', 2)
    (folder / "baseline.py").write_text(XYZPY)
    theirs = measure([sys.executable, "baseline.py"], folder)
    print(f"entrosweep {ours}\nxyzpy      {theirs}")
    print(f"{theirs.seconds / ours.seconds:.1f}x, in {ours.megabytes / theirs.megabytes:.0%} of the memory")


def plan(folder: Path) -> None:
    axes = (
        "noise = { log = [1e-8, 0.1], n = 100 }\nbeta = { log = [1e-16, 1], n = 100 }\nreplicate = 100_000\n"
    )
    (folder / "sweep.toml").write_text(f'model = "moments"\n[axes]\n{axes}')
    print(
        f"plan on a billion cells {min(measure([*ENTROSWEEP, 'plan', 'sweep.toml'], folder) for _ in 'ab')}"
    )


def scaling(folder: Path) -> None:
    one, two = (run(folder, 'model = "functions:busy"\n[axes]\na = 5000\n', workers) for workers in (1, 2))
    print(f"one worker {one}\ntwo        {two}\n{one.seconds / two.seconds:.2f}x, start-up included")


def driver(folder: Path, blocks: int = 100_000, each: int = 10) -> None:
    """One cell a block, and `each` blocks a task."""
    from entrosweep.execution import driver as handing_out
    from entrosweep.execution import study

    study.cells_per_block = lambda *_: 1
    handing_out._SHORTEST_TASK = handing_out.LONGEST_TASK
    handing_out._BLOCK_SECONDS = handing_out.LONGEST_TASK / (each + 0.9)
    process, marks = psutil.Process(), {}

    def progress(done: int, total: int) -> None:
        if (tenth := 10 * done // total) not in marks:
            marks[tenth] = done, time.process_time(), process.memory_info().rss / 1e6

    sweep = {"model": lambda a, b: a, "axes": {"a": blocks // 100, "b": 100}}
    entrosweep.execute(sweep, folder / "store", workers=16, progress=progress)
    cost = each * (marks[10][1] - marks[1][1]) / (marks[10][0] - marks[1][0])
    print(f"{blocks:,}: {cost * 1e3 / each:.2f} ms a block, {cost * 1e3:.1f} ms a task, with the scheduler")
    print("MB at each tenth:", *(f"{megabytes:.0f}" for _, _, megabytes in marks.values()))
    print(
        f"workers busy with tasks of {handing_out.LONGEST_TASK:g} s: {handing_out.LONGEST_TASK / cost:,.0f}"
    )


if __name__ == "__main__":
    parts = {"xyzpy": xyzpy, "plan": plan, "scaling": scaling, "driver": driver}
    parts["tasks"] = lambda folder: driver(folder, 6000, 1)
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "functions.py").write_text(FUNCTIONS)
            parts[part](Path(scratch))
