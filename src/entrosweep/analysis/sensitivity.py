"""Which inputs matter: shares of an output's variance, from a sobol sample or from a full grid."""

import warnings

import numpy as np
import xarray as xr

from entrosweep.analysis import statuses
from entrosweep.analysis.effects import grid_effects
from entrosweep.analysis.sobol import MIN_SAMPLES, sobol_indices
from entrosweep.analysis.study import Study, loaded
from entrosweep.core.errors import InputError
from entrosweep.core.status import Status

ROUNDING = 1e-9
"""An output whose spread is below this share of its largest value is constant, and has no indices."""

_LONG_NAMES = {
    "first_order": "share of the variance that the factor explains alone",
    "total_order": "share of the variance in which the factor has a part",
    "first_order_low": "lower end of the bootstrap interval of first_order",
    "first_order_high": "upper end of the bootstrap interval of first_order",
    "total_order_low": "lower end of the bootstrap interval of total_order",
    "total_order_high": "upper end of the bootstrap interval of total_order",
    "interaction": "share of the variance that two factors explain only together",
    "main_effect": "mean at one label less the overall mean",
    "output_variance": "variance of the output over the design",
    "samples": "samples that were used",
}


def sensitivity(study: Study, variable: str, log: bool = False, level: float = 0.95) -> xr.Dataset:
    """See `entrosweep.sensitivity`."""
    study.require([variable])
    if variable not in study.outputs:
        raise InputError(f"{variable} is the same in every cell. Choose from {', '.join(study.outputs)}.")
    if not 0 < level < 1:
        raise InputError(f"The level of an interval lies between 0 and 1, such as 0.95; got {level}.")
    sampled = "matrix" in study.axes
    design = ["matrix", "sample"] if sampled else _grid_factors(study, variable)
    study.reserve(({"factor"} if sampled else {"factor", "level"}) - {*design, *study.factors})
    values = study.squeezed(loaded(study.gather([variable])))[variable]
    if log:
        if (values <= 0).any():
            raise InputError(f"{variable} is not always positive, so it has no logarithm. Leave out --log.")
        values = values.copy(data=np.log10(values.values))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, on outputs that are constant or NaN
        result, notes = _from_sample(study, values, level) if sampled else _from_grid(values, design)
    scale = (
        abs(values)
        .where(np.isfinite(values), 0)
        .max([d for d in values.dims if d in (*design, *study.own_dims(variable))])
    )
    varies = np.sqrt(abs(result["output_variance"].variable)) > ROUNDING * scale.variable
    for name in list(map(str, result.data_vars)):
        if "order" in name or name == "interaction":
            result[name] = result[name].where(varies)
        result[name].attrs = {"long_name": _LONG_NAMES[name]}
    if not varies.any() and result["output_variance"].notnull().any():
        notes.append(f"{variable} does not vary over the design, so it has no indices.")
    kept = {name: item.variable for name, item in values.coords.items() if not set(item.dims) & set(design)}
    result = result.assign_coords(kept).transpose(..., "factor", "other_factor", missing_dims="ignore")
    if study.ragged(study.own_dims(variable)):
        result = result.assign_coords(selected=result["output_variance"].notnull().variable)
    result.attrs = {
        "variable": f"log10 {variable}" if log else variable,
        "design": "sobol" if sampled else "grid",
        "notes": "\n".join([*study.notes, *notes]),
    }
    return result


def _from_sample(study: Study, values: xr.DataArray, level: float) -> tuple[xr.Dataset, list[str]]:
    matrices = [str(label) for label in study.labels("matrix")]
    factors = [label for label in matrices if label not in ("A", "B")]
    if not factors or len(matrices) - len(factors) < 2 or "sample" not in values.dims:
        raise InputError(
            "Sobol indices need the matrices A and B, a factor's, and many samples. Select less."
        )
    values = values.isel(matrix=[matrices.index(label) for label in ["A", "B", *factors]])
    values = values.transpose(..., "matrix", "sample")
    dims, shape, size = values.dims[:-2], values.shape[:-2], values.sizes["sample"]
    indices, variance, used = sobol_indices(values.values.reshape(-1, *values.shape[-2:]), level)
    if used.max() < MIN_SAMPLES:
        raise InputError(
            f"{values.name} has a number in every matrix for {used.max()} of {size:,} samples, and "
            f"indices need {MIN_SAMPLES}. The cells are: {statuses.listed(statuses.counts(study.status))}."
        )
    result = xr.Dataset(coords={"factor": factors})
    for i, order in enumerate(("first_order", "total_order")):
        for j, suffix in enumerate(("", "_low", "_high")):
            result[order + suffix] = ((*dims, "factor"), indices[:, i, :, j].reshape(*shape, -1))
    result["output_variance"] = (dims, variance.reshape(shape))
    result["samples"] = (dims, used.reshape(shape))
    notes = statuses.left_out(study.status)
    # An entry with no sample at all is padding, or a quantity that never has a value.
    if (fewest := used[used > 0].min()) < size:
        notes.append(
            f"Up to {size - fewest:,} of {size:,} samples lack a number in some matrix and are left out. "
            "If that depends on the factors, the indices are biased."
        )
    return result, notes


def _grid_factors(study: Study, variable: str) -> list[str]:
    if "sample" in study.axes and "sample" not in study.held:
        raise InputError('Sensitivity needs a full grid, or a sample with method = "sobol". This is neither.')
    # Groups with different points of t cannot be compared point by point.
    apart = (
        [*study.structural, *study.ragged(set(study.axes) & {"case"})]
        if study.ragged(study.own_dims(variable))
        else []
    )
    factors = [dim for dim in study.axes if dim not in apart and len(study.labels(dim)) > 1]
    if not factors:
        raise InputError(
            f"Sensitivity needs an axis with two labels or more, along which {variable} can be compared."
        )
    if not statuses.among(study.status, statuses.SOLVED).all():
        found = statuses.counts(study.status)
        if absent := study.status.size - sum(found.values()):
            found[Status.EXCLUDED] = found.get(Status.EXCLUDED, 0) + absent
        raise InputError(
            f"Effects need a result in every cell of the grid, and it has {statuses.listed(found)}. "
            "Finish the sweep if it has pending or failed cells, or choose a complete part with --at."
        )
    return factors


def _from_grid(values: xr.DataArray, factors: list[str]) -> tuple[xr.Dataset, list[str]]:
    known = xr.DataArray(np.isfinite(values))
    whole = known.all(factors)
    if not whole.any():
        raise InputError(
            f"{values.name} is not a finite number in {int((~known).sum()):,} of {known.size:,} places. "
            "Choose a part of the grid where it is, with --at."
        )
    holed = int((known.any(factors) & ~whole).sum())
    notes = [f"{holed:,} of {whole.size:,} entries lack a number in some cell, and have no indices."]
    return grid_effects(values, factors), notes if holed else []
