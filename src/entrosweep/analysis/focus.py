"""Where to hold the axes that a figure does not show."""

from collections.abc import Collection
from typing import Any

import numpy as np

from entrosweep.analysis.labels import is_numeric
from entrosweep.analysis.outages import INTACT
from entrosweep.analysis.statuses import SOLVED, among
from entrosweep.analysis.study import REPEATS, Study
from entrosweep.core.model import Array

_MULTIPLIERS = ("sd_scale", "inflow_scale", "resistance_scale")
"""At 1 these leave a network as its files describe it."""


def focus(study: Study, free: Collection[str] = ()) -> dict[str, Any]:
    """A label for every axis but the `free` ones: the most telling among those that are well solved."""
    solved = among(study.status, SOLVED)
    chosen = {}
    for dim in study.axes:
        if dim not in free:
            counts = solved.sum([other for other in solved.dims if other != dim]).values
            places = np.flatnonzero(counts >= 0.9 * counts.max())
            labels = solved[dim].values
            place = places[_preferred(study.model, dim, labels[places])]
            chosen[dim] = labels[place]
            solved = solved.isel({dim: place})
    return chosen


def _preferred(model: str, dim: str, labels: Array) -> int:
    if not is_numeric(labels):
        return int(np.argmax(labels.astype(object) == INTACT))
    if model == "moments" and dim == "M":
        return -1
    if dim in (*REPEATS, "case") or (model == "moments" and dim in ("noise", "beta")):
        return 0
    return int(np.argmax(labels == 1)) if dim in _MULTIPLIERS and 1 in labels else len(labels) // 2


def varied(study: Study) -> list[str]:
    """The axes with more than one label, apart from repeats."""
    return [dim for dim in study.axes if dim not in REPEATS and study.status.sizes[dim] > 1]


def spread(labels: Array, count: int) -> Array:
    """At most `count` labels, evenly spaced from the first to the last."""
    return np.take(labels, np.unique(np.linspace(0, len(labels) - 1, count).round().astype(int)))
