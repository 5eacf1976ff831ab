"""The commands that turn a store into answers. They import the library only once they run."""

from collections.abc import Callable
from pathlib import Path

import click

from entrosweep.core.errors import InputError

Command = Callable[..., None]

_REDUCTIONS = {
    "mean": "Mean along a dimension.",
    "std": "Sample standard deviation.",
    "median": "Median.",
    "quantile": "Quantiles, at --levels.",
    "min": "Least value.",
    "max": "Greatest value.",
    "argmin": "Best label: where the first variable is least.",
    "argmax": "Best label: where it is greatest.",
}


def _selection(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    at: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not value.strip():
            raise InputError(f"--at {text}: expected NAME=VALUE, such as noise=1e-3 or beta=1e-8..1e-4.")
        if name.strip() in at:
            raise InputError(f"--at names {name} twice. List its labels once, such as M=50,100.")
        at[name.strip()] = value
    return at


def _levels(_context: click.Context, _option: click.Parameter, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--levels {text}: expected numbers such as 0.05,0.5,0.95.") from None


_at = click.option(
    "--at",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_selection,
    help="Select a label, a list (a,b) or a range (low..high). Repeat for each axis.",
)


def _table_options(command: Command) -> Command:
    options = [
        click.option("--output", "-o", type=Path, metavar="FILE", help="Write .csv, .json, .parquet or .nc."),
        click.option(
            "--format",
            "form",
            type=click.Choice(["table", "csv", "json"]),
            default="table",
            help="What to print.",
        ),
        click.option(
            "--limit",
            type=click.IntRange(0),
            default=1000,
            help="Rows of a printed table: 1000, or 0 for all.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _reduction_options(command: Command) -> Command:
    for name, text in reversed(_REDUCTIONS.items()):
        command = click.option(f"--{name}", multiple=True, metavar="DIM", help=text)(command)
    return command


@click.command()
@click.argument("store")
@click.argument("variables", nargs=-1, metavar="[VARIABLE]...")
@_at
@click.option(
    "--where", metavar="EXPR", help='Keep what meets a condition, such as "noise < 1e-3 and misfit > 0".'
)
@_reduction_options
@click.option(
    "--levels",
    default="0.05,0.5,0.95",
    show_default=True,
    metavar="LIST",
    callback=_levels,
    help="For --quantile.",
)
@_table_options
def query(
    store: str,
    variables: tuple[str, ...],
    at: dict[str, str],
    where: str | None,
    levels: list[float],
    output: Path | None,
    form: str,
    limit: int,
    **reductions: tuple[str, ...],
) -> None:
    """Select and reduce results, or with no variable describe the store.

    Reductions apply in the order typed, and those along the same dimension stand side by side:

    \b
      entrosweep query study.zarr error_truth --at M=100 --mean replicate --std replicate
      entrosweep query study.zarr error_truth --median replicate --argmin beta
    """
    from entrosweep.api import answers
    from entrosweep.cli.answers_output import Printer, print_description

    for kind in (kind for kind, texts in reductions.items() if len(texts) > 1):
        raise InputError(f"--{kind} is given twice. To pool dimensions, write --{kind} a,b.")
    # click hands the options over in the order in which they were typed.
    steps = {kind: texts[0].split(",") for kind, texts in reductions.items() if texts}
    if not variables:
        if where or steps or output or form == "csv":
            raise InputError("Name a variable to query. With the store alone, this command lists them.")
        print_description(answers.describe(store, at=at), form)
        return
    with Printer(output, form, limit) as printer:
        printer.answer(answers.query(store, *variables, at=at, where=where, levels=levels, **steps))


@click.command()
@click.argument("store")
@click.option("--variable", metavar="NAME", help="The error to fit, if not the model's own.")
@_at
@_table_options
def convergence(
    store: str, variable: str | None, at: dict[str, str], output: Path | None, form: str, limit: int
) -> None:
    """Fit the orders of convergence in noise, beta and M.

    A .nc file gets everything, the curves included. Other formats get the first table.
    """
    from entrosweep.api import answers
    from entrosweep.cli.answers_output import Printer, convergence_tables

    with Printer(output, form, limit) as printer:
        answer = answers.convergence(store, variable, at=at)
        printer.answer(answer, convergence_tables(answer))


@click.command()
@click.argument("store")
@click.argument("variable")
@_at
@click.option(
    "--log", is_flag=True, help="Analyse the variable's logarithm, as suits one that spans decades."
)
@_table_options
def sensitivity(
    store: str, variable: str, at: dict[str, str], log: bool, output: Path | None, form: str, limit: int
) -> None:
    """Share a variable's variance among the factors of a sobol sample or the axes of a grid.

    A .nc file gets everything. Other formats get the first table.
    """
    from entrosweep.api import answers
    from entrosweep.cli.answers_output import Printer, sensitivity_tables

    with Printer(output, form, limit) as printer:
        answer = answers.sensitivity(store, variable, at=at, log=log)
        printer.answer(answer, sensitivity_tables(answer))


@click.command()
@click.argument("store")
@click.option("--output", "-o", type=Path, metavar="FILE", help="The page. Default: STORE's name with .html.")
@_at
@click.option("--figures", type=Path, metavar="FOLDER", help="Also save each figure there.")
@click.option("--figure-format", type=click.Choice(["png", "pdf", "svg"]), default="png", show_default=True)
def report(
    store: str, output: Path | None, at: dict[str, str], figures: Path | None, figure_format: str
) -> None:
    """Write one self-contained HTML report, and print its path."""
    from entrosweep.api import answers

    click.echo(answers.report(store, output, at=at, figure_folder=figures, figure_format=figure_format))
