"""Handing out tasks and taking in receipts. Only a few tasks for each worker exist at a time."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from entrosweep.core.errors import RunError
from entrosweep.core.status import FAILURES, Status
from entrosweep.execution.backlog import Backlog
from entrosweep.execution.pilots import Pilot, Probe
from entrosweep.execution.pools import Call, Outcome, Pool, WorkerLost
from entrosweep.execution.tasks import TASK_SECONDS, Receipt, Task
from entrosweep.store.backend import Fenced

Progress = Callable[[int, int], None]
"""Called with the cells done in this run and the cells that it has to do."""

LONGEST_TASK = 0.8 * TASK_SECONDS
_SHORTEST_TASK = 0.1
_BLOCK_SECONDS = 0.002  # what a block costs before any has been timed
_MOST_LOSSES = 12
_ALIKE = 20


class _Retries:
    """Calls to submit again. After a worker's death they run in a child, where a crash proves guilt."""

    def __init__(self) -> None:
        self.waiting: deque[Call] = deque()
        self._losses: Counter[str] = Counter()

    def settled(self, call: Call, outcome: Outcome) -> bool:
        """False if the call has to run again."""
        if isinstance(outcome, WorkerLost | Fenced):
            again = replace(call, isolated=call.isolated or isinstance(outcome, WorkerLost))
            self._losses[key := repr(again)] += 1
            if self._losses[key] > _MOST_LOSSES:
                raise (
                    outcome
                    if isinstance(outcome, Fenced)
                    else RunError("Workers keep dying. They may lack memory.")
                )
            self.waiting.append(again)
            return False
        if isinstance(outcome, BaseException):
            raise outcome
        return True

    def take(self, count: int) -> list[Call]:
        return [self.waiting.popleft() for _ in range(min(count, len(self.waiting)))]


def _room(pool: Pool) -> int:
    """A second task for each slot hides the round trip to the driver."""
    return 2 * max(pool.slots(), 1) - pool.busy


def run_probes(pool: Pool, probes: dict[str, Probe], isolated: bool) -> Iterator[dict[str, Pilot]]:
    """Yields the pilots that have ended, several times a second. It empties `probes`; so may the caller."""
    names = {repr(probe.structure): name for name, probe in probes.items()}
    retries = _Retries()
    while probes or retries.waiting or pool.busy:
        room = _room(pool)
        calls = retries.take(room)
        calls += [
            replace(probes.pop(name), isolated=isolated) for name in list(probes)[: max(room - len(calls), 0)]
        ]
        pool.submit(calls)
        pilots = {}
        for call, outcome in pool.finished():
            if retries.settled(call, outcome):
                assert isinstance(call, Probe) and isinstance(outcome, Pilot)
                pilots[names[repr(call.structure)]] = outcome
        yield pilots


class Driver:
    def __init__(self, backlogs: Sequence[Backlog], isolated: bool) -> None:
        self._backlogs = deque(backlog for backlog in backlogs if backlog.cells)
        self._isolated = isolated
        self._next = 0
        self._cell_seconds = {backlog.group.name: backlog.group.cell_seconds for backlog in self._backlogs}
        self._timed: set[str] = set()
        self._retries = _Retries()
        self.total = sum(backlog.cells for backlog in backlogs)
        self.done = Receipt()

    def run(self, pool: Pool, stop: threading.Event, progress: Progress, wary: bool) -> None:
        """`wary`: give up if the first cells all fail alike."""
        while (self._backlogs or self._retries.waiting or pool.busy) and not stop.is_set():
            room = _room(pool)
            calls = self._retries.take(room)
            while self._backlogs and len(calls) < room:
                calls.append(self._new_task(max(pool.slots(), 1)))
            pool.submit(calls)
            for call, outcome in pool.finished():
                if self._retries.settled(call, outcome):
                    assert isinstance(call, Task) and isinstance(outcome, Receipt)
                    self._take_in(call, outcome)
            progress(min(self.done.counts.total(), self.total), self.total)
            if wary and (self._backlogs or self._retries.waiting):
                check_not_all_alike(self.done, _ALIKE)

    def _new_task(self, slots: int) -> Task:
        """Tasks shrink towards the end, so that the workers finish together."""
        backlog = self._backlogs[0]
        group, cell_seconds = backlog.group, self._cell_seconds[backlog.group.name]
        left = (self.total - self.done.counts.total()) * cell_seconds
        longest = LONGEST_TASK if group.name in self._timed else _SHORTEST_TASK
        seconds = min(max(left / (6 * slots), _SHORTEST_TASK), longest)
        count = max(1, int(seconds / (cell_seconds * backlog.cells / len(backlog.blocks) + _BLOCK_SECONDS)))
        count = min(count, -(-len(backlog.blocks) // slots))
        blocks = tuple(backlog.blocks[self._next : self._next + count].tolist())
        self._next += count
        if self._next >= len(backlog.blocks):
            self._backlogs.popleft()
            self._next = 0
        return Task(group.name, group.tiling.shape, blocks, cell_seconds, self._isolated)

    def _take_in(self, task: Task, receipt: Receipt) -> None:
        self.done.add(receipt)
        if solved := receipt.counts.total() - receipt.counts[Status.EXCLUDED.word]:
            self._cell_seconds[task.group] = (self._cell_seconds[task.group] + receipt.seconds / solved) / 2
            self._timed.add(task.group)
        if rest := receipt.rest:  # it was slower than expected, so other workers should share what is left
            middle, rest = (
                (len(rest.blocks) + 1) // 2,
                replace(rest, isolated=rest.isolated or self._isolated),
            )
            halves = (
                replace(rest, blocks=rest.blocks[:middle]),
                replace(rest, blocks=rest.blocks[middle:], first_row=0),
            )
            self._retries.waiting.extend(half for half in halves if half.blocks)


def check_not_all_alike(done: Receipt, enough: int) -> None:
    failures = sum(done.counts[status.word] for status in FAILURES)
    answers = done.counts.total() - failures - done.counts[Status.EXCLUDED.word]
    if failures >= enough and not answers and len(done.errors) == 1:
        [message] = done.errors.values()
        raise RunError(f"The first {failures:,} cells all failed alike, so the run stopped:\n{message}")
