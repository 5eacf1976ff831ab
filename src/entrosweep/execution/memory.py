"""Solving in this process, with no store and no cluster."""

import numpy as np
import xarray as xr

from entrosweep.core.errors import RunError
from entrosweep.core.model import Variable
from entrosweep.core.status import Status
from entrosweep.execution.pilots import compile_notice
from entrosweep.execution.problems import narrowed, prepared
from entrosweep.planning.blocks import unravel
from entrosweep.planning.grid import Grid
from entrosweep.planning.sweep import Sweep
from entrosweep.store.groups import STATUS, STATUS_VARIABLE, attributes


def solve_in_memory(sweep: Sweep) -> xr.Dataset:
    with compile_notice(sweep):
        problem = prepared(sweep, {})
        grid = Grid.of(sweep, {}, [], problem.layout.wildcards)
        cells = grid.cells(unravel(np.arange(grid.size), grid.shape))
        parts, done = [], 0
        while done < cells.size:
            wanted = (
                list(narrowed(problem.layout, sweep.outputs).outputs)
                if problem.layout.outputs
                else sweep.outputs
            )
            part = problem.solve(cells.take(slice(done, None)), wanted)  # type: ignore[arg-type]
            for row in np.flatnonzero(part.status == Status.ERROR)[:1]:
                raise RunError(part.messages[row])
            parts.append((part, int(np.count_nonzero(part.status))))
            done += parts[-1][1]
    layout, dims = narrowed(problem.layout, sweep.outputs), tuple(grid.labels)

    def joined(name: str, output: Variable) -> xr.Variable:
        arrays = [(part.status if name == STATUS else part.outputs[name])[:count] for part, count in parts]
        values = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        return xr.Variable(
            (*dims, *output.dims), values.reshape((*grid.shape, *values.shape[1:])), attributes(name, output)
        )

    def plain(variables: dict[str, Variable]) -> dict[str, xr.Variable]:
        return {k: xr.Variable(v.dims, np.array(v.values), attributes(k, v)) for k, v in variables.items()}

    outputs = {
        name: joined(name, output) for name, output in {**layout.outputs, STATUS: STATUS_VARIABLE}.items()
    }
    coordinates = plain({**grid.coordinates(), **layout.coordinates})
    return xr.Dataset(outputs | plain(dict(layout.constants)), coordinates, {"model": sweep.model.name})
