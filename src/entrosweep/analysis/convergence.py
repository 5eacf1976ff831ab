"""How errors fall as noise, beta and the cell width go to zero."""

import warnings
from dataclasses import astuple

import numpy as np
import xarray as xr

from entrosweep.analysis import posterior, statuses
from entrosweep.analysis.labels import is_numeric, show_all
from entrosweep.analysis.orders import fit_order
from entrosweep.analysis.reductions import LEVELS, quantiles
from entrosweep.analysis.study import EAGER_VALUES, REPEATS, Study, loaded
from entrosweep.core.errors import InputError

MEASURES: dict[str, dict[str, tuple[str, ...]]] = {
    "moments": {
        "noise": ("error_maxent", "error_truth"),
        "beta": ("error_maxent", "error_truth"),
        "M": ("error_truth",),
    },
    "network": {"noise": ("error_truth",)},
}
"""For each model, the axes that have a limit, and the distances that vanish there, in order of preference."""

FIT_VARIABLES = {
    "order": "observed order: slope of log median error against log step",
    "order_low": "lower end of the order's interval",
    "order_high": "upper end of the order's interval",
    "fit_constant": "error = fit_constant * step ** order",
    "fit_from": "smallest label of the asymptotic range",
    "fit_to": "largest label of the asymptotic range",
    "fit_points": "labels in the asymptotic range",
}


def convergence(study: Study, variable: str | None = None) -> xr.Dataset:
    """See `entrosweep.convergence`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, on statistics of no values
        parts = [errors_and_orders(study, variable)]
        if study.model == "moments":
            parts += _moment_posteriors(study)
        if study.model == "network":
            parts.append(calibration(study))
    result = xr.merge(parts, compat="override", join="exact", combine_attrs="override")
    if not result.data_vars:
        raise InputError(
            "Convergence needs a numeric axis of noise, beta or M, and error_maxent or error_truth among "
            "the outputs. Name any other error with --variable."
        )
    result.attrs = {"notes": "\n".join([*study.notes, *statuses.left_out(study.status)])}
    return study.squeezed(result)


def repeats(study: Study) -> list[str]:
    return [dim for dim in study.axes if dim in REPEATS]


def first_repeat(study: Study) -> Study:
    return study.select({dim: study.labels(dim)[0] for dim in repeats(study)})


def limit_axes(study: Study) -> list[str]:
    """The axes along which a built-in model's errors should vanish."""
    return [
        dim for dim in MEASURES.get(study.model, ()) if dim in study.axes and is_numeric(study.labels(dim))
    ]


def _measures(study: Study, variable: str | None) -> dict[str, str]:
    """The distance to fit along each axis that has a limit."""
    numeric = [dim for dim in study.axes if dim not in (*REPEATS, "case") and is_numeric(study.labels(dim))]
    if variable is not None:
        study.require([variable])
        if variable not in study.outputs or study.own_dims(variable):
            raise InputError(
                f"Convergence needs an output with one number a cell, and {variable} is not one."
            )
        return {dim: variable for dim in numeric if dim in MEASURES.get(study.model, numeric)}
    stored = {
        dim: [name for name in names if name in study.outputs]
        for dim, names in MEASURES.get(study.model, {}).items()
    }
    return {dim: names[0] for dim, names in stored.items() if names and dim in numeric}


def errors_and_orders(study: Study, variable: str | None = None) -> xr.Dataset:
    """Quantiles of each distance over the repeats, and its order along each axis."""
    measures = _measures(study, variable)
    if not measures:
        return xr.Dataset()
    study.reserve(["axis", "quantile", *FIT_VARIABLES])
    usual = [name for name in ("error_maxent", "error_truth", "beta_hat") if name in study.outputs]
    names = [variable] if variable else usual
    data = loaded(study.gather(names))
    along = repeats(study)
    result = xr.Dataset({name: quantiles(data[name], along, LEVELS) for name in names})
    for name in names:
        count = data[name].notnull().astype(int).sum(along).drop_attrs()
        result[f"{name}_count"] = count.assign_attrs(long_name=f"repeats behind the quantiles of {name}")

    inverse = {dim: _falls_along(study, result[name], dim) for dim, name in measures.items()}
    limits = {dim: _limit(data[name], dim, inverse[dim]) for dim, name in measures.items()}
    fits = []
    for dim, name in measures.items():
        if data.sizes[dim] > 1:
            held = {other: label for other, label in limits.items() if other != dim}
            fit = _fits(data[name].sel(held, drop=True), dim, inverse[dim], along)
            notes = {
                "order_of": name,
                "order_in": f"1/{dim}" if inverse[dim] else dim,
                "order_at": show_all(held),
            }
            fit = fit.expand_dims({"axis": [dim]}).assign_coords({k: ("axis", [v]) for k, v in notes.items()})
            fits.append(
                fit.assign(fit_limit=("axis", [limits[dim]], {"long_name": "label nearest the limit"}))
            )
    if not fits:
        return result
    return result.merge(xr.concat(fits, "axis"), compat="override", join="exact")


