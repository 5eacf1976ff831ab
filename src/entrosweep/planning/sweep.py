"""A sweep, checked and resolved: all that a worker needs to know."""

import itertools
import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from entrosweep.core.expression import Condition
from entrosweep.core.files import Files
from entrosweep.core.model import Array, Parameter, Setup
from entrosweep.planning.sample import Sample

Structure = Mapping[str, Any]
"""The values of the swept structural parameters, which identify a group."""


def structure_key(values: Mapping[str, Any]) -> frozenset[tuple[str, Any]]:
    """Identifies a group, or a case, whatever the order of its parameters."""
    return frozenset(values.items())


@dataclass(frozen=True)
class ModelSource:
    """Enough to load the model in any process."""

    name: str
    vectorized: bool = False
    pickled: bytes | None = None
    """A callable that was passed from Python."""

    @property
    def is_function(self) -> bool:
        return ":" in self.name


@dataclass(frozen=True)
class Queue:
    """The `[cluster]` table."""

    kind: str
    jobs: int
    cores: int
    memory: str
    walltime: int
    """In seconds."""
    queue: str | None
    account: str | None
    setup: tuple[str, ...]
    interface: str | None


@dataclass(frozen=True)
class Sweep:
    origin: str
    """What messages call it."""
    model: ModelSource
    fingerprint: str
    seed: int
    files: Files
    fixed: Mapping[str, Any]
    defaults: Mapping[str, Any]
    axes: Mapping[str, Array]
    """Sorted labels. A wildcard's are empty here, since each group has its own."""
    written_axes: Mapping[str, Any]
    cases: tuple[Mapping[str, Any], ...]
    sample: Sample | None
    swept: Mapping[str, Parameter]
    exclude: tuple[Condition, ...]
    outputs: tuple[str, ...] | None
    store: str
    timeout: float | None
    queue: Queue | None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def structural(self) -> list[str]:
        return [name for name, parameter in self.swept.items() if parameter.structural]

    def structures(self) -> list[Structure]:
        crossed = {name: self.axes[name].tolist() for name in self.structural if name in self.axes}
        listed = [name for name in self.structural if name not in self.axes]
        rows = dict.fromkeys(tuple(case[name] for name in listed) for case in self.cases) or {(): None}
        return [
            dict(zip([*crossed, *listed], (*values, *row), strict=True))
            for values in itertools.product(*crossed.values())
            for row in rows
        ]

    def cases_of(self, structure: Structure) -> list[Mapping[str, Any]]:
        return [case for case in self.cases if all(case.get(k, v) == v for k, v in structure.items())]

    def settings(self, structure: Structure) -> dict[str, Any]:
        """Every parameter that has one value throughout the group."""
        unswept = {name: value for name, value in self.defaults.items() if name not in self.swept}
        return {**unswept, **self.fixed, **structure}

    def setup(self, structure: Structure) -> Setup:
        swept = {}
        for name in (name for name in self.swept if name not in structure):
            if name in self.axes:
                swept[name] = self.axes[name]
            elif self.sample and name in self.sample.factors:
                swept[name] = np.array([self.sample.draws[name].min(), self.sample.draws[name].max()])
            else:
                swept[name] = np.array([case[name] for case in self.cases_of(structure)])
        given = frozenset([*self.fixed, *self.swept])
        return Setup(self.settings(structure), swept, given, self.seed, self.files)

    def record(self) -> dict[str, Any]:
        """The sweep as the store keeps it, in JSON's types."""
        record = {
            "model": self.model.name,
            "seed": self.seed,
            "fixed": self.fixed,
            "axes": self.written_axes,
            "cases": {name: [case[name] for case in self.cases] for name in (self.cases or [{}])[0]},
            "sample": self.sample and self.sample.record(),
            "exclude": [condition.text for condition in self.exclude],
            "outputs": self.outputs,
        }
        return dict(json.loads(json.dumps(record, default=np.ndarray.tolist)))
