"""The files that a sweep reads.

Models read through this class, which remembers the bytes. Their digests go into the store, and the bytes
go to the workers, which therefore need no access to the user's folder.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from entrosweep.core.digests import digest
from entrosweep.core.errors import InputError
from entrosweep.core.modules import Modules

MAX_FILE_BYTES = 1 << 30


@dataclass
class Files:
    folder: Path
    """Names are relative to this."""
    contents: dict[str, bytes] = field(default_factory=dict)
    modules: Modules = field(init=False)

    def __post_init__(self) -> None:
        self.modules = Modules(self.folder)

    def read(self, name: str) -> bytes:
        if name not in self.contents:
            path = self.folder / Path(name).expanduser()
            try:
                if path.stat().st_size > MAX_FILE_BYTES:
                    raise InputError(f"{name} is over the limit of 1 GiB for an input file.")
                self.contents[name] = path.read_bytes()
            except OSError as error:
                raise InputError(
                    f"{name} cannot be read: {error.strerror} ({path}). Paths are relative to the sweep file."
                ) from None
        return self.contents[name]

    def function(self, reference: str) -> Callable[..., Any]:
        """The user's function named "module:function"."""
        return self.modules.function(reference)

    def digests(self) -> dict[str, str]:
        return {name: digest(content) for name, content in self.contents.items()} | self.modules.digests()
