"""The commands that take a sweep file."""

import re
from collections.abc import Callable
from typing import Any

import click

import entrosweep
from entrosweep.cli import display
from entrosweep.core.status import FAILURES

Command = Callable[..., int]

_QUEUE = {
    "jobs": (int, "Jobs to ask the queue for."),
    "cores": (int, "Cores of each job."),
    "memory": (str, "Memory of each job, such as 8GB."),
    "walltime": (str, "Time limit of each job, such as 02:00:00."),
    "queue": (str, "Queue or partition."),
    "account": (str, "Account to charge."),
}
_store = click.option(
    "--store", metavar="PATH", help="A folder or s3:// address. Default: results/NAME.zarr."
)
_workers = click.option(
    "--workers", type=int, metavar="N", help="Local processes. Default: one for each CPU."
)


def _solving_options(command: Command) -> Command:
    options = [
        click.argument("sweep"),
        _store,
        click.option("--retry", is_flag=True, help="Solve the failed cells again."),
        click.option(
            "--accept-changes", is_flag=True, help="Keep the old cells, though code or inputs changed."
        ),
        click.option("--recompute", is_flag=True, help="Discard the old cells and solve everything again."),
        *(
            click.option(f"--{key}", type=kind, help=f"{text} Overrides [cluster].")
            for key, (kind, text) in _QUEUE.items()
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _with_cluster(options: dict[str, Any]) -> dict[str, Any]:
    cluster = {key: options[key] for key in _QUEUE if options[key] is not None}
    return {key: value for key, value in options.items() if key not in _QUEUE} | {"cluster": cluster}


def _shard(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)):
        raise click.BadParameter("expected I/N, such as 0/8")
    return int(match[1]), int(match[2])


@click.command()
@_workers
@click.option(
    "--scheduler", metavar="ADDRESS", help="Use a running Dask cluster: its address or scheduler file."
)
@click.option("--detach", is_flag=True, help="Hand the sweep to that cluster, and return.")
@click.option("--shard", metavar="I/N", callback=_shard, help="Solve share I of N, counting from 0.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Time limit of a cell.")
@_solving_options
def run(**options: Any) -> int:
    """Solve the cells of SWEEP that are pending."""
    with display.progress() as progress:
        summary = entrosweep.execute(**_with_cluster(options), progress=progress)
    if options["detach"]:
        click.echo(f"Handed over. Follow it with: entrosweep status --watch {summary.store}")
        return 0
    cells = f"{summary.counts.total():,} cells{' in this shard' if options['shard'] else ''}"
    took = display.duration(summary.seconds)
    click.echo(f"{summary.store}: {cells}, {summary.solved:,} of them done now, in {took}")
    click.echo(display.by_status(summary.counts))
    for message in summary.errors[:1]:
        click.echo(f"The first failure:\n{display.printable(message)}", err=True)
    if any(summary.counts[status.word] for status in FAILURES):
        click.echo(
            "`entrosweep status --failed` lists the failed cells, and --retry solves them again.", err=True
        )
    return int(summary.unanswered > 0)


@click.command()
@click.argument("sweep")
@_store
@_workers
@display.json_option
def plan(sweep: str, store: str | None, workers: int | None, as_json: bool) -> int:
    """Show what running SWEEP would do and take."""
    found = entrosweep.plan(sweep, store, workers=workers)
    if as_json:
        display.print_json(found)
        return 0
    click.echo(f"{found['store']}: {found['cells']:,} cells in {found['groups']:,} group(s)")
    for key in ("new", "done", "failed", "excluded"):
        click.echo(f"  {key:<10}{found[key]:>16,}")
    if found["seconds"] is None:
        click.echo("Time, memory and disk are not known: no trial cell succeeded within two seconds.")
        return 0
    free = "" if found["free_bytes"] is None else f" ({display.size(found['free_bytes'])} free)"
    click.echo(
        f"Time    about {display.duration(found['seconds'])} of solving on {found['workers']} worker(s)"
    )
    click.echo(f"Memory  about {display.size(found['memory_bytes_per_worker'])} for each worker")
    click.echo(f"Disk    at most {display.size(found['disk_bytes'])} more{free}")
    return 0


@click.command()
@_solving_options
@click.option("--dry-run", is_flag=True, help="Show the script, and submit nothing.")
def submit(**options: Any) -> int:
    """Hand what is left of SWEEP to Slurm, as a job array."""
    submission = entrosweep.submit(**_with_cluster(options))
    click.echo(submission.script or "Nothing is left to submit.\n", nl=False)
    if submission.job_id:
        click.echo(
            f"Submitted {submission.path} as job {submission.job_id}, with {len(submission.shards)} shard(s)."
        )
    return 0
