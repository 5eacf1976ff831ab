"""Checking the values and axes of a sweep against the model's parameters."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from entrosweep.core.errors import InputError, suggestion
from entrosweep.core.model import ANY_NAME, Array, Model, Parameter
from entrosweep.planning import labels
from entrosweep.spec.schema import MAX_COUNT, MAX_LABELS, Range
from entrosweep.spec.tables import parsed


def plain(value: Any, keep_arrays: bool = False) -> Any:
    """A value passed from Python, in the types that a sweep file has."""
    if isinstance(value, Mapping):
        return {str(key): plain(item, keep_arrays) for key, item in value.items()}
    if isinstance(value, range | list | tuple):
        if isinstance(value, range) and len(value) > MAX_LABELS:
            raise InputError(f"{value} is over the limit of {MAX_LABELS:,} labels. Give a count instead.")
        return [item if type(item) is float else plain(item, keep_arrays) for item in value]
    if hasattr(value, "__array__"):
        if keep_arrays and type(value) is not np.ndarray and not isinstance(value, np.generic):
            raise InputError(
                f"a {type(value).__name__} would reach your function as a bare array. "
                "Pass a plain NumPy array, or bind it with functools.partial."
            )
        array = np.array(value, subok=True)
        return array if keep_arrays and array.ndim and array.dtype.kind in "biuf" else plain(array.tolist())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"{value!r:.60} cannot be a value. Use numbers, words, and lists or tables of them.")


def parameter_named(model: Model, name: str) -> Parameter:
    known = {parameter.name: parameter for parameter in model.parameters}
    prefix, colon, _ = name.partition(":")
    if found := known.get(name) or (colon and known.get(f"{prefix}:ID")):
        return replace(found, name=name, help=found.help if found.name == name else f"{name}. {found.help}")
    if ANY_NAME in known and name != "rng":
        return replace(known[ANY_NAME], name=name, help=name)
    raise InputError(f"{model.name} has no parameter {name!r}. {suggestion(name, known)}")


def checked(parameter: Parameter, values: Sequence[Any]) -> list[Any]:
    if parameter.type is Any:
        return list(values)
    bad = [v for v in values if isinstance(v, bool) or (isinstance(v, float) and not math.isfinite(v))]
    detail = ""
    if not bad:
        try:
            return TypeAdapter(list[parameter.type]).validate_python(values)  # type: ignore[name-defined]
        except ValidationError as failure:
            error = failure.errors()[0]
            bad = [values[int(error["loc"][0])]]
            if isinstance(bad[0], list | dict) and error["input"] is not bad[0]:
                detail = f" It holds {error['input']!r:.40}: {error['msg']}."
    raise InputError(f"{bad[0]!r:.80} is not allowed; expected {parameter.expects}.{detail}")


def fixed_value(parameter: Parameter, value: Any) -> Any:
    if parameter.like_axis:
        value = axis_labels(replace(parameter, type=float, wildcard=None), value).tolist()
    try:
        return checked(parameter, [value])[0]
    except InputError as error:
        hint = " To sweep it, move it to [axes]." if isinstance(value, list | dict) else ""
        raise InputError(f"{error}{hint}") from None


def column(parameter: Parameter, values: Sequence[Any]) -> Array:
    """Canonical labels, in the order given."""
    if not 0 < len(values) <= MAX_LABELS:
        raise InputError(f"it has {len(values):,} labels. Give from 1 to {MAX_LABELS:,}.")
    if bad := [value for value in values if not isinstance(value, str | int | float) or value != value]:
        raise InputError(f"{bad[0]!r:.60} cannot be a label. Labels are numbers or words.")
    values = checked(parameter, [labels.canonical(v) if isinstance(v, float) else v for v in values])
    if not all(isinstance(value, str | int | float) for value in values):
        raise InputError("it takes a list or a table, so it cannot be swept. Move it to [fixed].")
    if len({isinstance(value, str) for value in values}) > 1:
        raise InputError("it mixes numbers and words. Sweep them in separate files.")
    array = np.array(values)
    if array.dtype.kind not in "bifU" or (array.dtype.kind == "f" and array.tolist() != values):
        raise InputError("it has a whole number that is too large to be a label. Write it as a word.")
    return array


def axis_labels(parameter: Parameter, written: Any) -> Array:
    """Sorted labels; none for a wildcard."""
    if parameter.wildcard is not None and written in (parameter.wildcard, [parameter.wildcard]):
        return np.array([], str)
    if type(written) is int:
        return _counted(parameter, written)
    if isinstance(written, dict):
        written = _spaced(parsed(Range, written))
    elif not isinstance(written, list):
        raise InputError(f"{written!r} is not an axis. Write [{written!r}], or move it to [fixed].")
    distinct, counts = np.unique(column(parameter, written), return_counts=True)
    if (counts > 1).any():
        raise InputError(f"the label {distinct[counts > 1][0].item()!r} comes twice. Labels keep 12 digits.")
    return distinct


def _counted(parameter: Parameter, count: int) -> Array:
    remedy = f"A bare number is a count, from 0. For the one value write [{count}], or move it to [fixed]."
    if not 0 < count <= MAX_COUNT:
        raise InputError(f"a count must be from 1 to {MAX_COUNT:,}. {remedy}")
    try:
        ends = checked(parameter, [0, count - 1])
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None
    if type(ends[0]) is not int:
        raise InputError(f"it does not count anything. {remedy}")
    return np.arange(count)


def _spaced(spacing: Range) -> list[float]:
    first, last = spacing.log or spacing.linear or []
    if spacing.n is None:
        return labels.per_decade(first, last, spacing.per_decade or 1)
    return (labels.logarithmic if spacing.log else labels.linear)(first, last, spacing.n)
