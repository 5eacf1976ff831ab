"""Where tasks run: on a Dask cluster, or in the driver if starting one would take longer than the work."""

from collections.abc import Sequence
from typing import Protocol

from entrosweep.execution.pilots import Pilot, Probe
from entrosweep.execution.tasks import Receipt, Task
from entrosweep.execution.workspace import Job, Workspace

Call = Task | Probe


class WorkerLost(Exception):
    """A worker died with the call in its hands, which does not prove the call guilty."""


Outcome = Receipt | Pilot | BaseException


class Pool(Protocol):
    @property
    def busy(self) -> int:
        """The calls submitted and not yet returned by `finished`."""

    def slots(self) -> int: ...

    def submit(self, calls: Sequence[Call]) -> None: ...

    def finished(self) -> list[tuple[Call, Outcome]]:
        """Waits a fraction of a second at most for a call to end."""

    def check_store(self) -> None:
        """Raise an error unless every worker sees the lease."""


class InlinePool:
    def __init__(self, job: Job) -> None:
        self._workspace = Workspace(job)
        self._calls: list[Call] = []

    @property
    def busy(self) -> int:
        return len(self._calls)

    def slots(self) -> int:
        return 1

    def submit(self, calls: Sequence[Call]) -> None:
        self._calls += calls

    def finished(self) -> list[tuple[Call, Outcome]]:
        call = self._calls.pop(0)
        return [(call, call(self._workspace))]

    def check_store(self) -> None:
        """It is this process that holds the lease."""

    def close(self) -> None:
        self._workspace.close()
