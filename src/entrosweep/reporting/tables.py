"""A Dataset as rows: as aligned text, or as a CSV, JSON, Parquet or NetCDF file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import xarray as xr

from entrosweep.analysis.labels import show
from entrosweep.analysis.study import refuse_beyond
from entrosweep.core.errors import InputError
from entrosweep.core.model import Array

FORMATS = ("csv", "json", "parquet", "nc")
MAX_ROWS = 30_000_000

_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"


def count_rows(data: xr.Dataset) -> int:
    cells = int(np.prod(list(data.sizes.values())))
    if "selected" not in data.coords:
        return cells
    return cells // max(1, data["selected"].size) * int(data["selected"].sum())


def to_frame(data: xr.Dataset, limit: int | None = None) -> pd.DataFrame:
    """One row for each selected combination of labels. Text is categorical, and so held once."""
    refuse_beyond(count_rows(data) if limit is None else 0, MAX_ROWS, "rows")
    widest = max((item.dims for item in data.data_vars.values()), key=len, default=())
    sizes = {dim: data.sizes[dim] for dim in [*widest, *data.sizes]} or {"": 1}
    if limit and "selected" not in data.coords:  # the first rows of a lazy answer need only its first chunks
        trailing = 1
        for dim in reversed(sizes):
            sizes[dim], trailing = min(sizes[dim], -(-limit // trailing)), trailing * sizes[dim]
        data = data.isel({dim: slice(size) for dim, size in sizes.items()}, missing_dims="ignore")
    if "selected" in data.coords:
        rows = np.flatnonzero(data.variables["selected"].set_dims(sizes).values)[:limit]  # type: ignore[no-untyped-call]
    else:
        rows = np.arange(min(count_rows(data), limit or MAX_ROWS))
    data = data.compute()
    places = dict(zip(sizes, np.unravel_index(rows, tuple(sizes.values())), strict=True))

    def column(variable: xr.Variable) -> Any:
        def spread(values: Array) -> Array:
            return (
                values[tuple(places[dim] for dim in variable.dims)]
                if variable.dims
                else values.repeat(len(rows))
            )

        if variable.dtype.kind in "biufc":
            return spread(variable.values)
        codes, texts = pd.factorize(variable.values.astype(object).ravel())
        return pd.Categorical.from_codes(spread(codes.reshape(variable.shape)), [str(text) for text in texts])

    held = [name for name, item in data.coords.items() if item.ndim == 0]
    names = dict.fromkeys(
        [*held, *(dim for dim in sizes if dim in data.coords), *data.coords, *data.data_vars]
    )
    return pd.DataFrame({str(n): column(data.variables[n]) for n in names if n != "selected"}, copy=False)


def to_text(data: xr.Dataset, limit: int | None) -> str:
    """Aligned columns: numbers to the right and words to the left."""
    columns = []
    for name, values in to_frame(data, limit).items():
        cells = [name, *("".join(filter(str.isprintable, show(value))) for value in values.tolist())]
        width = max(map(len, cells))
        align = str.ljust if values.dtype.kind not in "iuf" else str.rjust
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def format_of(path: Path, known: tuple[str, ...]) -> str:
    if (suffix := path.suffix.lower().lstrip(".")) not in known:
        raise InputError(f"{path} must end in one of .{', .'.join(known)}, which sets its format.")
    return suffix


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is whole."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None


def save(data: xr.Dataset, path: Path) -> None:
    kind = format_of(path, FORMATS)
    with replacing(path) as scratch:
        if kind == "nc":
            texts = {
                name: item.astype(object) for name, item in data.variables.items() if item.dtype.kind == "T"
            }
            data.assign(texts).drop_encoding().to_netcdf(scratch, engine="h5netcdf")
        else:
            with scratch.open("wb") as file:
                write(data, kind, file)


def write(data: xr.Dataset, kind: str, file: BinaryIO) -> None:
    frame = to_frame(data)
    if kind == "csv":
        _write_csv(frame, file)
    elif kind == "json":
        _write_json(frame, file)
    else:
        frame.to_parquet(file, index=False)


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    import pyarrow
    import pyarrow.csv

    def guarded(texts: pd.Index) -> list[str]:
        return list(texts.astype(object).str.replace(_FORMULA, "'", regex=True))

    columns = [
        pyarrow.array(guarded(values.cat.categories), pyarrow.string()).take(pyarrow.array(values).indices)
        if values.dtype == "category"
        else pyarrow.array(values, from_pandas=True)
        for _, values in frame.items()
    ]
    pyarrow.csv.write_csv(pyarrow.table(columns, names=guarded(frame.columns)), file)


def _write_json(frame: pd.DataFrame, file: BinaryIO) -> None:
    """Records with every digit, which pandas would round away. JSON has no NaN and no infinity."""
    file.write(b"[")
    for start in range(0, len(frame), 100_000):
        part = frame.iloc[start : start + 100_000].astype(object)
        part = part.where(part.notna(), None).replace({np.inf: "Infinity", -np.inf: "-Infinity"})
        records = [dict(zip(part.columns, row, strict=True)) for row in part.to_numpy().tolist()]
        file.write((", " * bool(start) + json.dumps(records, allow_nan=False)[1:-1]).encode())
    file.write(b"]\n")
