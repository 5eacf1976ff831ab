"""Planning, running and opening sweeps."""

from __future__ import annotations

import contextlib
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from entrosweep.core.errors import InputError
from entrosweep.execution import session
from entrosweep.execution.changes import Policy
from entrosweep.execution.problems import release
from entrosweep.planning.sweep import Sweep
from entrosweep.spec.loading import SweepLike, load, load_cell
from entrosweep.store.backend import StoreLike
from entrosweep.store.inspection import explaining

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

    from entrosweep.execution.job_arrays import Submission

__all__ = ["execute", "open", "plan", "run", "solve", "submit"]

MAX_WORKERS = 4096
_DASK_CHUNKS: Mapping[str, int] = {}

log = logging.getLogger("entrosweep")


def run(sweep: SweepLike, store: StoreLike | None = None, **options: Any) -> xr.DataTree:
    """Solve what is pending in a sweep, given as a file or a dict, and open its store.

    The options are those of `execute`. Cells that failed raise a warning, and their status says why.
    """
    summary = execute(sweep, store, **options)
    if summary.unanswered and not options.get("detach"):
        counts = ", ".join(f"{count:,} {status}" for status, count in summary.counts.items())
        warnings.warn(
            "\n".join([f"Not every cell has an answer: {counts}.", *summary.errors[:1]]), stacklevel=2
        )
    return open(summary.store)


def execute(
    sweep: SweepLike,
    store: StoreLike | None = None,
    *,
    workers: int | None = None,
    client: Client | None = None,
    scheduler: str | None = None,
    shard: tuple[int, int] | None = None,
    retry: bool = False,
    accept_changes: bool = False,
    recompute: bool = False,
    detach: bool = False,
    timeout: float | None = None,
    cluster: Mapping[str, Any] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> session.Summary:
    """Solve what is pending in a sweep, and return the counts by status.

    The work goes to `client` or `scheduler` if one is given; else to `workers` local processes; else to the
    queue of the `[cluster]` table, whose keys `cluster` overrides; else to one local process for each CPU.
    `shard` is (index, count). `progress` is called with the cells done and the cells to do.
    """
    standing = client is not None or scheduler is not None
    if sum(choice is not None for choice in (workers, client, scheduler, cluster or None)) > 1:
        raise InputError("Give only one of workers, scheduler, client and the queue's options.")
    _check_workers(workers)
    if shard and not 0 <= shard[0] < shard[1]:
        raise InputError(f"There is no shard {shard[0]}/{shard[1]}. Shards count from 0.")
    if shard and shard[1] > 1 and recompute:
        raise InputError("Each shard would discard the others' work. Use `entrosweep submit --recompute`.")
    if detach and not standing:
        raise InputError("--detach needs a cluster that outlives this command. Give --scheduler.")
    with contextlib.ExitStack() as stack:
        policy = _policy(accept_changes, recompute)
        loaded = stack.enter_context(_loaded(load(sweep, store, timeout, cluster)))
        route: session.Route | None = None
        hand_over = None
        if standing:
            from entrosweep.execution import standing as dask_cluster

            client = client or stack.enter_context(dask_cluster.connected(str(scheduler)))
            route = partial(dask_cluster.standing_pool, client)
            hand_over = partial(dask_cluster.hand_over, client) if detach else None
        elif loaded.queue and not workers and not shard:
            from entrosweep.execution import queues

            if queues.is_available(loaded.queue):
                route = partial(queues.queue_pool, loaded.queue)
            elif cluster:
                raise InputError(f"This machine has no {loaded.queue.kind} queue. Run from a login node.")
            else:
                log.warning(f"This machine has no {loaded.queue.kind} queue, so the sweep runs here.")
        return session.run(
            loaded,
            route=route,
            workers=workers,
            shard=shard or (0, 1),
            policy=policy,
            retry=retry,
            progress=progress or (lambda done, total: None),
            hand_over=hand_over,
        )


def plan(sweep: SweepLike, store: StoreLike | None = None, *, workers: int | None = None) -> dict[str, Any]:
    """The cells that are new and done, and the time, memory and disk expected. It writes nothing."""
    from entrosweep.execution.forecast import forecast

    _check_workers(workers)
    with _loaded(load(sweep, store)) as loaded, explaining(loaded.store):
        return forecast(loaded, workers)


def submit(
    sweep: StoreLike,
    store: StoreLike | None = None,
    *,
    retry: bool = False,
    accept_changes: bool = False,
    recompute: bool = False,
    dry_run: bool = False,
    cluster: Mapping[str, Any] | None = None,
) -> Submission:
    """Hand what is left of a sweep file to Slurm, as an array of shards."""
    from entrosweep.execution import job_arrays

    with _loaded(load(os.fspath(sweep), store, None, cluster)) as loaded, explaining(loaded.store):
        if loaded.queue is None:
            raise InputError(f"{sweep} has no [cluster] table. Add one, or give --jobs.")
        return job_arrays.submit(loaded, _policy(accept_changes, recompute), retry, dry_run)


def open(store: StoreLike, chunks: Any = _DASK_CHUNKS) -> xr.DataTree:
    """A store as a lazy tree, with its labels sorted. `chunks=None` reads without Dask."""
    from entrosweep.store.reading import open_tree

    return open_tree(os.fspath(store), chunks)


def solve(model: str | Callable[..., Any], /, **parameters: Any) -> xr.Dataset:
    """One cell, with no store and no cluster. A list for a parameter that takes one number is an axis.

    `seed` and `outputs` are as in a sweep file, unless your function has parameters of those names.
    """
    from entrosweep.execution.memory import solve_in_memory

    with _loaded(load_cell(model, parameters)) as loaded:
        return solve_in_memory(loaded)


@contextlib.contextmanager
def _loaded(sweep: Sweep) -> Iterator[Sweep]:
    try:
        yield sweep
    finally:
        release(sweep)


def _check_workers(workers: int | None) -> None:
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers is {workers}; expected from 1 to {MAX_WORKERS}.")


def _policy(accept_changes: bool, recompute: bool) -> Policy:
    if accept_changes and recompute:
        raise InputError("--accept-changes keeps the old cells and --recompute discards them. Give one.")
    return Policy.ACCEPT if accept_changes else Policy.RECOMPUTE if recompute else Policy.STOP
