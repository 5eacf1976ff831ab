"""Calling a model in this process."""

import threading
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, replace

from entrosweep import models
from entrosweep.core.errors import InputError, described, suggestion
from entrosweep.core.model import Cells, Layout, Problem, Solution
from entrosweep.core.status import Status
from entrosweep.planning.labels import group_name
from entrosweep.planning.sweep import Structure, Sweep

_KEPT_PROBLEMS = 4
_problems: OrderedDict[tuple[str, str], Problem] = OrderedDict()
_lock = threading.Lock()


def prepared(sweep: Sweep, structure: Structure) -> Problem:
    """The last few problems are kept, and forked workers inherit them."""
    key = sweep.id, group_name(dict(sorted(structure.items())))
    with _lock:
        if key not in _problems:
            _problems[key] = models.load(sweep.model, sweep.files).prepare(sweep.setup(structure))
        _problems.move_to_end(key)
        if len(_problems) > _KEPT_PROBLEMS:
            _problems.popitem(last=False)
        return _problems[key]


def release(sweep: Sweep) -> None:
    with _lock:
        for key in [key for key in _problems if key[0] == sweep.id]:
            del _problems[key]
    sweep.files.modules.deactivate()


def narrowed(layout: Layout, wanted: Collection[str] | None) -> Layout:
    """The layout with the wanted outputs only."""
    if wanted is None:
        return layout
    for name in wanted:
        if name not in (*layout.outputs, *layout.constants, "status"):
            raise InputError(
                f"outputs: this sweep has no output {name!r}. {suggestion(name, layout.outputs)}"
            )
    outputs = {name: output for name, output in layout.outputs.items() if name in wanted}
    if not outputs:
        raise InputError(
            f"outputs: name at least one that varies from cell to cell. {suggestion('', layout.outputs)}"
        )
    used = {dim for variable in (*outputs.values(), *layout.constants.values()) for dim in variable.dims}
    coordinates = {
        name: variable for name, variable in layout.coordinates.items() if used >= set(variable.dims)
    }
    return replace(layout, outputs=outputs, coordinates=coordinates)


@dataclass(frozen=True)
class Request:
    structure: Structure
    cells: Cells
    layout: Layout | None
    """The stored one; None to learn it from a user's function."""


@dataclass(frozen=True)
class Answer:
    solution: Solution
    layout: Layout | None
    """Only if the request had none."""


@dataclass(frozen=True)
class Failure:
    """A batch failed as a whole. Which of its cells is to blame is not known."""

    status: Status
    message: str


def answer(sweep: Sweep, request: Request) -> Answer | Failure:
    problem = prepared(sweep, request.structure)
    if sweep.model.is_function:
        problem.layout = request.layout or Layout({})  # type: ignore[misc]
    wanted = sweep.outputs  # for a function, None also means that it must return no further outputs
    if request.layout and (wanted or not sweep.model.is_function):
        wanted = tuple(request.layout.outputs)
    try:
        solution = problem.solve(request.cells, wanted)  # type: ignore[arg-type]
    except (Exception, SystemExit) as error:
        return Failure(Status.ERROR, described(error))
    return Answer(solution, None if request.layout else problem.layout)
