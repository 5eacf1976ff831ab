"""The default cluster: a Dask scheduler in this process, and worker processes, on loopback with TLS.

Dask's own launcher would run the user's script again in every worker, and import the whole stack once for
each. Here one supervisor forks the workers, replaces those that die, and kills them all when the driver
goes, however it goes.
"""

import contextlib
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from entrosweep.core.errors import RunError
from entrosweep.execution.pools import Pool
from entrosweep.execution.processes import ONE_THREAD, start_module
from entrosweep.execution.workspace import Job

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
DASK_SETTINGS = {
    "distributed.admin.low-level-log-length": 0,  # or the last 1,000 messages to each worker stay in memory
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}
_MOST_RESTARTS = 5


@dataclass(frozen=True)
class _Orders:
    address: str
    workers: int
    security: Any
    scratch: str


class _Supervisor:
    """The driver's end. The supervisor leads a process group, which holds the workers and their children."""

    def __init__(self, fork: bool) -> None:
        self._pipe, theirs = Pipe()
        if fork:
            import entrosweep.execution.dask_pool  # noqa: F401  (imported once, for all the workers)

            sys.stdout.flush()
            with warnings.catch_warnings(
                action="ignore", category=DeprecationWarning
            ):  # about BLAS's threads
                self._pid = os.fork()
            if not self._pid:
                self._pipe.close()
                os.setsid()
                main(theirs.fileno())
            self._wait: Callable[[], Any] = lambda: os.waitpid(self._pid, 0)
        else:
            process = start_module(
                __name__, [theirs.fileno()], start_new_session=True, env=os.environ | ONE_THREAD
            )
            self._pid, self._wait = process.pid, process.wait
        theirs.close()

    def order(self, orders: _Orders) -> None:
        with contextlib.suppress(OSError):  # it has died, and `deaths` will say so
            self._pipe.send(orders)

    def deaths(self) -> list[int] | None:
        """The workers that have ended since the last call; None if the supervisor itself has."""
        ended = []
        try:
            while self._pipe.poll():
                ended.append(self._pipe.recv())
        except (EOFError, OSError):
            return None
        return ended

    def close(self) -> None:
        self._pipe.close()
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(self._pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            self._wait()


@contextlib.contextmanager
def local_pool(job: Job, workers: int) -> Iterator[Pool]:
    # A fork shares the loaded solver, but is safe only if no other thread, and no user's library, is at work.
    users_code = job.sweep.model.is_function or bool(job.sweep.files.modules)
    supervisors = [
        _Supervisor(fork=sys.platform == "linux" and threading.active_count() == 1 and not users_code)
    ]
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: supervisors[-1].close())
        import dask.config
        from distributed import Client, LocalCluster, Security

        from entrosweep.execution.dask_pool import pool_on

        scratch = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="entrosweep-", ignore_cleanup_errors=True)
        )
        stack.enter_context(dask.config.set(DASK_SETTINGS))
        for noisy in map(logging.getLogger, ("distributed", "tornado.application")):
            stack.callback(noisy.setLevel, noisy.level)
            noisy.setLevel(logging.CRITICAL)  # killed workers are routine here, and the driver reports
        security = Security.temporary()  # other users of this machine can reach loopback
        cluster: Any = LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            protocol="tls://",
            security=security,
            dashboard_address=None,
            silence_logs=False,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "allowed_failures": 0},
        )
        stack.enter_context(cluster)
        orders = _Orders(cluster.scheduler_address, workers, security, scratch)
        supervisors[0].order(orders)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        stack.callback(lambda: supervisors[-1].close())  # first, so that the scheduler waits for no one

        def tend() -> None:
            ended = supervisors[-1].deaths()
            for pid in ended or ():  # a process that it forked may hold its connection open
                if address := cluster.scheduler.aliases.get(pid):
                    cluster.sync(cluster.scheduler.remove_worker, address, stimulus_id="worker-ended")
            if ended is None:
                if len(supervisors) > _MOST_RESTARTS:
                    raise RunError("The local workers keep dying. Their own messages, if any, are above.")
                supervisors[-1].close()
                supervisors.append(_Supervisor(fork=False))
                supervisors[-1].order(orders)

        yield stack.enter_context(pool_on(client, job, remote=False, tend=tend))


def main(descriptor: int) -> NoReturn:
    """The supervisor. It never returns into the code that forked it."""
    try:
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, signal.SIG_DFL)
        import entrosweep.execution.dask_pool  # noqa: F401

        pipe = Connection(descriptor)
        with contextlib.suppress(EOFError, OSError):
            _supervise(pipe, pipe.recv())
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os.killpg(0, signal.SIGKILL)
    raise AssertionError


def _supervise(pipe: Connection, orders: _Orders) -> None:
    running, stillborn = 0, 0
    while stillborn <= orders.workers:
        for _ in range(orders.workers - running):
            if not os.fork():
                pipe.close()
                _work(orders)
        running = orders.workers
        if pipe.poll(0.05):  # the driver is gone
            shutil.rmtree(orders.scratch, ignore_errors=True)
            return
        while running and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            running -= 1
            pipe.send(ended[0])
            stillborn = stillborn + 1 if os.waitstatus_to_exitcode(ended[1]) == os.EX_UNAVAILABLE else 0


def _work(orders: _Orders) -> NoReturn:
    import asyncio

    import dask.config
    import numpy as np
    from distributed import Worker
    from threadpoolctl import threadpool_limits

    async def serve() -> None:
        options = {
            "name": os.getpid(),
            "nthreads": 1,
            "memory_limit": 0,
            "local_directory": orders.scratch,
            "death_timeout": 60,
        }
        async with Worker(orders.address, security=orders.security, **options, **LOOPBACK) as worker:  # type: ignore[arg-type]
            await worker.finished()

    try:
        os.environ.update(ONE_THREAD)
        threadpool_limits(1)
        np.random.seed()  # or every fork would repeat the same global random numbers
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        with dask.config.set(DASK_SETTINGS):
            asyncio.run(serve())
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(os.EX_UNAVAILABLE)
    os._exit(0)
