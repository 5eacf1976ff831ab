"""Calling a model in a child process, which can crash or be killed without harm to the worker."""

import contextlib
import faulthandler
import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from multiprocessing.connection import Connection, Pipe

from entrosweep.core.errors import RunError, described
from entrosweep.core.status import Status
from entrosweep.execution.problems import Answer, Failure, Request, answer, prepared
from entrosweep.execution.processes import ONE_THREAD, start_module
from entrosweep.planning.sweep import Sweep

_LOADING_SECONDS = 60.0  # a built-in model loads or compiles its kernels in its first call
_READY = "ready"


class Child:
    """Started when first needed, and again after each death. It belongs to one thread."""

    def __init__(self, sweep: Sweep, timeout: float | None) -> None:
        self._sweep, self._timeout = sweep, timeout
        self._process: subprocess.Popen[bytes] | None = None

    def answer(self, request: Request) -> Answer | Failure:
        """A lone cell has to kill two children, so that a kill from outside is not blamed on it."""
        result = self._attempt(request)
        if isinstance(result, Failure) and result.status is Status.CRASHED and request.cells.size == 1:
            return self._attempt(request)
        return result

    def _attempt(self, request: Request) -> Answer | Failure:
        limit = self._timeout
        try:
            if self._process is None:
                self._start()
                limit = limit and limit + (0 if self._sweep.model.is_function else _LOADING_SECONDS)
            self._connection.send((request, limit))
            if (reply := self._connection.recv()) != _READY:
                raise RunError(f"A worker could not load the model: {reply}")
            if self._replies_within(limit or math.inf):
                result: Answer | Failure = self._connection.recv()
                return result
            return self._ended(signal.SIGUSR1, Status.TIMED_OUT, f"Still running after {self._timeout:g} s")
        except (EOFError, OSError):
            if self._process is None:
                raise
            return self._ended(0, Status.CRASHED, "")

    def _replies_within(self, seconds: float) -> bool:
        """The child's death is checked too, since a process that it forked may hold the pipe open."""
        deadline = time.monotonic() + seconds
        while not self._connection.poll(max(0, min(0.2, deadline - time.monotonic()))):
            if self._process is None or self._process.poll() is not None:
                raise EOFError
            if time.monotonic() > deadline:
                return False
        return True

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        self._trace = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = start_module(
            __name__,
            [theirs.fileno(), self._trace.fileno()],
            env=os.environ | ONE_THREAD,
            stdout=2,
            start_new_session=True,
        )
        theirs.close()
        self._connection.send(self._sweep)

    def _ended(self, last_signal: int, status: Status, headline: str) -> Failure:
        assert self._process is not None
        self._process.send_signal(last_signal)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        code = self._process.returncode or 0
        cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        self._trace.seek(0)
        trace = self._trace.read(4000).decode(errors="replace")
        self.close()
        return Failure(status, f"{headline or f'The process ended with {cause}'}\n{trace}".rstrip())

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever the cell started
            process.wait()
            self._connection.close()
            self._trace.close()


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)


def main(pipe: int, trace: int) -> None:
    faulthandler.enable(trace, all_threads=False)
    faulthandler.register(
        signal.SIGUSR1, trace, all_threads=False, chain=True
    )  # says where it hung, and dies
    threading.Thread(target=_follow, args=(os.getppid(),), daemon=True).start()
    connection = Connection(pipe)
    with contextlib.suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        sweep = connection.recv()
        while True:
            request, limit = connection.recv()
            try:
                prepared(sweep, request.structure)
            except Exception as error:
                connection.send(described(error))
                continue
            connection.send(_READY)
            if limit:  # in case the parent is gone, and the cell never lets go of the GIL
                faulthandler.dump_traceback_later(limit + 10, file=trace, exit=True)
            result = answer(sweep, request)
            faulthandler.cancel_dump_traceback_later()
            sys.stdout.flush()
            connection.send(result)
