"""Which edges a network can least afford to lose."""

import warnings

import numpy as np
import xarray as xr

from entrosweep.analysis import statuses
from entrosweep.analysis.study import Study, loaded
from entrosweep.core.errors import InputError
from entrosweep.core.status import Status

INTACT = "none"


def outages(study: Study) -> xr.Dataset:
    """See `entrosweep.outages`."""
    if "outage" not in study.axes or "flow" not in study.outputs:
        raise InputError('Ranking outages needs the output `flow` and an axis such as outage = "all".')
    if study.ragged(["edge"]):
        raise InputError("The groups have different edges. Choose one network with --at.")
    data = study.gather(
        [n for n in ("flow", "flow_variance", "rating", "lost_inflow") if n in study.variables]
    )
    scores = _scores(data)
    if not {"expected_overloads", "flow_change"} & set(scores):
        raise InputError(f"With no ratings, outages are compared with {INTACT!r}. Add it to the outage axis.")
    status = data["status"]
    others = [dim for dim in status.dims if dim != "outage"]
    solved = statuses.among(status, statuses.SOLVED)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, on statistics of no values
        result = loaded(scores.where(solved).mean(others, keep_attrs=True)).reset_coords(drop=True)
    result["islanded"] = (status == Status.ISLANDED).any(others)
    result["islanded"].attrs = {"long_name": "cuts part of the network off"}
    result["cells"] = solved.astype(int).sum(others)
    result["cells"].attrs = {"long_name": "cells behind the means"}
    ranked_by = "expected_overloads" if "expected_overloads" in result else "flow_change"
    order = np.argsort(-result[ranked_by].values, kind="stable")
    result.attrs = {"ranked_by": ranked_by, "notes": "\n".join([*study.notes, *statuses.left_out(status)])}
    return result.isel(outage=order)


def _scores(data: xr.Dataset) -> xr.Dataset:
    """One number a cell for each way of ranking that the store allows. A part cut off adds nothing."""
    from scipy.special import ndtr

    flow = data["flow"]
    scores = xr.Dataset()
    if "rating" in data and (rated := ((data["rating"] > 0) & (data["rating"] < np.inf)).compute()).any():
        rating = data["rating"].where(rated)
        if "flow_variance" in data:
            sd = np.sqrt(data["flow_variance"].clip(min=1e-200))
            over, text = ndtr((flow - rating) / sd) + ndtr((-flow - rating) / sd), "expected number of edges"
        else:
            over, text = abs(flow) > rating, "edges with an estimate"
        scores["expected_overloads"] = over.sum("edge")
        scores["expected_overloads"].attrs = {"long_name": f"{text} over their rating"}
    if INTACT in data["outage"].values:
        change = flow - flow.sel(outage=INTACT, drop=True)
        scores["flow_change"] = np.sqrt((change * change).mean("edge"))
        scores["flow_change"].attrs = flow.attrs | {"long_name": "root mean square change in the flows"}
    if "lost_inflow" in data:
        scores["lost_inflow"] = data["lost_inflow"]
    return scores
