"""Starting Python processes without running the user's script again, and how many to start."""

import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
_ALLOCATED = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")


def start_module(module: str, descriptors: Sequence[int], **options: Any) -> "subprocess.Popen[bytes]":
    """Call `module.main(*descriptors)` in a new interpreter that has this one's import path."""
    code = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import main; main(*{list(descriptors)})"
    command = [sys.executable, "-P", "-c", code, *map(str, sys.path)]
    return subprocess.Popen(command, pass_fds=descriptors, stdin=subprocess.DEVNULL, **options)


def cpus() -> int:
    """The CPUs that this job was given: by affinity, by cgroup, or by the batch queue."""
    from dask.system import cpu_count

    granted = [int(value) for name in _ALLOCATED if (value := os.environ.get(name, "")).isdigit()]
    return max(1, min([int(cpu_count()), *granted]))
