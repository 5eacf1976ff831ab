"""A sweep as a Slurm job array: one shard a job, and no scheduler."""

import math
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dask.utils import parse_bytes

from entrosweep.core.errors import InputError, RunError
from entrosweep.execution.changes import Policy
from entrosweep.execution.queues import clock_time, is_available, job_folder
from entrosweep.execution.revision import discard
from entrosweep.execution.session import share_of
from entrosweep.execution.study import Study
from entrosweep.planning.sweep import Queue, Sweep
from entrosweep.store import catalog, leases
from entrosweep.store.leases import Share


@dataclass(frozen=True)
class Submission:
    shards: Sequence[int]
    """Those with work left. If there are none, nothing is submitted."""
    script: str = ""
    path: Path | None = None
    job_id: str | None = None


def submit(sweep: Sweep, policy: Policy, retry: bool, dry_run: bool) -> Submission:
    queue = sweep.queue
    assert queue is not None
    if queue.kind != "slurm":
        raise InputError(
            f"Job arrays are for Slurm. On {queue.kind}, use `entrosweep run` with the same table."
        )
    if not dry_run and not is_available(queue):
        raise InputError(
            "sbatch is not on this machine. Submit from a login node, or see the script with --dry-run."
        )
    study = Study(sweep, policy)
    shards = _shards_with_work(study, queue, retry)
    if not shards:
        return Submission([])
    flags = ["--retry"] * retry + ["--accept-changes"] * (policy is Policy.ACCEPT)
    script = _script(sweep, queue, shards, flags)
    if dry_run:
        return Submission(shards, script)
    if policy is Policy.RECOMPUTE:
        with leases.sole_writer(study.backend) as write:
            study.refresh()
            catalog.commit(write, discard(study, write))
    folder = job_folder(sweep)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix="array-", suffix=".sh", delete=False) as file:
        file.write(script)
    reply = subprocess.run(["sbatch", "--parsable", file.name], capture_output=True, text=True, check=False)
    if reply.returncode:
        raise RunError(f"Slurm refused {file.name}: {reply.stderr.strip()}")
    return Submission(shards, script, Path(file.name), reply.stdout.strip().partition(";")[0])


def _shards_with_work(study: Study, queue: Queue, retry: bool) -> list[int]:
    """Shards that are running now are left to run."""
    shards = set(range(queue.jobs))
    if not study.probes():
        backlogs, first, needed = study.backlogs(Share(), retry), 0, set()
        study.check_room(backlogs)
        for backlog in backlogs:
            needed |= set(((backlog.blocks + first) % queue.jobs).tolist())
            first += len(backlog.group.tiling)
        if all(part.stored for part in study.parts):  # otherwise the shards will choose the chunks
            shards = needed
    running = leases.live_holders(study.backend)
    for lease, holder in running.items():
        blocked = {
            i for i in range(queue.jobs) if share_of(study.sweep, i, queue.jobs).clashes(Path(lease).name)
        }
        if len(blocked) == queue.jobs or study.policy is Policy.RECOMPUTE:
            raise leases.Held(
                f"{study.backend.url} is in use by {holder}. Wait for it, or use `entrosweep stop`."
            )
        shards -= blocked
    return sorted(shards)


def _script(sweep: Sweep, queue: Queue, shards: Sequence[int], flags: Sequence[str]) -> str:
    directives = {
        "job-name": "entrosweep",
        "array": f"0-{queue.jobs - 1}" if len(shards) == queue.jobs else ",".join(map(str, shards)),
        "nodes": "1",
        "ntasks": "1",
        "cpus-per-task": str(queue.cores),
        "mem": f"{math.ceil(parse_bytes(queue.memory) / 2**20)}M",
        "time": clock_time(queue.walltime),
        "partition": queue.queue,
        "account": queue.account,
        "output": f"{str(job_folder(sweep)).replace('%', '%%')}/%A_%a.log",
    }
    if not all(value.isprintable() for value in directives.values() if value):
        raise InputError(
            f"The path {sweep.store!r} has a control character, which Slurm cannot take. Rename it."
        )
    file = str(Path(sweep.origin).absolute())
    command = [
        sys.executable,
        "-m",
        "entrosweep",
        "run",
        file,
        "--store",
        sweep.store,
        "--workers",
        str(queue.cores),
    ]
    lines = [
        "#!/usr/bin/env bash",
        *(f"#SBATCH --{name}={shlex.quote(value)}" for name, value in directives.items() if value),
        *queue.setup,
        f'exec {shlex.join([*command, *flags])} --shard "$SLURM_ARRAY_TASK_ID/{queue.jobs}"',
    ]
    return "\n".join(lines) + "\n"
