"""One group of a store with the part of it that is selected, and how groups are joined."""

import json
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from entrosweep.analysis.statuses import ABSENT
from entrosweep.core.model import Array

TASK_VALUES = 1 << 20
"""In one piece of a chunked computation."""


@dataclass(frozen=True)
class Group:
    structure: Mapping[str, Any]
    data: xr.Dataset
    picks: Mapping[str, Array] = field(default_factory=dict)
    """The selected positions along each dimension that has been narrowed."""

    def labels(self, name: str) -> Array:
        """The selected values of a structural parameter or a one-dimensional coordinate."""
        if name in self.structure:
            return np.array([self.structure[name]])
        variable = self.data.variables[name]
        values: Array = variable.values[self.picks.get(str(variable.dims[0]), slice(None))]
        return values

    def narrowed(self, dim: str, keep: Array) -> "Group":
        positions = self.picks.get(dim, np.arange(self.data.sizes[dim]))
        return replace(self, picks={**self.picks, dim: positions[keep]})

    def along_cases(self, constants: xr.Dataset) -> xr.Dataset:
        """Constants repeated for each selected case, with the cases' parameters as coordinates."""
        cases = self.read(["case"], False)
        return constants.expand_dims(case=cases.sizes["case"]).assign_coords(cases.coords)

    def size(self, name: str) -> int:
        sizes = self.data.variables[name].sizes if name in self.data.variables else {}
        return math.prod([len(self.picks[str(d)]) if d in self.picks else n for d, n in sizes.items()])

    def read(self, names: Sequence[str], chunked: bool) -> xr.Dataset:
        """The selected part of some variables, still lazy."""
        data = self.data[[name for name in names if name in self.data.variables]]
        for name in list(data.data_vars) if chunked else ():
            if (variable := data.variables[name]).chunks is None and name != "status":
                data[name] = variable.chunk(_task_chunks(variable))
        return data.isel({dim: _indexer(picks) for dim, picks in self.picks.items()}, missing_dims="ignore")


def _task_chunks(variable: xr.Variable) -> dict[Hashable, int]:
    """Whole numbers of the store's chunks, enough to be worth a task."""
    stored = variable.encoding.get("preferred_chunks", {})
    chunks = {dim: stored.get(dim, 1) for dim in variable.dims}
    for dim in reversed(variable.dims):
        multiple = max(1, TASK_VALUES // math.prod(chunks.values()))
        chunks[dim] = min(variable.sizes[dim], chunks[dim] * multiple)
    return chunks


def _indexer(positions: Array) -> slice | Array:
    return slice(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions


def structure_of(node: xr.DataTree) -> dict[str, Any]:
    """A structural parameter of `[cases]` is no axis, but a coordinate along `case`."""
    values = json.loads(node.attrs.get("structure", "{}"))
    return {name: value for name, value in values.items() if name not in node.coords}


def _concat(parts: Sequence[xr.Dataset], dim: str) -> xr.Dataset:
    texts = {name: "" for name, values in parts[0].data_vars.items() if values.dtype.kind == "T"}
    padding = {"status": ABSENT, "selected": False, **texts}
    return xr.concat(
        parts, dim, data_vars="all", coords="minimal", compat="no_conflicts", join="outer", fill_value=padding
    )


def join(parts: list[tuple[Mapping[str, Any], xr.Dataset]], names: Sequence[str]) -> xr.Dataset:
    """Make a dimension of each of the structural parameters `names`, from each group's structure and data."""
    if not names:
        return parts[0][1] if len(parts) == 1 else _concat([data for _, data in parts], "case").sortby("case")
    by_label: dict[Any, list[tuple[Mapping[str, Any], xr.Dataset]]] = {}
    for part in parts:
        by_label.setdefault(part[0][names[0]], []).append(part)
    order = list(by_label) if any(isinstance(label, str) for label in by_label) else sorted(by_label)
    joined = _concat([join(by_label[label], names[1:]) for label in order], names[0])
    return joined.assign_coords({names[0]: order})
