"""Running on a Dask cluster that is already there, with this process as the driver or with none."""

import contextlib
import importlib.util
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from distributed import Client, fire_and_forget, worker_client

from entrosweep.core.errors import InputError, RunError
from entrosweep.execution.dask_pool import check_versions, pool_on
from entrosweep.execution.pools import Pool
from entrosweep.execution.session import resume
from entrosweep.execution.workspace import Job
from entrosweep.store import leases
from entrosweep.store.backend import connect
from entrosweep.store.inspection import note_ending

_CONNECT_SECONDS = 10

log = logging.getLogger("entrosweep")


@contextlib.contextmanager
def connected(scheduler: str) -> Iterator[Client]:
    """`scheduler` is an address or a scheduler file. TLS settings come from Dask's configuration."""
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise InputError(
            f"--scheduler {scheduler} is neither an address, such as tcp://host:8786, nor a file."
        )
    try:
        where = {"scheduler_file" if is_file else "address": scheduler}
        client = Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}: {error}. Check the address and TLS settings."
        ) from None
    with client:
        yield client


@contextlib.contextmanager
def standing_pool(client: Client, job: Job) -> Iterator[Pool]:
    check_versions(client)
    if importlib.util.find_spec("bokeh") and "dashboard" in client.scheduler_info()["services"]:
        log.info(f"Dashboard: {client.dashboard_link}")
    with pool_on(client, job, remote=True) as pool:
        yield pool


def hand_over(client: Client, job: Job) -> None:
    """Make the driver a task. If its worker dies, Dask starts it again, and it resumes."""
    backend = connect(job.sweep.store)
    future = client.submit(_drive, job, pure=False, priority=1)
    fire_and_forget(future)
    deadline = time.monotonic() + 60
    while not (leases.live_holders(backend, job.share) or future.done()):
        if time.monotonic() > deadline:
            log.warning("No worker has taken the sweep yet. It starts when one is free.")
            return
        time.sleep(0.05)
    if future.done():
        future.result()


def _drive(job: Job) -> None:
    job = replace(job, lease=job.share.new_lease())
    with worker_client() as client, pool_on(client, job, remote=True) as pool:
        try:
            resume(job, pool)
        except (RunError, InputError) as error:
            note_ending(connect(job.sweep.store), str(error))
            raise
