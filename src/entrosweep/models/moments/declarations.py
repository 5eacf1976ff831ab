"""The parameters, outputs and limits of the moment model."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from entrosweep.core.model import Parameter, Variable

MAX_CELLS = 2_000_000
MAX_MOMENTS = 1000
"""Of synthetic data."""
MAX_DATA = 1_000_000
MAX_KERNEL_ENTRIES = 200_000_000
MAX_WINDOWS = 1000
MAX_BETA_GRID = 10_000
LARGEST = 1e100
"""Of any magnitude, so that squares and products stay finite."""

Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Positive = Annotated[float, Field(ge=1 / LARGEST, le=LARGEST)]
NonNegative = Annotated[float, Field(ge=0, le=LARGEST)]
Numbers = Annotated[list[Number], Field(min_length=1)]
Pair = Annotated[list[Number], Field(min_length=2, max_length=2)]
Rule = Literal["evidence", "posterior", "average", "discrepancy", "kink"]

_structural = partial(Parameter, structural=True)

PARAMETERS = (
    _structural(
        "M",
        Annotated[int, Field(ge=1, le=MAX_CELLS)],
        f"a whole number from 1 to {MAX_CELLS:,}",
        "Number of grid cells",
        100,
    ),
    _structural(
        "n_moments",
        Annotated[int, Field(ge=1, le=MAX_DATA)],
        f"a whole number from 1 to {MAX_DATA:,}",
        "Number of data: 5 if synthetic, and otherwise how many of the measured ones to use (all)",
    ),
    _structural(
        "truth",
        str,
        "gaussian, bimodal, linear, step or module:function",
        "Source of synthetic data, scaled to unit mass",
        "gaussian",
    ),
    _structural(
        "data",
        str | Numbers,
        "a file name or a list of finite numbers",
        "Measured data in place of truth: a list, or a table with value and optionally s and sd",
    ),
    _structural(
        "s", Numbers, "a list of finite numbers", "Where each datum is measured, unless the data's table says"
    ),
    _structural(
        "sd",
        Positive | list[Positive],
        "a positive number, or a list of one for each datum",
        "Standard deviation of the data, unless their table has it",
    ),
    _structural(
        "covariance",
        str | list[Numbers],
        "a file name or a list of rows of finite numbers",
        "Covariance matrix of the data, in place of sd",
    ),
    _structural(
        "kernel",
        str | list[Numbers],
        "power, chebyshev, legendre, cosine, laplace, relaxation, module:function or a matrix",
        "The functions of t whose integrals with x are the data",
        "power",
    ),
    _structural("support", Pair, "two finite numbers, [low, high]", "Interval on which x lives", [0.0, 1.0]),
    _structural(
        "grid",
        Literal["midpoint", "gauss", "log"],
        "midpoint, gauss or log",
        "Placing of the cells",
        "midpoint",
    ),
    _structural(
        "default_model",
        Positive | str | list[NonNegative],
        "a positive number, module:function, a file name or a list of one number for each cell",
        "The estimate in the absence of data: flat (1/t on a log grid), with the mass that the data suggest",
    ),
    _structural(
        "beta_grid",
        Annotated[list[Positive], Field(min_length=1, max_length=MAX_BETA_GRID)],
        f"up to {MAX_BETA_GRID:,} positive numbers, written like an axis",
        "Where a rule samples posterior_beta: four values a decade over the prior's range",
        like_axis=True,
    ),
    _structural(
        "columns",
        dict[str, str],
        'a table such as { value = "Signal", s = "Time" }',
        "The data file's own names for value, s and sd",
    ),
    _structural(
        "windows",
        Annotated[list[Pair], Field(max_length=MAX_WINDOWS)],
        f"a list of up to {MAX_WINDOWS:,} intervals, such as [[0, 0.25], [0.25, 0.6]]",
        "Intervals of t whose integrals get an estimate and a variance",
    ),
    Parameter(
        "noise",
        Annotated[float, Field(ge=0, le=0)] | Positive,
        "0, or a number from 1e-100 to 1e100",
        "Standard deviation of the noise added to the data",
        0.0,
    ),
    Parameter(
        "sigma",
        Positive | Literal["unknown"],
        "a positive number or unknown",
        "What the solver takes the noise to be: the noise that the data are known to carry, or else unknown",
    ),
    Parameter(
        "beta",
        NonNegative | Rule,
        "a number >= 0, or one of evidence, posterior, average, discrepancy and kink",
        "Weight of the entropy prior, or the rule that chooses it",
        "evidence",
        together=2,
    ),
    Parameter(
        "replicate",
        Annotated[int, Field(ge=0, lt=2**63)],
        "a whole number >= 0",
        "Which draw of the noise",
        0,
        together=1,
    ),
)

OUTPUTS = {
    "x_hat": Variable("estimate of x", ("t",)),
    "variance": Variable("posterior variance of x", ("t",)),
    "noise_variance": Variable("variance of x_hat over repeated data", ("t",)),
    "multipliers": Variable("Lagrange multipliers", ("moment",)),
    "window_integral": Variable("integral of x_hat over the window", ("window",)),
    "window_variance": Variable("posterior variance of the window's integral", ("window",)),
    "beta_hat": Variable("beta that the rule chose"),
    "posterior_beta": Variable("posterior density of ln beta", ("beta_grid",)),
    "misfit": Variable("sum of squared residuals"),
    "divergence": Variable("divergence of x_hat from the default model"),
    "n_good": Variable("number of well-measured directions"),
    "sigma_hat": Variable("noise level, as given or as estimated"),
    "degrees_of_freedom": Variable("degrees of freedom of the Student-t posterior, infinite if it is normal"),
    "log_evidence": Variable("log probability density of the data given beta"),
    "log_posterior_beta": Variable("log posterior density of beta, not normalised"),
    "error_maxent": Variable("L2 distance from x_hat to x_maxent"),
    "error_truth": Variable("L2 distance from x_hat to x_true"),
    "iterations": Variable("Newton steps taken", dtype="int32"),
    "residual": Variable("relative change of x in the last Newton step"),
}
