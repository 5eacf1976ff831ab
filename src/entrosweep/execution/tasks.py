"""The task that a worker runs: solve some blocks for a few seconds, write them, and return a receipt."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np

from entrosweep.core.digests import digest
from entrosweep.core.model import Array, Cells, Layout, Solution
from entrosweep.core.status import FAILURES, Status
from entrosweep.execution.backlog import open_rows
from entrosweep.execution.problems import Failure, Request
from entrosweep.execution.workspace import Workspace
from entrosweep.planning.blocks import Block
from entrosweep.planning.sweep import Structure
from entrosweep.store.backend import Write
from entrosweep.store.inspection import tally

TASK_SECONDS = 4.0
"""After this long a task saves what it has and hands back the rest, which bounds what a kill can lose."""


@dataclass
class Receipt:
    counts: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    errors: dict[str, str] = field(default_factory=dict)
    """A whole message for each of the first few distinct headlines."""
    rest: "Task | None" = None

    def add(self, other: "Receipt") -> None:
        self.counts.update(other.counts)
        self._note_errors(other.errors.values())

    def count(self, solution: Solution) -> None:
        self.counts.update(tally(solution.status))
        self._note_errors(
            message for row, message in solution.messages.items() if solution.status[row] in FAILURES
        )

    def _note_errors(self, messages: Iterable[str]) -> None:
        for message in messages:
            if len(self.errors) < 3:
                self.errors.setdefault(message.partition("\n")[0], message)


@dataclass(frozen=True)
class Task:
    group: str
    shape: tuple[int, ...]
    blocks: tuple[int, ...]
    cell_seconds: float
    isolated: bool = False
    first_row: int = 0
    """Where to go on in the first block. A retry must not take up the same failed cells again."""

    def __call__(self, workspace: Workspace) -> Receipt:
        return _Attempt(self, workspace).run()


def merge(into: Solution, rows: Array, part: Solution, layout: Layout) -> None:
    """Put some cells' results in their rows. Where a cell has no result, the old one is wiped."""
    into.status[rows] = part.status
    for name, array in into.outputs.items():
        array[rows] = part.outputs[name] if name in part.outputs else layout.outputs[name].blank()
    messages = into.messages
    assert isinstance(messages, dict)
    for row in messages.keys() & set(rows.tolist()) if messages else ():
        del messages[row]
    messages.update({int(rows[i]): message for i, message in part.messages.items()})


def failed(failure: Failure) -> Solution:
    return Solution(np.array([failure.status], np.uint8), {}, {0: failure.message})


class _Attempt:
    def __init__(self, task: Task, workspace: Workspace) -> None:
        self._task, self._workspace = task, workspace
        self._group, self._grid, self._layout = workspace.group(task.group, task.shape)
        self._cell_seconds = task.cell_seconds
        self._receipt = Receipt()
        self._start = time.perf_counter()

    @property
    def _overtime(self) -> bool:
        return time.perf_counter() - self._start > TASK_SECONDS

    def run(self) -> Receipt:
        """Each block is compressed and flushed in the background while the next is solved."""
        task, receipt = self._task, self._receipt
        saving: Future[None] | None = None
        with ThreadPoolExecutor(1) as background:
            for i, number in enumerate(task.blocks):
                block, first_row = self._group.tiling.block(number), 0 if i else task.first_row
                with ExitStack() as stack:
                    claim = digest(f"{task.group}/{number}".encode())
                    write = stack.enter_context(
                        self._workspace.backend.writer(self._workspace.job.lease, claim)
                    )
                    solution, next_row = self._solve_block(block, first_row)
                    if saving:
                        saving.result()
                    if solution:
                        saving = background.submit(self._save, stack.pop_all(), write, block, solution)
                    del solution
                if next_row is not None or (self._overtime and task.blocks[i + 1 :]):
                    blocks = task.blocks[i + (next_row is None) :]
                    isolated = Status.CRASHED.word in receipt.counts
                    receipt.rest = replace(
                        task,
                        blocks=blocks,
                        first_row=next_row or 0,
                        cell_seconds=self._cell_seconds,
                        isolated=isolated,
                    )
                    break
            if saving:
                saving.result()
        receipt.seconds = time.perf_counter() - self._start
        return receipt

    def _save(self, claim: ExitStack, write: Write, block: Block, solution: Solution) -> None:
        with claim:
            self._group.write_block(write, block, solution)

    def _solve_block(self, block: Block, first_row: int) -> tuple[Solution | None, int | None]:
        """The block as it should be stored, if it changes; and the row to go on from, if time ran out."""
        backend, group = self._workspace.backend, self._group
        status = group.status(backend, block)
        rows, excluded = open_rows(self._grid, block, status, self._workspace.job.retry)
        rows = rows[rows >= first_row] if group.outputs else rows[:0]
        parts = (
            [(excluded, Solution(np.full(len(excluded), Status.EXCLUDED, np.uint8), {}))]
            if len(excluded)
            else []
        )
        done = 0
        for part in self._slices(group.structure, self._grid.cells(block.positions(rows))):
            parts.append((rows[done : done + len(part.status)], part))
            done += len(part.status)
        for _, part in parts:
            self._receipt.count(part)
        next_row = int(rows[done]) if done < len(rows) else None
        if not parts:
            return None, next_row
        if len(parts[0][0]) == block.size and parts[0][1].outputs:
            return parts[0][1], None
        solution = group.read_block(backend, block, status)
        for part_rows, part in parts:
            merge(solution, part_rows, part, self._layout)
        return solution, next_row

    def _slices(self, structure: Structure, cells: Cells) -> Iterator[Solution]:
        """Solve the cells a slice at a time. A slice that fails is split until one cell is to blame."""
        done, suspect_end, limit = 0, 0, cells.size
        while done < cells.size:
            size = min(limit, max(1, int(self._slice_seconds / self._cell_seconds)), cells.size - done)
            start = time.perf_counter()
            request = Request(structure, cells.take(slice(done, done + size)), self._layout)
            result = self._workspace.answer(request, self._task.isolated)
            if isinstance(result, Failure):
                if size > 1:
                    suspect_end, limit = done + size, max(1, size // 32)
                    continue
                solution, suspect_end = failed(result), 0
            else:
                solution = finished_part(result.solution)
                measured = max(time.perf_counter() - start, 1e-7) / len(solution.status)
                self._cell_seconds = max(measured, self._cell_seconds / 8)  # slices grow cautiously
                limit *= 2 if done >= suspect_end else 1
            yield solution
            done += len(solution.status)
            if self._overtime and done >= suspect_end:
                return

    @property
    def _slice_seconds(self) -> float:
        """In a child, a short slice costs little, and leaves few suspects and little to lose when it dies."""
        sweep = self._workspace.job.sweep
        one_by_one = sweep.model.is_function and not sweep.model.vectorized
        seconds = 0.02 if self._task.isolated and one_by_one else TASK_SECONDS / 2
        return min(seconds, (sweep.timeout or np.inf) / 4)


def finished_part(solution: Solution) -> Solution:
    """Without the cells that the model left for later."""
    if solution.status.all():
        return solution
    count = int(np.argmin(solution.status != Status.PENDING))
    if not count:
        raise RuntimeError("The model returned without solving a cell.")
    return solution.take(np.arange(count))
