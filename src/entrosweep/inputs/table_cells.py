"""A table's bytes as lines, and its lines as a rectangle of text cells."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array

SEPARATORS = ("\t", ";", ",", "|", " ")
"""A space stands for any run of spaces and tabs."""

_COMMENT = re.compile(r'\s*("# |#(?!N/A|NV\b|[A-Z/0]+[!?]|#{3,}[,;\t]\s*[-+\d]))')
_BLANK = ' \t,;|"\xa0\x1a'


def decode(content: bytes) -> str:
    """Text from UTF-8, UTF-16 or UTF-32. Bytes of any other encoding become U+FFFD."""
    return content.decode(json.detect_encoding(content), errors="replace")


def is_comment(line: str) -> bool:
    """A spreadsheet quotes a comment that holds its separator, and its #DIV/0! or #N/A is no comment."""
    return _COMMENT.match(line) is not None


def _reader(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    rows = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines
    return csv.reader(rows, delimiter=separator, skipinitialspace=True)


def fields(line: str, separator: str) -> list[str]:
    """One line's cells, without the spaces around them."""
    try:
        return [cell.strip() for cell in next(_reader([line], separator))]
    except csv.Error:
        return [line]


def separator_of(rows: Sequence[str], width: int | None = None) -> str:
    """What separates the cells of some rows. In a table of one column a comma cannot."""
    text = re.sub(r'"[^"]*"', "0", "\n".join(row.strip() for row in rows))
    if width == 1 or ";" in text:
        return ";"
    if all("\t" in row for row in rows) and not re.search(r",\t|\t\t|\d +[-+]?\d+\.", text):
        return "\t"
    if "," in text and not re.search(
        r"\d,\d\S*[ \t]+[-+]?\d|^[-+]?\d+[ \t]+[-+]?\d+,\d+$", text, re.MULTILINE
    ):
        return ","
    return "|" if "|" in text else " "


@dataclass(frozen=True)
class Grid:
    """The rows of a table, as a 2-D array of Python strings."""

    name: str
    cells: Array
    lines: Array
    separator: str

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {self.lines[row]}: {problem}")


class Lines:
    """A text file's lines, with any kind of line end."""

    def __init__(self, content: bytes, name: str) -> None:
        text = decode(content)
        if "\0" in text:
            raise InputError(f"{name} is not a text table. Save a spreadsheet or an array as CSV first.")
        self.name = name
        self.text = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")

    def error(self, index: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {index + 1}: {problem}")

    def opening(self) -> str:
        """A sentence that shows how the file starts."""
        first = self.sample(0, 1)
        return f"It begins {first[0].strip()[:80]!r}." if first else "It is empty, or all comments."

    def _rows(self, start: int) -> Iterator[int]:
        for index, line in enumerate(islice(self.text, start, None), start):
            # A lone "" is how a CSV writer saves a missing value in a table of one column.
            if (line.strip(_BLANK) or line.strip() == '""') and not ("#" in line and is_comment(line)):
                yield index

    def sample(self, start: int, count: int | None = 50) -> list[str]:
        """The first lines from `start` that are neither blank nor comments."""
        return [self.text[index] for index in islice(self._rows(start), count)]

    def grid(self, start: int, separator: str, width: int | None) -> Grid:
        """The cells from line `start` on. With no `width` from a header, an empty margin is dropped."""
        indices = list(self._rows(start))
        flat: list[str] = []
        counts: list[int] = []
        firsts: list[int] = []
        reader = _reader([*(self.text[index] for index in indices), "end"], separator)
        consumed = 0
        try:
            for row in reader:
                flat += row
                counts.append(len(row))
                firsts.append(consumed)
                consumed = reader.line_num  # type: ignore[attr-defined]
        except csv.Error:
            raise self.error(indices[consumed], "a cell is too long. Is a quote left open?") from None
        # A quoted cell may span lines, but only one that is never closed swallows the line added above.
        if firsts[-1] != len(indices):
            raise self.error(indices[firsts[-1]], "a quote is opened and never closed.")
        lines = np.array(indices, dtype=np.int64)[firsts[:-1]] + 1
        widths = np.array(counts[:-1], dtype=np.int64)
        self._check_widths(widths, lines, separator, width)
        cells = np.full((len(widths), widths.max(initial=width or 0)), "", dtype=object)
        cells[np.arange(cells.shape[1]) < widths[:, None]] = np.array(flat[:-1], dtype=object)
        grid = Grid(self.name, cells, lines, separator)
        if width is None:
            used = np.flatnonzero([any(map(str.strip, column)) for column in cells.T])
            # Beside a single column, an empty one is as likely to be the values, lost.
            return (
                grid if len(used) < 2 else Grid(self.name, cells[:, used[0] : used[-1] + 1], lines, separator)
            )
        for column in cells.T[width:]:
            if filled := [row for row, cell in enumerate(column) if cell.strip()]:
                raise grid.error(filled[0], _miscount(widths[filled[0]], width, "the header", separator))
        return grid

    def _check_widths(self, widths: Array, lines: Array, separator: str, width: int | None) -> None:
        """A row may leave out its last cells, but only where that cannot shift the others."""
        if not len(widths):
            return
        expected = widths[0] if width is None else width
        if width is None or separator == " ":
            wrong = widths != expected
        else:
            wrong = (widths > width) & (widths != widths.min())
        if wrong.any():
            row = wrong.argmax()
            other = f"line {lines[0]}" if width is None else "the header"
            raise self.error(lines[row] - 1, _miscount(widths[row], expected, other, separator))


def _miscount(found: int, expected: int, other: str, separator: str) -> str:
    if found < expected:
        cause = "Fill in the missing cell, or remove the row."
    elif separator == ",":
        cause = "A decimal comma or a thousands separator splits a cell: write numbers as 1234.5."
    else:
        cause = "A cell that holds the separator needs double quotes, and a number no thousands separator."
    return f"the row has {found} cells, but {other} has {expected}. {cause}"
