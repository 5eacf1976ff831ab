"""Sobol indices from the matrices A, B and A-with-one-column-of-B, with bootstrap intervals.

First order is Saltelli's 2010 estimator on centred values, and total order is Jansen's.
"""

import numpy as np

from entrosweep.analysis.reductions import sorted_quantiles
from entrosweep.core.model import Array

MIN_SAMPLES = 8
RESAMPLES = 400

_SLAB_VALUES = 1 << 21


def sobol_indices(values: Array, level: float) -> tuple[Array, Array, Array]:
    """Analyse `values` of shape (outputs, 2 + factors, samples), whose matrices are A, B, then the factors'.

    Returns indices of shape (outputs, first | total, factors, estimate | low | high), and each output's
    variance and number of samples. A sample with a NaN in any matrix is left out of all of them.
    """
    outputs, matrices, samples = values.shape
    draws = np.random.default_rng(0).integers(samples, size=(RESAMPLES, samples), dtype=np.int32)
    # Column 0 takes every sample once, which gives the estimate. A resample is a column of counts.
    weights = np.array([np.ones(samples), *(np.bincount(draw, minlength=samples) for draw in draws)]).T
    slab = max(1, _SLAB_VALUES // (matrices * max(samples, RESAMPLES)))
    parts = [_analyse(values[start : start + slab], weights, level) for start in range(0, outputs, slab)]
    indices, variance, used = (np.concatenate(column) for column in zip(*parts, strict=True))
    return indices, variance, used


def _analyse(values: Array, weights: Array, level: float) -> tuple[Array, Array, Array]:
    whole = np.isfinite(values).all(axis=1, keepdims=True)
    used = whole.sum(axis=(1, 2))
    with np.errstate(invalid="ignore", divide="ignore"):
        values = np.where(whole, values, 0.0)
        centre = values[:, :2].sum(axis=(1, 2)) / (2 * used)
        values = np.where(whole, values - centre[:, None, None], 0.0)
        a, b, mixed = values[:, :1], values[:, 1:2], values[:, 2:]
        change = mixed - a
        terms = np.concatenate([whole, (a + b) / 2, (a * a + b * b) / 2, b * change, change**2 / 2], axis=1)
        sums = (terms.reshape(-1, terms.shape[-1]) @ weights).reshape(*terms.shape[:2], -1)
        means = sums[:, 1:] / sums[:, :1]
        variance = means[:, 1] - means[:, 0] ** 2
        shares = (means[:, 2:] / variance[:, None]).reshape(len(values), 2, mixed.shape[1], -1)
    bounds = sorted_quantiles(shares[..., 1:], [(1 - level) / 2, (1 + level) / 2])
    indices = np.concatenate([shares[..., :1], bounds], axis=-1)
    indices[used < MIN_SAMPLES] = np.nan
    return indices, variance[:, 0], used
