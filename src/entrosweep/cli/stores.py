"""The commands that look after a store."""

import textwrap
import time
from typing import Any

import click

import entrosweep
from entrosweep.cli import display
from entrosweep.core.status import FAILURES, Status

_MOST_LISTED = 200


@click.command()
@click.argument("store")
@display.json_option
@click.option("--failed", is_flag=True, help="List the failed cells, with their parameters and messages.")
@click.option("--watch", is_flag=True, help="Follow the runs that write to it, until they end.")
def status(store: str, as_json: bool, failed: bool, watch: bool) -> int:
    """Count the cells of STORE by status."""
    found = _watched(store) if watch else entrosweep.status(store)
    if failed:
        found["failed"] = entrosweep.failures(store, None if as_json else _MOST_LISTED)
    if as_json:
        display.print_json(found)
        return 0
    lines = [
        f"{found['store']}: {found['cells']:,} cells of {found['model']}",
        display.by_status(found["counts"]),
    ]
    lines += [f"Being written by {holder}" for holder in found["running"]]
    lines += [f"The last detached run ended with: {found['ended_with']}"] if found["ended_with"] else []
    seen = set()
    for cell in found.get("failed", ()):
        lines.append(f"{cell['status']}: {', '.join(f'{k}={v!r}' for k, v in cell['parameters'].items())}")
        headline, _, trace = cell["message"].partition("\n")
        lines.append(textwrap.indent(headline if trace in seen else cell["message"], "    "))
        seen.add(trace)
    if failed and (more := sum(found["counts"].get(s.word, 0) for s in FAILURES) - len(found["failed"])) > 0:
        lines.append(f"... and {more:,} more. --json lists them all.")
    click.echo(display.printable("\n".join(filter(None, lines))))
    return 0


def _watched(store: str) -> dict[str, Any]:
    with display.progress() as progress:
        while True:
            start = time.monotonic()
            found = entrosweep.status(store)
            if not found["running"]:
                return found
            progress(found["cells"] - found["counts"].get(Status.PENDING.word, 0), found["cells"])
            time.sleep(max(0.5, 4 * (time.monotonic() - start)))


@click.command()
@click.argument("store")
def stop(store: str) -> int:
    """End the runs that write to STORE, detached ones too."""
    click.echo(
        "\n".join(f"Stopped {holder}." for holder in entrosweep.stop(store)) or "Nothing is writing to it."
    )
    return 0


@click.command()
@click.argument("store")
@click.option("--reset", is_flag=True, help="Make the damaged cells pending, for the next run to solve.")
def verify(store: str, reset: bool) -> int:
    """Read all of STORE, and report damage."""
    found = entrosweep.verify(store, reset)
    for damage in found:
        cells = f"{damage['cells']:,} cells{' are pending again' if damage['reset'] else ''}"
        remedy = "a coordinate or constant: restore it from a copy, or run with --recompute"
        click.echo(display.printable(f"{damage['what']} ({cells if damage['cells'] else remedy})"))
    if not found:
        click.echo(f"{store}: no damage.")
    elif not reset and any(damage["cells"] for damage in found):
        click.echo("With --reset these cells become pending, and the next run solves them.")
    return int(bool(found))
