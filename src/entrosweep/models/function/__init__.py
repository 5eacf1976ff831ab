"""A user's own function as a model."""

import inspect
import pickle
from typing import Any

from entrosweep.core.errors import InputError
from entrosweep.core.files import Files
from entrosweep.core.model import ANY_NAME, Model, Parameter, Setup
from entrosweep.models.function.problem import DRAW_LABELS, FunctionProblem
from entrosweep.planning.sweep import ModelSource

RESULT_VERSION = "function-1"


def function_model(source: ModelSource, files: Files) -> Model:
    if source.pickled is None:
        function = files.function(source.name)
    else:
        files.modules.activate()
        try:
            function = pickle.loads(source.pickled)
        except (AttributeError, ImportError) as error:
            raise InputError(
                f"A worker cannot rebuild {source.name}: {error}. Define it in a module."
            ) from None
    try:
        arguments = inspect.signature(function).parameters.values()
    except ValueError:
        raise InputError(
            f"{source.name} does not tell its parameters. Wrap it in a Python function."
        ) from None
    named = [a for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)]
    names = [argument.name for argument in named]
    takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
    required = [argument.name for argument in named if argument.default is argument.empty]
    accepted = [name for name in names if name != "rng"] + [ANY_NAME] * takes_any
    parameters = [Parameter(name, Any, "any value", name) for name in accepted if name not in DRAW_LABELS]
    parameters += [
        Parameter(name, Any if name in names else int, "a whole number", "Which draw of the random numbers")
        for name in DRAW_LABELS
    ]

    def prepare(setup: Setup) -> FunctionProblem:
        if missing := [name for name in required if name != "rng" and name not in setup.given]:
            raise InputError(f"{source.name} needs {', '.join(missing)}. Give a value in [fixed] or [axes].")
        passed = [name for name in setup.given if takes_any or name in names]
        return FunctionProblem(function, setup, passed, "rng" in names, source.vectorized)

    return Model(source.name, "A function of your own", parameters, {}, RESULT_VERSION, prepare)
