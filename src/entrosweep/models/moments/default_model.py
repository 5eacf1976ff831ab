"""The default model m on the grid."""

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array, Setup
from entrosweep.inputs.table import Column, read_table
from entrosweep.models.moments.declarations import LARGEST
from entrosweep.models.moments.functions import call, names_function
from entrosweep.models.moments.measurements import Measurements
from entrosweep.moments.grids import Grid


def read_default_model(setup: Setup, grid: Grid, kernel: Array, measurements: Measurements) -> Array:
    source = setup.fixed.get("default_model")
    if source in (None, "flat"):
        shape = 1 / grid.t if setup.fixed["grid"] == "log" else np.ones_like(grid.t)
        shape /= grid.widths @ shape
        return shape * _mass(kernel, grid.widths * shape, measurements)
    if names_function(source):
        values = call(setup.files, "default_model", source, grid.t)
    elif isinstance(source, str):
        values = _interpolated(setup, source, grid)
    else:
        values = np.array(source, float) if isinstance(source, list) else np.full(len(grid.t), float(source))
    if len(values) != len(grid.t):
        raise InputError(
            f"default_model has {len(values)} values, but M is {len(grid.t)}. Give one for each cell, or a "
            "table with the columns t and value."
        )
    for j in np.flatnonzero(~((values >= 0) & (values <= LARGEST)))[:1]:
        raise InputError(f"default_model is {values[j]:g} at t = {grid.t[j]:g}, but must be finite and >= 0.")
    if not grid.widths @ values > 1 / LARGEST:
        raise InputError("default_model has zero mass on the support. Make it positive where x may be.")
    return values


def _mass(kernel: Array, shares: Array, measurements: Measurements) -> float:
    data = measurements.values
    if data is None:
        return 1.0
    ends_agree = np.flatnonzero((kernel[:, 0] == kernel[:, -1]) & (kernel[:, 0] != 0))
    if constant := [i for i in ends_agree if (kernel[i] == kernel[i, 0]).all()]:
        mass, origin = data[constant[0]] / kernel[constant[0], 0], "their zeroth moment"
    else:
        response = measurements.whiten(kernel @ shares)
        mass, origin = response @ measurements.whiten(data) / (response @ response), "the best flat fit"
    if not 1 / LARGEST < mass < LARGEST:
        raise InputError(
            f"data: {origin} gives x a mass of {mass:g}, but a positive function has a positive mass. "
            "Check their sign and order, or give default_model."
        )
    return float(mass)


def _interpolated(setup: Setup, name: str, grid: Grid) -> Array:
    columns = [Column("value"), Column("t", required=False)]
    table = read_table(setup.files.read(name), name, columns, headerless=[["value"], ["t", "value"]])
    for row in np.flatnonzero(table["value"] < 0)[:1]:
        raise table.error(row, f"value is {table['value'][row]:g}, but a default model must be >= 0.")
    if "t" not in table or not len(table):
        return table["value"]
    order = np.argsort(table["t"], kind="stable")
    t, values = table["t"][order], table["value"][order]
    for place in np.flatnonzero(np.diff(t) == 0)[:1]:
        raise table.error(order[place + 1], f"t = {t[place]:g} is listed twice. Remove one.")
    if t[0] > (grid.t[0] + grid.edges[1]) / 2 or t[-1] < (grid.t[-1] + grid.edges[-2]) / 2:
        raise InputError(
            f"{name} covers t from {t[0]:g} to {t[-1]:g}, but the cells lie from {grid.t[0]:g} to "
            f"{grid.t[-1]:g}. Extend the table or narrow the support."
        )
    return np.asarray(np.interp(grid.t, t, values))
