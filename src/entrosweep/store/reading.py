"""A store as an xarray tree."""

from typing import Any

import numpy as np
import xarray as xr

from entrosweep.store import catalog
from entrosweep.store.backend import connect


def _sorted(dataset: xr.Dataset, dims: tuple[str, ...]) -> xr.Dataset:
    """An extension appends its labels, and selection by slice or by nearest needs them in order."""
    unsorted = [dim for dim in dims if dim != "matrix" and not dataset.indexes[dim].is_monotonic_increasing]
    return dataset.isel({dim: np.argsort(dataset[dim].values) for dim in unsorted})


def open_tree(url: str, chunks: Any) -> xr.DataTree:
    backend = connect(url)
    groups = catalog.read(backend).groups
    options: dict[str, Any] = {"storage_options": {"use_listings_cache": False}} if "://" in url else {}
    nodes = xr.open_groups(backend.url, engine="zarr", chunks=chunks, consolidated=True, **options)
    ordered = sorted(groups.values(), key=lambda group: tuple(group.structure.values()))
    return xr.DataTree.from_dict(
        {"/": nodes["/"]}
        | {f"/{group.name}": _sorted(nodes[f"/{group.name}"], group.dims) for group in ordered}
    )
