"""Where a store's bytes live: a folder, or a prefix on S3. Keys are paths with forward slashes."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from entrosweep.core.errors import InputError, RunError

PRIVATE = ".entrosweep"
"""The folder for what is not part of the Zarr hierarchy: leases and the messages of failed cells."""
HOLDER = "holder.json"

StoreLike = str | os.PathLike[str]

Write = Callable[[Mapping[str, bytes]], None]
"""Replaces each key atomically. When it returns, all of them are on the disk."""


class Fenced(RunError):
    """The writer's lease, or its claim on a block, has passed to another."""

    def __init__(self, message: str = "Another run has taken over the store, or it was removed.") -> None:
        super().__init__(message)


class Backend(Protocol):
    url: str

    def get(self, key: str) -> bytes | None: ...

    def get_many(self, keys: Iterable[str]) -> Iterator[bytes | None]: ...

    def children(self, folder: str) -> list[str]:
        """The names directly inside a folder; none if it is absent."""

    def create(self, key: str, content: bytes) -> None:
        """Write a key that no one else writes, with no lease."""

    def remove(self, folder: str) -> None:
        """Remove a folder. A lease's writers are cut off before the rest of it goes."""

    def writer(self, lease: str, claim: str) -> AbstractContextManager[Write]:
        """Write under a lease. Once it is removed, or the claim is made again, writes raise `Fenced`."""

    def free_bytes(self) -> int | None: ...


def connect(url: str) -> Backend:
    if url.startswith("s3://"):
        from entrosweep.store.s3 import S3Backend

        return S3Backend(url)
    if "://" in url:
        raise InputError(f"A store is a folder or an s3:// address; {url.partition('://')[0]}:// is neither.")
    from entrosweep.store.folder import FolderBackend

    return FolderBackend(url)
