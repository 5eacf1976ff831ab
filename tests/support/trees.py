"""Trees of results with known contents, laid out as a store is."""

import json

import numpy as np
import xarray as xr

from entrosweep.core.status import Status


def group(axes, own=None, structure=None, status=Status.OK, **outputs):
    """`outputs` are functions of a Dataset that holds the labels."""
    labels = xr.Dataset(coords={**axes, **(own or {})})
    codes = np.broadcast_to(np.uint8(status), [len(values) for values in axes.values()]).copy()
    data = labels.assign(status=(list(axes), codes))
    for name, function in outputs.items():
        data[name] = (function(labels) + 0.0 * data.status).transpose(*axes, ...)
    return data.assign_attrs(structure=json.dumps(structure or {}))


def tree(*groups, model="mine:function", fixed=None):
    attrs = {"model": model, "sweep": json.dumps({"fixed": fixed or {}})}
    if groups[0].attrs["structure"] == "{}":
        return xr.DataTree(groups[0].assign_attrs(attrs))
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs)} | {f"g{i}": g for i, g in enumerate(groups)})
