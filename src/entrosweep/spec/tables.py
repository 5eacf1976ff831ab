"""Checking a table against its schema, with errors that name the key and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import ValidationError

from entrosweep.core.errors import InputError, suggestion
from entrosweep.spec.schema import ClusterTable, Distribution, SampleTable, Table

T = TypeVar("T", bound=Table)


@contextmanager
def at(place: str) -> Iterator[None]:
    """Begin the message of any `InputError` with a file or a key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def parsed(schema: type[T], content: Any) -> T:
    try:
        return schema.model_validate(content)
    except ValidationError as failure:
        errors = failure.errors()
    error = next((error for error in errors if error["type"] == "extra_forbidden"), errors[0])
    path = [str(part) for part in error["loc"]]
    key = ".".join(path)
    inner: dict[str, type[Table]] = {"cluster": ClusterTable, "sample": SampleTable}
    owner = schema if len(path) < 2 else Distribution if len(path) > 2 else inner.get(path[0], schema)
    match error["type"]:
        case "extra_forbidden":
            hint = " A parameter goes under [fixed] or [axes]." if "axes" in owner.model_fields else ""
            raise InputError(f"unknown key {key!r}. {suggestion(path[-1], owner.model_fields)}{hint}")
        case "missing":
            raise InputError(f"the key {key!r} is missing. Add it.")
        case "value_error":
            raise InputError(f"{key}{': ' if key else ''}{error['ctx']['error']}.")
        case "string_pattern_mismatch":
            example = {"memory": '"4GB"', "walltime": '"01:30:00"'}.get(path[-1], "a name on one line")
            raise InputError(f"{key} is {error['input']!r}. Write it like {example}.")
    raise InputError(f"{key} is {error['input']!r:.80}. {error['msg']}.")
