"""What a user's function returns: its layout, and the check that every cell keeps to it."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from entrosweep.core.model import Array, Layout, Variable

_FLOAT = np.dtype(float)
_EXACT = 2**53


def _named(result: Any) -> Mapping[str, Any]:
    named = result if isinstance(result, Mapping) else {"value": result}
    return {name: _labelled(name, value) for name, value in named.items()}


def _labelled(name: str, value: Any) -> Any:
    """A pandas Series or DataFrame keeps its labels."""
    if not hasattr(value, "to_xarray"):
        return value
    import xarray as xr

    return xr.DataArray(value, dims=[axis.name or f"{name}_dim_{i}" for i, axis in enumerate(value.axes)])


def _numbers(name: str, value: Any) -> Array:
    array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"The output {name!r} is {value!r:.60}. Return numbers, arrays or DataArrays.")
    if array.dtype.kind in "iu" and array.size and max(int(array.max()), -int(array.min())) > _EXACT:
        raise ValueError(f"The output {name!r} has a whole number above 2**53, which a float would round.")
    return array


def _labels(value: Any, dim: str, length: int) -> Array:
    labels = np.asarray(value[dim]) if dim in getattr(value, "coords", ()) else np.arange(length)
    return labels if labels.dtype.kind in "biuf" else labels.astype(str)


def layout_of(result: Any, wanted: Collection[str] | None, leading: int) -> Layout:
    """The layout that a first result shows. Its first `leading` dimensions run over cells."""
    outputs: dict[str, Variable] = {}
    coordinates: dict[str, Variable] = {}
    named = _named(result)
    if not named:
        raise ValueError("The function returned an empty dict.")
    if wanted is not None and set(wanted) <= set(named):  # otherwise the engine reports the unknown name
        named = {name: named[name] for name in wanted}
    for name, value in named.items():
        array, attrs = _numbers(name, value), getattr(value, "attrs", {})
        shape = array.shape[leading:]
        if 0 in shape:
            raise ValueError(f"The output {name!r} is empty.")
        own = [f"{name}_dim_{axis}" for axis in range(len(shape))]
        dims = tuple(map(str, value.dims[leading:] if hasattr(value, "dims") else own))
        for dim, length in zip(dims, shape, strict=True):
            about = value[dim].attrs if hasattr(value, "dims") else {}
            labels = _labels(value, dim, length)
            coordinate = Variable(about.get("long_name", dim), (dim,), about.get("units"), values=labels)
            if not np.array_equal(coordinates.setdefault(dim, coordinate).values, labels):  # type: ignore[arg-type]
                raise ValueError(f"Two outputs have different labels along {dim!r}.")
        dtype = "complex128" if array.dtype.kind == "c" else "float64"
        outputs[str(name)] = Variable(attrs.get("long_name", str(name)), dims, attrs.get("units"), dtype)
    return Layout(outputs, coordinates)


class Collector:
    """Copies results into one array for each output. Nothing is broadcast or cast with loss."""

    def __init__(self, layout: Layout, cells: int, keeps_all: bool) -> None:
        self._layout, self._most = layout, len(layout.outputs) if keeps_all else math.inf
        self.arrays = {k: np.empty((cells, *layout.shape(k)), v.dtype) for k, v in layout.outputs.items()}
        self._scalars = [(name, [np.nan] * cells) for name, array in self.arrays.items() if array.ndim == 1]
        self._vectors = [(name, a, a.shape[1:]) for name, a in self.arrays.items() if a.ndim > 1]

    def put(self, row: int, result: Any) -> None:
        if type(result) is not dict:
            result = _named(result)
        if len(result) > self._most:
            self._refuse_more(result)
        for name, column in self._scalars:
            value = result.get(name)
            plain = isinstance(value, float) or (type(value) is int and abs(value) <= _EXACT)
            column[row] = value if plain else self._checked(name, result, ()).item()
        for name, array, shape in self._vectors:
            value = result.get(name)
            plain = type(value) is np.ndarray and value.dtype is _FLOAT and value.shape == shape
            array[row] = value if plain else self._checked(name, result, shape)

    def put_columns(self, result: Any) -> None:
        result = _named(result)
        if len(result) > self._most:
            self._refuse_more(result)
        for name, array in self.arrays.items():
            array[...] = self._checked(name, result, array.shape)

    def _refuse_more(self, result: Mapping[str, Any]) -> None:
        more = [name for name in result if name not in self.arrays]
        raise ValueError(
            f"Other cells did not return {more}. Return the same outputs always, or list `outputs`."
        )

    def finished(self, solved: Array) -> dict[str, Array]:
        """The arrays after `put`, with NaN in the other rows."""
        for name, column in self._scalars:
            self.arrays[name][:] = column
        for array in self.arrays.values():
            array[~solved] = np.nan
        return self.arrays

    def _checked(self, name: str, result: Mapping[str, Any], shape: tuple[int, ...]) -> Array:
        if name not in result:
            raise ValueError(f"The output {name!r} is missing, though other cells returned it.")
        value, output = _labelled(name, result[name]), self._layout.outputs[name]
        if hasattr(value, "dims") and output.dims:
            value = value.transpose(..., *output.dims)
        array = _numbers(name, value)
        if array.shape != shape:
            raise ValueError(
                f"The output {name!r} has shape {array.shape}, where {shape} is expected. "
                "List the parameters that change shapes under `structural`."
            )
        if array.dtype.kind == "c" and output.dtype != "complex128":
            raise TypeError(f"The output {name!r} is complex, though other cells returned real numbers.")
        for dim in output.dims if hasattr(value, "dims") else ():
            labels = np.asarray(self._layout.coordinates[dim].values)
            if not np.array_equal(_labels(value, dim, len(labels)), labels):
                raise ValueError(
                    f"The output {name!r} has other labels along {dim!r} than other cells. "
                    "List the parameters that change labels under `structural`."
                )
        return array
