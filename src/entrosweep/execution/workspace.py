"""What a worker knows about one run."""

import threading
from dataclasses import dataclass
from functools import cached_property, lru_cache

from entrosweep.core.digests import code_digest
from entrosweep.core.errors import RunError
from entrosweep.core.model import Layout
from entrosweep.execution.isolation import Child
from entrosweep.execution.problems import Answer, Failure, Request, answer, release
from entrosweep.planning.grid import Grid
from entrosweep.planning.sweep import Sweep, structure_key
from entrosweep.store import catalog
from entrosweep.store.backend import HOLDER, Backend, connect
from entrosweep.store.groups import Group
from entrosweep.store.leases import Share


@dataclass(frozen=True)
class Job:
    """Sent to each worker once. It holds the store's address, and never a connection or a credential."""

    sweep: Sweep
    share: Share
    lease: str
    retry: bool
    code: str = code_digest("")


class Workspace:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._children: dict[int, Child] = {}
        self.group = lru_cache(4)(self._group)

    @cached_property
    def backend(self) -> Backend:
        return connect(self.job.sweep.store)

    def sees_store(self) -> bool:
        return self.backend.get(f"{self.job.lease}/{HOLDER}") is not None

    @cached_property
    def _catalog(self) -> catalog.Catalog:
        if not self.sees_store():
            raise RunError(unshared(self.job.sweep.store, "A worker"))
        return catalog.read(self.backend)

    def _group(self, name: str, shape: tuple[int, ...]) -> tuple[Group, Grid, Layout]:
        group = self._catalog.groups.get(name)
        if group is None or group.tiling.shape != shape:
            raise RunError("A worker's file system shows an older state of the store. Run again in a minute.")
        return group, self._grid(group), group.layout(self.backend)

    def _grid(self, group: Group) -> Grid:
        return Grid.of(self.job.sweep, group.structure, self._catalog.cases, {}, group.labels(self.backend))

    def grids(self) -> list[tuple[Group, Grid]]:
        """The sweep's groups, in its order."""
        groups = {structure_key(group.structure): group for group in self._catalog.groups.values()}
        ordered = (groups[structure_key(structure)] for structure in self.job.sweep.structures())
        return [(group, self._grid(group)) for group in ordered]

    def answer(self, request: Request, isolated: bool) -> Answer | Failure:
        sweep = self.job.sweep
        if not isolated:
            return answer(sweep, request)
        return self._children.setdefault(threading.get_ident(), Child(sweep, sweep.timeout)).answer(request)

    def close(self) -> None:
        for child in list(self._children.values()):
            child.close()
        release(self.job.sweep)


def unshared(store: str, who: str) -> str:
    return (
        f"{who} does not see the store at {store}, and would write to a disk of its own. "
        "Put the store on a shared file system, or on S3."
    )
