"""Parameters that name a function: a built-in one, the user's own, or a table of its values."""

import re
from collections.abc import Iterable

import numpy as np

from entrosweep.core.errors import InputError, suggestion
from entrosweep.core.files import Files
from entrosweep.core.model import Array
from entrosweep.inputs.table import read_matrix


def names_function(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[\w.]+:\w+", value) is not None


def refuse_unknown_word(key: str, value: object, known: Iterable[str], others: str) -> None:
    """A bare word is taken for a slip, and not for the name of a file."""
    if isinstance(value, str) and re.fullmatch(r"[\w -]*", value):
        raise InputError(f"{key}: {value!r} is not known. {suggestion(value, known)} Or give {others}.")


def call(files: Files, key: str, reference: str, *arguments: Array) -> Array:
    """The user's function at arguments that broadcast against each other."""
    function, shape = files.function(reference), np.broadcast_shapes(*(a.shape for a in arguments))
    try:
        values = np.asarray(function(*(argument.copy() for argument in arguments)))
        return np.broadcast_to(values.astype(float, casting="same_kind"), shape)
    except Exception as error:
        shapes = " and ".join(str(argument.shape) for argument in arguments)
        raise InputError(
            f"{key}: {reference} must take NumPy arrays of shape {shapes} and return real numbers of shape "
            f"{shape}, but this gave {type(error).__name__}: {error}"
        ) from error


def matrix(files: Files, key: str, value: str | list[list[float]]) -> Array:
    if isinstance(value, str):
        return read_matrix(files.read(value), value)
    if len({len(row) for row in value}) != 1:
        raise InputError(f"{key}: a matrix needs at least one row, and rows of equal length.")
    return np.array(value, float)
