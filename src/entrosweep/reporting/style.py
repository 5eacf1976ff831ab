"""What the figures share: colours that colour-blind readers can tell apart, axes and labels."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from entrosweep.analysis.labels import show, show_all
from entrosweep.analysis.study import Study
from entrosweep.core.model import Array

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW = COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#F0E442",
)
GREY = "#666666"
MARKERS = "os^Dv<"
WIDTH = 10.0
"""Inches."""

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Panel:
    """One section of a report. With no figure, the caption says why."""

    name: str
    title: str
    caption: str
    figure: Figure | None = None
    table: xr.Dataset | None = None


def plain(value: Any, width: int = 40) -> str:
    """A user's text, cut to a width, which matplotlib must not take for a formula."""
    text = "".join(filter(str.isprintable, show(value)))
    if len(text) > width:
        text = f"{text[: width // 2]}…{text[1 - width // 2 :]}"
    return text.replace("$", r"\$")


def titled(study: Study, name: str, text: str | None = None) -> str:
    """A variable's name, or a text in its place, with its units."""
    units = study.variables[name].attrs.get("units") if name in study.variables else None
    text = plain(name) if text is None else text
    return f"{text} ({plain(units)})" if units and units != "1" else text


def held_at(study: Study, labels: Mapping[str, Any]) -> str:
    """A sentence on where the other axes are held."""
    shown = {dim: label for dim, label in labels.items() if study.status.sizes[dim] > 1}
    return f" Shown at {show_all(shown)}." if shown else ""


def subplots(count: int, columns: int, height: float = 3.3) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, each row `height` inches tall. pyplot's global state is not touched."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(WIDTH if columns > 1 else 0.75 * WIDTH, height * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    panels = [figure.add_subplot(grid[index]) for index in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        axes.xaxis.labelpad = 3
    return figure, panels


def label(axes: Axes, x: str, y: str, title: str = "") -> None:
    axes.set_xlabel(x)
    axes.set_ylabel(textwrap.fill(y, 36))
    axes.set_title(title, loc="left", fontsize=10)


def legend(axes: Axes, **options: Any) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8.5, title_fontsize=8.5, framealpha=0.85, edgecolor="none", **options)


def legend_below(figure: Figure, columns: int = 5) -> None:
    """One legend for all of a figure's panels."""
    entries = {
        text: handle
        for axes in figure.axes
        for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns, fontsize=9, frameon=False
    )


def power(value: float, _position: int | None = None) -> str:
    """A tick of a logarithmic axis, without matplotlib's slow typesetting of formulas."""
    if 0.01 <= value < 1e4 or not value > 0:
        return f"{value:.4g}"
    mantissa, exponent = f"{value:.3e}".split("e")
    decade = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return decade if float(mantissa) == 1 else f"{float(mantissa):g}\N{MIDDLE DOT}{decade}"


def log_ticks(axis: Axis) -> None:
    """Call once the data are drawn."""
    low, high = sorted(axis.get_view_interval())
    steps: Any = (1.0,) if high > 40 * low else (1.0, 2.0, 5.0) if high > 4 * low else "all"
    axis.set_major_locator(LogLocator(subs=steps, numticks=6 if high > 40 * low else 12))
    axis.set_major_formatter(FuncFormatter(power))
    axis.set_minor_locator(NullLocator())


def log_scale(axes: Axes, which: str) -> None:
    for name in which:
        getattr(axes, f"set_{name}scale")("log", nonpositive="mask")
        log_ticks(getattr(axes, f"{name}axis"))


def spans_decades(values: Array, decades: float = 1.5) -> bool:
    """Whether a logarithmic axis suits these values. It can hide none of them."""
    values = values[np.isfinite(values)]
    return bool(values.size and values.min() > 0 and values.max() >= values.min() * 10**decades)


def label_ticks(axis: Axis, labels: Array, most: int, room: int | None = None) -> None:
    """Name up to `most` of the positions 0, 1, ... of an axis on which labels are evenly spaced.

    Along x they stand upright if they need more than `room` characters.
    """

    def texts(stride: int) -> list[str]:
        return [f"{item:.3g}" if isinstance(item, float) else plain(item, 24) for item in labels[::stride]]

    stride = -(-len(labels) // most)
    if stride > 1 and labels.dtype.kind == "f":  # step from decade to decade, where the labels allow it
        stride = min(range(stride, stride + 4), key=lambda step: max(map(len, texts(step))))
    elif stride > 1:
        stride = int(MaxNLocator(most, steps=[1, 2, 5, 10], integer=True).tick_values(0, len(labels))[1])
    axis.set_ticks(np.arange(len(labels))[::stride], texts(stride))
    if isinstance(axis, XAxis) and sum(len(text) + 2 for text in texts(stride)) > (room or 7 * most):
        axis.set_tick_params(labelrotation=90)
