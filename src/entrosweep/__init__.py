"""Parameter sweeps of Bayesian and maximum-entropy solvers, run on Dask and stored in Zarr.

The functions are imported when first used, so that importing the package is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from entrosweep.core.errors import InputError as InputError
from entrosweep.core.errors import RunError as RunError

if TYPE_CHECKING:
    from entrosweep.api.answers import *  # noqa: F403
    from entrosweep.api.catalogue import *  # noqa: F403
    from entrosweep.api.stores import *  # noqa: F403
    from entrosweep.api.sweeps import *  # noqa: F403

__version__ = "0.1.0"

_NAMES = {
    "sweeps": "execute open plan run solve submit",
    "stores": "failures status stop verify",
    "catalogue": "describe_models examples schema write_example",
    "answers": "convergence describe export figures intervals outages query report sensitivity stack "
    "IncompleteWarning",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'entrosweep' has no attribute {name!r}")
        return getattr(importlib.import_module(f"entrosweep.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULES, "InputError", "RunError"]
