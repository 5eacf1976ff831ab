"""Outputs against the axes and factors that no other figure shows. These suit any model."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from entrosweep.analysis.convergence import limit_axes
from entrosweep.analysis.focus import focus, spread, varied
from entrosweep.analysis.labels import is_numeric, show_all
from entrosweep.analysis.reductions import LEVELS, quantiles
from entrosweep.analysis.study import Study, loaded
from entrosweep.reporting import style

_HEADLINES = {
    "moments": ("beta_hat", "error_truth", "error_maxent", "n_good", "misfit", "x_hat"),
    "network": ("error_truth", "chi2", "flow", "potential"),
}
_MAX_DOTS = 2000
_MAX_COLUMNS = 4


def _headlines(study: Study, dims: int) -> list[str]:
    """The outputs that say most, among the real-valued ones with so many dimensions of their own."""
    names = [name for name in _HEADLINES.get(study.model, study.outputs) if name in study.outputs]
    return [n for n in names if len(study.own_dims(n)) == dims and study.variables[n].dtype.kind in "fiub"]


def headline_scalars(study: Study) -> list[str]:
    return _headlines(study, 0)


def headline_arrays(study: Study) -> list[str]:
    return _headlines(study, 1)


def responses(study: Study) -> style.Panel | None:
    factors = study.factors
    inputs = [*factors, *varied(study)]
    inputs = [name for name in inputs if (study.model, name) != ("network", "outage")]
    # The convergence figure has drawn the errors along these axes, but not a rule's choice of beta.
    converged = limit_axes(study) if {"error_maxent", "error_truth"} & set(study.outputs) else []
    if set(inputs) <= set(converged) and "beta_hat" not in study.outputs:
        return None
    if not inputs or not (names := headline_scalars(study)[:8]):
        return None
    data = loaded(study.gather(names))[names].astype(float)
    names = [name for name in names if data[name].max() > data[name].min()][:3]
    if not names:
        return None
    columns = inputs[:_MAX_COLUMNS]
    figure, panels = style.subplots(len(names) * len(columns), len(columns) if len(columns) > 1 else 3, 2.7)
    for row, name in enumerate(names):
        line = panels[row * len(columns) : (row + 1) * len(columns)]
        for axes, against in zip(line, columns, strict=True):
            if axes is not line[0]:
                axes.sharey(line[0])
            (_draw_dots if against in factors else _draw_quantiles)(axes, data[name], against)
            style.label(axes, style.titled(study, against), style.titled(study, name))
        if style.spans_decades(data[name].values, 2):
            style.log_scale(line[0], "y")
    for axes in panels if len(columns) > 1 else ():
        axes.label_outer()
    caption = "A dot is a cell of the sample. " * bool(factors)
    if any(study.status.size > study.status.sizes[dim] for dim in set(columns) - set(factors)):
        caption += (
            "Markers are medians over all the other axes, with the range from the 5% to the 95% quantile. "
        )
    if len(inputs) > len(columns):
        caption += f"These are the first {len(columns)} of {len(inputs)} inputs."
    return style.Panel("responses", "Outputs against inputs", caption.strip(), figure)


def _draw_dots(axes: Axes, values: xr.DataArray, factor: str) -> None:
    if "matrix" in values.dims:
        values = values.isel(matrix=slice(2))
    x, y = values[factor].broadcast_like(values).values.ravel(), values.values.ravel()
    chosen = np.random.default_rng(0).permutation(len(x))[:_MAX_DOTS]
    axes.plot(x[chosen], y[chosen], "o", ms=2.5, mew=0, alpha=0.5, color=style.BLUE, rasterized=True)
    if style.spans_decades(x, 1) and np.median(x) < 0.3 * x.max():
        style.log_scale(axes, "x")


def _draw_quantiles(axes: Axes, values: xr.DataArray, dim: str) -> None:
    low, median, high = quantiles(values, [str(d) for d in values.dims if d != dim], LEVELS).values.T
    labels = values[dim].values
    # Neither a linear nor a logarithmic axis can show zero beside labels that span decades.
    if is_numeric(labels) and dim != "case" and not (labels[0] == 0 and style.spans_decades(labels[1:], 2.5)):
        axes.fill_between(labels, low, high, color=style.BLUE, alpha=0.2, lw=0)
        axes.plot(labels, median, "o-", ms=4 if len(labels) < 30 else 0, color=style.BLUE)
        if style.spans_decades(labels, 1) and np.median(labels) < 0.4 * labels.max():
            style.log_scale(axes, "x")
    else:
        axes.vlines(np.arange(len(labels)), low, high, color=style.BLUE, alpha=0.4, lw=3)
        axes.plot(median, "o", ms=4, color=style.BLUE)
        axes.margins(x=0.15)
        style.label_ticks(axes.xaxis, labels, 5 if len(labels) <= 5 else 10)


def profiles(study: Study) -> style.Panel | None:
    """A function's array outputs, for a few labels of its first axis."""
    if study.model in _HEADLINES or not (names := headline_arrays(study)[:3]):
        return None
    compared = varied(study)[:1]
    held = focus(study, compared)
    shown = study.select(held)
    choices = [{dim: label} for dim in compared for label in spread(shown.labels(dim), 5)] or [{}]
    figure, panels = style.subplots(len(names), 3)
    for choice, colour, marker in zip(choices, style.COLOURS, style.MARKERS, strict=False):
        cell = loaded(shown.select(choice).gather(names)).squeeze(study.axes)
        for axes, name in zip(panels, names, strict=True):
            (dim,) = study.own_dims(name)
            labels, text = cell[dim].values, style.plain(show_all(choice)) or None
            places = labels if is_numeric(labels) else np.arange(len(labels))
            axes.plot(
                places,
                cell[name],
                color=colour,
                marker=marker,
                ms=4,
                markevery=max(1, len(labels) // 10),
                label=text,
            )
            if not is_numeric(labels):
                style.label_ticks(axes.xaxis, labels, 8)
            style.label(axes, style.titled(study, dim), style.titled(study, name))
    if compared:
        style.legend_below(figure)
    return style.Panel("profiles", "Array outputs", "A line is a cell." + style.held_at(study, held), figure)
