"""Running tasks through a Dask client."""

import contextlib
import itertools
import logging
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker

from entrosweep.core.digests import code_digest, digest
from entrosweep.core.errors import InputError, RunError
from entrosweep.execution.pools import Call, Outcome, WorkerLost
from entrosweep.execution.workspace import Job, Workspace, unshared
from entrosweep.store.backend import Fenced

_PAUSES = (0.002, 0.002, 0.004, 0.008, *[0.015] * 6)

log = logging.getLogger("entrosweep")


class _Delivery(WorkerPlugin):
    """Brings the job to every worker once, those that join later too."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def setup(self, worker: Any) -> None:
        self.workspace = Workspace(self.job)

    def teardown(self, worker: Any) -> None:
        self.workspace.close()


def _workspace(worker: Any, plugin: str) -> Workspace:
    delivery = worker.plugins.get(plugin)
    if delivery is None:
        raise Fenced
    if delivery.job.code != code_digest(""):
        raise RunError(
            f"The worker at {worker.address} has another version of entrosweep. Install the same one."
        )
    workspace: Workspace = delivery.workspace
    return workspace


def _execute(parcel: bytes, plugin: str) -> Outcome:
    """Expected errors are returned, so that Dask does not log them with their tracebacks."""
    try:
        call: Call = pickle.loads(parcel)
        return call(_workspace(get_worker(), plugin))
    except (InputError, RunError, OSError) as error:
        return error
    finally:
        sys.stdout.flush()


def _sees_store(plugin: str, dask_worker: Any) -> bool:
    return _workspace(dask_worker, plugin).sees_store()


def _plugins(dask_scheduler: Any) -> list[str]:
    return list(dask_scheduler.worker_plugins)


def check_versions(client: Client) -> None:
    def installed() -> str:  # nested, so that it travels as code to where entrosweep may be absent
        try:
            from entrosweep.core.digests import code_digest
        except ImportError:
            return "no entrosweep"
        return code_digest("")

    versions: Any = client.get_versions()
    machines = {"the scheduler": versions["scheduler"], **versions["workers"]}
    for name, about in machines.items():
        if (python := about["host"]["python"].split(".")[:2]) != list(map(str, sys.version_info[:2])):
            raise InputError(f"{name} runs Python {'.'.join(python)}. Use one environment everywhere.")
    for name, found in {"the scheduler": client.run_on_scheduler(installed), **client.run(installed)}.items():
        if found != installed():
            has = found if found == "no entrosweep" else "another version of entrosweep"
            raise InputError(f"{name} has {has}. Install the same one there, and restart it.")


class DaskPool:
    def __init__(self, client: Client, job: Job, remote: bool, tend: Callable[[], None]) -> None:
        """`tend` is called about once a second, to replace lost workers."""
        self._client, self._job, self._tend = client, job, tend
        # On a shared cluster users' code stays out of the workers, which other sweeps use too.
        self._isolate = remote and (job.sweep.model.is_function or bool(job.sweep.files.modules))
        self._remote = remote
        self._family = f"entrosweep-{digest(f'{job.sweep.store} {job.share.index}'.encode())}"
        self.plugin = f"{self._family}-{digest(job.lease.encode())}"
        self._numbers = itertools.count()
        self._running: dict[Future[Any], Call] = {}
        self._slots, self._checked, self._waiting = 0, 0.0, time.monotonic()

    @property
    def busy(self) -> int:
        return len(self._running)

    def slots(self) -> int:
        if time.monotonic() > self._checked + (1 if self._slots else 0.02):
            self._tend()
            self._slots, self._checked = sum(self._client.nthreads().values()), time.monotonic()
            if self._slots:
                self._waiting = self._checked
            elif self._checked > self._waiting + 10:
                log.info("Waiting for workers.")
                self._waiting = self._checked + 600
        return self._slots

    def submit(self, calls: Sequence[Call]) -> None:
        if not calls:
            return
        sent = [replace(call, isolated=True) for call in calls] if self._isolate else list(calls)
        keys = [(self.plugin, next(self._numbers)) for _ in calls]  # one name, as Dask keeps a record of each
        parcels = [pickle.dumps(call) for call in sent]  # or Dask would search each one for futures
        futures = self._client.map(_execute, parcels, key=keys, plugin=self.plugin)
        for future, call in zip(futures, calls, strict=True):
            self._running[future] = call

    def finished(self) -> list[tuple[Call, Outcome]]:
        if self._client.status != "running":
            raise RunError("The connection to the Dask scheduler is lost.")
        for pause in _PAUSES:  # polling costs less than a callback for each task, and gathers more at once
            time.sleep(pause)
            if futures := [future for future in self._running if future.done()]:
                break
        try:
            outcomes = self._client.gather(futures, direct=False) if futures else []
        except Exception:  # one of them failed
            outcomes = list(map(_outcome, futures))
        for future in futures:
            future.release()  # or a worker's death would run its finished tasks again
        return [
            (self._running.pop(future), outcome) for future, outcome in zip(futures, outcomes, strict=True)
        ]

    def check_store(self) -> None:
        if self._remote:
            answers = self._client.run(_sees_store, self.plugin, on_error="return")
            for address in (address for address, seen in answers.items() if seen is False):
                raise InputError(unshared(self._job.sweep.store, f"The worker at {address}"))
            for plugin in self._client.run_on_scheduler(_plugins):
                if plugin.startswith(self._family) and plugin != self.plugin:  # a killed driver left it
                    self._client.unregister_worker_plugin(plugin)

    def cancel(self) -> None:
        self._client.cancel(list(self._running))


def _outcome(future: Future[Any]) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except (KilledWorker, CancelledError) as error:
        outcome = WorkerLost(str(error))
    return outcome


@contextlib.contextmanager
def pool_on(
    client: Client, job: Job, remote: bool, tend: Callable[[], None] = lambda: None
) -> Iterator[DaskPool]:
    pool = DaskPool(client, job, remote, tend)
    client.register_plugin(_Delivery(job), name=pool.plugin)
    try:
        yield pool
    finally:
        if remote:
            with contextlib.suppress(Exception):  # the scheduler may be what failed
                pool.cancel()
                client.unregister_worker_plugin(pool.plugin)
