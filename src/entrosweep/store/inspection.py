"""Looking through a store: counts by status, the failed cells, and damage."""

import contextlib
import errno
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from entrosweep.core.errors import RunError
from entrosweep.core.model import Array
from entrosweep.core.status import FAILURES, Status
from entrosweep.planning.blocks import Block
from entrosweep.store.arrays import Damaged
from entrosweep.store.backend import PRIVATE, Backend
from entrosweep.store.groups import STATUS, Group

_ENDING = f"{PRIVATE}/ending"


def tally(status: Array) -> Counter[str]:
    return Counter({Status(code).word: n for code, n in enumerate(np.bincount(status).tolist()) if n})


def counts(backend: Backend, group: Group) -> Counter[str]:
    found: Counter[str] = Counter()
    for _, status in group.statuses(backend):
        found.update(tally(status))
    found[Status.PENDING.word] += int(np.prod(group.tiling.shape)) - found.total()
    return +found


def failures(backend: Backend, group: Group) -> Iterator[dict[str, Any]]:
    """Each failed cell, with its parameters and its message."""
    coordinates: dict[str, Array] = {}
    for block, status in group.statuses(backend):
        rows = np.flatnonzero(np.isin(status, FAILURES))
        if not len(rows):
            continue
        coordinates = coordinates or {name: group.read(backend, name) for name in group.swept}
        messages, at = (
            group.messages(backend, block),
            dict(zip(group.dims, block.positions(rows), strict=True)),
        )
        columns = {
            k: v[tuple(at[dim] for dim in group.arrays[k].dims)].tolist() for k, v in coordinates.items()
        }
        for i, row in enumerate(rows.tolist()):
            parameters = {**group.structure, **{name: column[i] for name, column in columns.items()}}
            yield {
                "status": Status(status[row]).word,
                "parameters": parameters,
                "message": messages.get(row, ""),
            }


@dataclass(frozen=True)
class Damage:
    group: Group
    block: Block | None
    """None for a coordinate or a constant."""
    what: str


def damage(backend: Backend, group: Group) -> Iterator[Damage]:
    """Reads every chunk that a status vouches for, and every coordinate and constant."""
    for name in (name for name in group.arrays if name not in (*group.outputs, STATUS)):
        try:
            group.read(backend, name)
        except Damaged as error:
            yield Damage(group, None, str(error))
    for block in group.written_blocks(backend):
        try:
            if (status := group.status(backend, block)).any():
                group.read_block(backend, block, status)
        except Damaged as error:
            yield Damage(group, block, str(error))


def note_ending(backend: Backend, message: str) -> None:
    """Keep the reason why a run with no terminal ended, for `status` to show."""
    backend.create(f"{_ENDING}/message", message.encode())


def ending(backend: Backend) -> str | None:
    return (backend.get(f"{_ENDING}/message") or b"").decode() or None


def forget_ending(backend: Backend) -> None:
    if ending(backend):
        backend.remove(_ENDING)


@contextlib.contextmanager
def explaining(store: str) -> Iterator[None]:
    """Turn the faults of a store or its disk into a message with the remedy."""
    try:
        yield
    except OSError as error:
        remedy = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Put that right"
        raise RunError(
            f"{store} could not be used: {error}. {remedy}, and the same command carries on."
        ) from None
    except Damaged as error:
        raise RunError(f"{store} is damaged: {error}. Run `entrosweep verify --reset` on it.") from None
