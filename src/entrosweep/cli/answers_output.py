"""How the answering commands print: tables to stdout, and notes to stderr."""

import json
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import click
import xarray as xr

from entrosweep.analysis.convergence import FIT_VARIABLES
from entrosweep.analysis.study import REPEATS
from entrosweep.api.answers import IncompleteWarning, export
from entrosweep.reporting import tables


@dataclass
class Printer:
    """Checks the destination before the work starts, and prints notes in place of Python's warnings."""

    output: Path | None
    form: str
    limit: int

    def __enter__(self) -> Self:
        self._kind = tables.format_of(self.output, tables.FORMATS) if self.output else self.form
        self._quiet = warnings.catch_warnings(action="ignore", category=IncompleteWarning)
        self._quiet.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._quiet.__exit__(*error)

    def answer(self, whole: xr.Dataset, parts: Mapping[str, xr.Dataset] | None = None) -> None:
        """Give an answer, or its titled `parts` where they do not fit one table."""
        parts = parts or {"": whole}
        first = next(iter(parts.values()))
        if self.output:
            export(whole if self._kind == "nc" else first, self.output)
            click.echo(self.output)
        elif self.form != "table":
            tables.write(first, self.form, sys.stdout.buffer)
        else:
            for index, (title, part) in enumerate(parts.items()):
                if title:
                    click.echo("\n" * bool(index) + title)
                click.echo(tables.to_text(part, self.limit or None))
                if 0 < self.limit < (rows := tables.count_rows(part)):
                    click.echo(
                        f"These are {self.limit:,} of {rows:,} rows. Use --output, or --limit 0.", err=True
                    )
        if whole.attrs["notes"]:
            click.echo(whole.attrs["notes"], err=True)


def _text_table(columns: Mapping[str, list[Any]]) -> str:
    return tables.to_text(xr.Dataset({name: ("row", cells) for name, cells in columns.items()}), None)


def print_description(store: Mapping[str, Any], form: str) -> None:
    if form == "json":
        click.echo(json.dumps(store, indent=2))
        return
    counts = ", ".join(f"{count:,} {word}" for word, count in store["status"].items())
    click.echo(f"{store['model']}: {store['cells']:,} cells ({counts})")
    if axes := store["axes"]:
        columns = {key: [axis[key] for axis in axes.values()] for key in ("size", "labels")}
        click.echo("\n" + _text_table({"axis": list(axes), **columns}))
    variables = store["variables"].values()
    columns = {
        "variable": list(store["variables"]),
        "along": [", ".join(item["along"]) + " (constant)" * item["constant"] for item in variables],
        "units": [item["units"] for item in variables],
        "meaning": [item["long_name"] for item in variables],
    }
    click.echo("\n" + _text_table({name: cells for name, cells in columns.items() if any(cells)}))


def convergence_tables(answer: xr.Dataset) -> dict[str, xr.Dataset]:
    parts = {}
    if "order" in answer:
        fits = answer[[name for name in FIT_VARIABLES if name != "fit_constant"]].drop_vars("axis")
        fits = fits.reset_coords("order_at")[[*fits.data_vars, "order_at"]]
        parts["Observed orders (nan: no asymptotic range on this axis)"] = fits
    if "beta_peak" in answer:
        along = [dim for dim in REPEATS if dim in answer["beta_peak"].dims]
        peaks = answer["beta_peak"]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            summary = {
                "beta_peak": peaks.median(along),
                "curves": peaks.notnull().astype(int).sum(along),
                "at_edge": answer["peak_at_edge"].astype(int).sum(along),
            }
        parts["Median peak of the posterior of beta, and how many peaks are at an end of the range"] = (
            xr.Dataset(summary)
        )
    errors = [name for name, item in answer.items() if "quantile" in item.dims]
    means = [name for name in ("coverage", "flow_variance", "flow_variance_maxent") if name in answer]
    if (errors or means) and "beta_peak" not in answer:
        medians = answer[errors + means]
        parts["Over the repeats: errors as medians, the rest as means"] = (
            medians.sel(quantile=0.5, drop=True) if errors else medians
        )
    return parts


def sensitivity_tables(answer: xr.Dataset) -> dict[str, xr.Dataset]:
    names = [name for name in map(str, answer.data_vars) if "order" in name or name == "samples"]
    parts = {f"Shares of the variance of {answer.attrs['variable']}": answer[names]}
    if answer.sizes.get("other_factor", 0) > 1:
        order = xr.DataArray(range(answer.sizes["factor"]), dims="factor")
        once = order < order.rename(factor="other_factor")
        parts["Interactions"] = answer[["interaction"]].assign_coords(
            selected=once & answer.coords.get("selected", True)
        )
    return parts
