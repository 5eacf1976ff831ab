"""Which cells hold answers, and the words that announce the others."""

import numpy as np
import xarray as xr

from entrosweep.core.status import FAILURES, Status

ABSENT = 255
"""Stands for a combination of labels that no group has, once groups are joined."""

SOLVED = (Status.OK, Status.BETA_AT_EDGE, Status.ISLANDED)
"""Cells whose numbers may be used."""

UNFINISHED = (Status.PENDING, *FAILURES)


def among(status: xr.DataArray, kinds: tuple[Status, ...]) -> xr.DataArray:
    table = np.zeros(ABSENT + 1, dtype=bool)
    table[list(kinds)] = True
    return status.copy(data=table[status.values])


def words(status: xr.DataArray) -> xr.DataArray:
    table = np.full(ABSENT + 1, "", dtype=object)
    table[list(Status)] = [kind.word for kind in Status]
    return xr.DataArray(table[status.values], status.coords, status.dims, attrs={"long_name": "status"})


def counts(status: xr.DataArray) -> dict[Status, int]:
    """How many cells have each status that occurs."""
    codes = status.values
    return {kind: count for kind in Status if (count := int(np.count_nonzero(codes == kind.value)))}


def listed(found: dict[Status, int]) -> str:
    return ", ".join(f"{count:,} {kind.word}" for kind, count in found.items())


def left_out(status: xr.DataArray) -> list[str]:
    """A note on the cells that have no numbers, if any but the user's own exclusions lack them."""
    found = counts(status)
    missing: dict[Status, int] = {
        kind: count for kind, count in found.items() if kind not in (*SOLVED, Status.EXCLUDED)
    }
    if not missing:
        return []
    total = sum(found.values())
    return [
        f"{sum(missing.values()):,} of {total:,} cells have no result and are left out: {listed(missing)}."
    ]
