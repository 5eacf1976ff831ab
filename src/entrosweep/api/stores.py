"""Looking after a store: its progress, its failed cells, its health, and the runs that write to it."""

import contextlib
import itertools
import math
import os
import time
from collections import Counter
from typing import Any

from entrosweep.store import catalog, inspection, leases
from entrosweep.store.backend import StoreLike, connect

__all__ = ["failures", "status", "stop", "verify"]


def status(store: StoreLike) -> dict[str, Any]:
    """The store's cells by status, in all and by group, and who is writing to it."""
    backend = connect(os.fspath(store))
    running = [str(holder) for holder in leases.live_holders(backend).values()]
    found = catalog.read(backend)
    with inspection.explaining(backend.url):
        groups = {name: inspection.counts(backend, group) for name, group in found.groups.items()}
    counts = sum(groups.values(), Counter[str]())
    return {
        "store": backend.url,
        "model": found.model,
        "cells": counts.total(),
        "counts": dict(counts),
        "groups": {name: dict(counts) for name, counts in groups.items() if name},
        "running": running,
        "ended_with": inspection.ending(backend),
    }


def failures(store: StoreLike, limit: int | None = None) -> list[dict[str, Any]]:
    """The failed cells, each with its status, its parameters and its message."""
    backend = connect(os.fspath(store))
    each = (inspection.failures(backend, group) for group in catalog.read(backend).groups.values())
    with inspection.explaining(backend.url):
        return list(itertools.islice(itertools.chain.from_iterable(each), limit))


def verify(store: StoreLike, reset: bool = False) -> list[dict[str, Any]]:
    """Read everything, and list the damage. With `reset`, the damaged blocks' cells become pending."""
    backend = connect(os.fspath(store))
    catalog.read(backend)
    report = []
    with contextlib.ExitStack() as stack:
        if reset:
            write = stack.enter_context(leases.sole_writer(backend))
        for group in catalog.read(backend).groups.values():
            found = list(inspection.damage(backend, group))
            if found and not any(group.written_blocks(backend)):  # its folder was deleted
                if reset:
                    catalog.drop(backend, write, group)
                cells = math.prod(group.tiling.shape)
                report.append(
                    {"what": f"the group {group.name or '/'} is missing", "cells": cells, "reset": reset}
                )
                continue
            for damage in found:
                block = damage.block
                if reset and block:
                    group.reset_block(backend, write, block)
                report.append(
                    {"what": damage.what, "cells": block.size if block else 0, "reset": bool(reset and block)}
                )
    return report


def stop(store: StoreLike) -> list[str]:
    """End the runs that write to a store, wherever they are, and say which they were."""
    backend = connect(os.fspath(store))
    catalog.read(backend)
    holders, deadline = leases.ask_to_stop(backend), time.monotonic() + leases.SILENT_SECONDS
    while leases.live_holders(backend):
        if (
            time.monotonic() > deadline
        ):  # a frozen driver cannot answer, but without its lease it cannot write
            for lease in leases.live_holders(backend):
                backend.remove(lease)
        time.sleep(0.1)
    return [str(holder) for holder in holders]
