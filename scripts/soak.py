"""Kill workers and drivers at random moments while a sweep runs and grows, and check the store each time.

At the end the store must equal that of an undisturbed run.
Usage: python scripts/soak.py [--kills N] [--seed S]
"""

import argparse
import contextlib
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import xarray as xr

import entrosweep

MODEL = """
import time
import numpy as np

def cell(n, a, replicate, rng):
    time.sleep(0.002)
    return {"total": a + replicate / 1000, "line": a * np.arange(n) + replicate, "draw": rng.random()}
"""
KILLS = ("worker", "worker", "supervisor", "driver", "driver", "everything", "SIGTERM", "SIGINT")


def start(folder: Path, axes: dict, store: str) -> psutil.Popen:
    lines = "".join(f"{name} = {labels}\n" for name, labels in axes.items())
    (folder / "sweep.toml").write_text(f'model = "soaked:cell"\nstructural = ["n"]\n[axes]\n{lines}')
    command = [sys.executable, "-m", "entrosweep", "run", "sweep.toml", "--store", store, "--workers", "2"]
    with (folder / "log").open("w") as log:
        return psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)


def grow(axes: dict, rng: random.Random) -> None:
    axes["a"] = sorted({*axes["a"], round(rng.uniform(0, 10), 2)})
    axes["replicate"] += rng.randint(0, 3)
    if len(axes["n"]) < 3 and rng.random() < 0.3:
        axes["n"].append(axes["n"][-1] + 1)


def kill(driver: psutil.Popen, what: str) -> bool:
    """False if there was no such process at that moment."""
    with contextlib.suppress(psutil.NoSuchProcess, IndexError):
        supervisors = driver.children()
        victims = {
            "worker": lambda: [supervisors[0].children()[0]],
            "supervisor": lambda: [supervisors[0]],
            "everything": lambda: [driver, *driver.children(recursive=True)],
        }.get(what, lambda: [driver])()
        for victim in victims:
            victim.send_signal(getattr(signal, what, signal.SIGKILL))
        return True
    return False


def checked_cells(store: Path) -> int:
    """The number of `ok` cells. Each has its right data, and no cell has failed."""
    if not (store / "zarr.json").exists():
        return 0
    count = 0
    for group in xr.open_datatree(store, engine="zarr").leaves:
        cells = group.to_dataset().load()
        ok = cells.status == 1
        right = (cells.total == cells.a + cells.replicate / 1000) & np.isfinite(cells.draw)
        right &= (cells.line == cells.a * cells.line_dim_0 + cells.replicate).all("line_dim_0")
        assert (right | ~ok).all(), "a cell is ok without its data"
        assert (cells.status <= 1).all(), "a cell was blamed for a kill"
        count += int(ok.sum())
    return count


def soak(folder: Path, kills: int, rng: random.Random) -> None:
    (folder / "soaked.py").write_text(MODEL)
    axes, made, kept = {"n": [3], "a": list(range(12)), "replicate": 60}, Counter(), 0
    while made.total() < kills:
        driver, leases = start(folder, axes, "soaked.zarr"), folder / "soaked.zarr/.entrosweep/leases"
        before, ended = set(leases.glob("*")), False
        if rng.random() < 0.85:  # most kills fall after start-up, and many while the store is being extended
            while driver.poll() is None and set(leases.glob("*")) <= before:
                time.sleep(0.002)
        while not ended and made.total() < kills:
            time.sleep(rng.choice([0.03, 0.3, 1.5]) * rng.random())
            what = rng.choice(KILLS)
            if driver.poll() is not None:
                break
            if kill(driver, what):
                made[what] += 1
                ended = what not in ("worker", "supervisor")
        assert driver.wait(300) == 0 or ended, (folder / "log").read_text()
        now = checked_cells(folder / "soaked.zarr")
        assert now >= kept, "finished cells were lost"
        kept = now
        if not ended or rng.random() < 0.5:
            grow(axes, rng)
    for store in ("soaked.zarr", "calm.zarr"):
        assert start(folder, axes, store).wait() == 0, (folder / "log").read_text()
    soaked, calm = (entrosweep.open(folder / store, chunks=None) for store in ("soaked.zarr", "calm.zarr"))
    xr.testing.assert_equal(soaked, calm)
    assert entrosweep.verify(folder / "soaked.zarr") == []
    print(f"{dict(made)}: all {checked_cells(folder / 'soaked.zarr'):,} cells equal an undisturbed run's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        soak(Path(scratch), arguments.kills, random.Random(arguments.seed))
