"""Making a store ready for a study: discarding, making and extending groups, and recording the run."""

import contextlib
import platform
import random
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import numpy as np

from entrosweep.core.model import Array, Layout, Solution, Variable, fill_value
from entrosweep.execution.changes import Policy, alike
from entrosweep.execution.pilots import Pilot
from entrosweep.execution.study import Part, Study
from entrosweep.execution.tasks import Receipt, merge
from entrosweep.execution.workspace import Job
from entrosweep.planning.blocks import MIN_BLOCK_SECONDS, ravel
from entrosweep.store import catalog, leases
from entrosweep.store.backend import Backend, Write
from entrosweep.store.catalog import Catalog
from entrosweep.store.groups import Group

_LIBRARIES = ("entrosweep", "numpy", "scipy", "numba", "dask", "distributed", "numcodecs", "zarr", "xarray")


def revise(study: Study, job: Job) -> Receipt:
    """Commit the groups that are ready, and return a receipt for the pilots' cells that were kept.

    Shards take turns. One that finds the store ready goes straight on, and the first records the run.
    """
    share = job.share
    while not (share.index and study.is_current):
        with contextlib.suppress(leases.Held), contextlib.ExitStack() as stack:
            if share.count > 1:
                stack.enter_context(leases.held(study.backend, share.catalog, share.catalog.new_lease()))
            study.refresh()
            if share.index and study.is_current:
                break
            with study.backend.writer(job.lease, "catalog") as write:
                return _commit(study, write)
        time.sleep(random.SystemRandom().uniform(0.05, 0.5))
        study.refresh()
    return Receipt()


def discard(study: Study, write: Write) -> Catalog:
    """Delete the groups that are to be made anew, and return the catalog of the rest, with this run in it."""
    sweep, old, kept = study.sweep, study.old, study.kept
    run: dict[str, Any] = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": _versions(),
    }
    if study.changes or study.policy is Policy.RECOMPUTE:
        run |= {"action": study.policy.value, "changes": [change.what for change in study.changes]}
    inputs = {**(old.inputs if old and kept else {}), **sweep.files.digests()}
    runs = [*(old.runs if old else ()), *([] if study.recorded else [run])]
    new = Catalog(sweep.model.name, sweep.fingerprint, sweep.record(), inputs, study.cases, runs, kept)
    if old and (dropped := study.dropped()):
        catalog.commit(write, replace(old, groups=kept) if kept else new)
        for group in dropped:
            catalog.clear(study.backend, group)
    return new


def _commit(study: Study, write: Write) -> Receipt:
    receipt, groups = Receipt(), {part.name: study.group(part) for part in study.ready}
    new = discard(study, write)
    for part in study.ready:
        group, layout = groups[part.name], study.layout(part)
        if part.stored:
            own = _disputed_constants(part) if study.changes else {}
        else:
            catalog.clear(study.backend, group)
            own, pilot = {**layout.coordinates, **layout.constants}, study.pilots[part.name]
            # A shard keeps to its own share, unless the cells are too dear to solve twice.
            if not study.sharded or not group.outputs or pilot.cell_seconds > MIN_BLOCK_SECONDS:
                _keep(study.backend, write, group, layout, pilot)
                for _, solution in pilot.solved:
                    receipt.count(solution)
        if own or group is not part.stored:
            catalog.describe(write, group, part.grid.coordinates() | own)
    catalog.commit(write, replace(new, groups={**new.groups, **groups}))
    study.committed(groups)
    return receipt


def _disputed_constants(part: Part) -> dict[str, Variable]:
    """After accepted changes, a constant that is not true of both the old and the new cells is blanked."""
    blanked = {}
    for name, constant in part.layout.constants.items() if part.layout and part.current else ():
        now = part.current.constants.get(name) if part.current else None
        if now is None or not alike(constant.values, now.values, 1e-7):
            values = np.asarray(constant.values)
            blanked[name] = replace(constant, values=np.full_like(values, fill_value(values.dtype)))
    return blanked


def _keep(backend: Backend, write: Write, group: Group, layout: Layout, pilot: Pilot) -> None:
    by_block: Mapping[int, list[tuple[Array, Solution]]] = defaultdict(list)
    for positions, solution in pilot.solved:
        numbers = ravel(positions // np.array(group.tiling.chunks, int)[:, None], group.tiling.counts)
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            by_block[number].append((positions[:, rows], solution.take(rows)))
    for number, parts in by_block.items():
        block = group.tiling.block(number)
        whole = group.read_block(backend, block, np.zeros(block.size, np.uint8))
        for positions, solution in parts:
            rows = ravel(positions - np.array(block.start, int)[:, None], block.shape)
            merge(whole, rows, solution, layout)
        group.write_block(write, block, whole)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
