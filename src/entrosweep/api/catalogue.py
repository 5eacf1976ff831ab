"""What comes with entrosweep: the models, the example sweeps and the sweep file's schema."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from entrosweep.core.digests import PACKAGE
from entrosweep.core.errors import InputError, suggestion

__all__ = ["describe_models", "examples", "schema", "write_example"]


def describe_models(model: str | None = None) -> dict[str, Any]:
    """The built-in models, or one of them, each with its parameters and outputs."""
    from entrosweep import models

    return {
        found.name: {
            "summary": found.summary,
            "parameters": [
                {
                    "name": p.name,
                    "default": p.default,
                    "expects": p.expects,
                    "structural": p.structural,
                    "help": p.help,
                }
                for p in found.parameters
            ],
            "outputs": [
                {"name": k, "dims": list(v.dims), "long_name": v.long_name} for k, v in found.outputs.items()
            ],
        }
        for found in map(models.built_in, [model] if model else models.BUILT_IN)
    }


def schema() -> dict[str, Any]:
    """The JSON Schema of a sweep file."""
    from entrosweep.spec.schema import json_schema

    return json_schema()


def _example_folder() -> Path:
    """A wheel holds a copy of the checkout's sweeps/."""
    return shipped if (shipped := PACKAGE / "example_sweeps").is_dir() else PACKAGE.parents[1] / "sweeps"


def examples() -> dict[str, str]:
    """The example sweeps, each with its first line."""
    files = sorted(_example_folder().glob("*.toml"))
    return {file.stem: file.read_text("utf-8").partition("\n")[0].lstrip("# ") for file in files}


def _inputs(sweep: Path) -> Iterator[Path]:
    for word in re.findall(r'"([\w/.-]+?)(?::\w+)?"', sweep.read_text("utf-8")):
        for path in (sweep.parent / word, sweep.parent / f"{word}.py"):
            if path.is_file() or word.startswith("inputs/"):
                yield from filter(Path.is_file, [path, *path.rglob("*")])


def write_example(name: str, folder: str | Path = ".") -> list[Path]:
    """Write an example sweep and its inputs. A file of yours is never overwritten."""
    name = name.removesuffix(".toml")
    if name not in examples():
        raise InputError(f"There is no example {name!r}. {suggestion(name, examples())}")
    sweep = _example_folder() / f"{name}.toml"
    copies = {
        Path(folder, file.relative_to(sweep.parent)): file.read_bytes() for file in [sweep, *_inputs(sweep)]
    }
    for path, content in copies.items():
        if path.exists() and (path.is_dir() or path.read_bytes() != content):
            raise InputError(f"{path} exists and differs from the example's. Move it, or use another folder.")
    for path, content in copies.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return list(copies)
