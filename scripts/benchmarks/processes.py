"""Timing a command, with the peak memory of all its processes together."""

import contextlib
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil

ENTROSWEEP = [sys.executable, "-m", "entrosweep"]


@dataclass(frozen=True, order=True)
class Measure:
    seconds: float
    megabytes: float
    """The sum of proportional set sizes, which counts a shared page once."""

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.megabytes:6.0f} MB"


def measure(command: list, folder, memory: bool = True) -> Measure:
    """Reading the memory four times a second slows the command a little; leave it out for the best times."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while True:
        try:
            _, errors = process.communicate(timeout=0.25 if memory else None)
            break
        except subprocess.TimeoutExpired:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in [process, *process.children(True)]))
    if process.returncode:
        sys.exit(f"{command} failed:\n{errors.decode()}")
    return Measure(time.perf_counter() - start, peak / 1e6)
