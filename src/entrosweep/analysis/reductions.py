"""Statistics along dimensions. All of them pass over NaN, and work on chunked arrays too."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from entrosweep.analysis.groups import TASK_VALUES
from entrosweep.analysis.labels import is_numeric
from entrosweep.core.errors import InputError, suggestion
from entrosweep.core.model import Array

STATISTICS = ("mean", "std", "median", "quantile", "min", "max")
SEARCHES = ("argmin", "argmax")
LEVELS = (0.05, 0.5, 0.95)


@dataclass(frozen=True)
class Step:
    """Statistics over the same dimensions, which stand side by side."""

    kinds: tuple[str, ...]
    dims: tuple[str, ...]
    levels: tuple[float, ...]


def steps(
    reductions: Mapping[str, str | Sequence[str]], levels: Sequence[float], dims: Sequence[str]
) -> list[Step]:
    """Check reductions against the dimensions at hand, and keep the order in which they were given."""
    if not levels or not all(0 <= level <= 1 for level in levels):
        raise InputError(f"Quantile levels lie between 0 and 1, such as 0.05; got {list(levels)}.")
    kinds_by_dims: dict[tuple[str, ...], list[str]] = {}
    for kind, names in reductions.items():
        if kind not in (*STATISTICS, *SEARCHES):
            raise InputError(f"{kind!r} is not a reduction. {suggestion(kind, [*STATISTICS, *SEARCHES])}")
        along = tuple(sorted({names} if isinstance(names, str) else set(names)))
        for dim in along:
            if dim not in dims:
                raise InputError(f"{kind}: there is no dimension {dim!r} to reduce. {suggestion(dim, dims)}")
        if along:
            kinds_by_dims.setdefault(along, []).append(kind)
    reduced = [dim for along in kinds_by_dims for dim in along]
    if twice := [dim for dim in reduced if reduced.count(dim) > 1]:
        raise InputError(f"{twice[0]} is reduced twice. Statistics side by side need the same dimensions.")
    for along, kinds in kinds_by_dims.items():
        if len(kinds) > 1 and set(kinds) & set(SEARCHES):
            raise InputError(f"argmin or argmax along {', '.join(along)} cannot share it with a statistic.")
    return [Step(tuple(kinds), along, tuple(levels)) for along, kinds in kinds_by_dims.items()]


def sorted_quantiles(values: Array, levels: Sequence[float]) -> Array:
    """`numpy.nanquantile` along the last axis, without its Python loop over all the others."""
    ordered = np.sort(values, axis=-1).astype(float, copy=False)
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=-1, keepdims=True) - 1, 0)
    place = last * np.asarray(levels)
    below = np.take_along_axis(ordered, np.floor(place).astype(np.intp), axis=-1)
    above = np.take_along_axis(ordered, np.ceil(place).astype(np.intp), axis=-1)
    with np.errstate(invalid="ignore"):
        return np.where(below == above, below, below * (1 - place % 1) + above * (place % 1))


def _in_whole_lines(values: xr.DataArray, dims: Sequence[str]) -> xr.DataArray:
    """Chunks that span `dims`, cut along the other dimensions so that sorting one needs little memory."""
    if not values.chunks:
        return values
    chunks: dict[Hashable, int] = {}
    room = 2 * TASK_VALUES // math.prod(values.sizes[dim] for dim in dims)
    for dim in reversed([dim for dim in values.dims if dim not in dims]):
        chunks[dim] = max(1, min(room, max(values.chunksizes[dim])))
        room //= chunks[dim]
    return values.chunk(chunks | dict.fromkeys(dims, -1))


def quantiles(values: xr.DataArray, dims: Sequence[str], levels: Sequence[float]) -> xr.DataArray:
    """Quantiles over some dimensions, or none, along a new last dimension `quantile`."""

    def over_core(block: Array) -> Array:
        return sorted_quantiles(block.reshape(*block.shape[: block.ndim - len(dims)], -1), levels)

    new = "quantile_level" if "quantile" in values.coords else "quantile"
    result: xr.DataArray = xr.apply_ufunc(
        over_core,
        _in_whole_lines(values, dims),
        input_core_dims=[list(dims)],
        output_core_dims=[[new]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {new: len(levels)}},
        keep_attrs=True,
    )
    return result.assign_coords({new: list(levels)})


def apply(step: Step, data: xr.Dataset) -> xr.Dataset:
    """Reduce every variable that has the step's dimensions. A search goes by the first variable."""
    for name, values in data.items():
        if values.dtype.kind not in "iufb" and set(step.dims) & set(values.dims):
            raise InputError(f"{name} holds words, so it cannot be reduced along {', '.join(step.dims)}.")
    if step.kinds[0] in SEARCHES:
        return _search(data, step.dims, step.kinds[0])
    result: dict[str, xr.DataArray] = {}
    for name, values in data.items():
        if dims := [dim for dim in step.dims if dim in values.dims]:
            found = {
                k: v for kind in step.kinds for k, v in _statistic(values, kind, dims, step.levels).items()
            }
            for kind, item in found.items():
                long_name = f"{kind} over {', '.join(dims)} of {values.attrs.get('long_name', name)}"
                key = f"{name}_{kind}" if len(found) > 1 else str(name)
                result[key] = item.assign_attrs(values.attrs, long_name=long_name)
        else:
            result[str(name)] = values
    return xr.Dataset(result)


def _statistic(values: xr.DataArray, kind: str, dims: list[str], levels: Sequence[float]) -> dict[str, Any]:
    if kind == "std":
        return {kind: values.std(dims, ddof=1)}
    if kind not in ("median", "quantile"):
        return {kind: getattr(values, kind)(dims)}
    named = {kind: 0.5} if kind == "median" else {f"q{100 * level:g}": level for level in levels}
    found = quantiles(values, dims, list(named.values()))
    return {name: found.isel({found.dims[-1]: index}, drop=True) for index, name in enumerate(named)}


def _search(data: xr.Dataset, dims: Sequence[str], kind: str) -> xr.Dataset:
    """The labels at which the first variable is least or greatest, and every variable's value there."""
    name, guide = next(iter(data.items()))
    if absent := [dim for dim in dims if dim not in guide.dims]:
        raise InputError(f"{kind} goes by the first variable, and {name} has no dimension {absent[0]!r}.")
    worst = np.inf if kind == "argmin" else -np.inf
    places = getattr(guide.fillna(worst), kind)(list(dims))
    found = guide.notnull().any(dims)
    hit = found
    best = {}
    for dim, place in places.items():
        hit = hit & (place == xr.DataArray(np.arange(data.sizes[dim]), dims=dim))
        labels = data[dim].values if is_numeric(data[dim]) else data[dim].values.astype(object)
        label = xr.apply_ufunc(labels.take, place, dask="parallelized", output_dtypes=[labels.dtype])
        best[f"best_{dim}"] = (
            label.where(found).drop_attrs().assign_attrs(long_name=f"{dim} at the {kind[3:]} of {name}")
        )
    there = {
        key: values.where(hit).max(dims, keep_attrs=True) if set(dims) & set(values.dims) else values
        for key, values in data.items()
    }
    return xr.Dataset(there | best)
