"""How a sweep differs from the one that its store holds."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array, Layout, is_text
from entrosweep.planning.sweep import Sweep
from entrosweep.store.catalog import Catalog
from entrosweep.store.groups import Group


class Policy(Enum):
    """What to do about changes."""

    STOP = "stop"
    ACCEPT = "accept-changes"
    RECOMPUTE = "recompute"


@dataclass(frozen=True)
class Change:
    what: str
    compatible: bool = True
    """Old and new cells can stand side by side, if the user accepts that."""


def check_same_sweep(old: Catalog, sweep: Sweep) -> None:
    """No option overwrites the store of another model, or of other swept parameters."""

    def swept(record: Mapping[str, Any]) -> dict[str, Any]:
        factors = record["sample"]["factors"] if record["sample"] else ()
        return {
            "model": record["model"],
            "axes": sorted(record["axes"]),
            "cases": sorted(record["cases"]),
            "factors": sorted(factors),
        }

    stored = swept(old.sweep)
    for key, value in swept(sweep.record()).items():
        if value != stored[key]:
            raise InputError(
                f"{sweep.store} holds a different sweep, with {key} {stored[key]!r} "
                f"where this one has {value!r}. It was left as it is. Choose another path with --store."
            )


def of_sweep(old: Catalog, sweep: Sweep) -> Iterator[Change]:
    before, now, defaults = old.sweep, sweep.record(), json.loads(json.dumps(sweep.defaults))
    if old.fingerprint != sweep.fingerprint:
        yield Change(f"the code of the model {sweep.model.name} has changed")
    for name, digest in sweep.files.digests().items():
        if old.inputs.get(name, digest) != digest:
            yield Change(f"the input {name} has changed")
    if before["seed"] != now["seed"]:
        yield Change(f"seed was {before['seed']} and is {now['seed']}")
    for name in sorted({*before["fixed"], *now["fixed"]}):
        was, value = (record["fixed"].get(name, defaults.get(name)) for record in (before, now))
        if was != value and repr(was) != repr(value):  # NaN is not equal to itself
            yield Change(f"fixed.{name} was {_shown(was)} and is {_shown(value)}")
    if before["sample"]:
        grows = now["sample"]["method"] != "lhs"
        keys = [key for key, value in now["sample"].items() if before["sample"][key] != value]
        for key in [key for key in keys if key != "n" or not grows][:1]:
            was, value = (_shown(record["sample"][key]) for record in (before, now))
            yield Change(
                f"the sample's points would move: its {key} was {was} and is {value}", compatible=False
            )
    for name, values in now["cases"].items():
        if isinstance(values[0], str) != isinstance(before["cases"][name][0], str):
            yield Change(f"cases.{name} changes between numbers and words", compatible=False)
    for group in list(old.groups.values())[:1]:
        if set(group.structure) != set(sweep.structural):
            yield Change(
                f"structural was {list(group.structure)} and is {sweep.structural}", compatible=False
            )
        else:
            now_structure = sweep.structures()[0]
            yield from of_labels(
                *({k: np.array([s[k]]) for k in s} for s in (group.structure, now_structure))
            )


def of_labels(stored: Mapping[str, Array], now: Mapping[str, Array]) -> Iterator[Change]:
    for name in stored.keys() & now.keys():
        if is_text(stored[name]) != is_text(now[name]):
            yield Change(f"axes.{name} changes between numbers and words", compatible=False)


def of_outputs(group: Group, stored: Layout, sweep: Sweep, now: Layout | None) -> Iterator[Change]:
    """`now` is unknown for a user's function, whose cells are checked against the stored layout instead."""
    wanted = list(now.outputs) if now and sweep.outputs is None else sweep.outputs or ()
    if added := [name for name in wanted if name not in (*stored.outputs, *stored.constants, "status")]:
        yield Change(f"the stored cells lack the output {', '.join(added)}", compatible=False)
    if now is None:
        if not group.all_outputs and sweep.outputs is None:
            yield Change("the stored cells have only some outputs, and now all are wanted", compatible=False)
        return
    if lost := [name for name in stored.outputs if name not in now.outputs]:
        yield Change(f"new cells would lack the output {', '.join(lost)}", compatible=False)
    for name, coordinate in stored.coordinates.items():
        if name in now.coordinates and not alike(coordinate.values, now.coordinates[name].values, 1e-11):
            yield Change(f"the coordinate {name} has changed", compatible=False)


def enforce(changes: list[Change], policy: Policy, sweep: Sweep) -> None:
    compatible = all(change.compatible for change in changes)
    if not changes or policy is Policy.RECOMPUTE or (policy is Policy.ACCEPT and compatible):
        return
    listed = "".join(f"\n  - {change.what}" for change in changes[:20])
    keep = "--accept-changes to keep the old cells beside the new, " if compatible else ""
    raise InputError(
        f"The results in {sweep.store} do not match this sweep:{listed}\n"
        f"Nothing was changed. Run with {keep}--recompute to solve everything again, or another --store."
    )


def alike(old: Any, new: Any, tolerance: float) -> bool:
    old, new = np.asarray(old), np.asarray(new)
    if old.shape != new.shape or is_text(old) != is_text(new):
        return False
    return bool((old == new).all() if is_text(old) else np.allclose(old, new, tolerance, 0, equal_nan=True))


def _shown(value: Any) -> str:
    text = "not given" if value is None else repr(value)
    return text if len(text) < 100 else f"{text[:100]}..."
