"""One group of a store: its arrays, and reading and writing its blocks."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from entrosweep.core.model import Array, Layout, Solution, Variable, is_text
from entrosweep.core.status import Status
from entrosweep.planning.blocks import Block, Tiling, ravel, unravel
from entrosweep.planning.sweep import Structure
from entrosweep.store.arrays import Damaged, StoredArray
from entrosweep.store.backend import PRIVATE, Backend, Write

STATUS = "status"
STATUS_VARIABLE = Variable("what became of the cell", dtype="uint8")
_LABEL_CHUNK = 1 << 12
_FLAGS = {"flag_values": [*map(int, Status)], "flag_meanings": " ".join(status.word for status in Status)}


def attributes(name: str, variable: Variable, coordinates: str = "") -> dict[str, Any]:
    found = {"long_name": variable.long_name, "units": variable.units, "coordinates": coordinates}
    return {key: value for key, value in found.items() if value} | (_FLAGS if name == STATUS else {})


@dataclass(frozen=True)
class Group:
    name: str
    structure: Structure
    arrays: Mapping[str, StoredArray]
    outputs: tuple[str, ...]
    """There are none if no cell of a user's function has yet succeeded, to show what it returns."""
    cell_seconds: float
    """As measured when the group was made."""
    all_outputs: bool
    """False if the sweep that made it chose some."""

    @classmethod
    def of(
        cls,
        name: str,
        structure: Structure,
        coordinates: Mapping[str, Variable],
        tiling: Tiling,
        layout: Layout,
        cell_seconds: float,
        all_outputs: bool,
    ) -> "Group":
        """`coordinates` are the sweep's: those named after their own dimension give the dimensions."""
        dims = tuple(key for key, variable in coordinates.items() if variable.dims == (key,))
        linked = " ".join(key for key in coordinates if key not in dims)
        arrays = {}

        def path(key: str) -> str:
            return f"{name}/{key}".lstrip("/")

        for key, variable in {**coordinates, **layout.coordinates, **layout.constants}.items():
            values = np.asarray(variable.values)
            grows = key in coordinates
            chunks = (_LABEL_CHUNK, *values.shape[1:]) if grows else tuple(max(n, 1) for n in values.shape)
            dtype = "string" if is_text(values) else values.dtype.name
            bare = grows and values.dtype.kind in "bi"
            arrays[key] = StoredArray(
                path(key), variable.dims, values.shape, chunks, dtype, attributes(key, variable), bare
            )
        for key, output in {**layout.outputs, STATUS: STATUS_VARIABLE}.items():
            own = () if key == STATUS else layout.shape(key)
            shape, chunks = (*tiling.shape, *own), (*tiling.chunks, *(max(n, 1) for n in own))
            about = attributes(key, output, linked)
            arrays[key] = StoredArray(path(key), (*dims, *output.dims), shape, chunks, output.dtype, about)
        return cls(name, structure, arrays, tuple(layout.outputs), cell_seconds, all_outputs)

    @cached_property
    def tiling(self) -> Tiling:
        return self.arrays[STATUS].tiling

    @property
    def dims(self) -> tuple[str, ...]:
        return self.arrays[STATUS].dims

    @property
    def swept(self) -> list[str]:
        """The coordinates that hold the values of parameters and the labels of the design."""
        return [*self.dims, *self.arrays[STATUS].attributes.get("coordinates", "").split()]

    @property
    def cell_bytes(self) -> int:
        arrays = (self.arrays[name] for name in (*self.outputs, STATUS))
        return sum(np.dtype(a.dtype).itemsize * math.prod(a.shape[len(self.dims) :]) for a in arrays)

    def read(self, backend: Backend, name: str) -> Array:
        """A whole coordinate or constant."""
        array = self.arrays[name]
        parts = [array.decode(block, backend.get(array.key(block))) for block in array.blocks()]
        return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(array.shape)])

    def labels(self, backend: Backend) -> dict[str, Array]:
        return {dim: self.read(backend, dim) for dim in self.dims}

    def layout(self, backend: Backend) -> Layout:
        def variable(name: str) -> Variable:
            array, is_output = self.arrays[name], name in self.outputs
            dims = array.dims[len(self.dims) :] if is_output else array.dims
            values = None if is_output else self.read(backend, name)
            return Variable(
                array.attributes["long_name"], dims, array.attributes.get("units"), array.dtype, values
            )

        own = {name: variable(name) for name in self.arrays if name not in (*self.swept, STATUS)}
        outputs = {name: own.pop(name) for name in self.outputs}
        coordinates = {name: own.pop(name) for name in list(own) if own[name].dims == (name,)}
        return Layout(outputs, coordinates, own)

    def written_blocks(self, backend: Backend) -> Iterator[Block]:
        """The blocks that have a status chunk, in order."""
        names = (name.split(".") for name in backend.children(self.arrays[STATUS].path))
        indices = (tuple(map(int, rest)) for c, *rest in names if c == "c" and all(map(str.isdigit, rest)))
        counts = self.tiling.counts
        for index in sorted(indices):
            if len(index) == len(counts) and all(i < n for i, n in zip(index, counts, strict=True)):
                yield self.tiling.at(index)

    def statuses(self, backend: Backend) -> Iterator[tuple[Block, Array]]:
        """Each written block, with the status of each of its rows."""
        array, blocks = self.arrays[STATUS], list(self.written_blocks(backend))
        for block, content in zip(blocks, backend.get_many(map(array.key, blocks)), strict=True):
            yield block, self._status(block, content)

    def status(self, backend: Backend, block: Block) -> Array:
        return self._status(block, backend.get(self.arrays[STATUS].key(block)))

    def _status(self, block: Block, content: bytes | None) -> Array:
        if content is None:
            return np.zeros(block.size, np.uint8)
        return self.arrays[STATUS].decode(block, content).ravel()

    def read_block(self, backend: Backend, block: Block, status: Array) -> Solution:
        """A block as stored, in arrays that may be changed."""
        outputs = {}
        for name in self.outputs:
            array = self.arrays[name]
            own = array.shape[len(self.dims) :]
            if status.any():
                outputs[name] = (
                    array.decode(block, backend.get(array.key(block))).copy().reshape(block.size, *own)
                )
            else:
                outputs[name] = Variable(name, dtype=array.dtype).blank(block.size, *own)
        return Solution(status.copy(), outputs, self.messages(backend, block) if status.any() else {})

    def write_block(self, write: Write, block: Block, solution: Solution) -> None:
        """The status goes last, once all that it vouches for is on the disk."""
        contents = {
            self.arrays[k].key(block): self.arrays[k].encode(block, solution.outputs[k]) for k in self.outputs
        }
        if solution.messages:
            places = ravel(unravel(np.array(list(solution.messages)), block.shape), self.tiling.chunks)
            by_message: dict[str, list[int]] = {}
            for place, message in zip(places.tolist(), solution.messages.values(), strict=True):
                by_message.setdefault(message, []).append(place)
            contents[self._messages_key(block)] = json.dumps(by_message).encode()
        write(contents)
        self._write_status(write, block, solution.status)

    def reset_block(self, backend: Backend, write: Write, block: Block) -> None:
        """Make a block pending, and then blank its outputs, so that the store can be read whole again."""
        pending = np.zeros(block.size, np.uint8)
        self._write_status(write, block, pending)
        write({self._messages_key(block): b"{}"})
        self.write_block(write, block, self.read_block(backend, block, pending))

    def _write_status(self, write: Write, block: Block, status: Array) -> None:
        write({self.arrays[STATUS].key(block): self.arrays[STATUS].encode(block, status)})

    @property
    def messages_folder(self) -> str:
        return f"{PRIVATE}/messages/{self.arrays[STATUS].path}"

    def _messages_key(self, block: Block) -> str:
        return f"{self.messages_folder}/{'.'.join(map(str, ['c', *block.index]))}.json"

    def messages(self, backend: Backend, block: Block) -> dict[int, str]:
        """By row. On disk a cell is known by its place in the chunk, which an extension does not move."""
        found: dict[int, str] = {}
        try:
            for message, places in json.loads(backend.get(self._messages_key(block)) or b"{}").items():
                rows = ravel(unravel(np.array(places), self.tiling.chunks), block.shape)
                found |= dict.fromkeys(rows.tolist(), message)
        except (ValueError, AttributeError):
            raise Damaged(f"{self._messages_key(block)} cannot be read") from None
        return found
