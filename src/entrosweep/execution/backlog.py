"""Which of a sweep's cells are still to be solved."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from entrosweep.core.model import Array
from entrosweep.core.status import FAILURES, Status
from entrosweep.planning.blocks import Block
from entrosweep.planning.grid import Grid
from entrosweep.store.backend import Backend
from entrosweep.store.groups import Group
from entrosweep.store.inspection import tally
from entrosweep.store.leases import Share

_OPEN = {
    retry: np.isin(np.arange(256), [Status.PENDING, Status.EXCLUDED, *(FAILURES if retry else ())])
    for retry in (False, True)
}


def open_rows(grid: Grid, block: Block, status: Array, retry: bool) -> tuple[Array, Array]:
    """The rows of a block to solve, and those to mark as excluded. An answer is never thrown away."""
    rows = grid.active_rows(block)
    if not grid.sweep.exclude:
        return rows[_OPEN[retry][status[rows]]], rows[:0]
    excluded, status = grid.excluded(block.positions(rows)), status[rows]
    return rows[~excluded & _OPEN[retry][status]], rows[
        excluded & _OPEN[True][status] & (status != Status.EXCLUDED)
    ]


@dataclass(frozen=True)
class Backlog:
    """One share of one group."""

    group: Group
    blocks: Array
    """The numbers of the blocks with work to do."""
    cells: int
    counts: Counter[str]
    """All of the share's cells that are in the sweep, by status."""
    spared: int
    """Those that `exclude` leaves out, and that need no marking."""


def surveys(
    backend: Backend,
    groups: Iterable[tuple[Group, Grid]],
    share: Share,
    retry: bool,
    unmade: Collection[str] = (),
) -> list[Backlog]:
    """Blocks go to the shards in turn, through all the groups."""
    backlogs, first = [], 0
    for group, grid in groups:
        backlogs.append(_survey(None if group.name in unmade else backend, group, grid, share, first, retry))
        first += len(group.tiling)
    return backlogs


def _survey(
    backend: Backend | None, group: Group, grid: Grid, share: Share, first: int, retry: bool
) -> Backlog:
    todo = np.zeros(len(group.tiling), np.int32)
    mine = slice((share.index - first) % share.count, None, share.count)
    todo[mine] = grid.active_counts(group.tiling)[mine]
    total = int(todo.sum(dtype=np.int64))
    counts, spared = Counter[str](), 0
    for block, status in group.statuses(backend) if backend else ():
        if todo[number := group.tiling.number(block)]:
            rows, (to_solve, to_mark) = grid.active_rows(block), open_rows(grid, block, status, retry)
            counts.update(tally(status[rows]))
            todo[number] = len(to_solve) + len(to_mark)
            spared += (
                int(grid.excluded(block.positions(rows)).sum()) - len(to_mark) if grid.sweep.exclude else 0
            )
    counts[Status.PENDING.word] += total - counts.total()
    return Backlog(group, np.flatnonzero(todo), int(todo.sum(dtype=np.int64)), +counts, spared)
