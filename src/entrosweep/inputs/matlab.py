"""The numeric fields of a MATPOWER case, from a `.m` or a `.mat` file. No MATLAB code is ever run."""

import io
import re
from dataclasses import dataclass

import numpy as np

from entrosweep.core.errors import InputError
from entrosweep.core.model import Array
from entrosweep.inputs.table_cells import decode

FIELDS = ("baseMVA", "bus", "gen", "branch")
_FIELD = rf"(?:\w+\.)?({'|'.join(FIELDS)})"
_BLOCK_COMMENT = re.compile(r"%\{[ \t]*\n.*?(?:\n[ \t]*%\}|\Z)", re.DOTALL)
_TEXT_OR_COMMENT = re.compile(r"""(?:%|#).*|'(?<![\w)\]}.]')[^'\n]*'|"[^"\n]*\"""")
_LITERAL = re.compile(rf"[ \t]*{_FIELD}[ \t]*=[ \t]*(?:\[([^\]]*)\]|([-+.\deE]+))[ \t]*(?=[;,\n]|\Z)")
_HARMLESS = re.compile(
    rf"""[\s;,]+ | function\b.* | (?:end|endfunction|define_constants)\b | return\b[\s;]*(?:end\s*)?\Z
    | (?:\[(?![^\]]*\b(?:mpc|{"|".join(FIELDS)})\b)[\w\s,.~]*\]
       | (?!{_FIELD}\b)(?:\w+\.[\w.]+ | (?!mpc\b)\w+))
      (?:\([^=\n]*\))? [ \t]* = [ \t]* (?:\[[^\]]*\] | \{{[^}}]*\}} | (?:\([^=\n]*\)|[^;,\n])*)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Matrix:
    values: Array
    source: str
    lines: list[int] | None = None

    def error(self, row: int, problem: str) -> InputError:
        where = f"line {self.lines[row]}" if self.lines else f"row {row + 1}"
        return InputError(f"{self.source}, {where}: {problem}")


def _needs_matlab(name: str, line: int, code: str) -> InputError:
    return InputError(
        f"{name}, line {line}: {code.strip()[:70]!r} is MATLAB code that may change the case's numbers, and "
        "entrosweep does not run MATLAB. In MATLAB or Octave, run mpc = loadcase(...); "
        "save('-v7', 'case.mat', 'mpc'), and give the .mat file."
    )


def _matrix(name: str, body: str, first_line: int) -> Matrix:
    """The rows between a pair of brackets."""
    rows, lines, carried = [], [], ""
    for line, text in enumerate(body.replace(",", " ").split("\n"), first_line):
        if "..." in text:
            carried += text.partition("...")[0] + " "
            continue
        for row in (carried + text).split(";"):
            if row and not row.isspace():
                rows.append(row)
                lines.append(line)
        carried = ""
    try:
        return Matrix(np.loadtxt(rows, ndmin=2) if rows else np.empty((0, 0)), name, lines)
    except ValueError:
        width = len(rows[0].split())
        for row, line in zip(rows, lines, strict=True):
            try:
                np.loadtxt([row])
            except ValueError:
                raise _needs_matlab(name, line, " ".join(row.split())) from None
            if len(row.split()) != width:
                break
        raise InputError(
            f"{name}, line {line}: the row has {len(row.split())} numbers, and the first row has {width}."
        ) from None


def read_m(content: bytes, name: str) -> dict[str, Matrix]:
    """Read the literal fields. Any other statement that could touch them is refused."""
    text = decode(content).replace("\r\n", "\n").replace("\r", "\n")
    text = _BLOCK_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    code = "\n".join(
        _TEXT_OR_COMMENT.sub(lambda found: "" if found[0][0] in "%#" else "''", line)
        if "%" in line or "'" in line or "#" in line or '"' in line
        else line
        for line in text.split("\n")
    )
    fields, at, line = {}, 0, 1
    while at < len(code):
        if found := _LITERAL.match(code, at):
            fields[found[1]] = _matrix(name, found[2] or found[3] or "", line)
        elif not (found := _HARMLESS.match(code, at)):
            raise _needs_matlab(name, line, code[at : at + 200].partition("\n")[0])
        at, line = found.end(), line + code.count("\n", at, found.end())
    return fields


def read_mat(content: bytes, name: str) -> dict[str, Matrix]:
    """Read the fields of the one case structure in the file, or else its variables of those names."""
    from scipy.io import loadmat

    try:
        variables = loadmat(io.BytesIO(content), simplify_cells=True)
        cases = [v for v in (variables, *variables.values()) if isinstance(v, dict) and "bus" in v]
        fields = {f: np.array(case[f], float, ndmin=2) for case in cases for f in FIELDS if f in case}
    except Exception as error:  # SciPy has no one class for a damaged file
        raise InputError(
            f"{name} cannot be read as a MATLAB file ({error}). Write it with save('-v7', 'case.mat', 'mpc')."
        ) from None
    if len(cases) > 1:
        raise InputError(f"{name} holds {len(cases)} cases. Save one to a file.")
    return {field: Matrix(values, f"{name}, {field}") for field, values in fields.items()}
