"""The root's consolidated metadata, which says what a store holds.

Replacing that one file is the commit point of every change of shape. All that it refers to is written before
it, and labels are only ever appended, so a kill at any moment leaves the old store or the new one.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Variable
from entrosweep.store.arrays import StoredArray
from entrosweep.store.backend import PRIVATE, Backend, Write
from entrosweep.store.groups import Group

FORMAT = 1
METADATA = "zarr.json"
_JSON_ATTRIBUTES = ("sweep", "inputs", "cases", "runs")
_GROUP_KEYS = ("structure", "outputs", "cell_seconds", "all_outputs")


@dataclass(frozen=True)
class Catalog:
    model: str
    fingerprint: str
    sweep: Mapping[str, Any]
    inputs: Mapping[str, str]
    cases: Sequence[Mapping[str, Any]]
    runs: Sequence[Mapping[str, Any]]
    groups: Mapping[str, Group] = field(default_factory=dict)

    def attributes(self) -> dict[str, Any]:
        """Flat, with JSON as text, so that results can be saved as NetCDF."""
        groups = {
            name: {key: getattr(group, key) for key in _GROUP_KEYS} for name, group in self.groups.items()
        }
        plain = {"entrosweep_format": FORMAT, "model": self.model, "fingerprint": self.fingerprint}
        return (
            plain
            | {k: json.dumps(getattr(self, k)) for k in _JSON_ATTRIBUTES}
            | {"groups": json.dumps(groups)}
        )


def find(backend: Backend) -> Catalog | None:
    """None where a store may be made: nothing is there, or only the start of one."""
    content = backend.get(METADATA)
    if content is None:
        names = backend.children("")
        if not names or PRIVATE in names:
            return None
    try:
        root = json.loads(content or b"")
        attributes = root["attributes"]
        version = attributes["entrosweep_format"]
        if version <= FORMAT:
            return _parse(attributes, root["consolidated_metadata"]["metadata"])
    except (ValueError, KeyError, TypeError):
        if PRIVATE in backend.children(""):
            raise InputError(
                f"{backend.url}: {METADATA} is damaged or was rewritten. Restore it from a copy."
            ) from None
        raise InputError(
            f"{backend.url} holds something that is not an entrosweep store. "
            "It was left as it is; choose another path."
        ) from None
    raise InputError(
        f"{backend.url} has store format {version}, and this entrosweep knows {FORMAT}. Upgrade it."
    )


def read(backend: Backend) -> Catalog:
    if catalog := find(backend):
        return catalog
    raise InputError(f"There is no store at {backend.url}. `entrosweep run` makes one.")


def _parse(attributes: Mapping[str, Any], nodes: Mapping[str, Any]) -> Catalog:
    arrays: dict[str, dict[str, StoredArray]] = {}
    for path, metadata in nodes.items():
        if metadata["node_type"] == "array":
            group, _, name = path.rpartition("/")
            arrays.setdefault(group, {})[name] = StoredArray.parse(path, metadata)
    groups = {
        name: Group(
            name,
            about["structure"],
            arrays[name],
            tuple(about["outputs"]),
            about["cell_seconds"],
            about["all_outputs"],
        )
        for name, about in json.loads(attributes["groups"]).items()
    }
    texts = {key: json.loads(attributes[key]) for key in _JSON_ATTRIBUTES}
    return Catalog(attributes["model"], attributes["fingerprint"], **texts, groups=groups)


def _node(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def _nodes(group: Group) -> dict[str, Any]:
    own = (
        {group.name: _node({**group.structure, "structure": json.dumps(group.structure)})}
        if group.name
        else {}
    )
    return own | {array.path: array.metadata() for array in group.arrays.values()}


def clear(backend: Backend, group: Group) -> None:
    """Remove whatever lies at the paths of a group that the catalog does not list."""
    if group.name:
        backend.remove(group.name)
    else:
        for name in set(group.arrays) & set(backend.children("")):
            backend.remove(name)
    backend.remove(group.messages_folder)


def drop(backend: Backend, write: Write, group: Group) -> None:
    found = read(backend)
    commit(write, replace(found, groups={k: kept for k, kept in found.groups.items() if k != group.name}))
    clear(backend, group)


def describe(write: Write, group: Group, values: Mapping[str, Variable]) -> None:
    """Write a group's coordinates, constants and metadata. They take effect with the next `commit`."""
    contents = {}
    for name, variable in values.items():
        array = group.arrays[name]
        for block in array.blocks():
            contents[array.key(block)] = array.encode(block, np.asarray(variable.values)[block.slices])
    write(
        contents | {f"{path}/{METADATA}": json.dumps(node).encode() for path, node in _nodes(group).items()}
    )


def commit(write: Write, catalog: Catalog) -> None:
    nodes = {path: node for group in catalog.groups.values() for path, node in _nodes(group).items()}
    root = _node(catalog.attributes() | ({"structure": "{}"} if "" in catalog.groups else {}))
    root["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": nodes}
    write({METADATA: json.dumps(root).encode()})
