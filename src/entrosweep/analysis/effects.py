"""The exact analysis of variance of a full grid, in which every label weighs the same."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import xarray as xr

from entrosweep.analysis.labels import show

_concat: Callable[[Sequence[xr.Variable], str], xr.Variable] = xr.Variable.concat


def grid_effects(values: xr.DataArray, factors: list[str]) -> xr.Dataset:
    """Shares of the variance for each factor and each pair, and each label's departure from the mean."""
    # Bare variables spare the alignment of labels in every step.
    cube = values.variable.astype(float)
    cube = cube - cube.mean(factors, skipna=False)

    def mean_square(part: xr.Variable) -> xr.Variable:
        return (part * part).mean([dim for dim in factors if dim in part.dims], skipna=False)

    def margin(*kept: str) -> xr.Variable:
        return cube.mean([dim for dim in factors if dim not in kept], skipna=False)

    variance = mean_square(cube)
    main = {name: margin(name) for name in factors}
    pairs = {}
    for one, other in combinations(factors, 2):
        pairs[one, other] = pairs[other, one] = mean_square(margin(one, other) - main[one] - main[other])
    blank = variance * np.nan
    rows = [_concat([pairs.get((one, other), blank) for other in factors], "other_factor") for one in factors]
    total = [mean_square(cube - cube.mean(name, skipna=False)) for name in factors]
    effects = [
        xr.Variable(("level", *variance.dims), main[n].transpose(n, *variance.dims).values) for n in factors
    ]
    levels = [(name, show(label)) for name in factors for label in values[name].values]
    return xr.Dataset(
        {
            "first_order": _concat([mean_square(main[name]) for name in factors], "factor") / variance,
            "total_order": _concat(total, "factor") / variance,
            "interaction": _concat(rows, "factor") / variance,
            "main_effect": _concat(effects, "level"),
            "output_variance": variance,
        },
        {
            "factor": factors,
            "other_factor": factors,
            "level_factor": ("level", [name for name, _ in levels]),
            "level_label": ("level", [label for _, label in levels]),
        },
    )
