"""One run, from a checked sweep to a summary."""

import contextlib
import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from entrosweep.core.digests import digest
from entrosweep.core.errors import RunError
from entrosweep.core.status import FAILURES, Status
from entrosweep.execution.backlog import Backlog, surveys
from entrosweep.execution.changes import Policy
from entrosweep.execution.driver import Driver, Progress, check_not_all_alike, run_probes
from entrosweep.execution.pools import InlinePool, Pool
from entrosweep.execution.processes import cpus
from entrosweep.execution.revision import revise
from entrosweep.execution.study import Study
from entrosweep.execution.tasks import TASK_SECONDS, Receipt
from entrosweep.execution.workspace import Job, Workspace
from entrosweep.planning.sweep import Sweep
from entrosweep.store import leases
from entrosweep.store.backend import HOLDER, Fenced, connect
from entrosweep.store.inspection import explaining, forget_ending
from entrosweep.store.leases import Share

INLINE_SECONDS = 0.6
INLINE_CELLS = 20_000
"""Less work than this, by a built-in model, is done sooner than workers could start."""

log = logging.getLogger("entrosweep")

Route = Callable[[Job], AbstractContextManager[Pool]]


@dataclass(frozen=True)
class Summary:
    store: str
    counts: Counter[str]
    """The sweep's cells by status; for a shard, those of its share."""
    solved: int
    """The cells that this run did."""
    seconds: float
    errors: Sequence[str] = ()
    """The first few distinct messages of cells that failed in this run."""

    @property
    def unanswered(self) -> int:
        return sum(self.counts[status.word] for status in (Status.PENDING, *FAILURES))


def share_of(sweep: Sweep, index: int = 0, count: int = 1) -> Share:
    """Call it once the sweep's inputs have been read."""
    design = json.dumps([sweep.record(), sweep.fingerprint, sweep.files.digests()])
    return Share(index, count, digest(design.encode())) if count > 1 else Share()


def run(
    sweep: Sweep,
    *,
    route: Route | None,
    workers: int | None,
    shard: tuple[int, int],
    policy: Policy,
    retry: bool,
    progress: Progress,
    hand_over: Callable[[Job], None] | None = None,
) -> Summary:
    """With no `route` the workers are local. With `hand_over` another driver does the solving."""
    start = time.perf_counter()
    with contextlib.ExitStack() as stack:
        stack.enter_context(explaining(sweep.store))
        study = Study(sweep, policy, sharded=shard[1] > 1)
        share = share_of(sweep, *shard)
        job, changed = Job(sweep, share, share.new_lease(), retry), bool(study.changes)
        for rival in leases.dead_rivals(study.backend, share):
            study.backend.remove(rival)
        opening = _Opening(study, job, stack)
        if study.probes():
            most = sum(part.grid.size for part in study.parts)
            pool = stack.enter_context(route(job) if route else _local(job, workers or min(cpus(), most)))
            opening.probe(pool, progress)
            changed &= not any(pilot.layout.outputs for pilot in study.pilots.values())
        else:
            backlogs = study.backlogs(share, retry)
            study.check_room(backlogs)
            pool = stack.enter_context(_pool(job, backlogs, route, workers))
        stop, done = opening.commit(pool), opening.done
        backlogs = study.backlogs(share, retry)
        barren = [backlog for backlog in backlogs if not backlog.group.outputs and backlog.cells]
        if len(barren) == len(backlogs):
            check_not_all_alike(done, 1)
        if not hand_over and any(backlog.cells for backlog in backlogs):
            done.add(_drive(job, pool, backlogs, stop, progress, changed))
            backlogs = study.backlogs(share, retry=False)
        for group in (b.group for b in backlogs if not b.group.outputs and b.counts[Status.PENDING.word]):
            log.warning(f"No trial cell of {group.name or 'the sweep'} succeeded. Run again to try others.")
    if hand_over and any(backlog.cells for backlog in backlogs):
        hand_over(job)
    counts = sum((backlog.counts for backlog in backlogs), Counter[str]())
    return Summary(
        sweep.store, counts, done.counts.total(), time.perf_counter() - start, [*done.errors.values()]
    )


