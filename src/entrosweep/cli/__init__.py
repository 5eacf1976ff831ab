"""The command line. Results go to stdout and progress to stderr; nothing prompts."""

import gc
import logging
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

import click

import entrosweep
from entrosweep.cli import answers, catalogue, running, stores
from entrosweep.core.errors import InputError, RunError


class _Interrupted(KeyboardInterrupt):
    """Raised by SIGINT and SIGTERM alike, so that leases and jobs are given up."""


@click.group(
    commands=[
        *(running.run, running.plan, running.submit, stores.status, stores.stop, stores.verify),
        *(answers.query, answers.convergence, answers.sensitivity, answers.report),
        *(catalogue.models, catalogue.examples, catalogue.schema),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(entrosweep.__version__, prog_name="entrosweep")
def commands() -> None:
    """Parameter sweeps of Bayesian and maximum-entropy solvers, on Dask, into Zarr.

    To begin: entrosweep examples noise_to_maxent, then entrosweep run noise_to_maxent.toml.
    """


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up each time, since a progress bar replaces it


def main() -> NoReturn:
    received = signal.SIGINT

    def interrupt(number: int, _frame: FrameType | None) -> None:
        nonlocal received
        received = signal.Signals(number)
        signal.signal(number, signal.SIG_DFL)  # a second signal does not wait
        raise _Interrupted

    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, interrupt)
    log = logging.getLogger("entrosweep")
    log.addHandler(_Notices())
    log.setLevel(logging.INFO)
    log.propagate = False
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in the workers; an idle pool spins at start-up
    gc.set_threshold(50_000)  # importing the stack makes many objects and no garbage
    try:
        code = commands(prog_name="entrosweep", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (InputError, RunError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        code = 2 if isinstance(error, InputError) else 1
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted. Finished cells are kept, and the same command carries on.", err=True)
        code = 128 + received
    gc.freeze()  # spares the last collection, which would walk the whole stack
    sys.exit(code)
