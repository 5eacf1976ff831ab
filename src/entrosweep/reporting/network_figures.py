"""Flows with their error bars, calibration against noise, and the worst outages."""

import math

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from entrosweep.analysis.convergence import calibration as calibrate
from entrosweep.analysis.convergence import repeats
from entrosweep.analysis.focus import focus, varied
from entrosweep.analysis.labels import is_numeric
from entrosweep.analysis.outages import INTACT
from entrosweep.analysis.outages import outages as rank_outages
from entrosweep.analysis.study import Study, loaded
from entrosweep.reporting import style

_METHODS = {
    "flow_variance": ("Bayes", style.BLUE, "o"),
    "flow_variance_maxent": ("MaxEnt", style.ORANGE, "s"),
}
_MAX_EDGES = 30
_MAX_OUTAGES = 15
_MIN_DRAWS = 8
"""Of the true state. The coverage of fewer says little."""


def flows(study: Study) -> style.Panel | None:
    if "flow" not in study.outputs:
        return None
    held = focus(study)
    methods = [name for name in _METHODS if name in study.outputs]
    cell = loaded(study.select(held).gather(["flow", *methods])).squeeze(study.axes)
    cell = cell.isel(edge=cell["flow"].notnull().values)
    shown = cell.isel(edge=np.sort(np.argsort(-abs(cell["flow"].values), kind="stable")[:_MAX_EDGES]))
    compared = len(methods) == 2 and bool(_comparable(cell).any())
    figure, panels = style.subplots(1 + compared, 2, max(3.4, 1.2 + 0.19 * shown.sizes["edge"]))
    axes, rows = panels[0], np.arange(shown.sizes["edge"])
    axes.axvline(0, color="#CCCCCC", lw=0.8)
    for index, name in enumerate(methods):
        text, colour, marker = _METHODS[name]
        half = 1.96 * np.sqrt(shown[name].values)
        places = rows + 0.36 * (index - (len(methods) - 1) / 2)
        bounded = np.isfinite(half)
        axes.errorbar(
            shown["flow"][bounded],
            places[bounded],
            xerr=half[bounded],
            fmt=marker,
            ms=3,
            color=colour,
            label=text,
        )
        if not bounded.all():
            axes.plot(
                shown["flow"][~bounded], places[~bounded], "x", color=colour, label=f"{text}: unbounded"
            )
    if not methods:
        axes.plot(shown["flow"], rows, "o", ms=3, color=style.BLUE)
    style.label_ticks(axes.yaxis, shown["edge"].values, _MAX_EDGES)
    axes.set_ylim(len(rows) - 0.3, -0.7)
    some = (
        f"The {len(rows)} largest of {cell.sizes['edge']:,} flows"
        if len(rows) < cell.sizes["edge"]
        else "Flows"
    )
    style.label(axes, style.titled(study, "flow"), "edge", some + ", with 95% intervals" * bool(methods))
    if compared:
        _draw_deviations(panels[1], study, cell.isel(edge=_comparable(cell).values))
    if methods:
        style.legend_below(figure, 6)
    caption = "Bayes and MaxEnt agree on the mean."
    if len(methods) == 2:
        caption += " Sensors shrink Bayes's variance, while MaxEnt keeps the prior's."
    return style.Panel("flows", "Flows", caption + style.held_at(study, held), figure)


def _comparable(cell: xr.Dataset) -> xr.DataArray:
    """Edges whose two variances are finite and more than rounding."""
    maxent = cell["flow_variance_maxent"].where(np.isfinite(cell["flow_variance_maxent"]))
    return (maxent > 1e-10 * maxent.max()) & (cell["flow_variance"] > 1e-20 * maxent.max())


def _draw_deviations(axes: Axes, study: Study, cell: xr.Dataset) -> None:
    bayes, maxent = (np.sqrt(cell[name].values) for name in _METHODS)
    ends = [min(bayes.min(), maxent.min()), max(bayes.max(), maxent.max())]
    axes.plot(ends, ends, "--", color=style.GREY, lw=1, label="equal sd")
    axes.plot(
        maxent,
        bayes,
        "o",
        ms=3.5,
        alpha=0.6,
        mew=0,
        color=style.BLUE,
        label="an edge",
        rasterized=len(bayes) > 2000,
    )
    x, y = (style.titled(study, "flow", f"{method} sd of the flow") for method in ("MaxEnt", "Bayes"))
    style.label(axes, x, y, "What the sensors add")
    style.log_scale(axes, "xy")


