"""Workers as jobs in a batch queue, through dask-jobqueue."""

import contextlib
import logging
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from entrosweep.core.errors import RunError, import_extra
from entrosweep.execution.local import DASK_SETTINGS
from entrosweep.execution.pools import Pool
from entrosweep.execution.workspace import Job
from entrosweep.planning.sweep import Queue, Sweep

_KINDS = {  # the cluster class, the command that submits, and the one that prints a job while it lives
    "slurm": ("SLURMCluster", "sbatch", ["squeue", "--noheader", "--jobs"]),
    "pbs": ("PBSCluster", "qsub", ["qstat"]),
    "sge": ("SGECluster", "qsub", ["qstat", "-j"]),
    "lsf": ("LSFCluster", "bsub", ["bjobs", "-noheader", "-r", "-p", "-s"]),
}
_POLL_SECONDS = 1.0
_MOST_STILLBORN = 3

log = logging.getLogger("entrosweep")


def is_available(queue: Queue) -> bool:
    return shutil.which(_KINDS[queue.kind][1]) is not None


def job_folder(sweep: Sweep) -> Path:
    """For the jobs' scripts and logs: beside the store, or for S3 in the working directory."""
    store = Path(sweep.store)
    return (Path.cwd() / store.name if "://" in sweep.store else store).with_suffix(".jobs")


def clock_time(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def cluster_options(queue: Queue, logs: Path, keys: str) -> dict[str, Any]:
    """Workers retire before their wall time, each at its own moment. Only TLS leaves loopback."""
    margin = min(queue.walltime // 6, 300)
    address = ["--interface", queue.interface] if queue.interface else ["--host", '"$(hostname)"']
    retirement = ["--lifetime", f"{queue.walltime - 2 * margin}s", "--lifetime-stagger", f"{margin // 2}s"]
    walltime = clock_time(queue.walltime)
    return {
        "cores": queue.cores,
        "processes": queue.cores,
        "memory": queue.memory,
        "walltime": walltime[:-3] if queue.kind == "lsf" else walltime,
        "queue": queue.queue and shlex.quote(queue.queue),
        "account" if queue.kind in ("slurm", "pbs") else "project": queue.account
        and shlex.quote(queue.account),
        "job_name": "entrosweep",
        "job_script_prologue": list(queue.setup),
        "log_directory": str(logs),
        "shared_temp_directory": keys,
        "security": True,
        "silence_logs": logging.CRITICAL,
        "worker_extra_args": [*address, *retirement, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        "scheduler_options": {
            **({"interface": queue.interface} if queue.interface else {"host": socket.gethostname()}),
            "dashboard": False,
            "dashboard_address": "127.0.0.1:0",
            "allowed_failures": 0,
        },
    }


class _Keeper:
    """Replaces jobs that ended. Dask would not notice one that was cancelled while it waited in the queue."""

    def __init__(self, cluster: Any, queue: Queue, logs: Path) -> None:
        self._cluster, self._queue, self._logs = cluster, queue, logs
        self._next, self._stillborn = 0.0, 0

    def __call__(self) -> None:
        if time.monotonic() < self._next:
            return
        cluster = self._cluster
        names = [str(worker.name) for worker in list(cluster.scheduler.workers.values())]
        joined = {*names, *(name.rpartition("-")[0] for name in names)}
        for name, job in list(cluster.workers.items()):
            if name in joined:
                self._stillborn = 0
            elif not self._is_queued(job.job_id):
                cluster.worker_spec.pop(name, None)
                self._stillborn += 1
        if self._stillborn >= _MOST_STILLBORN * self._queue.jobs:
            raise RunError(
                f"The queue's jobs end before their workers connect. Their logs are in {self._logs}. "
                "Check `setup`, and set `interface` if the nodes cannot reach this machine by its name."
            )
        try:
            cluster.sync(self._top_up)
        except RuntimeError as error:
            raise RunError(f"The queue refused a job: {error}") from None
        self._next = time.monotonic() + _POLL_SECONDS * (1 + len(cluster.workers) / 4)

    async def _top_up(self) -> None:
        """As `scale` does, but that submits in the background, where a refusal would go unseen."""
        while len(self._cluster.worker_spec) < self._queue.jobs:
            self._cluster.worker_spec.update(self._cluster.new_worker_spec())
        await self._cluster

    def _is_queued(self, job_id: str) -> bool:
        listed = subprocess.run(
            [*_KINDS[self._queue.kind][2], job_id], capture_output=True, text=True, check=False
        )
        return job_id in listed.stdout


@contextlib.contextmanager
def _closing(cluster: Any) -> Iterator[Any]:
    try:
        yield cluster
    finally:
        with contextlib.suppress(AssertionError):  # Dask's last check trips over a job that the queue refused
            cluster.close()


@contextlib.contextmanager
def queue_pool(queue: Queue, job: Job) -> Iterator[Pool]:
    jobqueue = import_extra("dask_jobqueue", "cluster", "A [cluster] table")
    import dask.config
    from distributed import Client

    from entrosweep.execution.dask_pool import pool_on

    logs = job_folder(job.sweep)
    logs.mkdir(parents=True, exist_ok=True)
    with (
        dask.config.set(DASK_SETTINGS),
        tempfile.TemporaryDirectory(prefix="keys-", dir=logs) as keys,  # only its owner can read it
        _closing(getattr(jobqueue, _KINDS[queue.kind][0])(**cluster_options(queue, logs, keys))) as cluster,
        Client(cluster, set_as_default=False) as client,
        pool_on(client, job, remote=True, tend=_Keeper(cluster, queue, logs)) as pool,
    ):
        log.info(
            f"Asking {queue.kind} for {queue.jobs} jobs of {queue.cores} cores. Their logs go to {logs}."
        )
        yield pool
