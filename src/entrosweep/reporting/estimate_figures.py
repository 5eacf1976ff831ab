"""The estimated function with its error bars, and the posterior of beta."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from entrosweep.analysis import posterior, statuses
from entrosweep.analysis.focus import focus, spread, varied
from entrosweep.analysis.labels import show_all
from entrosweep.analysis.study import Study, loaded
from entrosweep.core.status import Status
from entrosweep.reporting import style

_DRAWN = ("x_hat", "variance", "noise_variance", "degrees_of_freedom", "x_true", "x_maxent")
_MAX_POINTS = 2000


def _compared(study: Study, most: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Where to hold the other axes, and which labels of one axis to compare: up to five, or else `most`."""
    swept_beta = ["beta"] if posterior.has_beta_curve(study) else []
    axes = sorted((dim for dim in varied(study) if dim not in swept_beta), key=lambda dim: dim != "noise")[:1]
    held = focus(study, [*axes, *swept_beta])
    if not axes:
        return held, [{}]
    solved = statuses.among(study.status.sel(held), statuses.SOLVED).any(swept_beta)
    labels = solved[axes[0]].values[solved.values]
    return held, [{axes[0]: label} for label in (labels if len(labels) <= 5 else spread(labels, most))]


def estimate(study: Study) -> style.Panel | None:
    if "x_hat" not in study.outputs:
        return None
    held, choices = _compared(study, 3)
    cells = [_cell(study.select(held | choice), choice) for choice in choices]
    banded = "variance" in study.outputs
    views = [(title, cell, banded) for title, cell in cells]
    if banded:
        views += [("On its own scale", cell, False) for _, cell in cells]
    if banded and len(cells) == 1:
        cell = cells[0][1]
        views.append(("The first cells, enlarged", cell.isel(t=slice(max(4, cell.sizes["t"] // 10))), True))
    columns = len(cells) if len(cells) > 1 else 3
    figure, panels = style.subplots(len(views), columns, 3.5 if len(views) <= columns else 2.9)
    for index, (axes, (title, cell, with_band)) in enumerate(zip(panels, views, strict=True)):
        # On a log grid, the mass per unit ln t is what the eye can compare.
        logarithmic = _is_geometric(cells[index % len(cells)][1]["t"])
        _draw_estimate(axes, cell, cell["t"].values if logarithmic else 1.0, with_band)
        ordinate = "t \N{MIDDLE DOT} x(t)" if logarithmic else style.titled(study, "x_hat", "x(t)")
        style.label(axes, style.titled(study, "t"), ordinate, title)
        if logarithmic:
            style.log_scale(axes, "x")
    style.legend_below(figure, 6)
    caption = "The estimate of the function."
    if banded:
        caption += (
            " Its posterior band is pointwise, and stays wide where the data cannot pin down a single cell."
            " The interval is Student-t where sigma is unknown."
        )
    if posterior.has_beta_curve(study):
        caption += " Beta is the most probable of the swept values."
    return style.Panel("estimate", "Estimate", caption + style.held_at(study, held), figure)


def _is_geometric(t: xr.DataArray) -> bool:
    return style.spans_decades(t.values, 1) and np.allclose(np.diff(np.log(t.values), 2), 0, atol=1e-6)


def _at_peak(study: Study, choice: dict[str, Any]) -> tuple[Study, dict[str, Any]]:
    """If beta is still free, hold it at its peak, and add that to the chosen labels."""
    if not posterior.has_beta_curve(study):
        return study, choice
    peak = posterior.beta_curve(study)["beta_peak"].item()
    beta = {"beta": peak if np.isfinite(peak) else focus(study)["beta"]}
    return study.select(beta), choice | beta


def _cell(study: Study, choice: dict[str, Any]) -> tuple[str, xr.Dataset]:
    """One cell and its title."""
    study, choice = _at_peak(study, choice)
    cell = loaded(study.gather([name for name in _DRAWN if name in study.variables])).squeeze(study.axes)
    short = {
        dim: f"{label:.3g}" if isinstance(label, float) else style.plain(label, 14)
        for dim, label in choice.items()
    }
    title = "\n".join(f"{dim} = {text}" for dim, text in short.items())
    return title, cell.isel(t=slice(None, None, -(-cell.sizes["t"] // _MAX_POINTS)))


def windows(study: Study) -> style.Panel | None:
    if "window_integral" not in study.outputs:
        return None
    held, choices = _compared(study, 5)
    names = [
        name
        for name in ("window_low", "window_high", "window_integral", "window_variance")
        if name in study.variables
    ]
    rows = []
    for choice in choices:
        shown, _ = _at_peak(study.select(held | choice), choice)
        rows.append(
            loaded(shown.gather(names))[names]
            .squeeze(study.axes, drop=True)
            .expand_dims({dim: [label] for dim, label in choice.items()})
        )
    table = xr.concat(rows, next(iter(choices[0])), join="outer") if choices[0] else rows[0]
    if "window_variance" in table:
        table = table.assign(window_sd=table["window_variance"] ** 0.5).drop_vars("window_variance")
    caption = "Unlike a single cell's, the error of an integral settles as the grid is refined."
    return style.Panel("windows", "Integrals over windows", caption + style.held_at(study, held), None, table)


def _draw_estimate(axes: Axes, cell: xr.Dataset, scale: Any, with_band: bool) -> None:
    t, mean = cell["t"].values, cell["x_hat"].values * scale

    def known(name: str) -> bool:
        return name in cell and bool(np.isfinite(cell[name].values).any())

    if with_band and known("variance"):
        if "degrees_of_freedom" in cell:
            bounds = posterior.intervals(cell, 0.95)
            lower, upper = bounds["x_lower"].values * scale, bounds["x_upper"].values * scale
            axes.fill_between(t, lower, upper, color=style.SKY, alpha=0.3, lw=0, label="95% interval")
        sd = np.sqrt(cell["variance"].values) * scale
        axes.plot(t, mean + sd, ":", color=style.BLUE, lw=1.2, label="± 1 posterior sd")
        axes.plot(t, mean - sd, ":", color=style.BLUE, lw=1.2)
    if not with_band and known("noise_variance"):
        sd = np.sqrt(cell["noise_variance"].values) * scale
        axes.fill_between(
            t, mean - sd, mean + sd, color=style.PURPLE, alpha=0.4, lw=0, label="± 1 sd from noise"
        )
    axes.plot(t, mean, color=style.BLUE, lw=2.4, label="estimate")
    if known("x_maxent"):
        axes.plot(
            t, cell["x_maxent"].values * scale, color=style.ORANGE, lw=1.4, dashes=(5, 3), label="MaxEnt"
        )
    if known("x_true"):
        axes.plot(t, cell["x_true"].values * scale, color="black", lw=1, dashes=(1.5, 2.5), label="truth")


def beta_posterior(study: Study) -> style.Panel | None:
    swept = posterior.has_beta_curve(study)
    if not swept and "posterior_beta" not in study.outputs:
        return None
    held, choices = _compared(study, 6)
    curves = [(choice, _curve(study.select(held | choice), swept)) for choice in choices]
    curves = [(choice, curve) for choice, curve in curves if np.isfinite(curve["log_density"]).any()]
    if not curves:
        return style.Panel("posterior_beta", "Posterior of beta", "No curve along beta is complete here.")
    single = len(curves) == 1
    figure, panels = style.subplots(3 if single else 2, 3, 3.6)
    for (choice, curve), colour, marker in zip(curves, style.COLOURS, style.MARKERS, strict=False):
        beta, height = curve["beta"].values, curve["log_density"].values
        name = style.plain(show_all(choice)) or "posterior"
        in_beta = (height - np.log(beta)) / np.log(10)
        panels[0].plot(beta, in_beta, color=colour)
        if single:
            panels[1].plot(beta, 10**in_beta, color=colour)
        panels[-1].plot(beta, np.exp(height), color=colour)
        peak, at_edge = curve["peak"].item(), bool(curve["at_edge"])
        known = np.isfinite(height)
        top = np.exp(np.interp(np.log(peak), np.log(beta[known]), height[known]))
        face = "white" if at_edge else colour
        name += ", peak at the edge" * at_edge
        panels[-1].plot(peak, top, marker=marker, color=colour, mfc=face, label=name, clip_on=False)
    low, high = panels[0].get_ylim()
    if high - low > 80:
        top = max(np.nanmax(line.get_ydata()) for line in panels[0].lines)
        panels[0].set_ylim(top - 60, top + 3)
    style.label(panels[0], "beta", "log₁₀ density in beta", "Logarithm")
    if single:
        style.label(panels[1], "beta", "density in beta", "Normalised")
    style.label(panels[-1], "beta", "density in ln beta", "Normalised, per unit ln beta")
    for axes in panels:
        style.log_scale(axes, "x")
    style.legend_below(figure, 3)
    caption = (
        f"Each curve is normalised over the {'swept' if swept else 'prior'} range of beta. A marker is the "
        f"{'peak' if swept else 'chosen beta'}. An open one lies at an end of the range, so the data "
        "do not fix beta."
    )
    return style.Panel("posterior_beta", "Posterior of beta", caption + style.held_at(study, held), figure)


def _curve(study: Study, swept: bool) -> xr.Dataset:
    """One cell's `log_density` in ln beta along `beta`, from a swept axis or as a rule stored it."""
    if swept:
        curve = posterior.beta_curve(study).squeeze([dim for dim in study.axes if dim != "beta"], drop=True)
        curve = curve.rename(log_density_beta="log_density", beta_peak="peak", peak_at_edge="at_edge")
        return curve.isel(beta=curve["beta"].values > 0)
    names = [name for name in ("posterior_beta", "beta_hat") if name in study.outputs]
    cell = loaded(study.gather(names)).squeeze(study.axes, drop=True).rename(beta_grid="beta")
    density = cell["posterior_beta"]
    return xr.Dataset(
        {
            "log_density": np.log(density.where(density > 0).clip(min=1e-300)),
            "peak": cell["beta_hat"] if "beta_hat" in cell else density.fillna(0).idxmax(),
            "at_edge": cell["status"] == Status.BETA_AT_EDGE,
        }
    )
