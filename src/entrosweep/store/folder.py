"""A store in a folder.

Files are written in a staging folder inside the writer's lease, and then renamed into place. To take over,
a newer writer renames that folder away. The older one's next rename then fails, however long it was frozen.
"""

import contextlib
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from entrosweep.core.errors import InputError
from entrosweep.store.backend import PRIVATE, Fenced, Write

_FLUSHERS = 4


class FolderBackend:
    def __init__(self, url: str) -> None:
        self._root = Path(url).expanduser()
        self.url = str(self._root)
        if self._root.is_file():
            raise InputError(f"{url} is a file, and a store is a folder. Choose another path with --store.")

    def get(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def get_many(self, keys: Iterable[str]) -> Iterator[bytes | None]:
        return map(self.get, keys)

    def children(self, folder: str) -> list[str]:
        try:
            return os.listdir(self._root / folder)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def create(self, key: str, content: bytes) -> None:
        path = self._root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = path.with_suffix(".partial")
        staged.write_bytes(content)
        staged.replace(path)

    def remove(self, folder: str) -> None:
        trash = self._root / PRIVATE / f"trash-{uuid.uuid4().hex}"
        with contextlib.suppress(FileNotFoundError):
            try:
                (self._root / folder).rename(trash)
            except OSError:  # a full disk may have no room for the new name
                shutil.rmtree(self._root / folder)
            shutil.rmtree(trash, ignore_errors=True)

    @contextlib.contextmanager
    def writer(self, lease: str, claim: str) -> Iterator[Write]:
        claimed = self._root / lease / claim
        staging = claimed / uuid.uuid4().hex
        if claimed.exists():
            self.remove(f"{lease}/{claim}")
        try:
            claimed.mkdir()
            staging.mkdir()
        except (FileNotFoundError, FileExistsError):
            raise Fenced from None
        try:
            yield partial(self._write, staging)
        finally:
            with contextlib.suppress(OSError):  # what is left goes with the lease
                staging.rmdir()
                claimed.rmdir()

    def _write(self, staging: Path, contents: Mapping[str, bytes]) -> None:
        moves = [(staging / str(i), self._root / key) for i, key in enumerate(contents)]
        changed = {key.rpartition("/")[0] for key in contents}
        try:
            for (staged, _), content in zip(moves, contents.values(), strict=True):
                staged.write_bytes(content)
            _flush_all([staged for staged, _ in moves])
            for folder in [folder for folder in changed if not (self._root / folder).is_dir()]:
                staging.stat()  # a writer that was cut off must not bring a deleted folder back
                (self._root / folder).mkdir(parents=True, exist_ok=True)
                changed.update(folder.rsplit("/", up)[0] for up in range(folder.count("/") + 1))
                changed.add("")
            for staged, target in moves:
                staged.replace(target)
        except FileNotFoundError:
            raise Fenced from None
        _flush_all([self._root / folder for folder in changed])

    def free_bytes(self) -> int | None:
        return shutil.disk_usage(
            next(path for path in (self._root, *self._root.parents) if path.exists())
        ).free


def _flush_all(paths: Sequence[Path]) -> None:
    """Flushes that wait together share the disk's round trips."""
    if len(paths) < 2 * _FLUSHERS:
        for path in paths:
            _flush(path)
        return
    with ThreadPoolExecutor(_FLUSHERS) as pool:
        list(pool.map(lambda start: list(map(_flush, paths[start::_FLUSHERS])), range(_FLUSHERS)))


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        # Reusing a few pages of the cache costs a quarter of filling ever new ones.
        if sys.platform == "linux" and os.fstat(descriptor).st_size > 1 << 18:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)
