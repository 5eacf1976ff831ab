"""Shares of the variance, as bars for single numbers and as curves along an output's own dimension."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from entrosweep.analysis.focus import focus, varied
from entrosweep.analysis.labels import is_numeric
from entrosweep.analysis.sensitivity import sensitivity
from entrosweep.analysis.statuses import UNFINISHED, among
from entrosweep.analysis.study import MAX_VALUES, Study, loaded
from entrosweep.core.errors import InputError
from entrosweep.reporting import style
from entrosweep.reporting.response_figures import headline_arrays, headline_scalars

_MAX_FACTORS = 15
_CURVE_COLOURS = (style.GREEN, style.PURPLE, "black", style.SKY, style.RED)
"""Not those of the bars, with which they share a legend."""


def shares(study: Study) -> style.Panel | None:
    sampled = "matrix" in study.axes
    if not sampled and ("sample" in study.axes or len(varied(study)) < 2):
        return None
    held = focus(study, ["matrix", "sample"]) if sampled else {}
    shown = study.select(held)
    results, refusals = [], []
    for name in headline_scalars(study)[: 3 if sampled else 2]:
        try:
            log = style.spans_decades(loaded(shown.gather([name]))[name].values, 3)
            results.append(sensitivity(shown, name, log))
        except InputError as error:
            refusals.append(str(error))
    results = [result for result in results if result["total_order"].notnull().any()]
    if not results:
        awaited = refusals and among(study.status, UNFINISHED).any()
        return style.Panel("sensitivity", "Sensitivity", refusals[0]) if awaited else None
    factors = min(_MAX_FACTORS, results[0].sizes["factor"])
    figure, panels = style.subplots(len(results), 3, 1.7 + 0.36 * factors)
    for axes, result in zip(panels, results, strict=True):
        _draw_bars(axes, result)
    style.legend_below(figure)
    caption = (
        "A factor's first-order share is what it explains alone, and its total share includes interactions. "
    )
    caption += (
        "Whiskers are 95% bootstrap intervals." if sampled else "Every label of the grid weighs the same."
    )
    notes = dict.fromkeys(note for result in results for note in result.attrs["notes"].splitlines())
    return style.Panel(
        "sensitivity", "Sensitivity", " ".join([caption, *notes]) + style.held_at(study, held), figure
    )


def _draw_bars(axes: Axes, result: xr.Dataset) -> None:
    result = result.isel(factor=np.argsort(-result["total_order"].values, kind="stable")[:_MAX_FACTORS])
    rows = np.arange(result.sizes["factor"])
    for name, shift, colour in (("first_order", -0.2, style.BLUE), ("total_order", 0.2, style.ORANGE)):
        axes.barh(rows + shift, result[name], 0.38, color=colour, label=name.replace("_", " "))
        if f"{name}_low" in result:
            axes.hlines(rows + shift, result[f"{name}_low"], result[f"{name}_high"], color="black", lw=1)
    style.label_ticks(axes.yaxis, result["factor"].values, _MAX_FACTORS)
    axes.invert_yaxis()
    style.label(axes, "share of the variance", "", style.plain(result.attrs["variable"], 30))


def shares_along(study: Study) -> style.Panel | None:
    if "matrix" not in study.axes or not (names := headline_arrays(study)):
        return None
    name, held = names[0], focus(study, ["matrix", "sample"])
    shown = study.select(held)
    if shown.size([name]) > MAX_VALUES // 8:
        return style.Panel(
            "sensitivity_along",
            f"Sensitivity of {name}",
            "It is too large for a report. Narrow it with --at.",
        )
    (dim,) = study.own_dims(name)
    result = sensitivity(shown, name).transpose(..., dim)
    if result["total_order"].isnull().all():
        return None
    weights = result["output_variance"].fillna(0)
    pooled = result[["first_order", "total_order"]].weighted(weights).mean(dim)
    pooled.attrs = {"variable": f"{name}, pooled"}
    result = result.isel(factor=np.argsort(-pooled["total_order"].values, kind="stable"))
    height = max(3.7, 1.7 + 0.36 * min(_MAX_FACTORS, result.sizes["factor"]))
    caption = f"The bars are means along {dim}, weighted by the variance. "
    if is_numeric(result[dim]):
        figure, panels = style.subplots(3, 3, height)
        for axes, order in zip(panels[1:], ("first_order", "total_order"), strict=True):
            _draw_curves(axes, result.isel(factor=slice(5)), order, dim)
            title = order.replace("_", " ").capitalize()
            style.label(axes, style.titled(study, dim), "share of the variance", title)
        caption += "The curves are the leading factors' shares, with 95% bootstrap intervals."
    else:
        places = np.argsort(-weights.values, kind="stable")[:20]
        result = result.isel({dim: places, "factor": slice(_MAX_FACTORS)})
        figure, panels = style.subplots(2, 2, height)
        panels[0].get_gridspec().set_width_ratios([1, 2])  # type: ignore[union-attr]
        image = panels[1].imshow(result["total_order"].values, vmin=0, vmax=1, cmap="cividis", aspect="auto")
        figure.colorbar(image, ax=panels[1], label="total share")
        style.label_ticks(panels[1].xaxis, result[dim].values, 20, 80)
        panels[1].set_yticks([])
        style.label(panels[1], style.titled(study, dim), "", f"The {len(places)} that vary most, in order")
        caption += "The map has the same rows. A white column does not vary."
    _draw_bars(panels[0], pooled)
    style.legend_below(figure, 7)
    caption = " ".join([caption, *result.attrs["notes"].splitlines()]) + style.held_at(study, held)
    return style.Panel("sensitivity_along", f"Sensitivity of {name} along {dim}", caption, figure)


def _draw_curves(axes: Axes, result: xr.Dataset, order: str, dim: str) -> None:
    for index, factor in enumerate(result["factor"].values):
        curve, colour = result.isel(factor=index), _CURVE_COLOURS[index]
        axes.fill_between(
            curve[dim], curve[f"{order}_low"], curve[f"{order}_high"], color=colour, alpha=0.2, lw=0
        )
        every = max(1, curve.sizes[dim] // 8)
        axes.plot(
            curve[dim],
            curve[order],
            color=colour,
            marker=style.MARKERS[index],
            ms=4,
            markevery=every,
            label=style.plain(factor),
        )
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, -0.2), min(high, 1.3))
