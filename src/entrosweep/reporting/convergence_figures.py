"""Errors against noise, beta and M."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import FixedLocator

from entrosweep.analysis import posterior
from entrosweep.analysis.convergence import FIT_VARIABLES, errors_and_orders, limit_axes, repeats
from entrosweep.analysis.focus import focus, varied
from entrosweep.analysis.reductions import quantiles
from entrosweep.analysis.study import Study, loaded
from entrosweep.core.model import Array
from entrosweep.reporting import style

_DISTANCES = {"error_maxent": "distance to MaxEnt", "error_truth": "distance to the truth"}


def orders(study: Study) -> style.Panel | None:
    limits = limit_axes(study)
    if not set(limits) & set(varied(study)):
        return None
    series = [dim for dim in varied(study) if dim not in limits and study.status.sizes[dim] <= 6][:1]
    held = focus(study, [*limits, *series, *repeats(study)])
    result = errors_and_orders(study.select(held))
    if "order" not in result:
        return None
    result = result.squeeze([dim for dim in held if dim in result.dims], drop=True)
    fits = {str(dim): result.sel(axis=dim) for dim in result["axis"].values}
    ends = {
        dim: fits[dim]["fit_limit"].item() if dim in fits else result[dim].item()
        for dim in limits
        if dim in result.dims
    }
    slices = {dim: fit.sel({d: v for d, v in ends.items() if d != dim}) for dim, fit in fits.items()}
    slices = {dim: fit for dim, fit in slices.items() if (fit[fit["order_of"].item()] > 0).any()}
    if not slices:
        return style.Panel(
            "convergence", "Convergence", "No cell nearest the limit has an error above zero yet."
        )
    figure, panels = style.subplots(len(slices), 3, 3.9)
    for axes, (dim, fit) in zip(panels, slices.items(), strict=True):
        measure = fit["order_of"].item()
        if series:
            for index, label in enumerate(fit[series[0]].values):
                text = f"{series[0]} = {style.plain(label, 20)}"
                _draw_errors(axes, fit.sel({series[0]: label}), dim, measure, index, text)
        else:
            for index, name in enumerate(name for name in _DISTANCES if name in fit):
                _draw_errors(axes, fit, dim, name, index, _DISTANCES[name])
        ordinate = style.titled(study, measure, _DISTANCES[measure] if series else "distance")
        style.label(axes, style.titled(study, dim), ordinate, style.plain(fit["order_at"].item(), 44))
        style.log_scale(axes, "xy")
        if dim == "M" and fit.sizes[dim] <= 6:
            axes.xaxis.set_major_locator(FixedLocator(fit[dim].values.tolist()))
        style.legend(axes, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    caption = (
        "Medians over the repeats, with bands from the 5% to the 95% quantile. A dashed line is the power "
        "law fitted on the asymptotic range, which it spans. The other axes are held nearest their limits."
    )
    table = result[[name for name in FIT_VARIABLES if name != "fit_constant"]].drop_vars(["axis", "order_at"])
    return style.Panel("convergence", "Convergence", caption + style.held_at(study, held), figure, table)


def _draw_errors(axes: Axes, fit: xr.Dataset, dim: str, name: str, index: int, text: str) -> None:
    fit = fit.isel({dim: fit[dim].values > 0})
    x, colour = fit[dim].values, style.COLOURS[index]
    low, median, high = fit[name].transpose("quantile", dim).values
    if not (median > 0).any():
        return
    axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
    if name == fit["order_of"].item() and np.isfinite(order := fit["order"].item()):
        labels = np.array([fit["fit_from"].item(), fit["fit_to"].item()])
        steps = labels if fit["order_in"].item() == dim else 1 / labels
        axes.plot(labels, fit["fit_constant"].item() * steps**order, "--", color="black", lw=1.2, zorder=3)
        text += f": order {order:.2f} in {fit['order_in'].item()}"
    axes.plot(x, median, marker=style.MARKERS[index], ms=4 if len(x) < 30 else 2.5, color=colour, label=text)


def error_map(study: Study) -> style.Panel | None:
    names = [name for name in _DISTANCES if name in study.outputs]
    if not names or not {"noise", "beta"} <= set(limit_axes(study)):
        return None
    positive = {dim: labels[labels > 0] for dim in ("noise", "beta") for labels in [study.labels(dim)]}
    if min(map(len, positive.values())) < 2:
        return None
    along = repeats(study)
    held = focus(study, [*positive, *along])
    shown = study.select(held).select({dim: slice(labels[0], None) for dim, labels in positive.items()})
    data = loaded(shown.gather(names)).squeeze(list(held))
    medians = {
        name: quantiles(data[name], along, [0.5]).squeeze("quantile").transpose("noise", "beta")
        for name in names
    }
    medians = {name: median.where(median > 0) for name, median in medians.items() if (median > 0).any()}
    if not medians:
        return None
    peak = None
    if posterior.has_beta_curve(shown):
        peak = quantiles(posterior.beta_curve(shown)["beta_peak"], along, [0.5]).values.ravel()
    figure, panels = style.subplots(len(medians), 2, 3.9)
    edges = [_log_edges(positive[dim]) for dim in ("beta", "noise")]
    for axes, (name, median) in zip(panels, medians.items(), strict=True):
        mesh = axes.pcolormesh(*edges, median.values, norm=LogNorm(), cmap="viridis")
        bar = figure.colorbar(mesh, ax=axes, label=f"median {_DISTANCES[name]}")
        style.log_ticks(bar.ax.yaxis)
        if peak is not None:
            axes.plot(
                peak,
                positive["noise"],
                "o-",
                color="black",
                mfc="white",
                lw=1,
                ms=5,
                label="most probable beta",
            )
        style.label(axes, "beta", "noise")
        style.log_scale(axes, "xy")
    if peak is not None:
        style.legend_below(figure)
    caption = "Medians over the repeats. A white tile has no result."
    return style.Panel("error_map", "Error over noise and beta", caption + style.held_at(study, held), figure)


def _log_edges(labels: Array) -> Array:
    logs = np.log(labels)
    padded = np.concatenate([[2 * logs[0] - logs[1]], logs, [2 * logs[-1] - logs[-2]]])
    edges: Array = np.exp((padded[1:] + padded[:-1]) / 2)
    return edges