def _limit(errors: xr.DataArray, dim: str, inverse: bool) -> float:
    """The label nearest the limit, of those that have results."""
    solved = errors.notnull().any([other for other in errors.dims if other != dim]).values
    labels = errors[dim].values[solved] if solved.any() else errors[dim].values
    return labels[-1 if inverse else 0].item()  # type: ignore[no-any-return]


def _falls_along(study: Study, errors: xr.DataArray, dim: str) -> bool:
    """Whether the limit lies at the large labels, as it does for M."""
    if study.model in MEASURES:
        return dim == "M"
    median = errors.sel(quantile=0.5)
    return bool(median.isel({dim: -1}).min() < median.isel({dim: 0}).min())


def _fits(errors: xr.DataArray, dim: str, inverse: bool, along: list[str]) -> xr.Dataset:
    steps = errors[dim].values.astype(float) ** (-1 if inverse else 1)
    columns = xr.apply_ufunc(
        lambda block: astuple(fit_order(steps, block.reshape(len(steps), -1))),
        errors.drop_attrs(deep=False),
        input_core_dims=[[dim, *along]],
        output_core_dims=[[]] * len(FIT_VARIABLES),
        vectorize=True,
    )
    fits = dict(zip(FIT_VARIABLES, columns, strict=True))
    if inverse:
        fits["fit_from"], fits["fit_to"] = (1 / fits["fit_to"]).round(9), (1 / fits["fit_from"]).round(9)
    return xr.Dataset({name: fit.assign_attrs(long_name=FIT_VARIABLES[name]) for name, fit in fits.items()})


def _moment_posteriors(study: Study) -> list[xr.Dataset]:
    """The curve of beta, and the estimate with its intervals for the first repeat on the finest grid."""
    parts = [posterior.beta_curve(study)] if posterior.has_beta_curve(study) else []
    shown = first_repeat(study)
    if "M" in study.axes:
        shown = shown.select({"M": study.labels("M")[-1]})
    if not set(posterior.INTERVAL_INPUTS) <= set(study.variables) or shown.size(["x_hat"]) > 8 * EAGER_VALUES:
        return parts
    data = shown.gather(posterior.INTERVAL_INPUTS)
    if parts:
        peak = posterior.beta_curve(shown)["beta_peak"]
        data = data.sel(beta=peak.fillna(data["beta"][0].item())).where(peak.notnull())
    estimate = posterior.intervals(loaded(data), 0.95)
    estimate = estimate.squeeze([dim for dim in [*repeats(study), "M"] if dim in estimate.dims], drop=True)
    estimate = estimate.reset_coords(drop=True).reindex(
        {d: study.status[d] for d in estimate.dims if d in study.axes}
    )
    return [*parts, estimate]


def calibration(study: Study) -> xr.Dataset:
    """A network's mean coverage, and the mean variance of a flow by Bayes and by MaxEnt."""
    result = xr.Dataset()
    along = repeats(study)
    if "coverage" in study.outputs:
        coverage = loaded(study.gather(["coverage"]))["coverage"]
        result["coverage"] = coverage.mean(along).assign_attrs(
            long_name="mean share of flows in their 95% intervals"
        )
    if names := [name for name in ("flow_variance", "flow_variance_maxent") if name in study.outputs]:
        data = study.gather(names)[names]  # both means go over the edges on which both are finite
        means = loaded(data.where(np.isfinite(sum(data.values()))).mean(["edge", *along]))
        for name in names:
            method = "MaxEnt" if name.endswith("maxent") else "Bayes"
            result[name] = means[name].assign_attrs(long_name=f"mean {method} variance of a flow")
    return result
