"""The errors that users see without a traceback, and the wording that they share."""

import difflib
import importlib
import traceback
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message gives the file and key or line, the value, and the remedy."""


class RunError(RuntimeError):
    """The run could not go on. What it finished is kept, and the same command resumes it."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists the first few."""
    choices = list(known)
    by_lower = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    if not choices:
        return "There are none to choose from."
    return f"Choose from {', '.join(choices[:30])}{', ...' if len(choices) > 30 else '.'}"


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the {extra!r} extra. Install it with: pip install 'entrosweep[{extra}]'"
        ) from error


def described(error: BaseException) -> str:
    """What the store keeps of a cell's error: a headline, then the traceback below the caller's frame."""
    frames = traceback.format_tb(error.__traceback__)[1:][-20:]
    return f"{type(error).__name__}: {str(error)[:2000]}\n{''.join(frames)}".rstrip()
