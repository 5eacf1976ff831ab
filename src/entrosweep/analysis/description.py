"""What a store holds, as plain data."""

import json
from typing import Any

from entrosweep.analysis import statuses
from entrosweep.analysis.labels import is_numeric, show
from entrosweep.analysis.study import Study
from entrosweep.core.model import Array


def describe(study: Study) -> dict[str, Any]:
    """See `entrosweep.describe`."""
    counts = statuses.counts(study.status)
    return {
        "model": study.model,
        "cells": sum(counts.values()),
        "groups": len(study.groups),
        "status": {kind.word: count for kind, count in counts.items()},
        "axes": {name: _axis(study.labels(name)) for name in study.axes},
        "variables": {
            name: {
                "along": study.own_dims(name),
                "constant": name not in study.outputs,
                "long_name": str(variable.attrs.get("long_name", "")),
                "units": str(variable.attrs.get("units", "")),
            }
            for name, variable in sorted(study.variables.items())
            if name not in study.coordinates and name != "status"
        },
        "sweep": study.sweep,
        "fingerprint": study.attrs.get("fingerprint", ""),
        "inputs": json.loads(study.attrs.get("inputs", "{}")),
        "runs": json.loads(study.attrs.get("runs", "[]")),
    }


def _axis(labels: Array) -> dict[str, Any]:
    if len(labels) <= 8:
        text = ", ".join(map(show, labels))
    else:
        text = ", ".join([*map(show, labels[: 2 if is_numeric(labels) else 4]), "...", show(labels[-1])])
    return {"size": len(labels), "labels": text}
