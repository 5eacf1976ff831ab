"""The one reader of users' tables: `read_table` for named columns and `read_matrix` for bare numbers."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from entrosweep.core.errors import InputError, suggestion
from entrosweep.core.model import Array
from entrosweep.inputs.table_cells import SEPARATORS, Grid, Lines, fields, is_comment, separator_of
from entrosweep.inputs.table_numbers import is_number, parse_numbers

MAX_LINES_ABOVE = 1000
"""Of titles and comments, above the header or the first row."""

_COMMA_PAIR = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?")


@dataclass(frozen=True)
class Column:
    """A column that the caller knows. Its name is in lower case."""

    name: str
    text: bool = False
    """Keep the cells as text, less the spaces around them. Otherwise they are finite float64 numbers."""
    required: bool = True
    """The file must have it."""
    blank: bool = False
    """Cells may be empty, and then read as NaN or ""."""


@dataclass(frozen=True)
class Table:
    """The known columns that a file has, by our names. Test for an optional one with `in`."""

    name: str
    columns: Mapping[str, Array]
    lines: Array
    """Each row's line in the file, from 1."""

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def __getitem__(self, column: str) -> Array:
        return self.columns[column]

    def get(self, column: str, default: float | str = np.nan) -> Array:
        """A column, or `default` in every row if the file lacks it."""
        return self.columns[column] if column in self.columns else np.full(len(self), default)

    def error(self, row: int, problem: str) -> InputError:
        """An error to raise about one row: "edges.csv, line 7: <problem>"."""
        return InputError(f"{self.name}, line {self.lines[row]}: {problem}")


@dataclass(frozen=True)
class _Header:
    index: int
    names: list[str]
    separator: str | None
    """None where it says nothing of the rows' separator, as in a comment."""


def read_table(
    content: bytes,
    name: str,
    columns: Sequence[Column],
    *,
    rename: Mapping[str, str] | None = None,
    headerless: Sequence[Sequence[str]] = (),
) -> Table:
    """Read the `columns` of a table, as people save it, or raise an `InputError` that names the cause.

    `name` is the file's, for messages. `rename` maps our names to the file's: it is the user's `columns`
    parameter, unchecked. `headerless` lists what the columns of a file with no header are, one entry for
    each accepted width; with none, a header is needed. Other columns in the file are ignored. A header
    with no rows gives an empty table.

        data = read_table(
            content, "decay.csv",
            [Column("value"), Column("s", required=False), Column("sd", required=False)],
            headerless=[["value"], ["s", "value"], ["s", "value", "sd"]],
        )
        nodes = read_table(
            content, "nodes.csv", [Column("id", text=True), Column("inflow", required=False, blank=True)]
        )
    """
    lines = Lines(content, name)
    titles = _titles(name, columns, rename or {})
    header = _find_header(lines, columns, titles)
    if header is not None:
        separator = header.separator or separator_of(lines.sample(header.index + 1), len(header.names))
        places = _places(lines, header, columns, titles, rename or {})
        if any(column.text and places.get(column.name) == 0 for column in columns):
            _refuse_hashed_ids(lines, header, separator)
        grid = lines.grid(header.index + 1, separator, len(header.names))
    elif headerless and not rename:
        grid = _bare_grid(lines, headerless)
        places = _places_by_count(grid, headerless)
    else:
        wanted = ", ".join(titles[c.name] for c in columns if c.required or c.name in (rename or {}))
        raise InputError(f"{name} has no header line that names its columns ({wanted}). {lines.opening()}")
    present = [column for column in columns if column.name in places]
    values = {c.name: _text(grid, places[c.name], c) for c in present if c.text}
    if numeric := [column for column in present if not column.text]:
        cells = grid.cells[:, [places[column.name] for column in numeric]]
        numbers = parse_numbers(grid, cells, [c.name for c in numeric], [c.blank for c in numeric])
        values |= {column.name: numbers[:, i].copy() for i, column in enumerate(numeric)}
    return Table(name, values, grid.lines)


