"""The models: they turn parameter values into solver calls."""

import importlib

from entrosweep.core.errors import InputError, suggestion
from entrosweep.core.files import Files
from entrosweep.core.model import Model
from entrosweep.planning.sweep import ModelSource

BUILT_IN = ("moments", "network")


def built_in(name: str) -> Model:
    if name not in BUILT_IN:
        raise InputError(
            f'There is no model {name!r}. {suggestion(name, BUILT_IN)} Your own is written "module:function".'
        )
    model: Model = importlib.import_module(f"entrosweep.models.{name}").MODEL
    return model


def load(source: ModelSource, files: Files) -> Model:
    if not source.is_function:
        return built_in(source.name)
    from entrosweep.models.function import function_model

    return function_model(source, files)
