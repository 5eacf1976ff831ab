"""From a store to answers. Each function takes the tree that `run` or `open` returned, or a store's path.

`at` selects labels first, such as `{"noise": 1e-3, "M": [50, 100], "beta": slice(1e-8, 1e-4)}`. Where cells
had to be left out, the result's attribute `notes` says so, and so does an `IncompleteWarning`.
"""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from entrosweep.analysis import convergence as converging
from entrosweep.analysis import description, posterior, statuses
from entrosweep.analysis import outages as ranking
from entrosweep.analysis import query as querying
from entrosweep.analysis import sensitivity as apportioning
from entrosweep.analysis import study as studies
from entrosweep.analysis.reductions import LEVELS
from entrosweep.core.errors import InputError
from entrosweep.reporting import tables
from entrosweep.store.reading import open_tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "IncompleteWarning",
    "convergence",
    "describe",
    "export",
    "figures",
    "intervals",
    "outages",
    "query",
    "report",
    "sensitivity",
    "stack",
]

Results = xr.DataTree | str | os.PathLike[str]
At = Mapping[str, Any] | None


class IncompleteWarning(UserWarning):
    """An answer leaves out cells that have no result."""


def _study(results: Results, at: At = None) -> studies.Study:
    if isinstance(results, str | os.PathLike):
        results = open_tree(os.fspath(results), None)
    if not isinstance(results, xr.DataTree):
        raise InputError(
            f"Expected a store's path or the DataTree from `open`; got {type(results).__name__}."
        )
    return studies.Study.of(results).select(at)


def _announced(answer: xr.Dataset) -> xr.Dataset:
    if answer.attrs["notes"]:
        warnings.warn(answer.attrs["notes"], IncompleteWarning, stacklevel=3)
    return answer


def stack(results: Results, variable: str) -> xr.DataArray:
    """One variable of every group, with each swept structural parameter, such as M, as a dimension.

    Labels that a group lacks, such as another M's points of t, hold NaN. A large result is lazy.
    """
    return studies.stack(_study(results), variable)


def describe(results: Results, *, at: At = None) -> dict[str, Any]:
    """The model, axes, variables, counts by status and provenance of a store, as plain data."""
    return description.describe(_study(results, at))


def query(
    results: Results,
    *variables: str,
    at: At = None,
    where: str | None = None,
    levels: Sequence[float] = LEVELS,
    **reductions: str | Sequence[str],
) -> xr.Dataset:
    """Select, filter and reduce variables across all groups.

        query(results, "error_truth", at={"M": 100}, median="replicate", argmin="beta")

    The reductions are `mean`, `std`, `median`, `quantile` (at `levels`), `min`, `max`, `argmin` and `argmax`.
    Each takes one dimension or several, and they apply in the order given. Those over the same dimensions
    stand side by side, as `error_truth_mean` and `error_truth_std`. `argmin` and `argmax` go by the first
    variable, and add its label as `best_beta`.

    With no reduction the result has each cell's `status`. With one it has `<variable>_count` and `left_out`.
    """
    if not variables:
        raise InputError("Name at least one variable. `describe` lists them.")
    return _announced(querying.query(_study(results, at), variables, where, reductions, levels))


def convergence(results: Results, variable: str | None = None, *, at: At = None) -> xr.Dataset:
    """Errors against noise, beta and M, with quantiles over repeats, and `order` along `axis`.

    A moment sweep adds the posterior of a swept beta and pointwise intervals, and a network sweep coverage
    and variances. `variable` names another error to fit, as a sweep of your own function must.
    """
    return _announced(converging.convergence(_study(results, at), variable))


def intervals(results: Results, *, at: At = None, level: float = 0.95) -> xr.Dataset:
    """`x_hat` with `x_lower` and `x_upper`: normal where sigma is known, and Student-t where it is not."""
    study = _study(results, at)
    bounds = posterior.intervals(studies.loaded(study.gather(posterior.INTERVAL_INPUTS)), level)
    notes = "\n".join([*study.notes, *statuses.left_out(study.status)])
    return _announced(study.squeezed(bounds).assign_attrs(notes=notes))


def sensitivity(
    results: Results, variable: str, *, at: At = None, log: bool = False, level: float = 0.95
) -> xr.Dataset:
    """`first_order` and `total_order` along `factor`, for a variable or with `log` for its logarithm.

    A sobol sample adds bootstrap intervals at `level`. A full grid adds `interaction` and `main_effect`.
    """
    return _announced(apportioning.sensitivity(_study(results, at), variable, log, level))


def outages(results: Results, *, at: At = None) -> xr.Dataset:
    """A network's outages, worst first: by `expected_overloads`, or with no ratings by `flow_change`."""
    return _announced(ranking.outages(_study(results, at)))


def export(answer: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write an answer as .csv, .json, .parquet or .nc. In a CSV, text never becomes a formula."""
    tables.save(answer, Path(path))


def figures(results: Results, *, at: At = None) -> dict[str, "Figure"]:
    """The report's figures by name, to restyle, show or save."""
    from entrosweep.reporting.contents import panels

    return {panel.name: panel.figure for panel in panels(_study(results, at)) if panel.figure is not None}


def report(
    results: Results,
    output: str | os.PathLike[str] | None = None,
    *,
    at: At = None,
    figure_folder: str | os.PathLike[str] | None = None,
    figure_format: str = "png",
) -> Path:
    """Write one self-contained HTML page, and return its path.

    It goes beside a local store by default: study.zarr gives study.html. With `figure_folder`, each figure is
    also saved there as "png", "pdf" or "svg".
    """
    from entrosweep.reporting.page import write_report

    source = "report" if isinstance(results, xr.DataTree) else os.fspath(results)
    name = Path(source).resolve().name.removesuffix(".zarr")
    beside = Path() if "://" in source else Path(os.path.normpath(Path(source).expanduser() / ".."))
    path = Path(output) if output else beside / f"{name}.html"
    folder = Path(figure_folder) if figure_folder else None
    write_report(_study(results, at), name, path, folder, figure_format)
    return path
