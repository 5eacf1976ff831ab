"""A store as an xarray tree."""

import uuid
from typing import Any

import numpy as np
import xarray as xr
from zarr.storage import LocalStore

from entrosweep.store import catalog
from entrosweep.store.backend import connect


def _chunked(dataset: xr.Dataset, chunks: Any) -> xr.Dataset:
    """`open_groups` would give a variable one Dask name in every group, and Dask would then mix them up."""
    lazy = {}
    for name, variable in dataset.data_vars.variables.items():
        own = variable.encoding["preferred_chunks"]
        asked = {d: chunks[d] for d in variable.dims if d in chunks} if isinstance(chunks, dict) else None
        lazy[name] = variable.chunk(
            chunks if asked is None else own | asked, name=f"{name}-{uuid.uuid4().hex}"
        )
    return dataset.assign(lazy)


def _sorted(dataset: xr.Dataset, dims: tuple[str, ...]) -> xr.Dataset:
    """An extension appends its labels, and selection by slice or by nearest needs them in order."""
    unsorted = [dim for dim in dims if dim != "matrix" and not dataset.indexes[dim].is_monotonic_increasing]
    return dataset.isel({dim: np.argsort(dataset[dim].values) for dim in unsorted})


def open_tree(url: str, chunks: Any) -> xr.DataTree:
    backend = connect(url)
    groups = catalog.read(backend).groups
    options: dict[str, Any] = {"storage_options": {"use_listings_cache": False}} if "://" in url else {}
    where: Any = (
        backend.url if "://" in url else LocalStore(backend.url, read_only=True)
    )  # a name is never a URL
    nodes = xr.open_groups(where, engine="zarr", chunks=None, consolidated=True, **options)
    tree = {"/": nodes["/"]}
    for group in sorted(groups.values(), key=lambda group: tuple(group.structure.values())):
        dataset = nodes[f"/{group.name}"]
        tree[f"/{group.name}"] = _sorted(dataset if chunks is None else _chunked(dataset, chunks), group.dims)
    return xr.DataTree.from_dict(tree)
