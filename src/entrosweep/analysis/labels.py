"""Finding the labels that a user asks for: one, several or a range, as values or as typed text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from entrosweep.core.errors import InputError, suggestion
from entrosweep.core.model import Array

DIGITS = 6
"""Tables print this many, and a label copied from one must select it."""


def show(label: Any) -> str:
    return f"{label:.{DIGITS}g}" if isinstance(label, float | np.floating) else str(label)


def show_all(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {show(label)}" for name, label in labels.items())


def is_numeric(labels: Any) -> bool:
    return labels.dtype.kind in "iuf"


def find(name: str, labels: Array, wanted: Any) -> tuple[Array, bool]:
    """Those of the distinct `labels` that are wanted, and whether one alone was asked for."""
    if not is_numeric(labels):
        labels = np.array([str(label) for label in labels], dtype=object)
    if isinstance(wanted, str) and (is_numeric(labels) or wanted not in labels):
        wanted = _parse(wanted, is_numeric(labels))
    if isinstance(wanted, slice):
        return _within(name, labels, wanted), False
    single = np.ndim(wanted) == 0
    items = [np.asarray(wanted).item()] if single else list(wanted)
    if not items:
        raise InputError(f"No label of {name} is asked for. Give at least one.")
    return labels[[_position(name, labels, item) for item in items]], single


def _parse(text: str, numeric: bool) -> slice | Sequence[str] | str:
    for mark in ("..", ":") if numeric else ():
        if mark in text:
            low, _, high = text.partition(mark)
            return slice(low.strip() or None, high.strip() or None)
    return [part.strip() for part in text.split(",")] if "," in text else text.strip()


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} has numbers as labels, and {value!r} is not one. Write 0.1, or 0.1,0.2, or 0.1..0.5."
        ) from None


def _matches(labels: Array, value: float) -> Array:
    """The positions that equal a value within rounding, or else those that print as it."""
    if labels.dtype.kind != "f":
        return np.flatnonzero(labels == value)
    if (exact := np.flatnonzero(np.isclose(labels, value, rtol=1e-12, atol=0))).size:
        return exact[[np.abs(labels[exact] - value).argmin()]] if exact.size > 1 else exact
    near = np.flatnonzero(np.isclose(labels, value, rtol=10.0 ** (1 - DIGITS), atol=0))
    return near[[any(float(f"{labels[i]:.{d}g}") == value for d in range(DIGITS, 14)) for i in near]]


def _position(name: str, labels: Array, wanted: Any) -> int:
    if not is_numeric(labels):
        if (found := np.flatnonzero(labels == str(wanted))).size:
            return int(found[0])
        raise InputError(f"{name} has no label {str(wanted)!r}. {suggestion(str(wanted), labels)}")
    value = _number(name, wanted)
    if (found := _matches(labels, value)).size == 1:
        return int(found[0])
    ordered = np.sort(labels)
    place = int(np.searchsorted(ordered, value))
    nearest = ordered[max(0, place - 1) : place + 1]
    words = [repr(label.item()) if found.size else show(label) for label in nearest]
    raise InputError(f"{name} has no label {wanted}. Nearest: {' and '.join(words)}.")


def _within(name: str, labels: Array, bounds: slice) -> Array:
    if not is_numeric(labels):
        raise InputError(f"{name} has words as labels, so it has no ranges. List the ones that you want.")
    keep = np.ones(len(labels), dtype=bool)
    for bound, compare in ((bounds.start, np.greater_equal), (bounds.stop, np.less_equal)):
        if bound is not None:
            inside = compare(labels, _number(name, bound))
            inside[_matches(labels, _number(name, bound))] = True
            keep &= inside
    if not keep.any():
        low, high = show(labels.min()), show(labels.max())
        raise InputError(f"{name} has no label in that range. Its labels run from {low} to {high}.")
    return labels[keep]
