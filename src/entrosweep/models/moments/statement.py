"""From a group's structural parameters to the arrays that state its problem."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array, Setup
from entrosweep.models.moments.declarations import LARGEST, MAX_KERNEL_ENTRIES
from entrosweep.models.moments.default_model import read_default_model
from entrosweep.models.moments.functions import call, matrix, names_function, refuse_unknown_word
from entrosweep.models.moments.measurements import Measurements, read_measurements
from entrosweep.moments.grids import GRIDS, Grid
from entrosweep.moments.kernels import ORDERED, SAMPLED, Support
from entrosweep.moments.system import System
from entrosweep.moments.truths import TRUTHS, integrals

KERNELS = ORDERED | SAMPLED
Kernel = Callable[[Array], Array]
"""From values of t to a row for each datum."""


@dataclass(frozen=True)
class Statement:
    grid: Grid
    measurements: Measurements
    system: System
    truth: Array | None
    windows: Array
    """Rows of (low, high)."""


def read_statement(setup: Setup) -> Statement:
    with np.errstate(all="ignore"):  # what overflows is refused by name
        return _read(setup)


def _read(setup: Setup) -> Statement:
    source = setup.fixed["kernel"]
    table = None
    if not names_function(source) and not (isinstance(source, str) and source in KERNELS):
        refuse_unknown_word("kernel", source, KERNELS, "module:function or a matrix file")
        table = matrix(setup.files, "kernel", source)
    measurements = read_measurements(setup, None if table is None else len(table))
    cells = setup.fixed["M"] if table is None or "M" in setup.given else table.shape[1]
    _check_size(measurements.count, cells)
    grid = _grid(setup, cells)
    if table is None:
        function = _kernel_function(setup, measurements)
        kernel = function(grid.t)
    else:
        function, kernel = None, _kernel_table(setup, measurements, table, cells)
    _check_kernel(kernel, grid, "")

    if measurements.values is None:
        truth, data = _synthesise(setup, grid, kernel, function)
    else:
        truth, data = None, measurements.values
        _check_mean(setup, data)
    default = read_default_model(setup, grid, kernel, measurements)
    if measurements.root is not None:
        kernel = measurements.whiten(kernel)
        _check_kernel(kernel, grid, " once divided by the data's errors")
    windows = _windows(setup, grid)
    system = System(kernel, measurements.whiten(data), grid.widths, default, grid.shares(windows))
    return Statement(grid, measurements, system, truth, windows)


def _support(setup: Setup) -> Support:
    low, high = setup.fixed["support"]
    return float(low), float(high)


def _check_size(count: int, cells: int) -> None:
    if count * cells > MAX_KERNEL_ENTRIES:
        raise InputError(
            f"A kernel of {count:,} data by M = {cells:,} cells is over the limit of {MAX_KERNEL_ENTRIES:,} "
            "entries. Lower M or n_moments, or bin the data."
        )


def _grid(setup: Setup, cells: int) -> Grid:
    (low, high), kind = _support(setup), setup.fixed["grid"]
    if not low < high:
        raise InputError(f"support: [{low:g}, {high:g}] is empty. Write the lower end first.")
    if kind == "log" and low <= 0:
        raise InputError(f"support: a log grid cannot start at {low:g}. Give a support above zero.")
    grid = GRIDS[kind](low, high, cells)
    if not (np.diff(grid.edges) > 0).all() or not (np.diff(grid.t) > 0).all():
        raise InputError(
            f"support: [{low!r}, {high!r}] is too narrow for {cells:,} cells. Shift t towards zero."
        )
    return grid


def _refuse_s(setup: Setup, measurements: Measurements, kernel: str) -> None:
    if measurements.s is not None:
        where = "s is given" if setup.fixed.get("s") else f"{setup.fixed['data']} has a column s"
        raise InputError(
            f"{where}, but {kernel} takes none. Choose laplace, relaxation or your own function, or "
            "leave s out. Two columns with no header are read as s and value: for values and their errors, "
            "add the header value,sd."
        )


def _kernel_function(setup: Setup, measurements: Measurements) -> Kernel:
    name = setup.fixed["kernel"]
    if name in ORDERED:
        _refuse_s(setup, measurements, f"the kernel {name}")
    elif name in SAMPLED and measurements.s is None and measurements.values is not None:
        raise InputError(
            f"kernel: {name} needs to know where each datum was measured. Give s, or a column s."
        )
    s = np.arange(float(measurements.count)) if measurements.s is None else measurements.s
    if name in KERNELS:
        return lambda t: KERNELS[name](s, t, _support(setup))
    return partial(call, setup.files, "kernel", name, s[:, None])


def _kernel_table(setup: Setup, measurements: Measurements, table: Array, cells: int) -> Array:
    _refuse_s(setup, measurements, "a kernel matrix")
    if table.shape not in {(measurements.listed, cells), (measurements.count, cells)}:
        raise InputError(
            f"kernel: the matrix is {table.shape[0]} x {table.shape[1]}, but needs a row for each of the "
            f"{measurements.listed} data and a column for each of the M = {cells} cells."
        )
    return table[: measurements.count]


def _check_kernel(kernel: Array, grid: Grid, when: str) -> None:
    reach = np.maximum(kernel.max(), -kernel.min())
    if not reach <= LARGEST:
        i, j = np.unravel_index(np.argmin(abs(kernel) <= LARGEST), kernel.shape)
        raise InputError(
            f"kernel: it overflows or is undefined{when}, being {kernel[i, j]:g} for datum {i + 1} at "
            f"t = {grid.t[j]:g} (the limit is {LARGEST:g}). Change the support or the units, or use "
            "fewer moments."
        )
    if reach < 1 / LARGEST:
        raise InputError(
            f"kernel: it is zero on the whole support{when}. Check the units of s and of support."
        )


def _synthesise(setup: Setup, grid: Grid, kernel: Array, function: Kernel | None) -> tuple[Array, Array]:
    """The truth at unit mass, and its moments: exact integrals, or grid sums if the kernel is a matrix."""
    name = setup.fixed["truth"]
    if name not in TRUTHS and not names_function(name):
        refuse_unknown_word("truth", name, TRUTHS, "module:function")
        raise InputError(
            f"truth: {name!r} is neither a known name nor module:function. For a file, use data."
        )

    def truth(t: Array) -> Array:
        values = TRUTHS[name](t, _support(setup)) if name in TRUTHS else call(setup.files, "truth", name, t)
        for j in np.flatnonzero(~((values >= 0) & (values <= LARGEST)))[:1]:
            raise InputError(f"truth: {name} is {values[j]:g} at t = {t[j]:g}, but must be finite and >= 0.")
        return values

    values = truth(grid.t)
    if function is None:
        sums: Array | None = np.append(grid.widths @ values, kernel @ (grid.widths * values))
    else:
        edges = GRIDS["log" if setup.fixed["grid"] == "log" else "midpoint"](*_support(setup), 32).edges
        sums = integrals(lambda t: np.vstack([np.ones_like(t), function(t)]) * truth(t), edges)
    if sums is None:
        raise InputError(f"truth: the moments of {name} do not converge. Use a smoother truth, or give data.")
    if not sums[0] > 1 / LARGEST:
        raise InputError(f"truth: {name} has zero mass on the support. Move the support or change the truth.")
    return values / sums[0], sums[1:] / sums[0]


def _check_mean(setup: Setup, data: Array) -> None:
    name, (low, high) = setup.fixed["kernel"], _support(setup)
    betas = np.asarray(setup.swept.get("beta", setup.fixed.get("beta")))
    if name not in ("power", "chebyshev", "legendre") or betas.dtype.kind not in "fi" or betas.all():
        return
    if len(data) > 1 and data[0] > 0:
        mean = data[1] / data[0] if name == "power" else low + (high - low) * (data[1] / data[0] + 1) / 2
        if not low < mean < high:
            raise InputError(
                f"support: [{low:g}, {high:g}] cannot hold the data's mean of {mean:g}, so beta = 0 has no "
                "solution. Widen the support, or check the units of the data."
            )


def _windows(setup: Setup, grid: Grid) -> Array:
    windows = np.array(setup.fixed.get("windows") or [], float).reshape(-1, 2)
    if len(windows) * len(grid.t) > MAX_KERNEL_ENTRIES:
        raise InputError(
            f"windows: their number times M is over the limit of {MAX_KERNEL_ENTRIES:,}. Use fewer."
        )
    for low, high in windows:
        if not max(low, grid.edges[0]) < min(high, grid.edges[-1]):
            raise InputError(
                f"windows: [{low:g}, {high:g}] holds none of the support {list(_support(setup))}. "
                "Write the lower end first, in the units of t."
            )
    return windows
