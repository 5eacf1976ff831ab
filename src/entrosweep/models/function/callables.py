"""A callable passed from Python, such as one defined in a notebook: how it travels, and its fingerprint."""

import dis
import hashlib
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.modules import Modules, users_file
from entrosweep.planning.sweep import ModelSource

_INCIDENTAL = ("__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "__doc__", "_abc_impl")


class _Fingerprint:
    """A digest of code and of all that it refers to.

    A pickle's digest would not do: it holds file names, line numbers, random ids and the order of sets.
    """

    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self.by_value: set[str] = set()
        """The user's modules that it met. They travel as they are now, not as their source says."""
        self._open: list[int] = []
        self._known: dict[int, tuple[Any, bytes]] = {}

    def of(self, value: Any) -> bytes:
        if type(value) in (str, int, float, complex, bool, type(None)):
            return f"{value!r},".encode()
        if isinstance(value, bytes):
            return hashlib.sha256(value).digest()
        if id(value) in self._open:
            return b"cycle"
        if id(value) not in self._known:
            self._open.append(id(value))
            parts = [self.of(part) for part in self._parts(value)]
            content = b"".join(sorted(parts) if isinstance(value, set | frozenset) else parts)
            self._known[self._open.pop()] = (
                value,
                hashlib.sha256(type(value).__name__.encode() + content).digest(),
            )
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple, set, frozenset):
            return value
        if type(value) is dict:
            return value.items()
        if isinstance(value, CodeType):
            for name in _imported_names(value):
                self._modules.adopt(name)
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if isinstance(value, ModuleType):
            if not users_file(value.__name__):
                return [value.__name__]
            self.by_value.add(value.__name__)
            return [{name: item for name, item in vars(value).items() if not name.startswith("__")}]
        if isinstance(value, FunctionType | type):
            if _is_library(value):
                return value.__module__, value.__qualname__
            if value.__module__ in sys.modules and users_file(value.__module__):
                self.by_value.add(value.__module__)
        if isinstance(value, FunctionType):
            used = {name: value.__globals__.get(name) for name in sorted(_global_names(value.__code__))}
            return (
                value.__code__,
                used,
                value.__closure__,
                value.__defaults__,
                value.__kwdefaults__,
                vars(value),
            )
        if isinstance(value, type):
            return (
                value.__name__,
                value.__bases__,
                {k: v for k, v in vars(value).items() if k not in _INCIDENTAL},
            )
        if value is np.random.random.__self__:  # type: ignore[attr-defined]  # SciPy's distributions hold it
            return []
        if hasattr(value, "py_func"):  # a numba function, whose pickle has a random id
            return [value.py_func]
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # it travels by name, as a function under `lru_cache` does
            self._modules.adopt(getattr(value, "__module__", ""))
            return reduced, getattr(value, "__wrapped__", None)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_library(value: Any) -> bool:
    """Such a function or class travels by name."""
    found: Any = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return value.__module__ == "builtins" or (found is value and not users_file(value.__module__))


def _imported_names(code: CodeType) -> Iterator[str]:
    """What the `import` statements in a function's own body may load."""
    module = ""
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            yield (module := step.argval)
        elif step.opname == "IMPORT_FROM":
            yield f"{module}.{step.argval}"


def _global_names(code: CodeType) -> set[str]:
    names = {
        step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    return names.union(*(_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def packed(function: Callable[..., Any], vectorized: bool, modules: Modules) -> tuple[ModelSource, str]:
    """The callable as a model source, and its fingerprint."""
    named = getattr(function, "func", function)
    name = f"{getattr(named, '__module__', '')}:{getattr(named, '__name__', type(named).__name__)}"
    fingerprint, registered = _Fingerprint(modules), list[ModuleType]()
    try:
        code = fingerprint.of(function).hex()[:16]
        modules.follow_imports()
        for module in (
            sys.modules[n] for n in fingerprint.by_value - cloudpickle.list_registry_pickle_by_value()
        ):
            cloudpickle.register_pickle_by_value(module)
            registered.append(module)
        return ModelSource(name, vectorized, cloudpickle.dumps(function)), code
    except Exception as error:
        raise InputError(
            f'{name} cannot be sent to the workers: {error}. Name it as "module:function".'
        ) from None
    finally:
        for module in registered:
            cloudpickle.unregister_pickle_by_value(module)
