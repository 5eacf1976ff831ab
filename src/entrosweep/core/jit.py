"""How the numba kernels are compiled and cached."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from entrosweep.core.digests import folder_digest

F = TypeVar("F", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[F], F]:
    """`numba.njit` without the GIL, with IEEE division, and cached on disk.

    Numba notices a change only in a function's own file, not in those of the functions that it calls.
    The cache is therefore keyed by all the source in the function's folder, and a kernel must call
    kernels of that folder only. It lies in the user's cache folder, so the install may be read-only.
    """

    def decorate(function: F) -> F:
        dispatcher = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
        folder = Path(str(sys.modules[function.__module__].__file__)).parent
        users_choice = numba.config.CACHE_DIR
        root = users_choice or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        numba.config.CACHE_DIR = str(Path(root, "entrosweep", folder_digest(folder)))
        with contextlib.suppress(RuntimeError):  # nowhere to write: compile in every process
            dispatcher.enable_caching()
        numba.config.CACHE_DIR = users_choice
        return cast(F, dispatcher)

    return decorate