def read_matrix(content: bytes, name: str) -> Array:
    """Read rows of finite numbers, all of one length, below any title or comments, as a 2-D float64 array."""
    grid = _bare_grid(Lines(content, name), None)
    width = grid.cells.shape[1]
    return parse_numbers(grid, grid.cells, [f"column {i + 1}" for i in range(width)], [False] * width)


def _key(title: str) -> str:
    """What is left of a column's title without letter case and stray spaces."""
    return re.sub(r"[\s_-]+", "_", title.strip().casefold())


def _titles(name: str, columns: Sequence[Column], rename: Mapping[str, str]) -> dict[str, str]:
    """The title to look for in the file, for each of our names that can be there."""
    ours = [column.name for column in columns]
    for key in rename:
        if key not in ours:
            raise InputError(
                f"columns: {key!r} is not a column that {name} can supply. Our name goes on the left and "
                f"the file's on the right. {suggestion(key, ours)}"
            )
    taken = {_key(title) for title in rename.values()}
    if len(taken) < len(rename):
        raise InputError(f"columns: two names are mapped to the same column of {name}.")
    required = {column.name for column in columns if column.required}
    if clash := sorted((required & taken) - set(rename)):
        raise InputError(f"columns: {clash[0]!r} in {name} is mapped to another name, so map {clash[0]} too.")
    return {key: rename.get(key, key) for key in ours if key in rename or key not in taken}


def _find_header(lines: Lines, columns: Sequence[Column], titles: Mapping[str, str]) -> _Header | None:
    """The line that names the most known columns, and of equals the last before the rows begin."""
    known = {_key(title) for title in titles.values()}
    required = {_key(titles[column.name]) for column in columns if column.required}
    best, best_score = None, (False, 0)
    for index, line in enumerate(lines.text[:MAX_LINES_ABOVE]):
        commented = is_comment(line)
        splits = {
            separator: fields(line.lstrip("# \t") if commented else line, separator)
            for separator in SEPARATORS
        }
        if best_score[0] and not commented and any(map(is_number, splits[separator_of([line])])):
            break
        for separator, names in splits.items():
            found = known & {_key(title) for title in names}
            score = (required <= found, len(found))
            if not found or score < best_score or (score == best_score and best and best.index == index):
                continue
            if (commented or separator == " ") and not _heads_rows(lines, index, len(names), len(found)):
                continue
            best = _Header(index, names, None if commented or len(names) == 1 else separator)
            best_score = score
    return best


def _heads_rows(lines: Lines, index: int, names: int, known: int) -> bool:
    """Whether words are a header, and not a sentence in which one of our names happens to occur."""
    if known == names or known > 2:
        return not is_comment(lines.text[index]) or known > 1 or _is_last_comment(lines, index)
    rows = lines.sample(index + 1)
    return bool(rows) and _is_last_comment(lines, index) and len(fields(rows[0], separator_of(rows))) == names


def _is_last_comment(lines: Lines, index: int) -> bool:
    following = (line for line in lines.text[index + 1 : index + 10] if any(map(str.isalnum, line)))
    return not is_comment(next(following, ""))


def _places(
    lines: Lines,
    header: _Header,
    columns: Sequence[Column],
    titles: Mapping[str, str],
    rename: Mapping[str, str],
) -> dict[str, int]:
    """Where each of our columns is in the header."""
    keys = [_key(title) for title in header.names]
    known = {_key(title) for title in titles.values()}
    others = {key: title for key, title in zip(keys, header.names, strict=True) if key and key not in known}
    places = {}
    for column in columns:
        if (title := titles.get(column.name)) is None:
            continue
        key = _key(title)
        if keys.count(key) > 1:
            raise lines.error(header.index, f"the header has the column {title!r} twice. Remove one.")
        if key in keys:
            places[column.name] = keys.index(key)
        elif column.required or column.name in rename:
            found = ", ".join(repr(name) for name in header.names[:30])
            raise lines.error(
                header.index, f"the header has no column {title!r}, only {found}. Rename or add it."
            )
        elif near := [other for other in others if _resembles(other, key)]:
            raise lines.error(
                header.index,
                f"the column {others[near[0]]!r} may be meant as {title!r}. Give it exactly that name to use "
                "it, or a name less like it to leave it out.",
            )
    return places


