"""Select, filter and reduce, across groups, with a count of what each number rests on."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from entrosweep.analysis import reductions, statuses
from entrosweep.analysis.groups import Group
from entrosweep.analysis.labels import is_numeric
from entrosweep.analysis.study import EAGER_VALUES, Study, loaded
from entrosweep.core.errors import InputError, suggestion
from entrosweep.core.expression import Condition


def query(
    study: Study,
    variables: Sequence[str],
    where: str | None,
    reduce: Mapping[str, str | Sequence[str]],
    levels: Sequence[float],
) -> xr.Dataset:
    """See `entrosweep.query`."""
    study.require(variables)
    study.reserve(["selected", "left_out"])
    if not (variables := [name for name in dict.fromkeys(variables) if name not in study.coordinates]):
        raise InputError("Labels are listed beside whatever is queried. Name an output too, or `status`.")
    condition = Condition(where) if where else None
    tested = _tested_variables(study, condition) if condition else []
    if condition and not tested:
        study = _pruned(study, condition)
    names = list(dict.fromkeys([*variables, *tested]))
    shown = list(dict.fromkeys(dim for name in variables for dim in study.own_dims(name)))
    own = list(dict.fromkeys([*shown, *(dim for name in tested for dim in study.own_dims(name))]))
    steps = reductions.steps(reduce, levels, [*study.axes, *own])
    if steps and "status" in variables:
        raise InputError(
            "status cannot be reduced. Select cells by it instead: --where \"status == 'error'\"."
        )

    ragged = study.ragged(own)
    parts = study.parts([*names, *ragged])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, on statistics of no values
        if ragged:
            # Reduce within each group as far as possible, so that little is left to pad.
            across = {*study.structural, "case"}
            inner = next((i for i, step in enumerate(steps) if across & set(step.dims)), len(steps))
            filtered = [
                _filtered(study, part, group.structure, variables, condition, ragged, bool(steps))
                for group, part in zip(study.groups, parts, strict=True)
            ]
            data = study.join([_reduced(part, steps[:inner], variables) for part in filtered])
            data = _reduced(data, steps[inner:], variables)
        else:
            data = _filtered(study, study.join(parts), {}, variables, condition, [], bool(steps))
            data = _reduced(data, steps, variables)
        if steps or condition or ragged or study.size(names) <= EAGER_VALUES:
            data = loaded(data)
    return _finished(study, data, variables, bool(steps), bool(tested) and tested != ["status"])


def _tested_variables(study: Study, condition: Condition) -> list[str]:
    """The stored variables that a condition needs, beyond labels."""
    known = [*study.structural, *study.variables, *study.sweep.get("fixed", {})]
    for name in sorted(condition.names - set(known)):
        raise InputError(
            f"The condition {condition.text!r} names {name!r}, which the store lacks. Words go in quotes. "
            + suggestion(name, known)
        )
    return sorted(
        name for name in condition.names if name in study.variables and name not in study.coordinates
    )


def _holds(
    study: Study, condition: Condition, data: xr.Dataset, structure: Mapping[str, Any]
) -> xr.DataArray:
    values = {**study.sweep.get("fixed", {}), **structure}
    for name in condition.names & set(data.variables):
        item = statuses.words(data[name]) if name == "status" else data[name]
        values[name] = item.astype(object) if item.dtype.kind == "T" else item
    return xr.DataArray(condition(values))


def _pruned(study: Study, condition: Condition) -> Study:
    """Without the labels that a condition on labels alone rules out, so that they are never read."""

    def prune(group: Group) -> Group | None:
        holds = _holds(study, condition, group.read(sorted(condition.names), False), group.structure)
        for dim in holds.dims:
            group = group.narrowed(str(dim), holds.any(set(holds.dims) - {dim}).values)
        return group if holds.any() else None

    if not (groups := [kept for group in study.groups if (kept := prune(group))]):
        raise InputError(f"No labels meet the condition {condition.text!r}.")
    return replace(study, groups=groups)


def _filtered(
    study: Study,
    data: xr.Dataset,
    structure: Mapping[str, Any],
    variables: Sequence[str],
    condition: Condition | None,
    ragged: Sequence[str],
    tally: bool,
) -> xr.Dataset:
    """The variables, NaN unless `selected`, and either `status` or the tallies that a reduction sums."""
    data = study.masked(data)
    status = data["status"]
    unfinished = statuses.among(status, statuses.UNFINISHED)
    selected = status != statuses.ABSENT if (status == statuses.ABSENT).any() else xr.DataArray(True)
    result = data[list(variables)]
    if condition:
        holds = _holds(study, condition, data, structure)
        selected = selected & holds
        if not condition.names & set(study.outputs):
            unfinished = unfinished & _onto(holds, status)
        numeric = [
            name
            for name in variables
            if name != "status" and (is_numeric(data[name]) or name in study.outputs)
        ]
        result = result.assign(
            {
                name: data[name].where(holds if name in study.outputs else _onto(holds, data[name]))
                for name in numeric
            }
        )
    for dim in ragged:
        selected = selected & xr.ones_like(data[dim], dtype=bool)
    if not {*variables, *(condition.names if condition else ())} & {"status", *study.outputs}:
        return result.assign(selected=_onto(selected, result))
    if tally:
        counts = {f"{name}_count": result[name].notnull() for name in variables if name in study.outputs}
        return result.assign(counts).assign(left_out=unfinished, selected=selected)
    return result.assign(status=status, selected=selected)


def _onto(holds: xr.DataArray, target: xr.DataArray | xr.Dataset) -> xr.DataArray:
    """Whether a condition holds anywhere along the dimensions that the target lacks."""
    return holds.any([dim for dim in holds.dims if dim not in target.dims])


def _reduced(data: xr.Dataset, steps: Sequence[reductions.Step], variables: Sequence[str]) -> xr.Dataset:
    tallies = [name for name in [*(f"{name}_count" for name in variables), "left_out"] if name in data]
    for step in steps:
        sums = {name: data[name].sum([d for d in step.dims if d in data[name].dims]) for name in tallies}
        selected = data["selected"].any([dim for dim in step.dims if dim in data["selected"].dims])
        values = reductions.apply(step, data.drop_vars([*tallies, "selected"]))
        data = values.assign(sums).assign(selected=selected)
    return data


def _finished(
    study: Study, data: xr.Dataset, variables: Sequence[str], reduced: bool, filtered: bool
) -> xr.Dataset:
    notes = list(study.notes)
    tallies = {f"{name}_count": f"values of {name} that were used" for name in variables}
    for name, text in (tallies | {"left_out": "pending and failed cells that were left out"}).items():
        if reduced and name in data:
            data[name] = (
                data[name].fillna(0).astype(np.int64).drop_attrs(deep=False).assign_attrs(long_name=text)
            )
    if "status" in data:
        data["status"] = statuses.words(data["status"])
    if reduced or filtered:
        notes += statuses.left_out(study.status)
    selected = data["selected"].drop_attrs().assign_attrs(long_name="whether the entry is part of the answer")
    data = data.drop_vars("selected")
    if not selected.all():
        data = data.assign_coords(selected=selected)
        data = data.isel({dim: selected.any(set(selected.dims) - {dim}).values for dim in selected.dims})
    data = study.squeezed(data).transpose(*study.axes, ..., missing_dims="ignore")
    data.attrs = {"notes": "\n".join(notes)}
    return data
