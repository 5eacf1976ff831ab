"""One group's cells: its dimensions in the store's order, and the parameter values at each position."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from entrosweep.core.model import Array, Cells, Variable, is_text
from entrosweep.planning.blocks import MAX_BLOCK_CELLS, Block, Tiling, chunk_shape, with_room
from entrosweep.planning.labels import extended
from entrosweep.planning.sweep import Structure, Sweep, structure_key

Cases = Sequence[Mapping[str, Any]]
"""Every case that a store has seen. A case's label is its place in this list."""

DESIGN_DIMENSIONS = {
    "case": "number of the case",
    "sample": "number of the sample point",
    "matrix": "Sobol matrix: A, B, or A with this factor taken from B",
}


def merged_cases(known: Cases, sweep: Sweep) -> Cases:
    return list({structure_key(case): case for case in [*known, *sweep.cases]}.values())


@dataclass(frozen=True)
class Grid:
    sweep: Sweep
    structure: Structure
    cases: Cases
    labels: Mapping[str, Array]
    active: Mapping[str, Array]
    """Which labels the sweep has now. The others were removed from it, and stay in the store."""

    @classmethod
    def of(
        cls,
        sweep: Sweep,
        structure: Structure,
        cases: Cases,
        wildcards: Mapping[str, Sequence[str]],
        stored: Mapping[str, Array] | None = None,
    ) -> "Grid":
        """The sweep's grid for one group, laid over the labels that the store has for it."""
        own = {name: labels for name, labels in sweep.axes.items() if name not in structure}
        for name in [name for name, labels in own.items() if not len(labels)]:
            own[name] = stored[name] if stored and name not in wildcards else np.sort(wildcards[name])
        if sweep.cases:
            numbers = {structure_key(case): number for number, case in enumerate(cases)}
            own["case"] = np.sort([numbers[structure_key(case)] for case in sweep.cases_of(structure)])
        if sweep.sample:
            own |= sweep.sample.dimensions
        merged = {name: extended(labels, own[name]) for name, labels in (stored or own).items()}
        labels, active = ({name: pair[i] for name, pair in merged.items()} for i in (0, 1))
        return cls(sweep, structure, cases, labels, active)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.labels.values())

    @cached_property
    def size(self) -> int:
        """The number of cells in the sweep."""
        return math.prod(int(active.sum()) for active in self.active.values())

    @cached_property
    def _fixed(self) -> dict[str, Any]:
        return self.sweep.settings(self.structure)

    @cached_property
    def _case_columns(self) -> dict[str, Array]:
        return {name: np.array([case[name] for case in self.cases]) for name in (self.cases or [{}])[0]}

    @cached_property
    def _whole_numbers(self) -> set[str]:
        """These reach the model as integers, even if a fraction once turned the stored labels to floats."""
        first_case = (self.sweep.cases or [{}])[0]
        axes = {name for name, labels in self.sweep.axes.items() if labels.dtype.kind == "i"}
        return axes | {name for name, value in first_case.items() if type(value) is int}

    def tiling(self, cells: int, room: int = 0) -> Tiling:
        """Blocks of at most so many cells. A grid smaller than `room` gets chunks that reach past its end."""
        ranks = [self.sweep.swept[name].together if name in self.sweep.axes else 0 for name in self.labels]
        chunks = chunk_shape(self.shape, ranks, cells)
        if self.size < min(cells, room):
            numeric = [i for i, labels in enumerate(self.labels.values()) if not is_text(labels)]
            counts = [
                i
                for i, labels in enumerate(self.labels.values())
                if i in numeric and labels[-1] == len(labels) - 1
            ]
            chunks = with_room(chunks, [*counts, *numeric, *counts], min(cells, room))  # counts grow the most
        return Tiling(self.shape, chunks)

    def cells(self, positions: Array) -> Cells:
        at = {
            name: labels[index] for (name, labels), index in zip(self.labels.items(), positions, strict=True)
        }
        swept = {name: column for name, column in at.items() if name in self.sweep.axes}
        swept |= {
            k: column[at["case"]] for k, column in self._case_columns.items() if k not in self.structure
        }
        swept |= {name: swept[name].astype(int) for name in self._whole_numbers & swept.keys()}
        if sample := self.sweep.sample:
            swept |= {name: sample.values(name, at["sample"], at.get("matrix")) for name in sample.factors}
        return Cells(positions.shape[1], swept, self._fixed)

    def active_rows(self, block: Block) -> Array:
        """Those of a block's cells that are in the sweep."""
        if self.size == math.prod(self.shape):
            return np.arange(block.size)
        masks = (active[part] for active, part in zip(self.active.values(), block.slices, strict=True))
        return np.flatnonzero(reduce(np.logical_and.outer, masks))

    def active_counts(self, tiling: Tiling) -> Array:
        """The number of those cells in every block."""
        counts = (
            np.add.reduceat(active, np.arange(0, len(active), chunk), dtype=np.int32)
            for active, chunk in zip(self.active.values(), tiling.chunks, strict=True)
        )
        return reduce(np.multiply.outer, counts, np.ones(1, np.int32)).ravel()

    def excluded(self, positions: Array) -> Array:
        excluded = np.zeros(positions.shape[1], bool)
        if self.sweep.exclude:
            values = {**self._fixed, **self.cells(positions).swept}
            for condition in self.sweep.exclude:
                excluded |= condition(values)
        return excluded

    def count_excluded(self) -> int:
        """Looks only along the dimensions that the conditions depend on."""
        named = {name for condition in self.sweep.exclude for name in condition.names}
        used = named | ({"case"} if named & set(self._case_columns) else set())
        if self.sweep.sample and named & set(self.sweep.sample.factors):
            used |= {"sample", "matrix"}
        places = [
            np.flatnonzero(active)[: None if name in used else 1] for name, active in self.active.items()
        ]
        shape = tuple(len(place) for place in places)
        tiling, count = Tiling(shape, chunk_shape(shape, [0] * len(shape), MAX_BLOCK_CELLS)), 0
        for block in map(tiling.block, range(len(tiling))):
            positions = block.positions(np.arange(block.size))
            for row, place in zip(positions, places, strict=True):
                row[:] = place[row]
            count += int(self.excluded(positions).sum())
        return count * self.size // math.prod(shape)

    def coordinates(self) -> dict[str, Variable]:
        """The labels of every dimension, and the values of the cases' and the sample's parameters."""

        def variable(name: str, dims: tuple[str, ...], values: Array) -> Variable:
            if parameter := self.sweep.swept.get(name):
                return Variable(
                    parameter.help.partition(". ")[0].rstrip("."), dims, parameter.units, values=values
                )
            return Variable(DESIGN_DIMENSIONS[name], dims, values=values)

        found = {name: variable(name, (name,), labels) for name, labels in self.labels.items()}
        for name, column in self._case_columns.items():
            found[name] = variable(name, ("case",), column[self.labels["case"]])
        if self.sweep.sample:
            points, matrix = self.labels["sample"], self.labels.get("matrix")
            sample = self.sweep.sample.holding(len(points))
            for name in sample.factors:
                values = sample.values(name, points if matrix is None else points[:, None], matrix)
                found[name] = variable(name, tuple(sample.dimensions), values)
        return found