class _Opening:
    """The start of a run. Nothing is written until the first commit, which takes the lease."""

    def __init__(self, study: Study, job: Job, stack: contextlib.ExitStack) -> None:
        self._study, self._job, self._stack = study, job, stack
        self._stop: threading.Event | None = None
        self.done = Receipt()

    def commit(self, pool: Pool) -> threading.Event:
        if self._stop is None:
            self._stop = self._stack.enter_context(
                leases.held(self._study.backend, self._job.share, self._job.lease)
            )
            pool.check_store()
            forget_ending(self._study.backend)
        self.done.add(revise(self._study, self._job))
        return self._stop

    def probe(self, pool: Pool, progress: Progress) -> None:
        """With many groups of slow cells the probes are much of the work, so they are saved as they end."""
        study, share, tried = self._study, self._job.share, Receipt()
        waiting = list(study.probes().items())
        probes = dict(waiting[(first := len(waiting) * share.index // share.count) :] + waiting[:first])
        total, due, unsaved = (
            sum(part.grid.size for part in study.parts),
            time.monotonic() + TASK_SECONDS,
            False,
        )
        for pilots in run_probes(pool, probes, isolated=study.sweep.timeout is not None):
            study.pilots |= pilots
            for _, solution in (cell for pilot in pilots.values() for cell in pilot.solved):
                tried.count(solution)
            unsaved |= any(pilot.layout.outputs for pilot in pilots.values())
            if unsaved and (began := time.monotonic()) > due:
                self.commit(pool)
                progress(tried.counts.total(), total)
                for name in probes.keys() - study.probes().keys():  # another shard has made it
                    del probes[name]
                due, unsaved = time.monotonic() + max(TASK_SECONDS, 5 * (time.monotonic() - began)), False
            if self._stop and self._stop.is_set():
                raise RunError("The run was asked to stop. The same command carries on.")
        if (
            study.policy is Policy.RECOMPUTE
            and study.holds_results
            and not tried.counts[Status.OK.word]
            and tried.errors
        ):
            raise RunError(
                f"No trial cell succeeded, so the old results were kept:\n{next(iter(tried.errors.values()))}"
            )
        study.check_room(study.backlogs(share, self._job.retry))


def resume(job: Job, pool: Pool) -> None:
    """Drive a job whose store was made ready by `run`. It loads no model, so it can run on a worker."""
    workspace = Workspace(job)
    with explaining(job.sweep.store), leases.held(workspace.backend, job.share, job.lease) as stop:
        pool.check_store()
        backlogs = surveys(workspace.backend, workspace.grids(), job.share, job.retry)
        _drive(job, pool, backlogs, stop, lambda done, total: None, changed=False)


def _drive(
    job: Job,
    pool: Pool,
    backlogs: Sequence[Backlog],
    stop: threading.Event,
    progress: Progress,
    changed: bool,
) -> Receipt:
    # A function has had a cell succeed already, unless its code has changed since.
    untried = all(set(backlog.counts) <= {Status.PENDING.word} for backlog in backlogs)
    backend, wary = connect(job.sweep.store), changed or (untried and not job.sweep.model.is_function)
    driver = Driver(backlogs, isolated=job.sweep.timeout is not None)
    try:
        driver.run(pool, stop, progress, wary)
    finally:
        if backend.get(f"{job.lease}/{HOLDER}") is None:  # the cause of whatever else went wrong
            raise Fenced
    return driver.done


def _local(job: Job, workers: int) -> AbstractContextManager[Pool]:
    from entrosweep.execution.local import local_pool

    return local_pool(job, workers)


def _pool(
    job: Job, backlogs: Sequence[Backlog], route: Route | None, workers: int | None
) -> AbstractContextManager[Pool]:
    sweep, blocks = job.sweep, sum(len(backlog.blocks) for backlog in backlogs)
    seconds = sum(backlog.cells * backlog.group.cell_seconds for backlog in backlogs)
    trusted = not (sweep.model.is_function or sweep.files.modules or sweep.timeout)
    small = seconds < INLINE_SECONDS and sum(backlog.cells for backlog in backlogs) < INLINE_CELLS
    if not blocks or (trusted and small and not route and not workers):
        return contextlib.closing(InlinePool(job))
    return route(job) if route else _local(job, workers or min(cpus(), blocks))
