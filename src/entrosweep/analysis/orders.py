"""The observed order of convergence: the slope of log error against log step, where it has settled."""

from dataclasses import dataclass

import numpy as np

from entrosweep.analysis.reductions import sorted_quantiles
from entrosweep.core.model import Array

MIN_SLOPE = 0.1
"""Anything flatter is a floor set by some other error."""

MIN_FALL = np.log(3)
"""Over a range that is to count as a power law."""

SPREADS = ((0.15, 3), (0.5, 4))
"""How far local slopes may differ, relative to the least, over how many points. The second suits noise."""

RESAMPLES = 200


@dataclass(frozen=True)
class Fit:
    """error = constant * step ** order, for steps from `first` to `last`. NaN if there is no such range."""

    order: float = np.nan
    low: float = np.nan
    high: float = np.nan
    constant: float = np.nan
    first: float = np.nan
    last: float = np.nan
    points: int = 0


def fit_order(steps: Array, errors: Array) -> Fit:
    """Fit the median of `errors`, which has a row for each step and a column for each repeat.

    The interval spans every local slope in the range, and the central 95% of refits to resampled repeats.
    """
    median = sorted_quantiles(errors, [0.5])[:, 0]
    rows = np.flatnonzero((steps > 0) & (median > 0) & np.isfinite(steps * median))
    rows = rows[np.argsort(steps[rows])]
    x, y = np.log(steps[rows]), np.log(median[rows])
    if (settled := _asymptotic_range(x, y)) is None:
        return Fit()
    rows, x, y = rows[settled], x[settled], y[settled]
    weights = (x - x.mean()) / np.sum((x - x.mean()) ** 2)
    order = weights @ y
    slopes = np.concatenate([np.diff(y) / np.diff(x), _resampled_bounds(weights, errors[rows])])
    constant = np.exp(y.mean() - order * x.mean())
    return Fit(
        order, np.nanmin(slopes), np.nanmax(slopes), constant, steps[rows[0]], steps[rows[-1]], len(rows)
    )


def _resampled_bounds(weights: Array, errors: Array) -> Array:
    """Whole columns are drawn, since one repeat sees the same random numbers at every step."""
    repeats = errors.shape[1]
    if repeats < 2:
        return np.empty(0)
    draws = np.random.default_rng(0).integers(repeats, size=(RESAMPLES, repeats))
    medians = np.array([sorted_quantiles(row[draws], [0.5])[:, 0] for row in errors])
    with np.errstate(divide="ignore", invalid="ignore"):
        return sorted_quantiles(weights @ np.log(medians), [0.025, 0.975])


def _asymptotic_range(x: Array, y: Array) -> slice | None:
    """The straight stretch nearest the limit, less the bends at its ends."""
    for spread, points in SPREADS:
        if runs := [run for run in _straight_runs(x, y, spread) if run[1] - run[0] + 1 >= points]:
            break
    else:
        return None
    fall = {run: y[run[1]] - y[run[0]] for run in runs}
    long = [run for run in runs if fall[run] >= min(MIN_FALL, max(fall.values()))]
    first, last = max((run for run in long if run[0] < long[0][1]), key=fall.__getitem__)
    x, y = x[first : last + 1], y[first : last + 1]
    for tighter in (0.01, 0.03):
        for start, end in _straight_runs(x, y, tighter):
            if y[end] - y[start] >= (y[-1] - y[0]) / 2:
                return slice(first + start, first + end + 1)
    return slice(first, last + 1)


def _straight_runs(x: Array, y: Array, spread: float) -> list[tuple[int, int]]:
    """From each point, the furthest point up to which local slopes agree, if that makes three or more."""
    slopes = np.diff(y) / np.diff(x)
    runs = []
    for start in range(len(slopes) - 1):
        least, most = np.minimum.accumulate(slopes[start:]), np.maximum.accumulate(slopes[start:])
        length = int(np.count_nonzero((least > MIN_SLOPE) & (most <= least * (1 + spread))))
        if length >= 2:
            runs.append((start, start + length))
    return runs
