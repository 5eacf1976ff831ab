"""The moment model without the engine, for batches that no sweep would make."""

from pathlib import Path

import numpy as np

from entrosweep.core.files import Files
from entrosweep.core.model import Cells, Setup
from entrosweep.models.moments import MODEL


def prepare(fixed, columns):
    """A function that solves flat columns of the swept parameters, and the problem behind it."""
    values = {p.name: p.default for p in MODEL.parameters if p.name not in columns} | fixed
    problem = MODEL.prepare(Setup(values, columns, frozenset(fixed | columns), 0, Files(Path())))

    def solve(rows=slice(None), wanted=tuple(problem.layout.outputs)):
        cells = Cells(len(next(iter(columns.values()))), columns, values).take(rows)
        solution = problem.solve(cells, wanted)
        return {"status": solution.status, **solution.outputs}

    return solve, problem


def along_beta(betas, **fixed):
    return prepare(fixed, {"beta": np.asarray(betas)})[0]()
