"""A table's cells as numbers. One decimal mark holds for a whole file, and nothing is guessed."""

import re
from collections.abc import Sequence

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array
from entrosweep.inputs.table_cells import Grid

_MISSING = ("", "na", "n/a", "nan", "null")
_SPELLINGS = str.maketrans({",": ".", "\N{MINUS SIGN}": "-", "d": "e", "D": "e"})
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '\xa0\u202f\u2019])\d{3}(\1\d{3})*([.,]\d*)?")
_GROUPED_OR_DECIMAL = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")


def is_number(cell: str) -> bool:
    """Whether a cell is meant as a number, even one that will be refused."""
    try:
        float(cell.translate(_SPELLINGS))
    except ValueError:
        return _GROUPED.fullmatch(cell) is not None
    return True


def parse_numbers(grid: Grid, cells: Array, names: Sequence[str], blank: Sequence[bool]) -> Array:
    """Some columns of a grid as finite floats, with NaN for the empty cells of those that may be `blank`."""
    numbers = np.empty(cells.shape)
    for place, name in enumerate(names):
        column = cells[:, place]
        try:
            numbers[:, place] = column
        except ValueError:
            numbers[:, place] = _respelled(grid, column, name)
        wrong = np.isinf(numbers[:, place]) if blank[place] else ~np.isfinite(numbers[:, place])
        if wrong.any():
            raise _refusal(grid, int(wrong.argmax()), name, column[wrong.argmax()])
    _check_decimal_mark(grid, cells.ravel().tolist(), names)
    return numbers


def _respelled(grid: Grid, column: Array, name: str) -> list[float]:
    numbers = []
    for row, cell in enumerate("\0".join(column).translate(_SPELLINGS).split("\0")):
        try:
            numbers.append(float(cell or "nan"))
        except ValueError:
            if cell.strip().lower() not in _MISSING:
                raise _refusal(grid, row, name, column[row]) from None
            numbers.append(np.nan)
    return numbers


def _refusal(grid: Grid, row: int, name: str, cell: str) -> InputError:
    cell = cell.strip()
    if not cell:
        return grid.error(row, f"{name} is blank. Fill it in or remove the row.")
    if _GROUPED.fullmatch(cell):
        return grid.error(row, f"{name} {cell!r} has a thousands separator. Save the numbers without one.")
    return grid.error(row, f"{name} {cell[:40]!r} is not a finite number. Correct it or remove the row.")


def _check_decimal_mark(grid: Grid, cells: list[str], names: Sequence[str]) -> None:
    """Refuse a file in which a point or a comma could be separating thousands."""

    def first(mark: str) -> tuple[int, str]:
        index = next(index for index, cell in enumerate(cells) if mark in cell)
        return index // len(names), f"{names[index % len(names)]} {cells[index].strip()!r}"

    text = "".join(cells)
    if "," in text and "." in text:
        (row, comma), (other, point) = first(","), first(".")
        raise grid.error(
            row,
            f"{comma} has a comma, but {point} on line {grid.lines[other]} has a point. Use one decimal mark "
            "throughout, and no thousands separator.",
        )
    # Semicolons go with decimal commas, so there it is the point that may be separating thousands.
    mark = "." if grid.separator == ";" and grid.cells.shape[1] > 1 else ","
    if mark in text and all(_GROUPED_OR_DECIMAL.fullmatch(cell) for cell in cells if mark in cell):
        row, cell = first(mark)
        raise grid.error(
            row,
            f"in {cell} the {mark!r} may be a decimal mark or a thousands separator. Save the table with "
            "commas between cells and numbers as 1234.5.",
        )