def _resembles(other: str, key: str) -> bool:
    """A slip of the pen, another word for sd, or our name with units, which we would not convert."""
    stem = re.escape(key.removesuffix("sd").rstrip("_"))
    spread = rf"({stem}_?)?(sd|std|st_?dev|std_?dev|sigma|err|error|uncertainty)"
    return bool(
        (key.endswith("sd") and re.fullmatch(spread, other))
        or re.match(rf"{re.escape(key)}_?[(\[]", other)
        or difflib.get_close_matches(key, [other], 1, 0.86)
    )


def _refuse_hashed_ids(lines: Lines, header: _Header, separator: str) -> None:
    for index in range(header.index + 1, len(lines.text)):
        line = lines.text[index]
        if re.match(r"\s*#\w", line) and len(fields(line, separator)) == len(header.names):
            raise lines.error(
                index,
                f"{line.strip()[:40]!r} may be a comment or a row whose ID begins with #. Put a space after "
                "the # of a comment, or the ID in double quotes.",
            )


def _bare_grid(lines: Lines, layouts: Sequence[Sequence[str]] | None) -> Grid:
    """The rows of numbers in a file with no header. `layouts` is None for a matrix."""
    above = None
    for start, line in enumerate(lines.text[:MAX_LINES_ABOVE]):
        if is_comment(line) or not any(cells := fields(line, separator_of([line]))):
            continue
        if is_number(next(filter(None, cells))) and not _is_title(cells):
            break
        above = start
    else:
        raise InputError(f"{lines.name} has no rows of numbers. {lines.opening()}")
    sample = lines.sample(start)
    separator = separator_of(sample)
    if (
        layouts
        and separator == ","
        and all(_COMMA_PAIR.fullmatch(row.strip()) for row in lines.sample(start, None))
    ):
        raise lines.error(
            start,
            f"{sample[0].strip()!r} and the rows below may be one column with decimal commas or two columns "
            "of whole numbers. Add a header line that names the columns.",
        )
    grid = lines.grid(start, separator, None)
    if above is not None:
        cells = [
            cell for cell in fields(lines.text[above], " " if grid.cells.shape[1] == 1 else separator) if cell
        ]
        if len(cells) == grid.cells.shape[1] and (layouts or any(map(is_number, cells))):
            names = " or ".join(", ".join(layout) for layout in layouts or ())
            remedy = f"Name the columns {names}, or map them with `columns`." if layouts else "Correct it."
            raise lines.error(
                above,
                f"{lines.text[above].strip()[:80]!r} is neither a row of numbers nor a header that we know. "
                f"{remedy} If it is a title, begin it with #.",
            )
    return grid


def _is_title(cells: Sequence[str]) -> bool:
    """Such as "2024 field campaign", whose first word alone is a number."""
    words = sum(cell.isalpha() and not is_number(cell) for cell in cells)
    return words > max(1, len(cells) // 2) and not any("#" in cell for cell in cells)


def _places_by_count(grid: Grid, layouts: Sequence[Sequence[str]]) -> dict[str, int]:
    for layout in layouts:
        if len(layout) == grid.cells.shape[1]:
            return {name: place for place, name in enumerate(layout)}
    accepted = "; or ".join(", ".join(layout) for layout in layouts)
    raise grid.error(
        0,
        f"the rows have {grid.cells.shape[1]} columns and no header. Add a header line that names them, "
        f"or keep only: {accepted}.",
    )


def _text(grid: Grid, place: int, column: Column) -> Array:
    cells = [cell.strip() for cell in grid.cells[:, place]]
    if not column.blank and "" in cells:
        raise grid.error(cells.index(""), f"{column.name} is blank. Fill it in or remove the row.")
    for row, cell in enumerate(cells):
        if "\ufffd" in cell:
            raise grid.error(row, f"{column.name} {cell!r} is not in UTF-8. Save the file as UTF-8.")
        if len(cell) > 200:
            raise grid.error(row, f"{column.name} {cell[:40]!r}... is over the limit of 200 characters.")
    return np.array(cells, dtype=str)
