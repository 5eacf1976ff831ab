"""A callable passed from Python, such as one defined in a notebook: how it travels, and its fingerprint."""

import io
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from entrosweep.core.digests import digest
from entrosweep.core.errors import InputError
from entrosweep.core.modules import Modules
from entrosweep.planning.sweep import ModelSource


class _Fingerprinter(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles the code and all that it refers to, without what differs from one process to the next."""

    def __init__(self, file: io.BytesIO, modules: Modules) -> None:
        super().__init__(file)
        self._modules = modules

    def persistent_id(self, value: Any) -> str | None:
        """Keeps the pickle free of the order of sets, and of which equal strings are one object."""
        if isinstance(value, set | frozenset):
            return repr(sorted(map(repr, value)))
        return value if type(value) is str else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return tuple, ((value.co_code, value.co_consts, value.co_names, value.co_varnames),)
        if isinstance(value, ModuleType):
            self._modules.adopt(value.__name__)
        elif isinstance(value, FunctionType | type) and value.__module__ != "__main__":
            self._modules.adopt(value.__module__)
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or not isinstance(value, FunctionType | type):
            return reduced
        if isinstance(value, type):  # cloudpickle tags a class with a random id
            state = {k: v for k, v in reduced[2][0].items() if k not in ("__firstlineno__", "__slotnames__")}
            return list, ((value.__name__, value.__bases__),), None, iter([state])
        state = reduced[2][1]
        parts = [
            sorted(state["__globals__"].items()),
            *(state[f"__{k}__"] for k in ("closure", "defaults", "kwdefaults")),
        ]
        return list, ((value.__code__,),), None, iter(parts)


def packed(function: Callable[..., Any], vectorized: bool, modules: Modules) -> tuple[ModelSource, str]:
    """The callable as a model source, and a digest of its code and of the values that it closes over."""
    named = getattr(function, "func", function)
    name = f"{getattr(named, '__module__', '')}:{getattr(named, '__name__', type(named).__name__)}"
    file = io.BytesIO()
    try:
        pickled = cloudpickle.dumps(function)
        _Fingerprinter(file, modules).dump(function)
    except Exception as error:
        raise InputError(f"{name} cannot be sent to the workers: {error}. Define it in a module.") from None
    return ModelSource(name, vectorized, pickled), digest(file.getvalue())
