"""One Zarr v3 array: its metadata, and its chunks as bytes.

Chunks are encoded here, with Zarr's own codecs, because the writer must flush them to the disk and fence
them, and because a call through zarr costs more than solving a small block.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, blosc

from entrosweep.core.errors import RunError
from entrosweep.core.model import Array, fill_value
from entrosweep.planning.blocks import Block, Tiling

_LEVEL = 1
_BLOCK_BYTES = 1 << 16  # measured to be both faster and smaller than Blosc's own choice


class Damaged(RunError):
    """A chunk is missing or fails its checksum."""


@dataclass(frozen=True)
class StoredArray:
    path: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: str
    """A NumPy name, or "string"."""
    attributes: Mapping[str, Any]
    bare_keys: bool = False
    """Chunks are named "0", not "c.0". Whole-number labels use it, so that fractions can join them later:
    the old and the new chunks then both exist while the metadata changes over."""

    @classmethod
    def parse(cls, path: str, metadata: Mapping[str, Any]) -> "StoredArray":
        return cls(
            path,
            tuple(metadata["dimension_names"]),
            tuple(metadata["shape"]),
            tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"]),
            metadata["data_type"],
            metadata["attributes"],
            metadata["chunk_key_encoding"]["name"] == "v2",
        )

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.shape, self.chunks)

    @property
    def _numpy(self) -> np.dtype[Any]:
        return np.dtype(object if self.dtype == "string" else self.dtype).newbyteorder("<")

    @property
    def _itemsize(self) -> int:
        return 1 if self.dtype == "string" else self._numpy.itemsize

    def metadata(self) -> dict[str, Any]:
        serializer = {"name": "bytes", "configuration": {"endian": "little"}}
        compressor = {
            "cname": "lz4",
            "clevel": _LEVEL,
            "shuffle": "shuffle",
            "typesize": self._itemsize,
            "blocksize": _BLOCK_BYTES,
        }
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(self.chunks)}},
            "chunk_key_encoding": {
                "name": "v2" if self.bare_keys else "default",
                "configuration": {"separator": "."},
            },
            "fill_value": {"f": "NaN", "c": ["NaN", "NaN"]}.get(self._numpy.kind, fill_value(self._numpy)),
            "codecs": [
                {"name": "vlen-utf8", "configuration": {}} if self.dtype == "string" else serializer,
                {"name": "blosc", "configuration": compressor},
                {"name": "crc32c"},
            ],
            "attributes": dict(self.attributes),
            "dimension_names": list(self.dims),
        }

    def key(self, block: Block) -> str:
        """A block of a group stands for the chunk that holds all of its own dimensions."""
        index = [*block.index, *[0] * (len(self.dims) - len(block.index))]
        return f"{self.path}/{'.'.join(map(str, index if self.bare_keys else ['c', *index]))}"

    def _region(self, block: Block) -> tuple[int, ...]:
        return (*block.shape, *self.shape[len(block.shape) :])

    def encode(self, block: Block, values: Array) -> bytes:
        chunk = np.ascontiguousarray(values, self._numpy).reshape(self._region(block))
        if chunk.shape != self.chunks:
            whole = np.full(self.chunks, fill_value(self._numpy), self._numpy)
            whole[tuple(map(slice, chunk.shape))] = chunk
            chunk = whole
        raw = VLenUTF8().encode(chunk.ravel()) if self.dtype == "string" else chunk.reshape(-1)
        packed: bytes = blosc.compress(raw, b"lz4", _LEVEL, blosc.SHUFFLE, _BLOCK_BYTES)
        return packed + int(google_crc32c.value(packed)).to_bytes(4, "little")

    def decode(self, block: Block, content: bytes | None) -> Array:
        """The block's part of a chunk."""
        if content is None:
            raise Damaged(f"{self.key(block)} is missing")
        packed = content[:-4]
        if not packed or google_crc32c.value(packed) != int.from_bytes(content[-4:], "little"):
            raise Damaged(f"{self.key(block)} fails its checksum")
        raw = blosc.decompress(packed)
        chunk = (
            VLenUTF8().decode(raw).astype(str) if self.dtype == "string" else np.frombuffer(raw, self._numpy)
        )
        if chunk.size != np.prod(self.chunks):
            raise Damaged(f"{self.key(block)} has the wrong size")
        return np.asarray(chunk.reshape(self.chunks)[tuple(map(slice, self._region(block)))])

    def blocks(self) -> Iterator[Block]:
        tiling = self.tiling
        return map(tiling.block, range(len(tiling)))
