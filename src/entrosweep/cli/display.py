"""Formatting that the sweep and store commands share."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import click

from entrosweep.core.status import Status

_LINE_SECONDS = 5.0

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def printable(text: str) -> str:
    """Stored text cannot send commands to the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def by_status(counts: Mapping[str, int]) -> str:
    return "\n".join(
        f"  {status.word:<14}{counts[status.word]:>14,}" for status in Status if counts.get(status.word)
    )


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s"


def size(count: float) -> str:
    for unit, length in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= length:
            return f"{count / length:,.1f} {unit}"
    return f"{count / 1e3:.1f} kB"


@contextlib.contextmanager
def progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and otherwise a line every few seconds."""
    first: tuple[float, int] | None = None
    shown, bar = -_LINE_SECONDS, None

    def update(done: int, total: int) -> None:
        nonlocal first, shown, bar
        now = time.monotonic()
        first = first or (now, done)
        text = f"{done:,} of {total:,} cells"
        if done > first[1] and now > first[0]:
            rate = (done - first[1]) / (now - first[0])
            text += f", {rate:,.{0 if rate > 100 else 2}f} cells/s, {duration((total - done) / rate)} left"
        if sys.stderr.isatty():
            if bar is None:
                from rich.console import Console
                from rich.progress import BarColumn, Progress

                bar = Progress(
                    BarColumn(30), "{task.description}", console=Console(stderr=True), transient=True
                )
                stack.enter_context(bar).add_task(text)
            bar.update(bar.task_ids[0], completed=done, total=total, description=text)
        elif now > shown + _LINE_SECONDS:
            shown = now
            click.echo(text, err=True)

    with contextlib.ExitStack() as stack:
        yield update