def calibration(study: Study) -> style.Panel | None:
    numeric = [dim for dim in varied(study) if is_numeric(study.labels(dim)) and dim != "case"]
    if not numeric:
        return None
    dim = "noise" if "noise" in numeric else numeric[0]
    held = focus(study, [dim, *repeats(study)])
    result = calibrate(study.select(held))
    result = result.squeeze([name for name in held if name in result.dims])
    result = result[[name for name in result.data_vars if result[name].notnull().any()]]
    if math.prod(study.status.sizes[name] for name in repeats(study)) < _MIN_DRAWS:
        result = result.drop_vars("coverage", errors="ignore")
    methods = [name for name in _METHODS if name in result]
    if not result.data_vars:
        return None
    figure, panels = style.subplots(("coverage" in result) + bool(methods), 2)
    x = result[dim].values
    if "coverage" in result:
        panels[0].axhline(0.95, ls="--", color=style.GREY, lw=1, label="nominal 95%")
        panels[0].plot(x, result["coverage"], "o-", color=style.BLUE, label="observed")
        panels[0].set_ylim(min(0.85, result["coverage"].min().item() - 0.03), 1.005)
        style.label(panels[0], style.titled(study, dim), "share of true flows in their intervals", "Coverage")
    for name in methods:
        text, colour, marker = _METHODS[name]
        panels[-1].plot(x, result[name], marker=marker, color=colour, label=text)
    if methods:
        ordinate = style.titled(study, methods[0], "mean variance of a flow")
        style.label(
            panels[-1],
            style.titled(study, dim),
            ordinate,
            " against ".join(_METHODS[name][0] for name in methods),
        )
        if style.spans_decades(result[methods].to_dataarray().values):
            style.log_scale(panels[-1], "y")
    for axes in panels:
        if style.spans_decades(x):
            style.log_scale(axes, "x")
        style.legend(axes)
    caption = "Means over the repeats, and over the edges on which both variances are finite."
    return style.Panel(
        "calibration",
        "Coverage and variance" if "coverage" in result else "Variance",
        caption + style.held_at(study, held),
        figure,
    )


def outages(study: Study) -> style.Panel | None:
    if "outage" not in varied(study) or "flow" not in study.outputs:
        return None
    held = focus(study, ["outage", *repeats(study)])
    ranking = rank_outages(study.select(held))
    measure = ranking.attrs["ranked_by"]
    ranking = ranking.isel(outage=ranking[measure].notnull().values)
    intact = ranking["outage"].values == INTACT
    worst = ranking.isel(outage=np.flatnonzero(~intact)[:_MAX_OUTAGES])
    if not worst.sizes["outage"]:
        return style.Panel("outages", "Worst outages", "No outage has a result yet.")
    figure, (axes,) = style.subplots(1, 1, 1.6 + 0.22 * worst.sizes["outage"])
    rows, islanded = np.arange(worst.sizes["outage"]), worst["islanded"].values
    for chosen, colour, text in (
        (~islanded, style.BLUE, "stays connected"),
        (islanded, style.ORANGE, "cuts part off"),
    ):
        if chosen.any():
            bars = axes.barh(rows[chosen], worst[measure].values[chosen], color=colour, label=text)
            axes.bar_label(bars, fmt="%.3g" + ", islanded" * (colour == style.ORANGE), padding=3, fontsize=8)
    axes.margins(x=0.2)
    if intact.any() and measure == "expected_overloads":
        axes.axvline(ranking[measure].values[intact][0], ls="--", color="black", lw=1, label="no outage")
    style.label_ticks(axes.yaxis, worst["outage"].values, _MAX_OUTAGES)
    axes.invert_yaxis()
    text = worst[measure].attrs["long_name"]
    style.label(
        axes, style.titled(study, "flow", text) if measure == "flow_change" else text, "edge taken out"
    )
    style.legend_below(figure)
    caption = (
        f"The worst {len(rows)} of {int((~intact).sum()):,} outages with a result, of which "
        f"{int(ranking['islanded'].sum()):,} cut part of the network off. The score covers what is left."
    )
    return style.Panel("outages", "Worst outages", caption + style.held_at(study, held), figure, worst)
