"""The data as the user gives them, and their stated errors."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array, Setup
from entrosweep.inputs.table import Column, read_table
from entrosweep.models.moments.declarations import LARGEST, MAX_DATA, MAX_MOMENTS
from entrosweep.models.moments.functions import matrix

SYNTHETIC_COUNT = 5


@dataclass(frozen=True)
class Measurements:
    count: int
    listed: int
    """Before `n_moments` cut them short."""
    values: Array | None
    """None for synthetic data."""
    s: Array | None
    root: Array | None
    """Of the covariance: the standard deviations, or Cholesky's lower factor."""

    def whiten(self, columns: Array, *, transposed: bool = False) -> Array:
        """Apply the inverse of the root to an array with a row for each datum."""
        if self.root is None:
            return columns
        if self.root.ndim == 1:
            return np.asarray((columns.T / self.root).T)
        solved = linalg.solve_triangular(self.root, columns, transposed, lower=True, check_finite=False)
        return np.asarray(solved)


def read_measurements(setup: Setup, kernel_rows: int | None) -> Measurements:
    fixed = setup.fixed
    columns = _data_columns(setup)
    for key in "s", "sd":
        if fixed.get(key) is not None:
            if key in columns:
                raise InputError(f"{key} is given both as a parameter and in {fixed['data']}. Remove one.")
            columns[key] = np.array(fixed[key], float)
    lengths = {key: len(column) for key, column in columns.items() if column.ndim}
    asked = fixed.get("n_moments")
    listed = next(iter(lengths.values()), kernel_rows or asked or SYNTHETIC_COUNT)
    for key, length in lengths.items():
        if length != listed:
            raise InputError(f"{key} has {length} entries, but there are {listed} data. Give one for each.")
    count = asked or listed
    if count > listed:
        raise InputError(
            f"n_moments: {count} is more than the {listed} data given. Lower it or leave it out."
        )
    limit = MAX_DATA if lengths else MAX_MOMENTS
    if count > limit:
        raise InputError(f"{count:,} data are over the limit of {limit:,}. Lower n_moments.")

    used = {key: np.broadcast_to(column, listed)[:count] for key, column in columns.items()}
    root = used.get("sd")
    if fixed.get("covariance") is not None:
        if root is not None:
            raise InputError("covariance stands in place of sd, but the data have both. Remove one.")
        root = _cholesky(matrix(setup.files, "covariance", fixed["covariance"]), listed, count)
    return Measurements(count, listed, used.get("value"), used.get("s"), root)


def _data_columns(setup: Setup) -> dict[str, Array]:
    source, rename = setup.fixed.get("data"), setup.fixed.get("columns")
    if source is not None and "truth" in setup.given:
        raise InputError("data stands in place of truth, but both are given. Remove one.")
    if not isinstance(source, str):
        if rename:
            raise InputError("columns names the columns of a data file, but data is not a file. Remove it.")
        return {} if source is None else {"value": np.array(source, float)}
    table = read_table(
        setup.files.read(source),
        source,
        [Column("value"), Column("s", required=False), Column("sd", required=False)],
        rename=rename,
        headerless=[["value"], ["s", "value"], ["s", "value", "sd"]],
    )
    if not len(table):
        raise InputError(f"{source} has a header but no data. Add a row for each datum.")
    for row in np.flatnonzero(table.get("sd", 1.0) < 1 / LARGEST)[:1]:
        raise table.error(
            row, f"sd is {table['sd'][row]:g}, but must be positive. Correct it or remove the row."
        )
    for key, column in table.columns.items():
        for row in np.flatnonzero(abs(column) > LARGEST)[:1]:
            raise table.error(
                row, f"{key} is {column[row]:g}, over the limit of {LARGEST:g}. Change its units."
            )
    return dict(table.columns)


def _cholesky(covariance: Array, listed: int, count: int) -> Array:
    if covariance.shape not in {(listed, listed), (count, count)}:
        rows, width = covariance.shape
        raise InputError(f"covariance is {rows} x {width}, but must be {listed} x {listed} like the data.")
    covariance = covariance[:count, :count]
    for i in np.flatnonzero(np.diag(covariance) <= 0)[:1]:
        raise InputError(
            f"covariance is not positive definite: the variance in row {i + 1} is {covariance[i, i]:g}. "
            "Correct it."
        )
    sd = np.sqrt(np.diag(covariance))
    correlation = covariance / sd / sd[:, None]
    for i, k in np.argwhere(abs(correlation - correlation.T) > 1e-6)[:1]:
        raise InputError(
            f"covariance is not symmetric: row {i + 1}, column {k + 1} is {covariance[i, k]:g}, but "
            f"row {k + 1}, column {i + 1} is {covariance[k, i]:g}. Give the whole matrix."
        )
    factor, failed_row = linalg.lapack.dpotrf((correlation + correlation.T) / 2, lower=True)
    singular = np.flatnonzero(np.diag(factor) ** 2 < 10 * count * np.finfo(float).eps)
    if failed_row or len(singular):
        raise InputError(
            f"covariance is not positive definite: it leaves datum {failed_row or singular[0] + 1} no "
            "error of its own. Remove data that follow from the others, or estimate it from more samples."
        )
    return np.asarray(sd[:, None] * factor)
