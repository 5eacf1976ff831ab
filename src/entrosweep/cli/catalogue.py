"""The commands that show what comes with entrosweep."""

import click

import entrosweep
from entrosweep.cli import display


def _section(title: str, rows: list[tuple[str, str]]) -> str:
    formatter = click.HelpFormatter(max_width=110)
    with formatter.section(title):
        formatter.write_dl(rows)
    return formatter.getvalue()


@click.command()
@click.argument("name", required=False)
@display.json_option
def models(name: str | None, as_json: bool) -> int:
    """List the models, or the parameters and outputs of NAME."""
    found = entrosweep.describe_models(name)
    if as_json:
        display.print_json(found)
    elif name is None:
        rows = [(key, model["summary"]) for key, model in found.items()]
        click.echo(_section("Models", [*rows, ("module:function", "A function of your own")]), nl=False)
    else:
        parameters = [
            (
                p["name"] if p["default"] is None else f"{p['name']} = {p['default']!r}",
                f"{p['help'].rstrip('.')}. Takes {p['expects']}.{' Structural.' * p['structural']}",
            )
            for p in found[name]["parameters"]
        ]
        outputs = [
            (o["name"] + "".join(f"[{d}]" for d in o["dims"]), o["long_name"]) for o in found[name]["outputs"]
        ]
        click.echo(
            "\n".join(
                [found[name]["summary"], "", _section("Parameters", parameters), _section("Outputs", outputs)]
            ),
            nl=False,
        )
    return 0


@click.command()
@click.argument("name", required=False)
def examples(name: str | None) -> int:
    """List the example sweeps, or write NAME.toml and its inputs here."""
    if name is None:
        click.echo(_section("Examples", list(entrosweep.examples().items())), nl=False)
    else:
        click.echo("\n".join(map(str, entrosweep.write_example(name))))
    return 0


@click.command()
def schema() -> int:
    """Print the JSON Schema of a sweep file, for editors."""
    display.print_json(entrosweep.schema())
    return 0
