"""A tree of groups seen as one sweep, in which a structural parameter is an axis like any other."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from entrosweep.analysis import labels as labelling
from entrosweep.analysis.groups import Group, join, structure_of
from entrosweep.analysis.statuses import SOLVED, among
from entrosweep.core.errors import InputError, suggestion
from entrosweep.core.model import Array

EAGER_VALUES = 1 << 23
"""A larger selection is worked through chunk by chunk."""

MAX_VALUES = 1 << 28
"""Of what must be in memory at once."""

REPEATS = ("replicate", "scenario", "sample", "matrix")
"""Dimensions along which cells are draws of one experiment."""


@dataclass(frozen=True)
class Study:
    """Some or all of a sweep's cells. Nothing but labels is read until it is asked for."""

    groups: Sequence[Group]
    attrs: Mapping[Any, Any]
    held: Mapping[str, Any] = field(default_factory=dict)
    """The axes of which a single label was asked for."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, tree: xr.DataTree) -> "Study":
        groups = [
            Group(structure_of(node), node.to_dataset())
            for node in tree.subtree
            if "status" in node.data_vars
        ]
        if not groups:
            raise InputError("These are not the results of a sweep: no group has a `status`.")
        return cls(groups, tree.root.attrs)

    @property
    def model(self) -> str:
        return str(self.attrs.get("model", ""))

    @cached_property
    def sweep(self) -> dict[str, Any]:
        return dict(json.loads(self.attrs.get("sweep", "{}")))

    @property
    def structural(self) -> list[str]:
        return list(self.groups[0].structure)

    @cached_property
    def axes(self) -> list[str]:
        """The dimensions of the sweep, structural ones first."""
        return [*self.structural, *map(str, self.groups[0].data.variables["status"].dims)]

    @cached_property
    def variables(self) -> dict[str, xr.Variable]:
        """Each output, constant and coordinate, as the first group that has it holds it."""
        found: dict[str, xr.Variable] = {}
        for group in self.groups:
            found |= {str(name): item for name, item in group.data.variables.items() if name not in found}
        return found

    @cached_property
    def coordinates(self) -> list[str]:
        return list(dict.fromkeys(str(name) for group in self.groups for name in group.data.coords))

    @cached_property
    def outputs(self) -> list[str]:
        cell = set(self.variables["status"].dims)
        others = {"status", *self.coordinates}
        return [
            name for name, item in self.variables.items() if name not in others and cell <= set(item.dims)
        ]

    @property
    def factors(self) -> list[str]:
        """The parameters that a sample draws."""
        return [
            name for name in self.coordinates if name != "sample" and "sample" in self.variables[name].dims
        ]

    def own_dims(self, name: str) -> list[str]:
        return [str(dim) for dim in self.variables[name].dims if dim not in self.axes]

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.variables:
                known = [key for key in self.variables if key not in self.coordinates]
                raise InputError(f"The store has no variable {name!r}. {suggestion(name, known)}")

    def reserve(self, names: Iterable[str]) -> None:
        """Refuse to give an answer names that the sweep's own coordinates already have."""
        if taken := sorted(set(names) & {*self.structural, *self.coordinates}):
            raise InputError(
                f"This answer has a {taken[0]!r} of its own. Rename that parameter of the sweep."
            )

    def _having(self, name: str) -> list[Group]:
        return [group for group in self.groups if name in group.structure or name in group.data.variables]

    def labels(self, name: str) -> Array:
        """The distinct selected labels in all groups: numbers in order, and words as they come."""
        distinct: Array = pd.unique(np.concatenate([group.labels(name) for group in self._having(name)]))
        return np.sort(distinct) if labelling.is_numeric(distinct) else distinct

    def ragged(self, dims: Iterable[str]) -> list[str]:
        """Those dimensions whose labels differ between groups, as t does with M."""

        def differs(dim: str) -> bool:
            first, *others = (group.labels(dim) for group in self._having(dim))
            return not all(np.array_equal(first, other) for other in others)

        return [dim for dim in dims if dim not in self.structural and differs(dim)]

    def size(self, names: Iterable[str]) -> int:
        return sum(group.size(name) for name in names for group in self.groups)

    def select(self, at: Mapping[str, Any] | None) -> "Study":
        """Narrow by label. A value is a label, a list, a slice, or one of those as typed text."""
        study = self
        for name, wanted in (at or {}).items():
            study = study._select(name, wanted)
        return study

    def _select(self, name: str, wanted: Any) -> "Study":
        known = [*self.structural, *(key for key in self.coordinates if self.variables[key].ndim == 1)]
        if name not in known:
            if np.isscalar(fixed := self.sweep.get("fixed", {}).get(name)):
                labelling.find(name, np.array([fixed]), wanted)
                return self
            hint = "Use a condition for it." if name in self.variables else suggestion(name, known)
            raise InputError(f"The sweep has no axis {name!r}. {hint}")
        chosen, single = labelling.find(name, self.labels(name), wanted)
        groups = []
        for group in self._having(name):
            own = group.labels(name)
            if labelling.is_numeric(own):
                # The same point of t may be rounded differently in two groups.
                keep = np.isin(own, chosen) | (
                    single and own.dtype.kind == "f" and _rounds_to(own, chosen[0])
                )
            else:
                keep = pd.Index(own).astype(str).isin(chosen)
            if keep.any():
                structural = name in group.structure
                groups.append(group if structural else group.narrowed(str(group.data[name].dims[0]), keep))
        notes = self.notes
        if (
            name not in self.structural
            and self.own_dims(name)
            and (lacking := len(self.groups) - len(groups))
        ):
            notes += (f"{lacking} of {len(self.groups)} groups have no such {name} and are left out.",)
        held = {**self.held, name: chosen[0]} if single else self.held
        return Study(groups, self.attrs, held, notes)

    @cached_property
    def _statuses(self) -> list[xr.Dataset]:
        """Read before any output: a running sweep writes it last, so it never promises too much."""
        return [group.read(["status"], False).compute() for group in self.groups]

    @cached_property
    def status(self) -> xr.DataArray:
        return self.join(self._statuses)["status"]

    def parts(self, names: Sequence[str]) -> list[xr.Dataset]:
        """For each group, the selected part of some variables beside `status`."""
        self.require(names)
        names = [name for name in names if name != "status"]
        chunked = self.size(names) > EAGER_VALUES
        return [
            group.read([*names, "status"], chunked).assign(status=status.variables["status"])
            for group, status in zip(self.groups, self._statuses, strict=True)
        ]

    def join(self, parts: Sequence[xr.Dataset]) -> xr.Dataset:
        """One Dataset from one for each group. Labels that a group lacks are padded."""
        if len(parts) > 1 and not any(item.chunks for item in parts[0].data_vars.values()):
            union = {dim: len(self.labels(str(dim))) for dim in parts[0].dims}
            cell = sum(math.prod(union[dim] for dim in item.dims) for item in parts[0].data_vars.values())
            shared = union.get("case", 1) / max(1, parts[0].sizes.get("case", 1))
            refuse_beyond(
                int(len(parts) * cell / shared), MAX_VALUES, "values with the padding between groups"
            )
        structures = [group.structure for group in self.groups]
        if len({tuple(structure.values()) for structure in structures}) < len(structures):
            # These groups share out the cases, so each one's constants belong to its own.
            parts = [
                part if "case" in part.dims else group.along_cases(part)
                for group, part in zip(self.groups, parts, strict=True)
            ]
        return join(list(zip(structures, parts, strict=True)), self.structural)

    def masked(self, data: xr.Dataset) -> xr.Dataset:
        """With NaN in the outputs of every cell that has no result."""
        solved = among(data["status"], SOLVED).variable
        if solved.values.all():
            return data
        return data.assign({name: data[name].where(solved) for name in self.outputs if name in data})

    def gather(self, names: Sequence[str]) -> xr.Dataset:
        """Some variables and `status` over all groups, masked. A large selection stays lazy."""
        if self.size(names) > EAGER_VALUES:
            return self.masked(self.join(self.parts(names)))
        if missing := [name for name in names if name not in self._gathered]:
            data = self.masked(self.join(self.parts(missing))).compute()
            self._gathered.update({name: data[name] for name in [*missing, "status"]})
        return xr.Dataset({name: self._gathered[name] for name in [*names, "status"]})

    @cached_property
    def _gathered(self) -> dict[str, xr.DataArray]:
        """Several figures ask for the same outputs, and each group costs a read."""
        return {}

    def squeezed(self, data: xr.Dataset) -> xr.Dataset:
        """Without the dimensions of which one label was asked for."""
        return data.squeeze([name for name in self.held if data.sizes.get(name) == 1])


def _rounds_to(labels: Array, label: float) -> Array:
    return np.isclose(labels, label, rtol=1e-14, atol=0)


def loaded(data: xr.Dataset) -> xr.Dataset:
    """In memory, unless it is too large for that."""
    refuse_beyond(sum(item.size for item in data.data_vars.values()), MAX_VALUES, "values")
    return data.compute()


def refuse_beyond(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"That is {count:,} {what}, over the limit of {limit:,}. "
            "Select labels with --at, or reduce an axis."
        )


def stack(study: Study, variable: str) -> xr.DataArray:
    """One variable of every group, with each structural parameter as a dimension."""
    study.require([variable])
    chunked = study.size([variable]) > EAGER_VALUES
    return study.join([group.read([variable], chunked) for group in study.groups])[variable]
