"""A map of what became of the cells."""

import numpy as np
import xarray as xr
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from entrosweep.analysis import statuses
from entrosweep.analysis.labels import is_numeric
from entrosweep.analysis.study import REPEATS, Study
from entrosweep.core.model import Array
from entrosweep.core.status import Status
from entrosweep.reporting import style

_COLOURS = {
    Status.EXCLUDED: "#F2F2F2",
    Status.OK: style.SKY,
    Status.BETA_AT_EDGE: style.BLUE,
    Status.ISLANDED: style.YELLOW,
    Status.UNDETERMINED: style.GREEN,
    Status.INFEASIBLE: style.PURPLE,
    Status.PENDING: "#999999",
    Status.NOT_CONVERGED: style.ORANGE,
    Status.TIMED_OUT: "#661100",
    Status.ERROR: style.RED,
    Status.CRASHED: "#000000",
}
"""From the least to the most grave."""

_MAX_TILES = (100, 400)
"""Rows and columns. Beyond these a tile covers several labels, so that no failure falls between pixels."""


def status_map(study: Study) -> style.Panel | None:
    status = study.status
    dims = [dim for dim in study.axes if status.sizes[dim] > 1]
    if not dims:
        return None
    gravity = np.zeros(statuses.ABSENT + 1, dtype=np.uint8)
    gravity[list(_COLOURS)] = range(len(_COLOURS))
    grave = xr.Variable(status.dims, gravity[status.values])

    def interest(dim: str) -> tuple[float, bool, int]:
        """Best are the axes along which the statuses differ, and then the long ones."""
        means = grave.mean([other for other in grave.dims if other != dim]).values
        return round(float(np.ptp(means)), 6), dim not in REPEATS, status.sizes[dim]

    dims = sorted(sorted(dims, key=interest)[-2:], key=status.sizes.__getitem__)
    worst = grave.max([dim for dim in grave.dims if dim not in dims])
    tiles = np.atleast_2d(worst.transpose(*dims).values)
    rows, columns = tiles.shape
    for axis, most in enumerate(_MAX_TILES):
        tiles = np.maximum.reduceat(tiles, _tile_starts(tiles.shape[axis], most), axis=axis)

    named = not is_numeric(status[dims[-1]]) and columns <= 40
    figure, (axes,) = style.subplots(1, 1, 1.5 + min(0.18 * rows, 2) + 0.6 * named)
    figure.set_figwidth(style.WIDTH)
    axes.pcolormesh(
        np.append(_tile_starts(columns, _MAX_TILES[1]), columns) - 0.5,
        np.append(_tile_starts(rows, _MAX_TILES[0]), rows) - 0.5,
        tiles,
        cmap=ListedColormap(list(_COLOURS.values())),
        vmin=-0.5,
        vmax=len(_COLOURS) - 0.5,
        edgecolors="white" if columns <= 100 else "none",
        linewidth=0.4,
    )
    style.label_ticks(axes.xaxis, status[dims[-1]].values, 40 if named else 12, 84)
    style.label_ticks(axes.yaxis, status[dims[0]].values if len(dims) > 1 else np.array([""]), 10)
    style.label(axes, style.titled(study, dims[-1]), style.titled(study, dims[0]) if len(dims) > 1 else "")
    axes.tick_params(left=len(dims) > 1)
    keys = [
        Patch(facecolor=_COLOURS[kind], edgecolor=style.GREY, label=f"{kind.word}: {count:,}")
        for kind, count in statuses.counts(status).items()
    ]
    figure.legend(handles=keys, loc="outside right upper", fontsize=9, frameon=False)
    merged = tiles.size < status.size
    caption = (
        "A tile shows the gravest status among the cells that it covers." if merged else "A tile is a cell."
    )
    return style.Panel("status", "Status of the cells", caption, figure)


def _tile_starts(labels: int, most: int) -> Array:
    return np.arange(0, labels, -(-labels // most))
