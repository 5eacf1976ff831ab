"""The division of a group's cells into blocks. A block is one chunk of every output."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from entrosweep.core.model import Array

MAX_BLOCK_BYTES = 16 << 20
MAX_BLOCK_CELLS = 1 << 16
MAX_BLOCK_SECONDS = 2.0
MIN_BLOCK_SECONDS = 0.1  # so that a flushed file for each output costs little beside the solving
ENOUGH_BLOCKS = 2048  # to occupy a large cluster
MAX_BLOCKS = 4_000_000
ROOM_BYTES = 2 << 20
"""A small group's chunks are padded to this size, so that they are still worth their files if it grows."""


@dataclass(frozen=True)
class Block:
    index: tuple[int, ...]
    """Its place in the chunk grid. Unlike its number, this survives an extension."""
    start: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(a, a + n) for a, n in zip(self.start, self.shape, strict=True))

    def positions(self, rows: Array) -> Array:
        """Where its rows lie in the group: an array of dimensions by rows."""
        return np.asarray(unravel(rows, self.shape) + np.array(self.start, int)[:, None])


@dataclass(frozen=True)
class Tiling:
    shape: tuple[int, ...]
    chunks: tuple[int, ...]

    @cached_property
    def counts(self) -> tuple[int, ...]:
        return tuple(-(-length // chunk) for length, chunk in zip(self.shape, self.chunks, strict=True))

    def __len__(self) -> int:
        return math.prod(self.counts)

    def at(self, index: Sequence[int]) -> Block:
        start = tuple(i * chunk for i, chunk in zip(index, self.chunks, strict=True))
        shape = tuple(min(c, n - a) for c, n, a in zip(self.chunks, self.shape, start, strict=True))
        return Block(tuple(index), start, shape)

    def block(self, number: int) -> Block:
        return self.at([int(i) for i in np.unravel_index(number, self.counts)])

    def number(self, block: Block) -> int:
        return int(ravel(np.array(block.index, int)[:, None], self.counts)[0])


def unravel(rows: Array, shape: tuple[int, ...]) -> Array:
    return np.array(np.unravel_index(rows, shape)) if shape else np.zeros((0, len(rows)), int)


def ravel(positions: Array, shape: tuple[int, ...]) -> Array:
    return np.ravel_multi_index(tuple(positions), shape) if shape else np.zeros(positions.shape[1], int)


def cells_per_block(cells: int, cell_bytes: int, cell_seconds: float) -> int:
    """Few enough to fit in memory and to occupy many workers; enough to make the files worth writing."""
    seconds = min(max(cells * cell_seconds / ENOUGH_BLOCKS, MIN_BLOCK_SECONDS), MAX_BLOCK_SECONDS)
    by_time = max(seconds / max(cell_seconds, 1e-9), cells / MAX_BLOCKS)
    return max(1, int(min(by_time, MAX_BLOCK_BYTES / cell_bytes, MAX_BLOCK_CELLS)))


def chunk_shape(shape: Sequence[int], ranks: Sequence[int], cells: int) -> tuple[int, ...]:
    """Spend a budget of cells on the highest-ranking dimensions first, and then on the last ones."""
    chunks = [1] * len(shape)
    for axis in sorted(range(len(shape)), key=lambda axis: (-ranks[axis], -axis)):
        if shape[axis] > cells:
            chunks[axis] = 1 << (cells.bit_length() - 1)  # a power of two fills a solver's vector lanes
            break
        chunks[axis] = shape[axis]
        cells //= shape[axis]
    return tuple(chunks)


def with_room(chunks: Sequence[int], growing: Sequence[int], cells: int) -> tuple[int, ...]:
    """Double the chunks along the growing axes in turn, within a budget of cells."""
    roomy = list(chunks)
    for axis in itertools.cycle(growing):
        if 2 * math.prod(roomy) > cells:
            break
        roomy[axis] *= 2
    return tuple(roomy)
