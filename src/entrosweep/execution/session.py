"""One run, from a checked sweep to a summary."""

import contextlib
import errno
import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
from entrosweep.execution.study import Study
from entrosweep.execution.tasks import Receipt
from entrosweep.execution.workspace import Job, Workspace
from entrosweep.planning.sweep import Sweep
from entrosweep.store import leases
from entrosweep.store.arrays import Damaged
from entrosweep.store.backend import HOLDER, Fenced, connect
from entrosweep.store.inspection import forget_ending
from entrosweep.store.leases import Held, Share

INLINE_SECONDS = 0.15
"""Less work than this, by a built-in model, is done sooner than workers could start."""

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
        study = Study(sweep, policy)
        share = share_of(sweep, *shard)
        job = Job(sweep, share, share.new_lease(), retry)
        for rival in leases.dead_rivals(study.backend, share):
            study.backend.remove(rival)
        pool = None
        if probes := study.probes():
            most = sum(part.grid.size for part in study.parts)
            pool = stack.enter_context(route(job) if route else _local(job, workers or min(cpus(), most)))
            study.pilots |= run_probes(pool, probes, isolated=sweep.timeout is not None)
        backlogs = study.backlogs(share, retry)
        study.check_room(backlogs)
        pool = pool or stack.enter_context(_pool(job, backlogs, route, workers))
        stop = stack.enter_context(leases.held(study.backend, share, job.lease))
        pool.check_store()
        done = _commit(study, job)
        backlogs = study.backlogs(share, retry)
        if not any(backlog.group.outputs for backlog in backlogs) and any(
            backlog.cells for backlog in backlogs
        ):
            check_not_all_alike(done, 1)
        if not hand_over:
            untried = all(set(backlog.counts) <= {Status.PENDING.word} for backlog in backlogs)
            done.add(_drive(job, pool, backlogs, stop, progress, wary=untried or bool(study.changes)))
            if any(backlog.cells for backlog in backlogs):
                backlogs = study.backlogs(share, retry=False)
    if hand_over and any(backlog.cells for backlog in backlogs):
        hand_over(job)
    counts = sum((backlog.counts for backlog in backlogs), Counter[str]())
    return Summary(
        sweep.store, counts, done.counts.total(), time.perf_counter() - start, [*done.errors.values()]
    )


def resume(job: Job, pool: Pool) -> None:
    """Drive a job whose store was made ready by `run`. It loads no model, so it can run on a worker."""
    workspace = Workspace(job)
    with explaining(job.sweep.store), leases.held(workspace.backend, job.share, job.lease) as stop:
        pool.check_store()
        backlogs = surveys(workspace.backend, workspace.grids(), job.share, job.retry)
        untried = all(set(backlog.counts) <= {Status.PENDING.word} for backlog in backlogs)
        _drive(job, pool, backlogs, stop, lambda done, total: None, wary=untried)


def _drive(
    job: Job, pool: Pool, backlogs: Sequence[Backlog], stop: threading.Event, progress: Progress, wary: bool
) -> Receipt:
    backend = connect(job.sweep.store)
    forget_ending(backend)
    driver = Driver(backlogs, isolated=job.sweep.timeout is not None)
    try:
        driver.run(pool, stop, progress, wary)
    finally:
        if backend.get(f"{job.lease}/{HOLDER}") is None:  # the cause of whatever else went wrong
            raise Fenced
    return driver.done


@contextlib.contextmanager
def explaining(store: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Put that right"
        raise RunError(
            f"{store} could not be used: {error}. {remedy}, and the same command carries on."
        ) from None
    except Damaged as error:
        raise RunError(f"{store} is damaged: {error}. Run `entrosweep verify --reset` on it.") from None


def _local(job: Job, workers: int) -> AbstractContextManager[Pool]:
    from entrosweep.execution.local import local_pool

    return local_pool(job, workers)


def _pool(
    job: Job, backlogs: Sequence[Backlog], route: Route | None, workers: int | None
) -> AbstractContextManager[Pool]:
    sweep, blocks = job.sweep, sum(len(backlog.blocks) for backlog in backlogs)
    seconds = sum(backlog.cells * backlog.group.cell_seconds for backlog in backlogs)
    trusted = not (sweep.model.is_function or sweep.files.modules or sweep.timeout)
    if not blocks or (trusted and not route and not workers and seconds < INLINE_SECONDS):
        return contextlib.closing(InlinePool(job))
    return route(job) if route else _local(job, workers or min(cpus(), blocks))


def _commit(study: Study, job: Job) -> Receipt:
    """Shards take turns. One that finds the store ready goes straight on, and the first records the run."""
    share = job.share
    while True:
        with contextlib.suppress(Held), contextlib.ExitStack() as stack:
            if share.count > 1:
                if share.index and study.is_current:
                    return Receipt()
                stack.enter_context(leases.held(study.backend, share.catalog, share.catalog.new_lease()))
            study.refresh()
            if study.probes():
                raise RunError(f"{study.backend.url} changed while this run was starting. Run it again.")
            if share.index and study.is_current:
                return Receipt()
            with study.backend.writer(job.lease, "catalog") as write:
                return study.commit(write, keep_pilots=share.count == 1)
        time.sleep(random.SystemRandom().uniform(0.05, 0.5))
        study.refresh()
