"""The moment problem's posteriors: of beta along a swept axis, and of the function point by point."""

import numpy as np
import xarray as xr

from entrosweep.analysis import statuses
from entrosweep.analysis.labels import is_numeric
from entrosweep.analysis.study import Study, loaded
from entrosweep.core.errors import InputError

PEAK_MARGIN = 1e-6
"""In log evidence, over both ends: rounding makes false peaks on the flats."""

INTERVAL_INPUTS = ("x_hat", "variance", "degrees_of_freedom")


def has_beta_curve(study: Study) -> bool:
    if "beta" not in study.axes or not {"log_evidence", "log_posterior_beta"} & set(study.outputs):
        return False
    betas = study.labels("beta")
    return is_numeric(betas) and len(betas[betas > 0]) > 1


def beta_curve(study: Study) -> xr.Dataset:
    """The density in ln beta, normalised over the swept range, and its peak.

    A curve with a pending or failed cell is NaN as a whole, because its peak may be in that cell.
    """
    name = "log_evidence" if "log_evidence" in study.outputs else "log_posterior_beta"
    data = loaded(study.gather([name]))
    betas = data["beta"].where(data["beta"] > 0)
    log_beta = np.log(betas.values)
    evidence = data[name] + (0 if name == "log_evidence" else betas.copy(data=log_beta))
    whole = ~statuses.among(data["status"], statuses.UNFINISHED).any("beta")
    evidence = evidence.where(whole & betas.notnull() & np.isfinite(evidence)).transpose(..., "beta")

    known = evidence.notnull().values
    heights = np.where(known, evidence.values, -np.inf)
    top = heights.max(axis=-1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        relative = evidence.values - top
        density = np.exp(relative)
        # Each trapezoid reaches back to the last known point, across any excluded beta.
        last = np.maximum.accumulate(np.where(known, np.arange(len(log_beta)), 0), axis=-1)[..., :-1]
        means = (density[..., 1:] + np.take_along_axis(density, last, axis=-1)) / 2
        area = np.nansum(means * (log_beta[1:] - log_beta[last]), axis=-1, keepdims=True)
        log_density = relative - np.log(np.where(area > 0, area, np.nan))
    ends = np.stack([known.argmax(axis=-1), known.shape[-1] - 1 - known[..., ::-1].argmax(axis=-1)], axis=-1)
    end_heights = np.take_along_axis(heights, ends, axis=-1)
    at_edge = top[..., 0] <= end_heights.max(axis=-1) + PEAK_MARGIN
    higher_end = np.where(end_heights[..., 1] > end_heights[..., 0], ends[..., 1], ends[..., 0])
    peak = betas.values[np.where(at_edge, higher_end, heights.argmax(axis=-1))]
    found = area[..., 0] > 0
    curve, cell = evidence.dims, evidence.dims[:-1]
    return xr.Dataset(
        {
            "posterior_beta": (curve, np.exp(log_density), {"long_name": "posterior density in ln beta"}),
            "log_density_beta": (curve, log_density, {"long_name": "ln of the posterior density in ln beta"}),
            "beta_peak": (cell, np.where(found, peak, np.nan), {"long_name": "most probable swept beta"}),
            "peak_at_edge": (
                cell,
                at_edge & found,
                {"long_name": "the peak is at an end of the swept range"},
            ),
        },
        evidence.coords,
    )


def intervals(data: xr.Dataset, level: float) -> xr.Dataset:
    """`x_hat` with its central intervals, from the variables in `INTERVAL_INPUTS`."""
    from scipy.special import stdtrit

    if not 0 < level < 1:
        raise InputError(f"The level of an interval lies between 0 and 1, such as 0.95; got {level}.")
    freedom = data["degrees_of_freedom"]
    # Student's t with nu degrees of freedom has nu / (nu - 2) times its scale squared as its variance.
    with np.errstate(invalid="ignore", divide="ignore"):
        half = stdtrit(freedom, (1 + level) / 2) * np.sqrt(data["variance"] * (1 - 2 / freedom))
    estimate = data["x_hat"]
    bounds = {
        f"x_{side}": (estimate + sign * half).assign_attrs(
            estimate.attrs, long_name=f"{side} end of the pointwise {100 * level:g}% interval"
        )
        for side, sign in (("lower", -1), ("upper", 1))
    }
    return xr.Dataset({"x_hat": estimate, **bounds})
