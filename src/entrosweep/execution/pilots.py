"""Solving a few cells before a group is made, to learn their cost and what a user's function returns."""

import contextlib
import logging
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from entrosweep.core.model import Array, Layout, Solution
from entrosweep.execution.problems import Failure, Request, answer
from entrosweep.execution.tasks import failed, finished_part
from entrosweep.execution.workspace import Workspace
from entrosweep.planning.blocks import MIN_BLOCK_SECONDS, cells_per_block, ravel, unravel
from entrosweep.planning.grid import Cases, Grid
from entrosweep.planning.sweep import Structure, Sweep

_ENOUGH_SECONDS = 0.008
_SLOW_SECONDS = 3.0
_TIMED_CELLS = 6
_MOST_FAILURES = 64
_FEWEST_FAILURES = 5

log = logging.getLogger("entrosweep")


@dataclass(frozen=True)
class Pilot:
    layout: Layout
    cell_seconds: float
    solved: Sequence[tuple[Array, Solution]] = ()
    """Positions and results to keep, so that a user's function is called once for each cell."""


@contextlib.contextmanager
def compile_notice(sweep: Sweep) -> Iterator[None]:
    if sweep.model.is_function:
        yield
        return
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, started: Any) -> None:
            if not self.said:
                self.said = True
                log.warning("Compiling the solver. This happens once, and takes under half a minute.")

        def on_end(self, ended: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def measured(grid: Grid, layout: Layout) -> Pilot:
    """Time a built-in model on growing batches, shaped as blocks are so that their cells share work alike."""
    from numba.core import event

    size, best, calls = 1, math.inf, 0
    while True:
        block = grid.tiling(size).block(0)
        positions = block.positions(np.arange(block.size))
        positions = positions[:, ~grid.excluded(positions)]
        if not positions.shape[1]:
            positions = next(_scattered(grid), positions)[:, :size]
        if not positions.shape[1]:
            return Pilot(layout, MIN_BLOCK_SECONDS)
        loading, start = event.TimingListener(), time.perf_counter()
        with event.install_listener("numba:compiler_lock", loading):
            answer(grid.sweep, Request(grid.structure, grid.cells(positions), layout))
        seconds = time.perf_counter() - start - (loading.duration if loading.done else 0)
        best, calls = min(best, max(seconds, 1e-6) / positions.shape[1]), calls + 1
        fills_block = size * 8 > min(grid.size, cells_per_block(grid.size, layout.cell_bytes, 0))
        if seconds > _ENOUGH_SECONDS * 30 or (calls > 1 and (seconds > _ENOUGH_SECONDS or fills_block)):
            return Pilot(layout, best)
        size *= 8 if calls > 1 or seconds < _ENOUGH_SECONDS else 2


def _scattered(grid: Grid, start: int = 0) -> Iterator[Array]:
    """Batches of positions that are not excluded, from all over the grid, each once."""
    stride = max(1, int(grid.size * 0.618))
    while math.gcd(stride, grid.size) > 1:
        stride += 1
    for first in range(0, min(grid.size, 1 << 24), 4096):
        steps = np.arange(min(4096, grid.size - first))
        positions = unravel(((first + start) * stride % grid.size + steps * stride) % grid.size, grid.shape)
        positions = positions[:, ~grid.excluded(positions)]
        if positions.shape[1]:
            yield positions


@dataclass(frozen=True)
class Probe:
    """The pilot of a user's function. It runs as a task, since the function may crash or need the cluster."""

    structure: Structure
    cases: Cases
    earlier_runs: int
    """A group whose cells all failed tries other cells the next time."""
    isolated: bool = False
    hasty: bool = False
    """Give up after a few failures."""

    def __call__(self, workspace: Workspace) -> Pilot:
        grid = Grid.of(workspace.job.sweep, self.structure, self.cases, {})
        layout = Layout({})
        solved: list[tuple[Array, Solution]] = []

        def timed(positions: Array) -> float:
            nonlocal layout
            request = Request(self.structure, grid.cells(positions), layout if layout.outputs else None)
            start, result = time.perf_counter(), workspace.answer(request, self.isolated)
            if isinstance(result, Failure):
                solved.extend([(positions, failed(result))] * (positions.shape[1] == 1))
                return time.perf_counter() - start
            solution, layout = finished_part(result.solution), result.layout or layout
            solved.append((positions[:, : len(solution.status)], solution))
            return (time.perf_counter() - start) / len(solution.status)

        times, began, headlines = [], time.perf_counter(), set[str]()
        for position in (
            p for batch in _scattered(grid, self.earlier_runs * _MOST_FAILURES) for p in batch.T
        ):
            seconds, slow = timed(position[:, None]), time.perf_counter() - began > _SLOW_SECONDS
            if layout.outputs:
                times.append(seconds)
                if len(times) == _TIMED_CELLS or sum(times[1:]) > 0.1 or seconds > _SLOW_SECONDS:
                    break
            else:  # failures that differ may come from a region of the grid, so the search goes further
                headlines |= {message.partition("\n")[0] for message in solved[-1][1].messages.values()}
                most = _FEWEST_FAILURES if self.hasty else _MOST_FAILURES * (1 if len(headlines) == 1 else 64)
                if len(solved) >= most or (slow and len(solved) >= _FEWEST_FAILURES):
                    break
        seconds = statistics.mean(times[1:] or times or [MIN_BLOCK_SECONDS])  # the first may load or compile
        vectorized = grid.sweep.model.vectorized
        if times and (vectorized or seconds < 1e-3):  # a lone cell's time is then mostly the call's
            count = min(grid.size, max(2, int(1 / seconds)), (1 << 20) // layout.cell_bytes + 1, 1024)
            tried = ravel(np.hstack([positions for positions, _ in solved]), grid.shape)
            positions = unravel(np.setdiff1d(np.arange(count), tried), grid.shape)
            if (positions := positions[:, ~grid.excluded(positions)]).shape[1]:
                seconds = min(seconds, timed(positions))
        return Pilot(layout, seconds, solved)
