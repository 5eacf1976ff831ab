"""What a run would do, and what it would take."""

import contextlib
from collections import Counter
from dataclasses import replace
from typing import Any

from entrosweep.core.status import FAILURES, Status
from entrosweep.execution.changes import Policy
from entrosweep.execution.driver import run_probes
from entrosweep.execution.pools import InlinePool
from entrosweep.execution.processes import cpus
from entrosweep.execution.study import Study
from entrosweep.execution.workspace import Job
from entrosweep.planning.sweep import Sweep
from entrosweep.store.leases import Share

_PROCESS_BYTES = 200_000_000
_BLOCK_COPIES = 4  # one being solved, and one being padded, compressed and written
_PATIENCE = 2.0


def forecast(sweep: Sweep, workers: int | None) -> dict[str, Any]:
    study = Study(sweep, Policy.STOP)
    probes = study.probes()
    if probes:  # one group's trial stands for all, and is cut short
        job = Job(
            replace(sweep, timeout=min(sweep.timeout or _PATIENCE, _PATIENCE)), Share(), "", retry=False
        )
        name = next(reversed(probes))
        with contextlib.closing(InlinePool(job)) as pool:
            [pilots] = run_probes(pool, {name: replace(probes[name], hasty=True)}, isolated=True)
        study.pilots |= dict.fromkeys(probes, pilots[name])
    backlogs = study.backlogs(Share(), retry=False)
    counts = sum((backlog.counts for backlog in backlogs), Counter[str]())
    excluded = [part.grid.count_excluded() if sweep.exclude else 0 for part in study.parts]
    # Excluded cells that are not marked yet are in the backlog, but cost nothing.
    new = [max(b.cells - (n - b.spared), 0) for b, n in zip(backlogs, excluded, strict=True)]
    failed = sum(counts[status.word] for status in FAILURES)
    blocks = sum(len(backlog.blocks) for backlog in backlogs)
    workers = workers or (sweep.queue.jobs * sweep.queue.cores if sweep.queue else cpus())
    known = all(backlog.group.outputs for backlog, cells in zip(backlogs, new, strict=True) if cells)
    seconds = sum(cells * backlog.group.cell_seconds for backlog, cells in zip(backlogs, new, strict=True))
    disk = sum(cells * backlog.group.cell_bytes for backlog, cells in zip(backlogs, new, strict=True))
    largest = max(backlog.group.cell_bytes * backlog.group.tiling.block(0).size for backlog in backlogs)
    return {
        "store": sweep.store,
        "groups": len(backlogs),
        "cells": counts.total(),
        "new": sum(new),
        "done": counts.total() - failed - counts[Status.PENDING.word] - counts[Status.EXCLUDED.word],
        "failed": failed,
        "excluded": sum(excluded),
        "blocks": blocks,
        "workers": workers,
        "seconds": seconds / max(min(workers, blocks), 1) if known else None,
        "memory_bytes_per_worker": _PROCESS_BYTES + _BLOCK_COPIES * largest if known else None,
        "disk_bytes": disk if known else None,
        "free_bytes": study.backend.free_bytes(),
    }
