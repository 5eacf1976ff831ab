"""Users' own modules."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Modules:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def function(self, reference: str) -> Callable[..., Any]:
        module, _, name = reference.partition(":")
        sys.path.insert(0, str(self.folder))
        return getattr(importlib.import_module(module), name)  # type: ignore[no-any-return]

    def digests(self) -> dict[str, str]:
        return {}
