"""A sweep set against its store: what must be made, extended or discarded before any cell is solved."""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Layout
from entrosweep.execution import changes
from entrosweep.execution.backlog import Backlog, surveys
from entrosweep.execution.changes import Change, Policy
from entrosweep.execution.pilots import Pilot, Probe, compile_notice, measured
from entrosweep.execution.problems import narrowed, prepared
from entrosweep.planning.blocks import MAX_BLOCKS, ROOM_BYTES, Tiling, cells_per_block
from entrosweep.planning.grid import Grid, merged_cases
from entrosweep.planning.labels import group_name
from entrosweep.planning.sweep import Structure, Sweep, structure_key
from entrosweep.store import catalog
from entrosweep.store.backend import connect
from entrosweep.store.groups import STATUS, Group
from entrosweep.store.leases import Share

MAX_CELL_BYTES = 1 << 30


@dataclass(frozen=True)
class Part:
    """One group of the sweep."""

    name: str
    grid: Grid
    stored: Group | None
    layout: Layout | None
    """The stored one, if there is one."""
    current: Layout | None
    """The one that a built-in model gives now."""


class Study:
    """It only reads. `revision` does the writing."""

    def __init__(self, sweep: Sweep, policy: Policy, sharded: bool = False) -> None:
        self.sharded, self.recorded = sharded, False
        self.sweep, self.policy, self.backend = sweep, policy, connect(sweep.store)
        self.pilots: dict[str, Pilot] = {}
        self._layouts: dict[str, Layout] = {}
        self._groups: dict[str, Group] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read the store, and raise `InputError` if this sweep may not go into it."""
        sweep, self.old = self.sweep, catalog.find(self.backend)
        self.kept: dict[str, Group] = {}
        if self.old:
            changes.check_same_sweep(self.old, sweep)
            if self.policy is not Policy.RECOMPUTE:
                # A group with no outputs is tried afresh, but not once this run or its fellows have made it.
                ours = self.recorded or (self.sharded and self.old.sweep == sweep.record())
                barren = {name for name, pilot in self.pilots.items() if ours and not pilot.layout.outputs}
                self.kept = {k: group for k, group in self.old.groups.items() if group.outputs or k in barren}
        self.cases = merged_cases(self.old.cases if self.old and self.kept else [], sweep)
        by_structure = {structure_key(group.structure): group for group in self.kept.values()}
        order = next((list(group.structure) for group in self.kept.values()), [])
        found: list[Change] = []
        self.parts, self._groups = [], {}
        with compile_notice(sweep):
            for structure in sweep.structures():
                ordered = {name: structure[name] for name in order if name in structure} | dict(structure)
                self.parts.append(self._part(ordered, by_structure.get(structure_key(structure)), found))
        if self.old and self.holds_results:
            found = [*changes.of_sweep(self.old, sweep), *found]
        self.changes = list(dict.fromkeys(found))
        changes.enforce(self.changes, self.policy, sweep)

    def _part(self, structure: Structure, stored: Group | None, found: list[Change]) -> Part:
        sweep, name = self.sweep, stored.name if stored else group_name(structure)
        if not sweep.model.is_function and name not in self._layouts:
            with _within(sweep, name):
                self._layouts[name] = prepared(sweep, structure).layout
                narrowed(self._layouts[name], sweep.outputs)
        now = self._layouts.get(name)
        wildcards = now.wildcards if now else {}
        labels, layout = None, None
        if stored:
            labels, layout = stored.labels(self.backend), stored.layout(self.backend)
            found += changes.of_outputs(stored, layout, sweep, now) if stored.outputs else ()
            changes.enforce(list(changes.of_labels(labels, sweep.axes)), self.policy, sweep)
        grid = Grid.of(sweep, structure, self.cases, wildcards, labels)
        with _within(sweep, name):
            grid.excluded(np.zeros((len(grid.shape), 1), int))  # refuses a condition that makes no sense
        if now and not stored and name not in self.pilots:
            self.pilots[name] = measured(grid, narrowed(now, sweep.outputs))
        return Part(name, grid, stored, layout, now)

    def probes(self) -> dict[str, Probe]:
        runs = len(self.old.runs) if self.old else 0
        new = [part for part in self.parts if not part.stored and part.name not in self.pilots]
        return {part.name: Probe(part.grid.structure, self.cases, runs) for part in new}

    @property
    def ready(self) -> list[Part]:
        """The groups that exist or can be made: all but those that wait for a probe."""
        return [part for part in self.parts if part.stored or part.name in self.pilots]

    @property
    def holds_results(self) -> bool:
        return self.old is not None and any(group.outputs for group in self.old.groups.values())

    def group(self, part: Part) -> Group:
        """The group as it will be once it is committed."""
        if part.stored and part.stored.tiling.shape == part.grid.shape:
            return part.stored
        if part.name not in self._groups:
            with _within(self.sweep, part.name):
                self._groups[part.name] = self._new_group(part)
        return self._groups[part.name]

    def layout(self, part: Part) -> Layout:
        layout = part.layout or self.pilots[part.name].layout
        return narrowed(layout, self.sweep.outputs) if layout.outputs and not part.stored else layout

    def _new_group(self, part: Part) -> Group:
        grid, layout = part.grid, self.layout(part)
        if part.stored:
            tiling, seconds = Tiling(grid.shape, part.stored.tiling.chunks), part.stored.cell_seconds
        else:
            seconds = self.pilots[part.name].cell_seconds
            cells = cells_per_block(grid.size, layout.cell_bytes, seconds)
            tiling = grid.tiling(cells, room=ROOM_BYTES // layout.cell_bytes)
        if layout.cell_bytes > MAX_CELL_BYTES:
            raise InputError(f"one cell's outputs take {layout.cell_bytes:,} bytes; the limit is 1 GiB.")
        if len(tiling) > 8 * MAX_BLOCKS:
            raise InputError(
                f"it needs {len(tiling):,} blocks; the limit is {8 * MAX_BLOCKS:,}. Split the sweep."
            )
        coordinates = grid.coordinates()
        whole = part.stored.all_outputs if part.stored else self.sweep.outputs is None
        _check_names([*coordinates, *layout.coordinates, *layout.constants, *layout.outputs, STATUS])
        return Group.of(part.name, grid.structure, coordinates, tiling, layout, seconds, whole)

    def backlogs(self, share: Share, retry: bool) -> list[Backlog]:
        unmade = {part.name for part in self.parts if not part.stored}
        return surveys(
            self.backend, ((self.group(part), part.grid) for part in self.ready), share, retry, unmade
        )

    def check_room(self, backlogs: Iterable[Backlog]) -> None:
        needed = sum(backlog.cells * backlog.group.cell_bytes for backlog in backlogs)
        if self.sweep.exclude and needed > (self.backend.free_bytes() or math.inf):
            needed -= sum(part.grid.count_excluded() * self.group(part).cell_bytes for part in self.ready)
        with _within(self.sweep, ""):
            self._check_room(needed - sum(math.prod(g.tiling.shape) * g.cell_bytes for g in self.dropped()))

    def _check_room(self, needed: int) -> None:
        free = self.backend.free_bytes()
        if free is not None and needed > free:
            raise InputError(
                f"its cells need {needed / 1e9:,.2f} GB, and the disk of {self.sweep.store} "
                f"has {free / 1e9:,.2f} GB free. Keep fewer `outputs`, shorten an axis, or use another store."
            )

    def dropped(self) -> list[Group]:
        return [
            group for name, group in (self.old.groups if self.old else {}).items() if name not in self.kept
        ]

    @property
    def is_current(self) -> bool:
        """The store needs no change for this sweep's cells to go into it."""
        return not self.changes and all(part.stored is self.group(part) for part in self.ready)

    def committed(self, groups: Mapping[str, Group]) -> None:
        """From now on the store holds this sweep, and later commits only add groups to it."""
        self.policy, self.recorded = Policy.STOP, True
        self.parts = [replace(part, stored=groups.get(part.name)) for part in self.parts]


@contextlib.contextmanager
def _within(sweep: Sweep, group: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{sweep.origin}{group and f' at {group}'}: {error}") from None


def _check_names(names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{name!r} names two of the parameters, outputs and dimensions. Rename one.")
        if not re.fullmatch(r"(?!\.|__|zarr\.json$)[^/\\\s\x00]{1,200}", name):
            raise InputError(
                f"{name!r} cannot name a stored variable. Avoid slashes, spaces and a leading . or __."
            )
