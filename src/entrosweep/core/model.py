"""The protocol between the engine and a model.

A model declares its parameters and prepares one `Problem` for each group. A problem declares its layout
and solves flat columns of cells. It never sees blocks or stores, and a cell's result must depend on that
cell's own values alone.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from entrosweep.core.files import Files

Array = NDArray[Any]
ANY_NAME = "*"
"""The name of a parameter that stands for all others, as `**kwargs` does."""


def is_text(values: Any) -> bool:
    return isinstance(values, str) or (hasattr(values, "dtype") and values.dtype.kind in "OUT")


@dataclass(frozen=True)
class Parameter:
    """One input of a model. A name such as "resistance:ID" stands for every name with that prefix."""

    name: str
    type: Any
    """What pydantic checks each value against, such as `Annotated[float, Field(ge=0)]`."""
    expects: str
    """The same in words, to follow "expected": "a number >= 0"."""
    help: str
    default: Any = None
    """None where the model works the value out; `help` then says how."""
    structural: bool = False
    """It may change shapes or coordinates, so sweeping it makes groups."""
    together: int = 0
    """Cells that differ only here share work. Blocks span the highest-ranking axes first."""
    wildcard: str | None = None
    """A word that, written as an axis, stands for the labels in `Layout.wildcards`."""
    like_axis: bool = False
    """Its one value is written like an axis, and arrives as a sorted list of numbers."""
    units: str | None = None


@dataclass(frozen=True)
class Variable:
    """An output, a constant or a coordinate. `dims` are its own dimensions, without the sweep's."""

    long_name: str
    dims: tuple[str, ...] = ()
    units: str | None = None
    dtype: str = "float64"
    """Of an output. Unsolved cells hold NaN, or -1 in a signed integer output."""
    values: Array | None = None
    """Of a constant or a coordinate: numbers or text."""

    def blank(self, *shape: int) -> Array:
        """An output's array for cells that are not solved."""
        return np.full(shape, fill_value(np.dtype(self.dtype)), self.dtype)


def fill_value(dtype: np.dtype[Any]) -> Any:
    return {"f": np.nan, "c": complex(np.nan, np.nan), "i": -1, "u": 0, "b": False}.get(dtype.kind, "")


@dataclass(frozen=True)
class Layout:
    """What one group stores. Every own dimension has a coordinate of the same name."""

    outputs: Mapping[str, Variable]
    coordinates: Mapping[str, Variable] = field(default_factory=dict)
    constants: Mapping[str, Variable] = field(default_factory=dict)
    wildcards: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def shape(self, output: str) -> tuple[int, ...]:
        return tuple(np.size(self.coordinates[dim].values) for dim in self.outputs[output].dims)  # type: ignore[arg-type]

    @property
    def cell_bytes(self) -> int:
        """Uncompressed, with the status."""
        return 1 + sum(np.dtype(v.dtype).itemsize * math.prod(self.shape(k)) for k, v in self.outputs.items())


@dataclass(frozen=True)
class Setup:
    """What a group's cells have in common."""

    fixed: Mapping[str, Any]
    """Every structural parameter and every other one that is not swept, with defaults filled in."""
    swept: Mapping[str, Array]
    """Values of each swept parameter, for checks: all labels, a factor's extremes, none for a wildcard.

    A sweep can grow, so the layout may depend on which parameters are here and on whether they hold
    numbers or words, but not on the values.
    """
    given: frozenset[str]
    """The parameters that the user named."""
    seed: int
    files: Files


@dataclass(frozen=True)
class Cells:
    """A batch of cells in any order: one flat column of numbers or text for each swept parameter."""

    size: int
    swept: Mapping[str, Array]
    fixed: Mapping[str, Any]

    def __getitem__(self, name: str) -> Array:
        """The column of a swept parameter, or of a fixed one that is a number or a word."""
        return self.swept[name] if name in self.swept else np.full(self.size, self.fixed[name])

    def take(self, rows: Array | slice) -> "Cells":
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        return Cells(size, {name: column[rows] for name, column in self.swept.items()}, self.fixed)


@dataclass(frozen=True)
class Solution:
    """A status for each cell, and an array of shape (cells, *own shape) for each wanted output.

    A slow model may return early with its last cells pending. It is then called again for those.
    """

    status: NDArray[np.uint8]
    outputs: Mapping[str, Array]
    messages: Mapping[int, str] = field(default_factory=dict)
    """Why a cell failed, by its row."""

    def take(self, rows: Array) -> "Solution":
        messages = {new: self.messages[old] for new, old in enumerate(rows.tolist()) if old in self.messages}
        return Solution(
            self.status[rows], {name: array[rows] for name, array in self.outputs.items()}, messages
        )


class Problem(Protocol):
    """One group's inputs, read and analysed. Each process prepares its own, so it need not pickle."""

    @property
    def layout(self) -> Layout: ...

    def solve(self, cells: Cells, wanted: Collection[str]) -> Solution:
        """Solve a batch, skipping the work that only unwanted outputs need. Threads may call it at once."""


@dataclass(frozen=True)
class Model:
    name: str
    summary: str
    parameters: Sequence[Parameter]
    outputs: Mapping[str, Variable]
    """Every output that it can have, for `entrosweep models`. A layout holds those that apply."""
    fingerprint: str
    """Changes when results would change."""
    prepare: Callable[[Setup], Problem]
    """Reads and checks all of the group's inputs, and raises `InputError` for bad ones."""
